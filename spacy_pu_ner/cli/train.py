"""`pu-ner train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ..errors import InputError
from .options import Encoding, IdColumn, LabelColumn, Lang, TermColumn, TextColumn


def train(
    texts: Annotated[Path, Argument(help="Raw text: a file or a directory.")],
    terms: Annotated[list[Path], Argument(help="Term lists: one or more files or directories.")],
    output: Annotated[Path, Option("--output", "-o", help="The directory for the results.")],
    lang: Lang = None,
    preset: Annotated[str, Option(help="accurate, fast, paper or crf.")] = "accurate",
    encoder: Annotated[
        str | None,
        Option(
            help="A Hugging Face model or a directory, instead of the language's. "
            "The paper preset also takes spaCy vectors."
        ),
    ] = None,
    teacher: Annotated[
        Path | None, Option(help="For the fast preset, a trained accurate pipeline to distil.")
    ] = None,
    never: Annotated[
        Path | None, Option(help="Terms that must not be tagged, for one label or all.")
    ] = None,
    gold: Annotated[
        Path | None, Option(help="A few annotated documents, or the report's verdicts.")
    ] = None,
    word_lists: Annotated[
        Path | None, Option(help="For the crf preset, lists of words that serve as features.")
    ] = None,
    tagger: Annotated[
        str | None,
        Option(help="For the crf preset, a spaCy pipeline that gives word classes and vectors."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL=SHARE", help="The fraction of all words that a label covers, if known."
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same result.")] = 0,
    gpu_id: Annotated[int, Option(help="The GPU to use, or -1 for the CPU.")] = -1,
    export: Annotated[
        bool, Option(help="Also save the training text as the model tags it, in annotated.spacy.")
    ] = False,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    term_column: TermColumn = None,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
) -> None:
    """Train a pipeline, and save it with the terms that it learned."""
    from .. import api
    from ..progress import show_progress
    from ..review.output import get_output_paths

    show_progress()
    api.train(
        texts,
        terms,
        lang=lang,
        preset=preset,
        seed=seed,
        encoder=encoder,
        teacher=teacher,
        never=never,
        gold=gold,
        word_lists=word_lists,
        tagger=tagger,
        priors=dict(map(_parse_prior, prior or [])),
        gpu_id=gpu_id,
        output_directory=output,
        export=export,
        encoding=encoding,
        text_column=text_column,
        term_column=term_column,
        label_column=label_column,
        id_column=id_column,
    )
    for path in get_output_paths(output, export=export):
        echo(f"Saved {path}")


def _parse_prior(text: str) -> tuple[str, float]:
    label, _, fraction = text.rpartition("=")
    try:
        return label, float(fraction)
    except ValueError:
        raise InputError(
            f"--prior is {text!r}. Write it as LABEL=SHARE, such as PER=0.04."
        ) from None
