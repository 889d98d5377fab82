"""The trainer of the crf preset: the bootstrapping cycle of Teixeira et al. (2011)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from numpy.random import Generator
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.util import registry

from ...corpus.supervision import Supervision
from ...corpus.training_corpus import TrainingCorpus
from ...errors import InputError
from ...text.spans import SpanTable
from ...text.tokens import TokenTable
from ...training.trainer import SupervisionCache, Trainer, TrainerFactory
from .annotation import Annotator
from .crf import LinearChainCrf, spans_to_tags, tags_to_spans
from .features import remove_private_words

_BATCH_TOKENS = 20_000


class CrfConfig(NamedTuple):
    """The settings of a `pu_crf`."""

    extract_features: Callable[[Sequence[Doc], TokenTable], NDArray]
    threshold: float


class CrfState(NamedTuple):
    """Trained weights, and the labels that their tags stand for."""

    chain: LinearChainCrf
    labels: tuple[str, ...]

    def predict_spans(self, tokens: TokenTable, features: NDArray, threshold: float) -> SpanTable:
        """The mentions among `tokens` whose confidence reaches `threshold`."""
        result = SpanTable.from_rows([])
        for batch in tokens.iter_batches(_BATCH_TOKENS):
            is_sentence_start = tokens[batch].is_sentence_start
            marginals = self.chain.compute_marginals(features[batch], is_sentence_start)
            spans = tags_to_spans(marginals, tokens.is_line_start[batch], threshold)
            result |= replace(spans, start=spans.start + batch.start, end=spans.end + batch.start)
        return result


@registry.misc("spacy_pu_ner.CrfLearner.v1")
@dataclass(frozen=True)
class CrfTrainerFactory(TrainerFactory):
    """The settings of a `CrfTrainer`.

    iterations (int): The maximum number of L-BFGS iterations in each fit.
    l2 (float): The coefficient of the L2 penalty.
    max_words (int): The maximum number of training tokens in each fit.
    annotate_others (bool): Whether a capitalised token can be annotated as a negative. Otherwise
        almost every capitalised training token is in a name.
    """

    iterations: int = 50
    l2: float = 0.5
    max_words: int = 600_000
    annotate_others: bool = True

    def __post_init__(self) -> None:
        if self.iterations < 1 or self.max_words < 1 or self.l2 < 0:
            raise InputError("Set iterations and max_words to 1 or more, and l2 to 0 or more.")

    def check_supervision(self, supervision: Supervision) -> None:
        super().check_supervision(supervision)
        if supervision.blocklist:
            raise InputError("A CRF cannot use never-terms. Omit them, or use the accurate preset.")
        if supervision.priors:
            raise InputError("A CRF takes no priors. Omit them.")

    def build_trainer(self, tagger: CrfConfig, corpus: TrainingCorpus) -> Trainer:
        if not isinstance(tagger, CrfConfig):
            raise InputError("CrfLearner trains a pu_crf. Set tagger to one.")
        return CrfTrainer(self, tagger, corpus)


class CrfTrainer(Trainer[CrfState]):
    """Trains a CRF on the sentences whose capitalised tokens are all annotated."""

    def __init__(
        self, settings: CrfTrainerFactory, tagger: CrfConfig, corpus: TrainingCorpus
    ) -> None:
        self.settings, self.tagger, self.corpus = settings, tagger, corpus
        self._features = remove_private_words(
            tagger.extract_features(corpus.docs, corpus.tokens), corpus.tokens
        )
        self._cache = SupervisionCache[Annotator]()

    def fit(self, supervision: Supervision, rng: Generator) -> CrfState:
        settings, corpus, tokens = self.settings, self.corpus, self.corpus.tokens
        annotator = self._cache.get_value(self._build_annotator, supervision, rng)
        terms = supervision.merge_terms()
        names = annotator.annotate_names(terms, corpus.find_matches(terms))
        if not settings.annotate_others:
            negatives = SpanTable.from_rows([])
        elif supervision.previous_predictions is None:
            negatives = annotator.guess_negatives()
        else:
            negatives = annotator.find_negatives(supervision.previous_predictions)
        mask = annotator.choose_sentences(names, negatives, settings.max_words)
        rates = corpus.compute_rates(names[mask[names.start]])
        if missing := [label for label, rate in rates.items() if not rate]:
            raise InputError(
                f"No sentence with a term of {', '.join(missing)} has all its capitalised words "
                "annotated, so the CRF cannot learn it. Add terms or text, or use another preset."
            )
        chain = LinearChainCrf.train(
            self._features[mask],
            spans_to_tags(names, len(tokens))[mask],
            tokens.is_sentence_start[mask],
            tag_count=1 + 2 * len(corpus.labels),
            iterations=settings.iterations,
            l2=settings.l2,
        )
        return CrfState(chain, corpus.labels)

    def predict_spans(self, state: CrfState) -> SpanTable:
        return state.predict_spans(self.corpus.tokens, self._features, self.tagger.threshold)

    def _build_annotator(self, supervision: Supervision, rng: Generator) -> Annotator:
        return Annotator(self.corpus, rng)
