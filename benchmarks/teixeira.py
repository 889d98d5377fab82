"""The crf preset round by round, as in tables 3 to 5 of Teixeira et al. (2011).

    python -m benchmarks.teixeira DATA/news-pt --splits dev,test,harem [--tagger pt_core_news_md]

The seed names are mined with the set's roles.txt. Gold labels are read only to print the table.
"""

import tempfile
import time
from pathlib import Path
from typing import Annotated, Any, cast

import srsly
import typer
from numpy.random import Generator
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import registry

from spacy_pu_ner import train
from spacy_pu_ner.baselines.teixeira2011.trainer import (
    CrfConfig,
    CrfState,
    CrfTrainer,
    CrfTrainerFactory,
)
from spacy_pu_ner.cli.mine import mine
from spacy_pu_ner.corpus.supervision import Supervision, Terms
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.gazetteer.patterns import remove_patterns
from spacy_pu_ner.pipeline.crf import CrfTagger

from .datasets import Dataset, Mention, get_mentions, print_table, score
from .labelers import LEARNER

# The learned terms of a round, and the state that it trained.
type Snapshot = tuple[Terms, CrfState]
# Documents and their gold mentions.
type Split = tuple[list[Doc], set[Mention]]


def main(
    directory: Path,
    splits: str = "dev",
    min_count: int = 1,
    tagger: str | None = None,
    settings: Annotated[str, typer.Option(help="Overrides of the config, as JSON.")] = "{}",
) -> None:
    """Mine names, train on them, and score each round's tagger and new names."""
    dataset, started = Dataset(directory), time.process_time()
    overrides = dict(srsly.json_loads(settings))  # type: ignore[arg-type]
    nlp, snapshots = _record_rounds(dataset, min_count, tagger, overrides)
    print(f"Mining and training took {time.process_time() - started:.0f} s of CPU time.")
    crf = cast(CrfTagger, nlp.get_pipe("pu_crf"))
    gold = {name: dataset.read_split(name) for name in splits.split(",")}
    tokenized = [(list(map(nlp.make_doc, texts)), mentions) for texts, mentions in gold.values()]
    rows, earlier = [], set[str]()
    for number, (learned, state) in enumerate(snapshots, 1):
        crf.load_state(state)
        new = {term for terms in learned.values() for term in remove_patterns(terms)} - earlier
        earlier |= new
        scores = [_format_score(crf, split) for split in tokenized]
        rows.append([str(number), f"{len(new):,}", _count_correct_names(new, tokenized), *scores])
    print_table(["round", "new names", "right", *(f"{name} P / R / F1" for name in gold)], rows)


def _record_rounds(
    dataset: Dataset, min_count: int, tagger: str | None, settings: dict[str, Any]
) -> tuple[Language, list[Snapshot]]:
    snapshots: list[Snapshot] = []

    class RecordingTrainer(CrfTrainer):
        def fit(self, supervision: Supervision, rng: Generator) -> CrfState:
            snapshots.append((supervision.learned_terms or {}, super().fit(supervision, rng)))
            return snapshots[-1][1]

    @registry.misc("benchmarks.RecordingCrfLearner.v1")
    class RecordingTrainerFactory(CrfTrainerFactory):
        def build_trainer(self, tagger: CrfConfig, corpus: TrainingCorpus) -> CrfTrainer:
            return RecordingTrainer(self, tagger, corpus)

    texts, roles = dataset.directory / "raw.jsonl", dataset.directory / "roles.txt"
    overrides = {f"{LEARNER}.@misc": "benchmarks.RecordingCrfLearner.v1", **settings}
    with tempfile.TemporaryDirectory() as directory:
        names = Path(directory, "PER.txt")
        mine(texts, roles, names, lang=dataset.lang, min_count=min_count)
        nlp = train(
            texts, names, lang=dataset.lang, preset="crf", tagger=tagger, overrides=overrides
        )
    return nlp, snapshots


def _format_score(tagger: CrfTagger, split: Split) -> str:
    docs, gold = split
    predicted = get_mentions(tagger.pipe(doc.copy() for doc in docs))
    return "{:.1f} / {:.1f} / {:.1f}".format(*score(predicted, gold))


def _count_correct_names(names: set[str], splits: list[Split]) -> str:
    """Of the names in the gold texts, how many lie in a gold mention at least half the time."""
    matcher = TermMatcher({"NEW": names}, case="exact")
    votes: dict[str, int] = {}
    for docs, gold in splits:
        inside = {(doc, at) for doc, start, end, _ in gold for at in range(start, end)}
        for number, doc in enumerate(docs):
            for span in (doc[start:end] for start, end, _ in matcher(doc)):
                is_right = {(number, span.start_char), (number, span.end_char - 1)} <= inside
                votes[span.text] = votes.get(span.text, 0) + (1 if is_right else -1)
    return f"{sum(vote >= 0 for vote in votes.values())} of {len(votes)}"


if __name__ == "__main__":
    typer.run(main)
