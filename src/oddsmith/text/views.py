"""A few numbers for each text, for the learners that cannot read thousands of terms."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.methods.umap import Placement
from oddsmith.methods.word_vectors import word_vectors
from oddsmith.recipes import schema
from oddsmith.text.terms import Vocabulary, hashed_terms

_MOST_TERMS = 15_000
_FITTED_TEXTS = 8000


@dataclass(frozen=True)
class View:
    """The text's terms times `projection`, less `centre`; then `placement`, if there is one.

    `checksum` is that of the file that the word vectors came from.
    """

    source: str
    vocabulary: Vocabulary
    projection: Array
    centre: Array
    placement: Placement | None = None
    checksum: str = ""

    @classmethod
    def fit(cls, texts: pl.Series, asked: schema.View, path: str | None, seed: int) -> Self | None:
        """None where there are too few texts or terms to reduce."""
        from sklearn.decomposition import PCA

        vocabulary = Vocabulary.fit(texts, "words", _MOST_TERMS)
        distinct = texts.unique(maintain_order=True)
        fitted = distinct.gather_every(1 + len(distinct) // _FITTED_TEXTS)
        size = min(asked.size, len(fitted) - 2, len(vocabulary) - 1)
        if size < 1:
            return None
        view, vectors = cls(asked.source, vocabulary, np.zeros(0), np.zeros(0)), None
        rows = view.terms(fitted)
        if asked.source in ("word2vec", "fasttext"):
            known, checksum = word_vectors(texts, _words, asked.source, path, seed)
            found, (places, terms) = np.array([*known.values()]), vocabulary.places_of([*known])
            vectors = np.zeros((len(vocabulary), found.shape[1]), np.float32)
            vectors[terms] = found[places]
            view, rows = replace(view, checksum=checksum), rows @ vectors
            size = min(size, vectors.shape[1])
        if vectors is None or asked.reduce == "pca":
            # ARPACK centres a sparse matrix without ever making it dense.
            kept = size if asked.reduce == "pca" else min(50, min(rows.shape) - 1)
            pca = PCA(kept, svd_solver="arpack" if vectors is None else "full", random_state=seed)
            axes = pca.fit(rows).components_.T
            vectors, rows = axes if vectors is None else vectors @ axes, rows @ axes
        view = replace(view, projection=vectors.astype(np.float16), centre=rows.mean(axis=0))
        if asked.reduce == "pca":
            return view
        centred = view.transform(fitted)
        return replace(view, placement=Placement.fit(centred, min(size, centred.shape[1]), seed))

    @property
    def size(self) -> int:
        return int((self.placement.weights if self.placement else self.projection).shape[1])

    def terms(self, texts: pl.Series, threads: int | None = 1) -> Any:
        terms = self.vocabulary.matrix(texts, self.source == "tfidf", threads)
        if self.source in ("word2vec", "fasttext"):
            terms.data /= np.repeat(terms.sum(axis=1), np.diff(terms.indptr))
        return terms

    def transform(self, texts: pl.Series, threads: int | None = 1) -> Array:
        terms = self.terms(texts, threads)
        used = np.unique(terms.indices)
        values = terms[:, used] @ self.projection[used].astype(np.float32) - self.centre
        return (self.placement(values) if self.placement else values).astype(np.float32)


def _words(text: str) -> list[str]:
    return [text[start:stop] for start, stop in hashed_terms([text], "words")[2].tolist()]


def rough_seconds(asked: schema.View, texts: int, characters: int) -> float:
    """To fit and apply, on one thread, apart from compiling UMAP."""
    trained = {"word2vec": 6.0, "fasttext": 20.0}.get(asked.source, 0) * min(characters / 1.5e6, 1)
    reduced = min(texts, _FITTED_TEXTS) * (3e-3 if asked.reduce == "umap" else 4e-6 * asked.size)
    return 0.1 + 1e-7 * characters + trained + reduced
