"""A corpus with the vectors of a frozen encoder, and their principal components."""

import numpy as np
import torch
from numpy.typing import NDArray

from ..corpus.training_corpus import TrainingCorpus
from ..text.tokens import TokenTable
from .embedding_cache import EmbeddingCache
from .threads import map_in_threads
from .transformer import TransformerEncoder

_COMPONENT_COUNT, _MAX_PCA_ROWS, _BATCH_ROWS = 512, 10_000, 1_024


class EncodedCorpus:
    """Loads `encoder`, fits its scaler to `corpus`, and holds each token's standardised vector.

    Training reads `components`, which is `vectors @ projection` and several times narrower.
    With `is_trained`, the scaler is kept as the head expects it, and there are no `components`.
    """

    def __init__(
        self, corpus: TrainingCorpus, encoder: TransformerEncoder, *, is_trained: bool = False
    ) -> None:
        self.corpus, self.encoder = corpus, encoder
        encoder.initialize()
        self.vectors = EmbeddingCache().encode(encoder, corpus.tokens)
        if not is_trained:
            encoder.fit_scaler(self.vectors)
        self._standardize_in_place(self.vectors)
        if not is_trained:
            self._fit_components()

    def encode_tokens(self, tokens: TokenTable) -> torch.Tensor:
        """The standardised vectors of other text."""
        return self._standardize_in_place(EmbeddingCache().encode(self.encoder, tokens))

    def _standardize_in_place(self, vectors: torch.Tensor) -> torch.Tensor:
        batches = vectors.split(_BATCH_ROWS)
        map_in_threads(lambda rows: rows.copy_(self.encoder.standardize_vectors(rows)), batches)
        return vectors

    def _fit_components(self) -> None:
        batches = self.vectors.split(_BATCH_ROWS)
        sample = slice(None, None, len(self.vectors) // _MAX_PCA_ROWS + 1)
        axes = _fit_pca(self.vectors[sample].float().cpu().numpy(), _COMPONENT_COUNT)
        projection = torch.as_tensor(axes, device=self.vectors.device)
        products = map_in_threads(lambda rows: (rows.float() @ projection).cpu(), batches)
        self.components = torch.cat(products).numpy()
        # Partial whitening keeps the few largest components from dominating a regularised model.
        deviation = self.components[sample].std(0).clip(1e-3)
        scale = 1 / deviation**0.25 / np.sqrt(np.mean(deviation**1.5))
        self.components *= scale
        self.projection = torch.as_tensor(axes * scale, device=self.vectors.device)
        self._last_result: tuple[object, NDArray] | None = None

    def project_tokens(self, tokens: TokenTable) -> NDArray:
        """The components of other text. The last result is kept in memory."""
        if not len(tokens):
            return self.components[:0]
        key = [array.tolist() for array in vars(tokens).values()]
        if not self._last_result or self._last_result[0] != key:
            vectors = self.encoder.standardize_vectors(
                EmbeddingCache().encode(self.encoder, tokens)
            )
            self._last_result = key, (vectors @ self.projection).cpu().numpy()
        return self._last_result[1]


def _fit_pca(rows: NDArray, width: int) -> NDArray:
    """Up to `width` principal axes of the centred `rows`, as columns, the largest first."""
    # Imported on use, because `spacy.load` imports this module.
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(rows, min(width, *rows.shape), n_iter=2, random_state=0)[2].T
