"""`pu-ner evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from ..errors import InputError
from .options import Encoding, LabelColumn, TermColumn, TextColumn

if TYPE_CHECKING:
    from ..evaluation.scoring import Evaluation

_FORMATS = (".csv", ".tsv", ".jsonl", ".json")


def evaluate(
    model: Annotated[str, Argument(help="A pipeline's directory, or an installed one's name.")],
    gold: Annotated[Path, Argument(help="Annotated text: a file or a directory.")],
    terms: Annotated[Path | None, Option(help="Term lists, to score their lookup too.")] = None,
    compare: Annotated[str | None, Option(metavar="MODEL", help="A second pipeline.")] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Save the errors (.csv, .tsv, .jsonl) or everything (.json)."
        ),
    ] = None,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    term_column: TermColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Score a pipeline on annotated text, and classify its errors."""
    from ..evaluation import scoring
    from ..inference.loading import find_model_directory, load_pipeline
    from ..io.atomic import replace_file
    from ..io.destinations import check_destination
    from ..progress import show_progress

    directories = [find_model_directory(name) for name in (model, compare) if name]
    if output:
        if output.suffix.lower() not in _FORMATS:
            raise InputError(f"-o must end in one of {', '.join(_FORMATS)}, got {output}.")
        check_destination(output, inputs=filter(None, [gold, terms, *directories]))
    show_progress()
    result = scoring.evaluate(
        load_pipeline(model),
        gold,
        terms,
        compare=load_pipeline(compare) if compare else None,
        encoding=encoding,
        text_column=text_column,
        term_column=term_column,
        label_column=label_column,
    )
    echo(result)
    if output:
        with replace_file(output) as temporary:
            _write_result(temporary, output.suffix.lower(), result)
        echo(f"Saved {output}")


def _write_result(path: Path, suffix: str, result: Evaluation) -> None:
    import srsly

    from ..evaluation.error_analysis import ERROR_FIELDS
    from ..evaluation.link_scoring import LINK_ERROR_FIELDS
    from ..io.tables import write_csv

    records = [record for group in result["errors"].values() for record in group]
    if suffix == ".json":
        srsly.write_json(path, result)
    elif suffix == ".jsonl":
        srsly.write_jsonl(path, records)
    else:
        fields = ERROR_FIELDS + (LINK_ERROR_FIELDS if "wrong_id" in result["errors"] else ())
        write_csv(path, fields, (record.values() for record in records))
