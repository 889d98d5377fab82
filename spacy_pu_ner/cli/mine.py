"""`pu-ner mine`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ..errors import InputError
from .options import Encoding, Lang, TermColumn, TextColumn

_FORMATS = (".txt", ".csv", ".json", ".jsonl")


def mine(
    texts: Annotated[Path, Argument(help="Raw text: a file or a directory.")],
    roles: Annotated[Path, Option(help="Job words, one a line.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The term list: LABEL.txt, .csv, .json or .jsonl.")
    ],
    lang: Lang = None,
    min_count: Annotated[int, Option(min=1, help="How often a name must be found.")] = 4,
    label: Annotated[
        str | None, Option(help="The names' label. By default PER, or the name of a .txt file.")
    ] = None,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    term_column: TermColumn = None,
) -> None:
    """Collect seed names. They are found in the pattern "Capitalised Words, job word"."""
    from ..baselines.teixeira2011.mining import mine_names
    from ..io.atomic import replace_file
    from ..io.destinations import check_destination
    from ..io.term_lists import get_literal, read_terms
    from ..io.texts import read_texts
    from ..progress import show_progress
    from ..text.languages import create_blank_pipeline, resolve_language

    check_destination(output, inputs=[texts, roles])
    label = _choose_label(output, label)
    show_progress()
    stream, lang = resolve_language(read_texts(texts, encoding, text_column), lang)
    tokenize = create_blank_pipeline(lang).tokenizer
    role_lists = read_terms(roles, encoding=encoding, term_column=term_column).values()
    role_terms = map(get_literal, chain.from_iterable(role_lists))
    names = mine_names(map(tokenize, stream), role_terms, min_count)
    if not names:
        hint = "Lower --min-count, or add" if min_count > 1 else "Add"
        raise InputError(
            f'No name occurs often enough as in "Capitalised Words, job word". '
            f"{hint} job words or text."
        )
    with replace_file(output) as temporary:
        _write_names(temporary, output.suffix.lower(), label, names)
    echo(f"Saved {len(names):,} names in {output}, under the label {label}.")


def _choose_label(output: Path, label: str | None) -> str:
    if output.suffix.lower() not in _FORMATS:
        raise InputError(f"-o is {output}. Give a file that ends in one of {', '.join(_FORMATS)}.")
    if output.suffix.lower() != ".txt":
        return (label or "").strip() or "PER"
    if label not in (None, output.stem):
        raise InputError(f"A .txt list takes its label from its name. Call it {label}.txt.")
    return output.stem


def _write_names(path: Path, suffix: str, label: str, counts: dict[str, int]) -> None:
    import srsly

    from ..io.tables import write_csv

    if suffix == ".txt":
        path.write_text("\n".join(counts) + "\n", "utf-8")
    elif suffix == ".csv":
        rows = [(name, label, count) for name, count in counts.items()]
        write_csv(path, ["term", "label", "count"], rows)
    elif suffix == ".json":
        srsly.write_json(path, {label: list(counts)})
    else:
        srsly.write_jsonl(path, [{"label": label, "pattern": name} for name in counts])
