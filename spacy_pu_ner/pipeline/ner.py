"""The `pu_ner` component: a tagger that learns from positive and unlabelled tokens."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, ClassVar
from uuid import uuid4
from weakref import WeakValueDictionary

from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc
from spacy.training import Example, validate_examples, validate_get_examples
from spacy.vocab import Vocab
from thinc.api import Config, Model, Optimizer
from thinc.types import Floats2d

from ..corpus.supervision import check_priors
from ..errors import InputError
from ..gazetteer.blocklist import Blocklist
from ..gazetteer.matcher import TermMatcher
from ..models import hash_encoder, tagger  # noqa: F401 (registers the default model)
from ..models.decoding import DEFAULT_THRESHOLD
from ..models.losses import PU_LOSSES, Targets
from ..models.tagger_state import TaggerState
from ..text.spans import Match, SpanTable
from ..text.tokenization_check import TokenizationCheck, get_sample_text
from ..text.tokens import TokenTable
from ..training.trainer import TaggerConfig
from . import gazetteer
from .entities import annotate_docs, intern_labels
from .gazetteer import Gazetteer, find_gazetteer
from .serialization import SerializationMixin

SPANS_KEY = "pu_ner"
# An encoder takes its sizes and statistics from the first documents.
_INITIAL_DOC_COUNT = 100
# The pipeline that built each component. A component that is sourced from it may outlive it.
_PIPELINES: WeakValueDictionary[str, Language] = WeakValueDictionary()

DEFAULT_MODEL = Config().from_str("""
[model]
@architectures = "spacy_pu_ner.Tagger.v1"
hidden_width = 128

[model.encoder]
@architectures = "spacy_pu_ner.HashEncoder.v1"
width = 96
depth = 2
rows = 5000
""")["model"]


@Language.factory(
    "pu_ner",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={
        "model": DEFAULT_MODEL,
        "loss": "bnPU",
        "threshold": DEFAULT_THRESHOLD,
        "overwrite": False,
        "spans_key": SPANS_KEY,
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_recognizer(
    nlp: Language,
    name: str,
    model: Model,
    loss: str,
    threshold: float,
    overwrite: bool,
    spans_key: str,
) -> "Recognizer":
    return Recognizer(
        nlp.vocab,
        model,
        name,
        loss=loss,
        threshold=threshold,
        overwrite=overwrite,
        spans_key=spans_key,
        nlp=nlp,
    )


class Recognizer(SerializationMixin, TrainablePipe):
    """Finds entities, listed or not."""

    _FORMAT_1_DEFAULTS: ClassVar = {"match_inflections": False, "tokenization": None}

    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str = "pu_ner",
        *,
        loss: str = "bnPU",
        threshold: float = DEFAULT_THRESHOLD,
        overwrite: bool = False,
        spans_key: str = SPANS_KEY,
        nlp: Language | None = None,
    ) -> None:
        """Create an untrained recogniser.

        vocab (Vocab): The shared vocabulary.
        model (Model[TaggerInput, Floats2d]): The tagger.
        name (str): The component's name in the pipeline.
        loss (str): "bnPU", "buPU", "uPU" or "weighted".
        threshold (float): The minimum confidence of a mention.
        overwrite (bool): Whether a mention replaces earlier entities that it overlaps.
        spans_key (str): The key of the mentions and their confidence in `doc.spans`.
        nlp (Language | None): The pipeline, whose gazetteer supplies the positives of `update`.
        """
        if loss not in PU_LOSSES:
            raise InputError(f"loss is {loss!r}. Set it to one of {', '.join(PU_LOSSES)}.")
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is {threshold!r}. Set it to a number from 0 to 1.")
        self.vocab = vocab
        self.name = name
        self.loss = loss
        self.threshold = threshold
        self.overwrite = overwrite
        self.spans_key = spans_key
        self.scorer = get_ner_prf
        self.load_state(TaggerState(model, {}))
        self._tokenization: TokenizationCheck | None = None
        self._has_training_tokenizer = True  # in the pipeline that built the component
        self._gazetteer: Gazetteer | None = None
        self._source_gazetteer = find_gazetteer(nlp) if nlp else None
        self._pipeline_key = uuid4().hex
        if nlp:
            _PIPELINES[self._pipeline_key] = nlp

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, sorted. There are none until the component is initialised."""
        return self.state.labels

    @property
    def label_data(self) -> list[str]:
        """The labels, as `initialize` takes them back."""
        return list(self.labels)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
        priors: dict[str, float] | None = None,
    ) -> None:
        """Find the labels and priors, and reset the model's weights.

        get_examples (Callable[[], Iterable[Example]]): The training examples.
        nlp (Language | None): The pipeline. If it has a gazetteer, that supplies the positives.
        labels (list[str] | None): By default, those of the positives.
        priors (dict[str, float] | None): The fraction of tokens that each label covers. By
            default, the fraction that its positives cover.
        """
        validate_get_examples(get_examples, "Recognizer.initialize")
        self._gazetteer = find_gazetteer(nlp) if nlp else None
        lengths = dict.fromkeys(self._gazetteer.labels if self._gazetteer else (), 0)
        token_count = 0
        for example in get_examples():
            token_count += len(example.predicted)
            for start, end, label in self._find_positives(example):
                lengths[label] = lengths.get(label, 0) + end - start
        if not (labels := labels or list(lengths)):
            raise InputError(
                f"{self.name} has nothing to learn from. Add a pu_gazetteer with terms before it, "
                "or mark some entities in the examples."
            )
        check_priors(priors or {}, labels)
        rates = {label: lengths.get(label, 0) / max(1, token_count) for label in sorted(labels)}
        self.load_state(TaggerState(self.model, rates | (priors or {}), self.state.blocklist))
        docs = [example.predicted for example in islice(get_examples(), _INITIAL_DOC_COUNT)]
        self.state.initialize_model(TokenTable.from_docs(docs))
        self.record_tokenization(nlp, docs)

    def record_tokenization(self, nlp: Language | None, docs: Sequence[Doc]) -> None:
        """Refuse from now on a pipeline that splits text quite differently from training `docs`."""
        self._set_tokenization(TokenizationCheck.from_training(nlp, docs) if nlp else None)

    def get_training_config(self) -> TaggerConfig:
        """The settings that a trainer needs."""
        return TaggerConfig(self.model, self.loss, self.threshold)

    def load_state(self, state: TaggerState) -> None:
        """Predict with `state` from now on."""
        self.state, self.model = state, state.model
        self.cfg = {
            "priors": state.priors,
            "has_boundaries": state.has_boundaries,
            "edge_shapes": state.edge_shapes,
        }
        intern_labels(self.vocab, self.labels)

    def predict(self, docs: Iterable[Doc]) -> tuple[TokenTable, SpanTable]:
        """Predict the mentions in a batch of documents, without modifying them."""
        self._require_labels()
        tokens = TokenTable.from_docs(docs := list(docs))
        self._check_tokenization(docs)
        return tokens, self.state.predict_spans(tokens, docs, self.threshold)

    def set_annotations(self, docs: Iterable[Doc], result: tuple[TokenTable, SpanTable]) -> None:
        """Write the `result` of `predict` to `doc.ents` and `doc.spans`."""
        annotate_docs(
            list(docs), *result, self.labels, spans_key=self.spans_key, overwrite=self.overwrite
        )

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Learn from a batch, in which every token that is not a positive counts as unlabelled."""
        self._require_labels()
        examples = list(examples)
        validate_examples(examples, "Recognizer.update")
        losses = {} if losses is None else losses
        loss = self.state.backpropagate_loss(*self._build_targets(examples), self.loss, drop)
        losses[self.name] = losses.get(self.name, 0.0) + loss
        if sgd:
            self.finish_update(sgd)
        return losses

    def get_loss(self, examples: Iterable[Example], scores: Floats2d) -> tuple[float, Floats2d]:
        """The loss of the model's `scores` for the tokens of `examples`, and its gradient."""
        return self.state.compute_loss(scores, self._build_targets(list(examples))[1], self.loss)

    def _build_targets(self, examples: Sequence[Example]) -> tuple[TokenTable, Targets]:
        tokens = TokenTable.from_docs(example.predicted for example in examples)
        positives = tokens.align_matches(map(self._find_positives, examples), self.labels)
        return tokens, Targets.from_spans(positives, len(tokens))

    def _find_positives(self, example: Example) -> list[Match]:
        doc, nlp = example.predicted, _PIPELINES.get(self._pipeline_key)
        # `spacy.load` skips `initialize`. The vocabulary shows whether that pipeline is training.
        is_builder = nlp is not None and nlp.vocab is doc.vocab
        if component := self._gazetteer or (nlp and is_builder and find_gazetteer(nlp)):
            return component.matcher(doc)
        if gazetteer.SPANS_KEY in doc.spans:
            spans = list(doc.spans[gazetteer.SPANS_KEY])
        elif self._source_gazetteer and not example.reference.has_annotation("ENT_IOB"):
            return self._source_gazetteer.matcher(doc)
        else:
            # The reference may have a separate vocabulary.
            intern_labels(doc.vocab, {span.label_ for span in example.reference.ents})
            spans = example.get_aligned_spans_y2x(example.reference.ents)
        return [Match(span.start, span.end, span.label_) for span in spans]

    def _set_tokenization(self, check: TokenizationCheck | None) -> None:
        self._tokenization, nlp = check, _PIPELINES.get(self._pipeline_key)
        self._has_training_tokenizer = check is None or nlp is None or check.is_configured_in(nlp)

    def _check_tokenization(self, docs: Sequence[Doc]) -> None:
        if not (check := self._tokenization) or check.is_complete or not docs:
            return
        if docs[0].vocab is not self.vocab:
            # A sourced component sees only the Docs. One with no language is pre-tokenised.
            check.check_docs((doc for doc in docs if doc.lang_), self.name)
        elif not self._has_training_tokenizer and (nlp := _PIPELINES.get(self._pipeline_key)):
            # The Docs may be pre-tokenised, so the pipeline's tokenizer is tested instead.
            check.check_docs((nlp.make_doc(get_sample_text(doc)) for doc in docs), self.name)

    def _require_labels(self) -> None:
        if not self.labels:
            raise InputError(
                f"{self.name} has not been trained. Train one with `pu-ner train TEXTS TERMS -o "
                f'DIR`, then add it with nlp.add_pipe("pu_ner", source=spacy.load("DIR/model")).'
            )

    def _get_state(self) -> dict[str, Any]:
        model = self.model.to_bytes() if self.labels else None
        check = self._tokenization
        return {
            "cfg": self.cfg,
            "hints": self.state.matcher.term_lists,
            "match_inflections": self.state.matcher.match_inflections,
            "model": model,
            "never": self.state.blocklist.terms,
            "tokenization": check and {"lang": check.lang, "tokenizer": check.tokenizer_config},
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        priors, edge_shapes = state["cfg"]["priors"], state["cfg"]["edge_shapes"]
        # In format 1, exactly the taggers that learned boundaries have edge shapes.
        has_boundaries = state["cfg"].get("has_boundaries", edge_shapes is not None)
        blocklist = Blocklist(state["never"])
        matcher = TermMatcher(state["hints"], match_inflections=state["match_inflections"])
        self.load_state(
            TaggerState(self.model, priors, blocklist, matcher, has_boundaries, edge_shapes)
        )
        saved = state["tokenization"]
        self._set_tokenization(saved and TokenizationCheck(saved["lang"], saved["tokenizer"]))
        if state["model"] is not None:
            self.model.from_bytes(state["model"])
