"""A UMAP embedding that places new vectors without the library."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import from_extra

_LANDMARKS = 400


@dataclass(frozen=True)
class Placement:
    """Kernel ridge regression from a mean vector to its place in a UMAP embedding."""

    landmarks: Array
    sharpness: float
    weights: Array

    @classmethod
    def fit(cls, vectors: Array, size: int, seed: int) -> Self:
        umap = from_extra("umap", "text", "UMAP")
        with warnings.catch_warnings(action="ignore"):  # It warns that a seed means one thread.
            neighbours = min(15, len(vectors) - 1)
            reducer = umap.UMAP(neighbours, size, metric="cosine", init="pca", random_state=seed)
            places = reducer.fit_transform(vectors)
        landmarks = _unit(np.random.default_rng(seed).permutation(vectors)[:_LANDMARKS])
        sharpness = 1 / max(float(np.median(1 - landmarks @ landmarks.T)), 1e-6)
        unfitted = cls(landmarks.astype(np.float32), sharpness, np.zeros(0))
        near = unfitted._nearness(vectors)
        square = near.T @ near + 1e-3 * np.eye(len(landmarks))
        return replace(
            unfitted, weights=np.linalg.solve(square, near.T @ (places - places.mean(0)))
        )

    def _nearness(self, vectors: Array) -> Array:
        return np.exp(self.sharpness * (_unit(vectors) @ self.landmarks.T.astype(float) - 1))

    def __call__(self, vectors: Array) -> Array:
        return self._nearness(vectors) @ self.weights


def _unit(vectors: Array) -> Array:
    vectors = vectors.astype(float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
