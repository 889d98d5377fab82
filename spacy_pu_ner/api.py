"""`train()`: from term lists and raw text to a trained pipeline."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import load_config_from_str, load_model_from_config
from thinc.api import Config, fix_random_seed

from .errors import InputError
from .evaluation.metrics import log_warnings
from .gazetteer.matcher import TermLists
from .io.gold_formats import GoldSource, read_annotations
from .io.tables import Source, is_source
from .io.term_lists import Vocabulary, read_blocklist, read_vocabulary
from .io.texts import iter_texts
from .models.hardware import select_gpu
from .pipeline.gazetteer import Gazetteer
from .pipeline.readers import BlocklistSource, sample_examples
from .pipeline.self_trainer import SelfTrainer
from .review.answer_store import ANSWERS_FILE, NEVER_FILE, Answers, AnswerStore
from .review.output import check_output, write_output
from .review.snapshot import Snapshot, compute_signatures, lock_model
from .text.languages import check_language, resolve_language

logger = logging.getLogger(__name__)

# configs/ is inside the package in a wheel, and beside it in a checkout.
_PRESETS = next(path for p in Path(__file__).parents if (path := p / "configs").is_dir())


def train(
    texts: Source | Iterable[str | Doc],
    terms: Source | list[Path] | TermLists | Vocabulary,
    *,
    lang: str | None = None,
    preset: str = "accurate",
    seed: int = 0,
    encoder: str | PathLike | None = None,
    teacher: str | PathLike | None = None,
    never: BlocklistSource | None = None,
    gold: GoldSource | None = None,
    word_lists: str | PathLike | None = None,
    tagger: str | PathLike | None = None,
    priors: Mapping[str, float] | None = None,
    gpu_id: int = -1,
    overrides: Mapping[str, Any] | None = None,
    output_directory: str | PathLike | None = None,
    export: bool = False,
    encoding: str | None = None,
    text_column: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
) -> Language:
    """Train the pipeline that `spacy train` gives for the preset's config.

    texts (Source | Iterable[str | Doc]): A file, directory or DataFrame of raw text, or the texts.
    terms (Source | list[Path] | TermLists | Vocabulary): Files, directories or a DataFrame of term
        lists, or the terms and token patterns of each label. With ids, a `pu_linker` is added.
    lang (str | None): The spaCy language code. By default it is identified from `texts`.
    preset (str): The name of a config in configs/.
    seed (int): The same seed gives the same pipeline.
    encoder (str | PathLike | None): A Hugging Face model or a directory. By default the language's.
    teacher (str | PathLike | None): For the fast preset, the directory of a trained accurate
        pipeline. It is distilled as it is, instead of a new teacher.
    never (BlocklistSource | None): Terms that must not be tagged: a file or directory, the terms
        of each label with "*" for all, or terms for all labels.
    gold (GoldSource | None): A file or directory of annotated documents or verdicts, or Docs.
    word_lists (str | PathLike | None): For the crf preset, word lists that serve as features.
    tagger (str | PathLike | None): For the crf preset, a spaCy package or directory whose word
        classes, lemmas and vectors serve as features.
    priors (Mapping[str, float] | None): For any labels, the fraction of tokens that they cover.
    gpu_id (int): The GPU to use, or -1 for the CPU.
    overrides (Mapping[str, Any] | None): Other settings, by their dotted names in the config.
    output_directory (str | PathLike | None): Where to write what `pu-ner train -o` writes.
        The answers of an earlier review there are used.
    export (bool): Whether that includes annotated.spacy, the training text with the predictions.
    encoding, text_column, term_column, label_column, id_column (str | None): As for the readers.
    RETURNS (Language): The trained pipeline.
    """
    settings = {"system.seed": seed, **(overrides or {})}
    config = load_preset(preset, settings)
    paths = config["paths"]
    for name, path in (("encoder", encoder), ("word_lists", word_lists), ("tagger", tagger)):
        if path is not None:
            if name not in paths:
                raise InputError(f"The {preset} preset has no {name.replace('_', ' ')}. Omit it.")
            paths[name] = str(path)
    never, gold = _pop_path(paths, "never", never), _pop_path(paths, "gold", gold)
    directory = None if output_directory is None else Path(output_directory)
    if directory:
        # The directory's own files are read anyway, and a copy of them could not be undone.
        never = None if _is_same_file(never, directory / NEVER_FILE) else never
        gold = None if _is_same_file(gold, directory / ANSWERS_FILE) else gold
    is_path_list = isinstance(terms, list) and all(isinstance(item, Path) for item in terms)
    term_sources: Any = terms if is_path_list else [terms]
    data_paths = _get_paths([texts, *term_sources, never, gold])
    inputs = data_paths + _get_paths([*paths.values(), teacher])
    signatures = compute_signatures(data_paths)
    if directory:
        check_output(directory, inputs, export=export)
    elif export:
        raise InputError("export=True needs an output_directory.")
    if priors:
        config["initialize"]["components"]["pu_self_trainer"]["priors"] = dict(priors)
    if word_lists is not None and encoding:
        config["initialize"]["components"]["pu_crf"]["word_lists"]["encoding"] = encoding
    if all(map(is_source, term_sources)):
        terms = read_vocabulary(
            *term_sources,
            encoding=encoding,
            term_column=term_column,
            label_column=label_column,
            id_column=id_column,
        )
    texts, lang = resolve_language(
        iter_texts(texts, encoding, text_column), settings.get("nlp.lang", lang)
    )
    config["nlp"]["lang"] = check_language(lang)
    if gpu_id >= 0:
        select_gpu(gpu_id)
    fix_random_seed(seed)
    nlp = load_model_from_config(config, auto_fill=True)
    gazetteer = cast(Gazetteer, nlp.get_pipe("pu_gazetteer"))
    gazetteer.initialize(nlp=nlp, terms=cast(TermLists, terms))
    config = nlp.config.interpolate()
    sample_settings = config["corpora"]["train"]["max_tokens"], config["corpora"]["train"]["seed"]
    get_examples = cache(partial(sample_examples, nlp, texts, *sample_settings))
    # `spacy train` leaves the self-trainer to `nlp.initialize`, which cannot pass objects or
    # return the result. This makes the same call directly.
    with nlp.select_pipes(disable=[*config["training"]["frozen_components"], "pu_self_trainer"]):
        nlp.initialize(get_examples)
    self_trainer = cast(SelfTrainer, nlp.get_pipe("pu_self_trainer"))
    answers = _read_answers(directory, gazetteer.labels, self_trainer) if directory else Answers()
    if teacher and answers.ids:
        logger.warning(f"{teacher} has not learned the answers in {directory}, so it is not used.")
        teacher = None
    blocklist = read_blocklist(() if never is None else never, gazetteer.labels, encoding=encoding)
    is_local_encoder = encoder is not None and Path(encoder).is_dir()
    snapshot = Snapshot(
        never=blocklist.terms,
        gold=None if gold is None else list(read_annotations(gold, encoding, text_column)),
        priors=config["initialize"]["components"]["pu_self_trainer"]["priors"] or {},
        encoder_directory=str(Path(paths["encoder"]).absolute()) if is_local_encoder else None,
        export=export,
        input_signatures=signatures,
    )
    result = self_trainer.initialize(
        get_examples,
        nlp=nlp,
        priors=snapshot.priors,
        guidance=partial(snapshot.build_supervision, answers=answers),
        teacher=str(teacher) if teacher else None,
    )
    # The config is saved, and the user's directory names are private.
    snapshot.remove_private_paths(nlp)
    for name, path in (("word_lists", word_lists), ("tagger", tagger)):
        if path is not None:
            nlp.config["paths"][name] = Path(path).name
    log_warnings(result)
    if directory:
        snapshot = snapshot.with_result(result, answers)
        with lock_model(directory):
            write_output(nlp, result, directory, inputs, export=export, snapshot=snapshot)
    return nlp


def load_preset(name: str, overrides: Mapping[str, Any]) -> Config:
    """Read the config of the preset `name`, and apply `overrides`."""
    names = sorted(file.stem for file in _PRESETS.glob("*.cfg"))
    if name not in names:
        raise InputError(f"There is no preset {name!r}. Choose one of {', '.join(names)}.")
    return load_config_from_str((_PRESETS / f"{name}.cfg").read_text("utf-8"), dict(overrides))


def _read_answers(directory: Path, labels: Sequence[str], trainer: SelfTrainer) -> Answers:
    """The answers of an earlier review of `directory`, if `trainer` can use them."""
    answers = AnswerStore(directory, labels).read_answers()
    subject = f"the {len(answers.ids):,} answers and never-terms in {directory}"
    if answers.ids and not trainer.can_learn_from_gold:
        logger.warning(f"This preset cannot use {subject}. They are kept for accurate or fast.")
        return Answers()
    if answers.ids:
        logger.info(f"Using {subject}.")
    return answers


def _get_paths(sources: Iterable[Any]) -> list[Path]:
    return [Path(s) for s in sources if isinstance(s, str | PathLike) and Path(s).exists()]


def _is_same_file(source: Any, path: Path) -> bool:
    return path.exists() and any(map(path.samefile, _get_paths([source])))


def _pop_path(paths: dict[str, Any], name: str, argument: Any) -> Any:
    """`argument`, or else `paths[name]`, which is cleared so that it is not saved."""
    if configured := paths.get(name):
        paths[name] = None
    return configured if argument is None else argument
