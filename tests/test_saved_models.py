"""Model files from earlier releases open whole, and give the scores that they gave then.

Never replace a file in `saved/`. For a new format or recipe, add files by running this module.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter
from scenarios import SCENARIOS, noted_loans

import oddsmith
from oddsmith.model.migrations import FORMAT
from oddsmith.model.model import Model

SAVED = Path(__file__).parent / "saved"
SCHEMA = Path(__file__).parent.parent / "docs" / "model-schema.json"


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


def schema():
    """What a model is checked against as it loads, without the descriptions."""

    def plain(part):
        if not isinstance(part, dict):
            return list(map(plain, part)) if isinstance(part, list) else part
        worded = {key for key in ("title", "description") if isinstance(part.get(key), str)}
        return {key: plain(value) for key, value in part.items() if key not in worded}

    whole = plain(TypeAdapter(Model).json_schema())
    lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in whole.pop("$defs").items())
    return json.dumps(whole)[:-1] + ', "$defs": {\n' + ",\n".join(lines) + "\n}}\n"


def test_the_classes_match_the_written_schema():
    """To rename a field, give it its old name as an alias, or add a format and a migration."""
    command = [sys.executable, "-c", "import test_saved_models as t; print(t.schema())"]
    found = subprocess.check_output(command, cwd=Path(__file__).parent)
    assert json.loads(found) == json.loads(SCHEMA.read_text())


def test_every_recipe_has_one_in_this_format():
    assert {path.stem for path in SAVED.glob(f"format-{FORMAT}/*.oddsmith")} >= set(SCENARIOS)


if __name__ == "__main__":
    SCHEMA.write_text(schema())
    (folder := SAVED / f"format-{FORMAT}").mkdir(parents=True, exist_ok=True)
    if not (table := SAVED / "synthetic-rows.parquet").exists():
        noted_loans(420, seed=5).write_parquet(table)
    for name, scenario in SCENARIOS.items():
        if not (new := folder / f"{name}.oddsmith").exists():
            scenario.fit(pl.read_parquet(table).head(400)).save(new)
            new.with_suffix(".json").write_text(json.dumps(answers(*opened(new))) + "\n")
