"""The `pu_crf` component: the linear-chain CRF tagger of Teixeira et al. (2011)."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab

from ..baselines.teixeira2011.crf import DEFAULT_THRESHOLD, LinearChainCrf
from ..baselines.teixeira2011.features import (
    LexicalAttributes,
    extract_features,
    guess_word_classes,
)
from ..baselines.teixeira2011.lexicon import Lexicon
from ..baselines.teixeira2011.trainer import CrfConfig, CrfState
from ..errors import InputError
from ..gazetteer.matcher import TermMatcher
from ..models.threads import register_fork_hook
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .entities import annotate_docs, intern_labels
from .serialization import SerializationMixin

logger = logging.getLogger(__name__)

SPANS_KEY = "pu_crf"
_CHAIN_KEYS = ("features", "weights", "bias", "transitions")
_WORD_CLASS_ATTRIBUTES = {"token.pos", "token.tag"}


@Language.factory(
    "pu_crf",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={"threshold": DEFAULT_THRESHOLD, "overwrite": False, "spans_key": SPANS_KEY},
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_crf(
    nlp: Language, name: str, threshold: float, overwrite: bool, spans_key: str
) -> "CrfTagger":
    return CrfTagger(nlp.vocab, name, threshold=threshold, overwrite=overwrite, spans_key=spans_key)


class CrfTagger(SerializationMixin, Pipe):
    """Finds entities, listed or not. A `pu_self_trainer` with a `CrfLearner` trains it."""

    def __init__(
        self,
        vocab: Vocab,
        name: str = "pu_crf",
        *,
        threshold: float = DEFAULT_THRESHOLD,
        overwrite: bool = False,
        spans_key: str = SPANS_KEY,
    ) -> None:
        """Create an untrained tagger.

        vocab (Vocab): The shared vocabulary.
        name (str): The component's name in the pipeline.
        threshold (float): The minimum confidence of a mention.
        overwrite (bool): Whether a mention replaces earlier entities that it overlaps.
        spans_key (str): The key of the mentions and their confidence in `doc.spans`.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is {threshold!r}. Set it to a number from 0 to 1.")
        self.vocab = vocab
        self.name = name
        self.threshold = threshold
        self.overwrite = overwrite
        self.spans_key = spans_key
        self.scorer = get_ner_prf
        self.load_state(None)
        self.word_lists = TermMatcher()
        self.lexicon: Lexicon | None = None
        # Whether the word classes come from an earlier component.
        self.uses_tagger = False
        # The components that give the training text its word classes.
        self._tagging_pipes: list[Any] = []

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, sorted. There are none until the component is trained."""
        return self.state.labels if self.state else ()

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
        word_lists: dict[str, list[str]] | None = None,
        tagger: str | None = None,
    ) -> None:
        """Discard any trained weights, and select the features.

        get_examples (Callable[[], Iterable[Example]] | None): Not used.
        nlp (Language | None): The pipeline. A tagger earlier in it supplies the word classes,
            unless `tagger` is set.
        word_lists (dict[str, list[str]] | None): Semantic classes and lists of names.
        tagger (str | None): A spaCy package or directory that supplies word classes, lemmas and
            vectors. A copy of those parts is saved with this component.
        """
        self.load_state(None)
        self.word_lists = TermMatcher(word_lists)
        self.lexicon = None if tagger is None else Lexicon.from_pipeline(tagger, self.vocab.lang)
        self._tagging_pipes = _find_tagging_pipes(nlp, self.name) if nlp and not tagger else []
        self.uses_tagger = bool(self._tagging_pipes)
        if not (self.lexicon or self.uses_tagger):
            logger.info(
                "For better accuracy, add --tagger with a spaCy pipeline that has word vectors: "
                "an md or lg one from https://spacy.io/models."
            )

    def get_training_config(self) -> CrfConfig:
        """The settings that a trainer needs."""
        return CrfConfig(self._extract_training_features, self.threshold)

    def load_state(self, state: CrfState | None) -> None:
        """Predict with `state` from now on."""
        register_fork_hook()
        self.state = state
        intern_labels(self.vocab, self.labels)

    def __call__(self, doc: Doc) -> Doc:
        """Write the mentions to `doc.ents`, and with their confidence to `doc.spans`."""
        self.set_annotations([doc], self.predict([doc]))
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Tag a stream of documents, a batch at a time."""
        for docs in minibatch(stream, batch_size):
            try:
                self.set_annotations(docs, self.predict(docs))
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)
            else:
                yield from docs

    def predict(self, docs: Iterable[Doc]) -> tuple[TokenTable, SpanTable]:
        """Predict the mentions in a batch of documents, without modifying them."""
        if self.state is None:
            raise InputError(
                f"{self.name} has not been trained. Train one with `pu-ner train TEXTS TERMS -o DIR"
                ' --preset crf`, then use nlp.add_pipe("pu_crf", source=spacy.load("DIR/model")).'
            )
        tokens = TokenTable.from_docs(docs := list(docs))
        features = self._extract_features(docs, tokens, docs)
        return tokens, self.state.predict_spans(tokens, features, self.threshold)

    def set_annotations(self, docs: Iterable[Doc], result: tuple[TokenTable, SpanTable]) -> None:
        """Write the `result` of `predict` to `doc.ents` and `doc.spans`."""
        annotate_docs(
            list(docs), *result, self.labels, spans_key=self.spans_key, overwrite=self.overwrite
        )

    def _extract_training_features(self, docs: Sequence[Doc], tokens: TokenTable) -> NDArray:
        """The features of documents that no component has processed."""
        if not self.uses_tagger:
            return self._extract_features(docs, tokens, docs)
        # Outside a zone, the pipeline's vocabulary would keep every word of the text.
        with self.vocab.memory_zone():
            copies: Iterable[Doc] = (
                Doc(self.vocab, [t.text for t in doc], [bool(t.whitespace_) for t in doc])
                for doc in docs
            )
            for pipe in self._tagging_pipes:
                copies = map(pipe, copies)
            return self._extract_features(docs, tokens, copies)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tagging_pipes": []}

    def _extract_features(
        self, docs: Sequence[Doc], tokens: TokenTable, tagged_docs: Iterable[Doc]
    ) -> NDArray:
        """The features of `tokens`. `tagged_docs` are `docs` as the earlier components tag them."""
        if self.lexicon:
            attributes = self.lexicon.analyze_tokens(tokens)
        elif self.uses_tagger:
            attributes = LexicalAttributes(self._read_tags(tagged_docs))
        else:
            attributes = LexicalAttributes(guess_word_classes(tokens))
        names = self.word_lists.labels
        matches = tokens.align_matches(map(self.word_lists, docs) if names else [], names)
        token, match = matches.expand_tokens()
        in_lists = np.zeros((len(tokens), len(names)), dtype=bool)
        in_lists[token, matches.label[match]] = True
        return extract_features(tokens, attributes, in_lists)

    def _read_tags(self, docs: Iterable[Doc]) -> list[str]:
        tags = [token.pos_ or token.tag_ for doc in docs for token in doc if not token.is_space]
        if tags and not any(tags):
            raise InputError(
                f"{self.name} was trained with a tagger's word classes, and the text has none. "
                "Put that tagger before it in the pipeline."
            )
        return tags

    def _get_state(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "chain": self.state and dict(zip(_CHAIN_KEYS, self.state.chain, strict=True)),
            "word_lists": self.word_lists.terms,
            "uses_tagger": self.uses_tagger,
            "lexicon": self.lexicon and self.lexicon.state,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        chain = state["chain"] and LinearChainCrf(*(state["chain"][key] for key in _CHAIN_KEYS))
        self.load_state(chain and CrfState(chain, tuple(state["labels"])))
        self.word_lists, self.uses_tagger = TermMatcher(state["word_lists"]), state["uses_tagger"]
        self.lexicon = Lexicon(state["lexicon"]) if state.get("lexicon") else None


def _find_tagging_pipes(nlp: Language, name: str) -> list[Any]:
    """The components before the named one, if a tagger is among them."""
    earlier = dict(nlp.components[: nlp.component_names.index(name)])
    assigned = {attribute for other in earlier for attribute in nlp.get_pipe_meta(other).assigns}
    return list(earlier.values()) if assigned & _WORD_CLASS_ATTRIBUTES else []
