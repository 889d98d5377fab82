"""The embedding cache: a frozen encoder encodes each passage once, across rounds and runs.

Vectors can be inverted to their text, so each entry is encrypted with AES-GCM. One half of a hash
of the encoder and the passage is the key, and the other half is the file name.
"""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray
from thinc.api import get_torch_default_device

from ..errors import InputError
from ..progress import format_duration, track_progress
from ..text.tokens import TokenTable, split_into_chunks
from .transformer import TransformerEncoder

logger = logging.getLogger(__name__)

_BATCH_TOKENS = 5_000
_MIN_LOGGED_SECONDS = 5
_SUFFIX, _PLAINTEXT_SUFFIX = ".pu-cache", ".pu-vectors"
_NONCE_BYTES, _TAG_BYTES = 12, 16
_OVERHEAD_BYTES = _NONCE_BYTES + _TAG_BYTES
# Increment this when the same encoder and text would produce different vectors.
_VERSION = b"2"


class _Entry(NamedTuple):
    """The file name and the encryption key of one passage's vectors."""

    name: str
    key: bytes


class EmbeddingCache:
    """A directory with one entry per passage, keyed by a hash of the encoder and the text."""

    def __init__(self, directory: Path | None = None, max_bytes: int | None = None) -> None:
        """Open a cache, and delete the unencrypted entries that release 0.1.0 wrote to it.

        directory (Path | None): By default $PU_NER_CACHE, or spacy-pu-ner in the user's cache.
        max_bytes (int | None): Least recently used files are evicted above this size. By default
            $PU_NER_CACHE_GB gigabytes, or 10.
        """
        self.directory = directory or _get_default_directory()
        self.max_bytes = _get_default_max_bytes() if max_bytes is None else max_bytes
        for path in self.directory.glob(f"*{_PLAINTEXT_SUFFIX}"):
            with suppress(OSError):
                path.unlink()

    def encode(self, encoder: TransformerEncoder, tokens: TokenTable) -> torch.Tensor:
        """Return `encoder.encode(tokens)`, reading cached passages from disk."""
        fingerprint = _VERSION + encoder.compute_fingerprint()
        vectors = torch.empty(len(tokens), encoder.get_dim("nO"), dtype=torch.bfloat16)
        passages, buffer = tokens.get_passages(), vectors.view(torch.uint8).numpy()
        entries = [_derive_entry(fingerprint, tokens[passage]) for passage in passages]
        distinct = dict(zip(entries, passages, strict=True))
        missing = {e: p for e, p in distinct.items() if not self._read_entry(e, into=buffer[p])}
        remaining_bytes = self.max_bytes - sum(
            buffer[p].nbytes + _OVERHEAD_BYTES for e, p in distinct.items() if e not in missing
        )
        for entry in _encode_passages(encoder, tokens, missing, into=vectors):
            rows = buffer[missing[entry]]
            remaining_bytes -= rows.nbytes + _OVERHEAD_BYTES
            if remaining_bytes >= 0:
                self._write_entry(entry, rows)
        for entry, passage in zip(entries, passages, strict=True):
            if passage != distinct[entry]:
                buffer[passage] = buffer[distinct[entry]]
        if missing:
            self._evict_entries()
        return vectors.to(get_torch_default_device())

    def _read_entry(self, entry: _Entry, *, into: NDArray) -> bool:
        """Decrypt `entry` to the buffer `into`, and return whether it exists and is authentic."""
        path = self.directory / entry.name
        try:
            content = memoryview(path.read_bytes())
            nonce, ciphertext = content[:_NONCE_BYTES], content[_NONCE_BYTES:]
            AESGCM(entry.key).decrypt_into(nonce, ciphertext, None, into.data.cast("B"))
        except OSError, InvalidTag, ValueError:  # A file of the wrong size raises ValueError.
            return False
        with suppress(OSError):
            os.utime(path)
        return True

    def _write_entry(self, entry: _Entry, rows: NDArray) -> None:
        """Write `entry` in place. A partial file fails authentication, so no rename is needed."""
        # The nonce is random because float rounding can give one key two different plaintexts.
        path, nonce = self.directory / entry.name, os.urandom(_NONCE_BYTES)
        # A full or read-only disk must not fail the run: the passage is encoded again next time.
        with suppress(OSError):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            with path.open("xb") as file:
                file.write(nonce + AESGCM(entry.key).encrypt(nonce, rows.data.cast("B"), None))

    def _evict_entries(self) -> None:
        files = []
        for path in self.directory.glob(f"*{_SUFFIX}"):
            with suppress(OSError):  # Another run may have just deleted it.
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self.max_bytes:
                with suppress(OSError):
                    path.unlink()


def _encode_passages(
    encoder: TransformerEncoder,
    tokens: TokenTable,
    passages: dict[_Entry, slice],
    *,
    into: torch.Tensor,
) -> Iterator[_Entry]:
    """Encode `passages` to their rows of `into`, and yield each entry when its batch is done."""
    if not passages:
        return
    entries, rows = list(passages), [np.arange(p.start, p.stop) for p in passages.values()]
    ends = np.cumsum(list(map(len, rows)))
    total, start_time = int(ends[-1]), time.monotonic()
    with track_progress(None, "Encoding", total=total, unit=" tokens") as bar:
        for first, last in split_into_chunks(ends, _BATCH_TOKENS):
            indices = np.concatenate(rows[first:last])
            into[torch.from_numpy(indices)] = encoder.encode(tokens[indices]).cpu()
            if first == 0:
                seconds = (time.monotonic() - start_time) * (total / len(indices) - 1)
                if seconds >= _MIN_LOGGED_SECONDS:
                    bar.clear()
                    logger.info(
                        f"Encoding {total:,} new tokens will take about "
                        f"{format_duration(seconds)} more. Later runs read them from the cache."
                    )
            bar.update(len(indices))
            yield from entries[first:last]


def _derive_entry(fingerprint: bytes, passage: TokenTable) -> _Entry:
    text, _, token_ends = passage.reconstruct_text()
    message = b"%b%d %b%b" % (fingerprint, len(token_ends), token_ends.tobytes(), text.encode())
    digest = hashlib.sha512(message).digest()
    return _Entry(digest[:20].hex() + _SUFFIX, key=digest[32:])


def _get_default_directory() -> Path:
    if configured := os.environ.get("PU_NER_CACHE"):
        return Path(configured).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spacy-pu-ner")


def _get_default_max_bytes() -> int:
    gigabytes = os.environ.get("PU_NER_CACHE_GB") or "10"
    with suppress(ValueError, OverflowError):
        if float(gigabytes) >= 0:
            return int(float(gigabytes) * 1e9)
    raise InputError(f"PU_NER_CACHE_GB must be a number >= 0 (0 disables it), got {gigabytes!r}")
