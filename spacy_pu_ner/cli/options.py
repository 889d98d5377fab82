"""Options that several commands share. Each defaults to None."""

from typing import Annotated

from typer import Option


def _make_input_option(name: str, description: str) -> object:
    return Option(name, metavar="NAME", help=description)


Lang = Annotated[
    str | None, Option("--lang", help="The spaCy language code. By default, that of the text.")
]
Encoding = Annotated[
    str | None,
    _make_input_option("--encoding", "The encoding of files that are not Unicode, such as cp1252."),
]
TextColumn = Annotated[
    str | None, _make_input_option("--text-column", "The column or JSON key that holds the text.")
]
TermColumn = Annotated[
    str | None, _make_input_option("--term-column", "The column or JSON key that holds the terms.")
]
LabelColumn = Annotated[
    str | None, _make_input_option("--label-column", "The column or JSON key of the terms' labels.")
]
IdColumn = Annotated[
    str | None, _make_input_option("--id-column", "The column or JSON key of the terms' ids.")
]
