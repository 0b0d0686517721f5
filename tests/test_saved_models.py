"""Model files from earlier releases open whole, and give the scores that they gave then.

Never replace a file in `saved/`. For a new format or recipe, add files by running this module.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scenarios import SCENARIOS, noted_loans

import oddsmith
from oddsmith.model.file import FORMAT

SAVED = Path(__file__).parent / "saved"


def opened(path):
    rows = pl.read_parquet(SAVED / "synthetic-rows.parquet")
    return oddsmith.load(path, history=rows.head(400)), rows.tail(20)


def answers(model, rows):
    return {
        "probabilities": model.predict_proba(rows)[:, 1].tolist(),
        "decisions": model.predict(rows).tolist(),
        "auc": model.summary_["validation"]["auc"],
    }


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.oddsmith")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_saved_model_gives_its_scores(path, tmp_path):
    model, rows = opened(path)
    found = answers(model, rows)
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-6, err_msg=name)
    model.report(tmp_path / "report.html")


@pytest.mark.parametrize("format", [1, 2])
def test_an_earlier_model_refits_with_its_roles(format):
    asked = opened(SAVED / f"format-{format}/auto-in-time.oddsmith")[0].get_params()
    assert (asked["time"], asked["ignore"]) == ("opened", ["note"])
    assert set(asked["entities"]) == {"card", "shop", "region", "channel"}


def test_every_recipe_has_one_in_this_format():
    assert {path.stem for path in SAVED.glob(f"format-{FORMAT}/*.oddsmith")} >= set(SCENARIOS)


if __name__ == "__main__":
    (folder := SAVED / f"format-{FORMAT}").mkdir(parents=True, exist_ok=True)
    if not (table := SAVED / "synthetic-rows.parquet").exists():
        noted_loans(420, seed=5).write_parquet(table)
    for name, scenario in SCENARIOS.items():
        if not (new := folder / f"{name}.oddsmith").exists():
            scenario.fit(pl.read_parquet(table).head(400)).save(new)
            new.with_suffix(".json").write_text(json.dumps(answers(*opened(new))) + "\n")
