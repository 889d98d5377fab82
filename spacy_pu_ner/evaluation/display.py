"""Results that print as tables, in a terminal and in a notebook."""

from html import escape
from typing import Any

from wasabi import table


class Table:
    """A mixin that renders `get_rows` and `get_notes` as text and as HTML."""

    def get_rows(self) -> list[list[str]]:
        """The header, and then the rows."""
        raise NotImplementedError

    def get_notes(self) -> list[str]:
        """The lines below the table."""
        return []

    def __repr__(self) -> str:
        # A control character is escaped, so that the terminal does not interpret it.
        header, *rows = (
            [x if x.isprintable() else repr(x) for x in row] for row in self.get_rows()
        )
        aligns: Any = ["l"] + ["r"] * (len(header) - 1)
        lines = table(rows, header=header, divider=True, aligns=aligns, max_col=60).split("\n")
        notes = self.get_notes()
        return "\n".join([*filter(None, map(str.rstrip, lines)), *([""] if notes else []), *notes])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self.get_rows())
            for tag in ["td" if index else "th"]
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.get_notes())
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{notes}"
