"""Formulas and deeper keys, which are found inside each fold."""

import operator
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenarios import small
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith.data.table import Feature, Table
from oddsmith.features.formulas import BINS, NONE, Formulas, longer, pairs, strengths
from oddsmith.recipes.schema import Encodings, Member

FEATURES = [Feature(name, "number", (name,)) for name in "abc"]
EVERY = [*pairs(range(3)), *(one for pair in pairs(range(2)) for one in longer(pair, range(3)))]
OPERATORS = operator.sub, operator.truediv, operator.mul, operator.add


def values_slowly(columns, formula):
    a, sign, b, then, c = formula
    with np.errstate(all="ignore"):
        values = OPERATORS[sign](columns[a], columns[b]).clip(-1e37, 1e37)
        return values if then == NONE else OPERATORS[then](values, columns[c]).clip(-1e37, 1e37)


def drawn(rng, rows):
    return rng.choice(np.float32([0, 1, -2, 0.1, 7, 3.5, 1e30, np.nan]), (3, rows))


@given(seed=st.integers(0, 10**6))
def test_values_match_their_definition(seed):
    columns = drawn(np.random.default_rng(seed), 30)
    found = Formulas.of(EVERY, FEATURES).transform(Table(FEATURES, columns.T.astype(float)))
    np.testing.assert_array_equal(found.T, [values_slowly(columns, one) for one in EVERY])


@given(seed=st.integers(0, 10**6), formula=st.sampled_from(EVERY), rows=st.integers(1, 300))
def test_strengths_match_their_definition(seed, formula, rows):
    rng = np.random.default_rng(seed)
    columns, errors, variances = drawn(rng, rows), rng.normal(size=rows), rng.random(rows)
    values = values_slowly(columns, formula)
    known, first = ~np.isnan(values), np.sort(values[:128])
    edges = first[np.count_nonzero(known[:128]) * np.arange(1, BINS) // BINS]
    bins, best = (values[:, None] > edges).sum(axis=1), 0
    total, whole = errors[known].sum(), variances[known].sum() + 1e-9
    for low, high in combinations(range(BINS), 2):
        inside = known & (bins >= low) & (bins < high)
        size = variances[inside].sum()
        excess = errors[inside].sum() - total * size / whole
        best = max(best, excess**2 / (size * (1 - size / whole) + 1))
    (found,), found_bins = strengths(columns, [formula], errors, variances)
    assert found == pytest.approx(best, abs=1e-6)
    assert found_bins.tolist() == np.where(known, bins, BINS).tolist()


def fitted(table, options=None, **changes):
    member = Member(
        name="trees", learner="lightgbm", inputs=["number", "level", "formula", "target"], rounds=60
    )
    model = oddsmith.Classifier(small("auto", members=[member], **changes), **options or {})
    model.fit(table.head(3000).drop("y"), table["y"].head(3000))
    return model, roc_auc_score(table["y"][3000:], model.predict_proba(table[3000:])[:, 1])


def accounts():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.lognormal(size=(5000, 8)), [f"x{n}" for n in range(8)])
    gap = (table["x1"] * table["x4"] / table["x6"]).to_numpy()
    return table.with_columns(y=rng.logistic(size=5000) < 5 * (np.abs(np.log(gap)) < 0.4) - 4)


def test_a_formula_of_three_columns_is_found_saved_and_explained(tmp_path):
    table = accounts()
    (model, with_them), (_, without) = fitted(table), fitted(table, formulas=0)
    assert with_them > without + 0.04
    model.save(tmp_path / "m")
    loaded, new = oddsmith.load(tmp_path / "m"), table.tail(50)
    alone = [loaded.score_record(row).probability for row in new.to_dicts()]
    np.testing.assert_allclose(alone, model.predict_proba(new)[:, 1], atol=1e-9)
    spread = loaded.explain(new).std().row(0, named=True)
    assert set(sorted(spread, key=spread.get)[-3:]) == {"x1", "x4", "x6"}


def test_no_formula_reads_a_monotone_column():
    model, _ = fitted(accounts(), {"monotone": {"x1": "+"}})
    formulas = model.model_.pipeline.step(Formulas).features
    assert "x1" not in {source for feature in formulas for source in feature.sources}


def test_a_person_who_recurs_without_an_identifier_is_found():
    rng = np.random.default_rng(0)
    person, traits = rng.integers(250, size=5000), rng.integers(5, size=(250, 6))
    table = pl.DataFrame(np.hstack([traits[person], rng.integers(5, size=(5000, 4))]).astype(str))
    table = table.select(pl.all().str.pad_start(2, "v"))
    table = table.with_columns(y=rng.logistic(size=5000) < 2 * rng.normal(size=250)[person] - 1)
    (model, with_them), (_, without) = fitted(table), fitted(table, encodings=Encodings())
    assert with_them > without + 0.03
    assert max(len(feature.sources) for feature in model.model_.features) >= 4
