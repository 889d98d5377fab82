"""`pu-ner check`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo
from wasabi import table

from .options import Encoding, LabelColumn, Lang, TermColumn, TextColumn

if TYPE_CHECKING:
    from ..evaluation.term_checks import TermWarning


def check(
    texts: Annotated[Path, Argument(help="Raw text: a file or a directory.")],
    terms: Annotated[Path, Argument(help="Term lists: a file or a directory.")],
    lang: Lang = None,
    show: Annotated[int, Option(min=1, help="The maximum number of terms in each table.")] = 10,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    term_column: TermColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Report how well the term lists cover the text, without training."""
    from ..evaluation.term_checks import MIN_MATCHED_TERMS, MIN_MATCHES, check_terms
    from ..progress import show_progress

    show_progress()
    report = check_terms(
        texts,
        terms,
        lang,
        encoding=encoding,
        text_column=text_column,
        term_column=term_column,
        label_column=label_column,
    )
    echo(f"Matches in {report.token_count:,} tokens of language {report.lang}:")
    rows = (
        (label, *coverage[:3], f"{coverage.rate:.2%}", coverage.status)
        for label, coverage in report.labels.items()
    )
    _echo_table(("label", "terms", "in text", "matches", "coverage", "enough?"), "lrrrrl", rows)
    if not all(coverage.is_sufficient for coverage in report.labels.values()):
        echo(
            f"A label needs about {MIN_MATCHED_TERMS} terms that occur in the text, and "
            f"{MIN_MATCHES} matches.\nAdd terms that occur, or add text.\n"
        )
    for title, hint, warnings in (
        ("under several labels", "Keep each under one, unless it can be both.", report.ambiguous),
        ("that are also common words", "Remove those that match wrongly.", report.common_words),
        ("that dominate the matches", "Make sure that they are right.", report.dominant),
    ):
        _echo_warnings(f"Terms {title}", hint, warnings, show)


def _echo_warnings(title: str, hint: str, warnings: list[TermWarning], show: int) -> None:
    if not warnings:
        echo(f"{title}: none.\n")
        return
    suffix = f"; --show {len(warnings)} lists all" if len(warnings) > show else ""
    echo(f"{title} ({len(warnings):,}{suffix}). {hint}")
    _echo_table(warnings[0]._fields, "llrl", warnings[:show])


def _echo_table(header: Sequence[str], aligns: Any, rows: Iterable[Sequence[str | int]]) -> None:
    cells = [list(map(_format_cell, row)) for row in rows]
    echo(table(cells, header=header, divider=True, aligns=list(aligns), max_col=60))


def _format_cell(value: str | int) -> str:
    """A control character in a term is escaped, so that the terminal does not interpret it."""
    if isinstance(value, int):
        return f"{value:,}"
    return value if value.isprintable() else repr(value)
