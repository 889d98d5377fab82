"""Find and load a saved or installed pipeline."""

from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.util import get_package_path, is_package

from ..errors import InputError, summarize_error
from ..io.texts import MAX_DOCUMENT_LENGTH

_THRESHOLD_FACTORIES = ("pu_ner", "pu_crf")


def find_model_directory(name: str) -> Path:
    """The directory of a saved pipeline, or of an installed one."""
    is_installed = name.isidentifier() and is_package(name) and not Path(name).exists()
    directory = get_package_path(name) if is_installed else Path(name)
    if not (directory / "meta.json").is_file():
        raise InputError(
            f"There is no pipeline at {name}. Give the DIR/model directory that `pu-ner train` "
            "saved, or the name of an installed pipeline. A cluster's workers need it too."
        )
    return directory


def load_pipeline(name: str, threshold: float | None = None) -> Language:
    """Load a pipeline, with `threshold` instead of that of its entity recognisers."""
    try:
        nlp = spacy.load(name)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"Cannot load {name}: {summarize_error(error)}") from error
    nlp.max_length = MAX_DOCUMENT_LENGTH
    if threshold is not None:
        recognizers: list[Any] = [
            pipe
            for key, pipe in nlp.pipeline
            if nlp.get_pipe_meta(key).factory in _THRESHOLD_FACTORIES
        ]
        if not recognizers:
            raise InputError(
                f"--threshold needs a pu_ner or pu_crf component, and {name} has none."
            )
        for recognizer in recognizers:
            recognizer.threshold = threshold
    return nlp
