"""What retraining changed in the predictions for the corpus."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..evaluation.display import Table
from .snapshot import Snapshot

_DISPLAYED_COUNT = 10


class StringChange(NamedTuple):
    """A string whose label changed in `mention_count` occurrences. None means untagged."""

    text: str
    old_label: str | None
    new_label: str | None
    mention_count: int


@dataclass(frozen=True, repr=False)
class Changes(Table):
    """How retraining changed the predictions in the corpus, the most frequent strings first."""

    gained: list[StringChange]
    lost: list[StringChange]
    relabelled: list[StringChange]

    def get_rows(self) -> list[list[str]]:
        rows = [
            [text, old_label or "–", new_label or "–", f"{count:,}"]
            for changes in vars(self).values()
            for text, old_label, new_label, count in changes[:_DISPLAYED_COUNT]
        ]
        return [["string", "before", "after", "mentions"], *rows]

    def get_notes(self) -> list[str]:
        counts = (f"{len(changes):,} {kind}" for kind, changes in vars(self).items())
        return [f"Strings: {', '.join(counts)}."]


def compare_predictions(before: Snapshot, after: Snapshot) -> Changes:
    """Compare two snapshots of the same texts."""
    counts: Counter[tuple[str, str | None, str | None]] = Counter()
    for text, *rows in zip(after.texts, before.predictions, after.predictions, strict=True):
        old, new = ({(start, end): label for start, end, label in row} for row in rows)
        counts.update((text[slice(*key)], old.get(key), new.get(key)) for key in old | new)
    changes = [StringChange(*key, count) for key, count in counts.most_common() if key[1] != key[2]]
    return Changes(
        gained=[change for change in changes if not change.old_label],
        lost=[change for change in changes if not change.new_label],
        relabelled=[change for change in changes if change.old_label and change.new_label],
    )
