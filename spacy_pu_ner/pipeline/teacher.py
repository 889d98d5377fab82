"""Load a trained accurate pipeline as the teacher of a fast one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import spacy

from ..errors import InputError, summarize_error
from ..models.transformer import TransformerEncoder
from ..training.distillation import DistillationTrainerFactory
from ..training.saved_teacher import SavedTeacherFactory
from ..training.self_training import Round
from ..training.trainer import TrainerFactory


def load_teacher(
    directory: str | Path, factory: TrainerFactory, lang: str | None, labels: Sequence[str]
) -> tuple[TrainerFactory, list[Round]]:
    """Return a replacement for `factory` that distils `directory`, and the teacher's history."""
    if not isinstance(factory, DistillationTrainerFactory):
        raise InputError("Only the fast preset has a teacher. Omit it, or choose that preset.")
    try:
        nlp = spacy.load(Path(directory))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the teacher {directory}: {summarize_error(error)}"
        ) from error
    components: dict[str, Any] = dict(nlp.components)
    tagger, trainer = components.get("pu_ner"), components.get("pu_self_trainer")
    encoder = tagger and tagger.model.maybe_get_ref("encoder")
    if not (tagger and trainer and isinstance(encoder, TransformerEncoder)):
        raise InputError(f"The teacher {directory} is not a pipeline of the accurate preset.")
    if (nlp.lang, sorted(tagger.labels)) != (lang, sorted(labels)):
        raise InputError(
            f"The teacher {directory} has the language {nlp.lang} and the labels "
            f"{sorted(tagger.labels)}, but this run has {lang} and {sorted(labels)}."
        )
    return SavedTeacherFactory(**vars(factory), state=tagger.state), trainer.history
