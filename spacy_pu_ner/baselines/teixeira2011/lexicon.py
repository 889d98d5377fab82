"""A spaCy tagger and its vectors, in the role of the paper's lexicon and list of names."""

from collections.abc import Iterator
from itertools import islice
from sys import intern
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import load_config_from_str, load_model, load_model_from_config

from ...errors import InputError, summarize_error
from ...models.vectors import WordVectors
from ...progress import track_progress
from ...text.casing import is_all_caps
from ...text.tokens import TokenTable
from .features import LexicalAttributes

# Every other component is removed, so no entity recogniser is run or saved.
_KEPT_FACTORIES = {
    *("tok2vec", "transformer", "curated_transformer"),
    *("tagger", "morphologizer", "attribute_ruler", "lemmatizer", "trainable_lemmatizer"),
}
_WORD_CLASS_FACTORIES = {"tagger", "morphologizer"}
# A coarse and a fine partition of the vectors.
_CLUSTER_COUNTS = 64, 256
_MAX_CLUSTERED_VECTORS = 20_000
_CLUSTERING_ITERATIONS = 20
_BATCH_TOKENS = 10_000
_UNSAVED_FIELDS = ["tokenizer", "config.cfg", "meta.json"]


class Lexicon:
    """Gives tokens their word class, lemma, morphology and semantic classes."""

    def __init__(self, state: dict[str, Any]) -> None:
        """state (dict[str, Any]): What `from_pipeline` builds. It is saved, and never modified."""
        self.state = state
        config = load_config_from_str(state["config"])
        self._nlp = load_model_from_config(config, auto_fill=True)
        self._nlp.from_bytes(state["pipeline"], exclude=_UNSAVED_FIELDS)
        self._vectors = WordVectors(self._nlp.vocab.vectors) if state["centroids"] else None
        # A vocabulary can be in only one memory zone at a time.
        self._lock = Lock()

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (self.state,)

    @classmethod
    def from_pipeline(cls, name: str, lang: str | None) -> Self:
        """Copy the tagging components of a spaCy pipeline, and cluster its vectors.

        name (str): The package or directory.
        lang (str | None): The language that the pipeline must have, unless either is "xx".
        """
        nlp = _load_tagger(name, lang)
        config = nlp.config.interpolate()
        # The other sections hold the paths of the tagger's training data.
        for section in config.keys() - {"nlp", "components"}:
            del config[section]
        config["nlp"]["tokenizer"] = {"@tokenizers": "spacy.Tokenizer.v1"}
        return cls(
            {
                "config": config.to_str(),
                "pipeline": nlp.to_bytes(exclude=_UNSAVED_FIELDS),
                "centroids": _compute_centroids(nlp),
            }
        )

    def analyze_tokens(self, tokens: TokenTable) -> LexicalAttributes:
        """Tag `tokens` as they are split, each passage independently."""
        word_classes: list[str] = []
        lemmas: list[str] = []
        morphologies: list[str] = []
        batches = list(tokens.iter_batches(_BATCH_TOKENS))
        with self._lock, self._nlp.memory_zone():
            for batch in track_progress(batches, "Tagging word classes", delay=5):
                for doc in self._nlp.pipe(self._create_docs(tokens[batch])):
                    # Interned, as each access creates a string and a corpus has millions.
                    for token in doc:
                        word_classes.append(token.pos_ or intern(token.tag_))
                        lemmas.append(intern(token.lemma_))
                        morphologies.append(intern(str(token.morph)))
        return LexicalAttributes(word_classes, lemmas, morphologies, self._assign_clusters(tokens))

    def _create_docs(self, tokens: TokenTable) -> Iterator[Doc]:
        for passage in tokens.get_passages():
            spaces = [*tokens.follows_space[passage][1:].tolist(), False]
            yield Doc(self._nlp.vocab, tokens.text[passage].tolist(), spaces)

    def _assign_clusters(self, tokens: TokenTable) -> list[list[str]]:
        """For each partition, each token's nearest centroid, or -1 if it has no vector."""
        if not self._vectors:
            return []
        rows = {text: row for row, text in enumerate(set(tokens.text))}
        vectors = self._vectors([text.title() if is_all_caps(text) else text for text in rows])
        token_rows = [rows[text] for text in tokens.text]
        partitions = []
        for centroids in self.state["centroids"]:
            nearest = ((centroids**2).sum(1) - 2 * vectors @ centroids.T).argmin(1)
            names = list(map(str, np.where(vectors.any(1), nearest, -1).tolist()))
            partitions.append([names[row] for row in token_rows])
        return partitions


def _load_tagger(name: str, lang: str | None) -> Language:
    """Load and validate a pipeline, and keep only its enabled tagging components."""
    try:
        nlp = load_model(name)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot load the tagger {name}. Give the directory of a spaCy pipeline, or install "
            f"one with `python -m spacy download NAME`. {summarize_error(error)}"
        ) from error
    if lang and nlp.lang != lang and "xx" not in (nlp.lang, lang):
        raise InputError(
            f"The tagger {name} is for the language {nlp.lang!r}, and the text's is {lang!r}. "
            f"Give a tagger for {lang!r}, or correct --lang."
        )
    factories = {key: nlp.get_pipe_meta(key).factory for key in nlp.pipe_names}
    if _WORD_CLASS_FACTORIES.isdisjoint(factories.values()):
        raise InputError(
            f"The tagger {name} assigns no word classes. "
            "Give a pipeline that has a tagger or a morphologizer component."
        )
    for key in nlp.component_names:
        if factories.get(key) not in _KEPT_FACTORIES:
            nlp.remove_pipe(key)
    return nlp


def _compute_centroids(nlp: Language) -> list[NDArray]:
    """The k-means centroids of the unit vectors for each cluster count, if there are vectors."""
    # Imported here, as inference does not need it.
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    if not (table := nlp.vocab.vectors).size:
        return []
    vectors = WordVectors(table)
    if table.mode == "floret":
        # Its rows are hashed character n-grams, not words.
        rows = vectors(list(islice(filter(None, nlp.vocab.strings), _MAX_CLUSTERED_VECTORS)))
    else:
        rows = normalize(table.data[:_MAX_CLUSTERED_VECTORS])  # the most frequent words
    distinct_count = len(np.unique(rows, axis=0))
    return [
        KMeans(min(count, distinct_count), max_iter=_CLUSTERING_ITERATIONS, random_state=0)
        .fit(rows)
        .cluster_centers_
        for count in _CLUSTER_COUNTS
    ]
