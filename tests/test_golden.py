"""Each recipe, on each kind of input, makes the plan and the scores that are pinned in `golden/`.

After a change that is meant to alter a fit, pin them anew by running this module.
"""

import json
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from llvmlite.binding import get_host_cpu_name
from papers import papers
from scenarios import IN_TIME, QUICK, SCENARIOS, Scenario, inputs, noted_loans, only, small

from oddsmith.recipes import as_toml
from oddsmith.recipes.schema import Sampling

GOLDEN = Path(__file__).parent / "golden"
LOANS, PAPERS = noted_loans(1240, seed=3), papers(440, seed=3)
NOISE = pl.DataFrame(np.random.default_rng(3).normal(size=(1240, 300)).round(2))
HALF = only("lightgbm", "ridge", sampling=Sampling(majority=0.5, adapt=False))
CASES = {
    **{name: (scenario, None, LOANS) for name, scenario in SCENARIOS.items()},
    "references": (Scenario("auto"), small("auto"), PAPERS),
    "weighted-groups": (Scenario("auto", {"weight": "amount", "group": "card"}), HALF, LOANS),
    "tested-later": (Scenario("auto", IN_TIME | {"test_from": "2024-02-15"}), HALF, LOANS),
    "monotone-costs": (
        Scenario("auto", {"monotone": {"income": "-"}, "rule": "cost:fn=amount,fp=90"}),
        QUICK,
        LOANS,
    ),
    "wide": (Scenario("auto", {"ignore": ["note"]}), QUICK, LOANS.hstack(NOISE)),
}


def machine():
    """The last digits of a fit depend on the processor and the libraries."""
    libraries = "numpy", "scipy", "scikit-learn", "lightgbm", "catboost", "numba", "polars"
    return [get_host_cpu_name(), *map(version, libraries)]


def fitted(name):
    scenario, recipe, table = CASES[name]
    model = scenario.fit(table.head(-40), recipe, n_jobs=1)
    figures = model.summary_["validation"]
    return as_toml(model.model_.plan), {
        "scores": model.predict_proba(inputs(table.tail(40)))[:, 1].round(9).tolist(),
        "validation": [figures[name] for name in ("auc", "log_loss", "recall")],
        "test": [(model.summary_["test"] or figures)["auc"]],
        "importance": sorted(model.model_.profile.importance.values())[-5:],
    }


@pytest.mark.parametrize("name", CASES)
def test_a_fit_is_as_pinned(name):
    (plan, found), pinned = fitted(name), json.loads((GOLDEN / f"{name}.json").read_text())
    if pinned.pop("machine") != machine():
        assert np.abs(np.subtract(found["scores"], pinned["scores"])).mean() < 0.05
        return
    assert tomllib.loads(plan) == tomllib.loads((GOLDEN / f"{name}.toml").read_text())
    for part, values in pinned.items():
        np.testing.assert_allclose(found[part], values, atol=1e-6, rtol=0, err_msg=part)


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for case in CASES:
        its_plan, numbers = fitted(case)
        (GOLDEN / f"{case}.toml").write_text(its_plan)
        (GOLDEN / f"{case}.json").write_text(json.dumps(numbers | {"machine": machine()}) + "\n")
