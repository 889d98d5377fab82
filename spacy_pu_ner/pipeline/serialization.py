"""The saved format: one versioned file for each component. Its keys are explicit and fixed."""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import srsly

from ..errors import InputError
from ..training.self_training import Round
from ..training.validation import LabelMetrics

FORMAT_VERSION = 2
_CHECKSUM_SIZE = 4
_FILE_NAME = "state.msgpack"


class SerializationMixin:
    """Gives a component spaCy's four serialisation methods, from `_get_state` and `_set_state`.

    Settings live in the pipeline's config and not in the state, so `spacy.load` can override them.
    """

    name: str
    # The migration from format 1: the values of the keys that it lacks.
    _FORMAT_1_DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Serialise the component's state, with a checksum."""
        # The last value is the checksum of all the bytes before it.
        placeholder = {"checksum": bytes(_CHECKSUM_SIZE)}
        data = srsly.msgpack_dumps(
            {"format_version": FORMAT_VERSION} | self._get_state() | placeholder
        )
        return b"".join([memoryview(data)[:-_CHECKSUM_SIZE], _compute_checksum(data)])

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Replace the component's state with the one that `to_bytes` saved, in any format."""
        damaged = InputError(
            f"The saved state of {self.name} is damaged. Copy or save the pipeline again."
        )
        try:
            state = srsly.msgpack_loads(bytes_data)
            version = state.pop("format_version")
        except (ValueError, LookupError, TypeError, AttributeError, SyntaxError) as error:
            raise damaged from error
        has_checksum = "checksum" in state or version == FORMAT_VERSION
        if has_checksum and bytes_data[-_CHECKSUM_SIZE:] != _compute_checksum(bytes_data):
            raise damaged
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"{self.name} was saved in format {version!r}, and this release reads formats 1 to "
                f"{FORMAT_VERSION}. Install the release of spacy-pu-ner that saved it."
            )
        del bytes_data  # This lowers the peak memory of `from_disk` by the size of the file.
        self._set_state({**self._FORMAT_1_DEFAULTS, **state} if version == 1 else state)
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save the component in a directory."""
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, _FILE_NAME).write_bytes(self.to_bytes())

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Replace the component's state with the one that `to_disk` saved."""
        return self.from_bytes(Path(path, _FILE_NAME).read_bytes())

    def _get_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _set_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


def _compute_checksum(data: bytes) -> bytes:
    """The CRC-32 of `data` without its final checksum. It detects damage, not tampering."""
    return zlib.crc32(memoryview(data)[:-_CHECKSUM_SIZE]).to_bytes(_CHECKSUM_SIZE)


def serialize_round(entry: Round) -> dict[str, Any]:
    """A round as the saved state and metrics.json store it."""
    evidence = {
        label: {
            "mentions": metrics.mention_count,
            "rate": metrics.token_fraction,
            "hidden_terms": metrics.held_out_count,
            "hidden_recall": metrics.held_out_recall,
        }
        for label, metrics in entry.label_metrics.items()
    }
    count, kept = entry.learned_term_count, entry.is_accepted
    return {"learned_terms": count, "evidence": evidence, "score": entry.score, "kept": kept}


def deserialize_round(data: dict[str, Any]) -> Round:
    """The inverse of `serialize_round`."""
    metrics = {
        label: LabelMetrics(row["mentions"], row["rate"], row["hidden_terms"], row["hidden_recall"])
        for label, row in data["evidence"].items()
    }
    return Round(data["learned_terms"], metrics, data["score"], data["kept"])
