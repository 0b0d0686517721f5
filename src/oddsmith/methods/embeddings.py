"""A short vector for each level, from what it occurs with. No label is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import as_frame, require_column
from oddsmith.data.schema import Column, Schema
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.errors import DataError, OddsmithError
from oddsmith.execution import each
from oddsmith.execution.run import Run
from oddsmith.recipes import validated
from oddsmith.recipes.schema import Embedding, Recipe

_MOST_LEVELS = 50_000  # Rarer levels have too few rows to place.
_LDA_DOCUMENTS = 3000
_MOST_TRIPLES = 300_000
_EMBEDDED_ROWS = 2_000_000


@dataclass(frozen=True)
class LevelVectors(TableStep):
    """Vectors for the codes of the table's `columns`. The last one, NaN, is for any other level."""

    columns: list[int]
    vectors: list[Array]
    features: list[Feature]
    kind: Literal["level-vectors"] = "level-vectors"

    @classmethod
    def fit(cls, table: Table, columns: list[int], settings: Embedding, seed: int) -> Self:
        embedded = [table.features[column] for column in columns]
        sizes = [min(feature.levels, _MOST_LEVELS) for feature in embedded]
        codes = table.values[:, columns]
        codes = codes[(codes < sizes).all(axis=1)].astype(np.int64)
        cells, counts = np.unique(np.ravel_multi_index(codes.T, sizes), return_counts=True)
        places = np.unravel_index(cells, sizes)
        amounts = np.log1p(counts) if settings.log_counts else counts.astype(float)
        factor = factorisation_machine if settings.method == "fm" else _factor_matrix
        vectors = []
        for seen, fitted in zip(
            places, factor(places, amounts, sizes, settings, seed), strict=True
        ):
            padded = np.full((len(fitted) + 1, settings.size), np.nan, np.float32)
            padded[seen] = np.pad(fitted, [(0, 0), (0, settings.size - fitted.shape[1])])[seen]
            vectors.append(padded)
        names = [feature.name for feature in embedded]
        features = [
            Feature(
                "_".join(
                    [settings.method, name, "with", *(n for n in names if n != name), str(axis)]
                ),
                "number",
                (name,),
                nature="history",
            )
            for name in names
            for axis in range(1, settings.size + 1)
        ]
        return cls(columns, vectors, features)

    def transform(self, table: Table) -> Array:
        return np.hstack(
            [
                vectors[np.fmin(table.values[:, column], len(vectors) - 1).astype(int)]
                for column, vectors in zip(self.columns, self.vectors, strict=True)
            ]
        )


def embeddings(
    log: pl.DataFrame, schema: Schema, entities: list[str], recipe: Recipe, seconds: float, run: Run
) -> list[tuple[Embedding, LevelVectors]]:
    """Those of the recipe's whose columns exist, and that fit in the seconds."""
    levels = {column.name: column for column in schema.modelled if column.kind == "level"}
    by_name: dict[int | str, str] = dict(enumerate(filter(levels.__contains__, entities), 1))
    by_name |= {name: name for name in levels}
    for name in (n for one in recipe.events.embeddings for n in one.columns if isinstance(n, str)):
        if name not in by_name or name not in log:
            raise DataError(f"the recipe embeds {name!r}, which is not a column of levels.")
    wanted, slow, rows = list[Embedding](), list[Embedding](), min(log.height, _EMBEDDED_ROWS)
    for one in (one for one in recipe.events.embeddings if by_name.keys() >= set(one.columns)):
        size = len(levels[by_name[one.columns[0]]].levels)
        (slow if _rough_seconds(one, rows, size) > seconds else wanted).append(one)
    if slow:
        named = ", ".join(one.method for one in slow)
        run.notes.append(f"Embeddings left out for lack of time: {named}.")
    used = {by_name[column] for one in wanted for column in one.columns}
    narrow = replace(schema, columns=[levels[name] for name in levels if name in used])
    table = narrow.encode(log.gather_every(1 + log.height // _EMBEDDED_ROWS))
    names, whole = [f.name for f in table.features], [f.name for f in schema.features]

    def fitted(one: Embedding) -> tuple[Embedding, LevelVectors]:
        columns = [by_name[column] for column in one.columns]
        vectors = LevelVectors.fit(table, list(map(names.index, columns)), one, recipe.seed)
        return one, replace(vectors, columns=list(map(whole.index, columns)))

    return each(fitted, wanted, run.threads)


def _rough_seconds(settings: Embedding, rows: int, levels: int) -> float:
    """On one thread, where the first column has that many levels."""
    own = {
        "lda": 1.2e-3 * min(levels, _LDA_DOCUMENTS) + 1.5e-4 * min(levels, _MOST_LEVELS),
        "fm": 5e-6 * settings.size * min(rows, _MOST_TRIPLES),
    }
    return 0.15 + 5e-7 * rows + own.get(settings.method, 0)


def _factor_matrix(
    places: Sequence[Array], amounts: Array, sizes: list[int], settings: Embedding, seed: int
) -> list[Array]:
    from scipy.sparse import csr_array
    from sklearn.decomposition import NMF, LatentDirichletAllocation
    from sklearn.utils.extmath import randomized_svd

    matrix = csr_array((amounts, tuple(side.astype(np.int32) for side in places)), sizes)
    size = min(settings.size, *sizes)
    if not matrix.nnz:
        return [np.zeros((levels, size)) for levels in sizes]
    if settings.method == "svd":
        left, strengths, right = randomized_svd(matrix, size, random_state=seed)
        return [left * np.sqrt(strengths), right.T * np.sqrt(strengths)]
    if settings.method == "nmf":
        model = NMF(size, init="nndsvda", max_iter=100, tol=0, random_state=seed)
        return [model.fit_transform(matrix), model.components_.T]
    model = LatentDirichletAllocation(size, max_doc_update_iter=30, random_state=seed)
    model.fit(matrix[:: 1 + sizes[0] // _LDA_DOCUMENTS])
    return [model.transform(matrix), (model.components_ / model.components_.sum(axis=0)).T]


def factorisation_machine(
    places: Sequence[Array], amounts: Array, sizes: list[int], settings: Embedding, seed: int
) -> list[Array]:
    """Vectors whose pairwise products, with a bias for each level, give each triple's amount.

    Fitted by alternating least squares, one coordinate at a time, on the triples that occur and as
    many drawn from the columns apart, which mostly do not.
    """
    rng = np.random.default_rng(seed)
    vectors = [rng.normal(0, 0.1, (levels, settings.size)) for levels in sizes]
    if not len(amounts):
        return vectors
    cells = np.ravel_multi_index(tuple(places), sizes)
    seen = rng.permutation(len(cells))[:_MOST_TRIPLES]
    triples = [np.append(side[seen], rng.choice(side, len(seen))) for side in places]
    wanted = np.ravel_multi_index(tuple(triples), sizes)
    nearest = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    targets = np.where(cells[nearest] == wanted, amounts[nearest], 0)
    a, b, c = (side[codes] for side, codes in zip(vectors, triples, strict=True))
    errors = targets - targets.mean() - (a * b + a * c + b * c).sum(axis=1)
    biases = [np.zeros(levels) for levels in sizes]

    def improve(parameters: Array, codes: Array, slopes: Array) -> None:
        pull = np.bincount(codes, slopes * errors, len(parameters)) - parameters
        step = pull / (np.bincount(codes, slopes**2, len(parameters)) + 1)
        parameters += step
        errors[:] -= step[codes] * slopes

    for _ in range(15):
        for side, codes in enumerate(triples):
            improve(biases[side], codes, np.ones(len(codes)))
            for axis in range(settings.size):
                first, second = (vectors[o][triples[o], axis] for o in range(3) if o != side)
                improve(vectors[side][:, axis], codes, first + second)
    return vectors


def embed(
    log: Any,
    columns: Sequence[str],
    *,
    method: Literal["lda", "nmf", "svd", "fm"] = "svd",
    size: int = 5,
    log_counts: bool = True,
    seed: int = 0,
) -> pl.DataFrame:
    """Each row's vector for each of two columns, or of three with `method="fm"`.

    The whole log is read, so these features look ahead. A missing level gets nulls.
    """
    asked = {"method": method, "columns": list(columns), "size": size, "log_counts": log_counts}
    settings = validated(asked, Embedding, "The embedding")
    log = as_frame(log)
    frame = pl.DataFrame([require_column(log, name, "the embedding") for name in columns])
    schema = Schema(
        [Column.of_levels(values, exact=True, with_identifiers=True) for values in frame]
    )
    if len(schema.modelled) < len(columns):
        raise OddsmithError("A column to embed is empty. Choose columns that have values.")
    table = schema.encode(frame)
    fitted = LevelVectors.fit(table, list(range(len(columns))), settings, seed)
    names = [feature.name for feature in fitted.features]
    return pl.DataFrame(fitted.transform(table), names, orient="row").fill_nan(None)
