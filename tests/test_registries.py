"""Whatever is registered goes through a fit, a file, a record and its reasons."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from scenarios import inputs, loans, small
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith.arrays import logit
from oddsmith.features.registry import DERIVATIONS
from oddsmith.learners.registry import LEARNERS
from oddsmith.recipes.schema import Member

TABLE = loans(900).with_columns(bearing=pl.int_range(900) * 37 % 360)
TRAIN, NEW = TABLE.head(700), TABLE.tail(200)


def saved_and_checked(learner, path):
    member = Member(name="one", learner=learner, inputs=["number", "arithmetic"], rounds=8)
    model = oddsmith.Classifier(small("auto", members=[member])).fit(inputs(TRAIN), TRAIN["y"])
    model.save(path)
    loaded, scores = oddsmith.load(path), model.predict_proba(NEW)[:, 1]
    assert roc_auc_score(NEW["y"], scores) > 0.62
    alone = [loaded.score_record(row).probability for row in NEW.head(9).to_dicts()]
    np.testing.assert_allclose(alone, scores[:9], atol=1e-9)
    parts = loaded.explain(NEW)
    np.testing.assert_allclose(parts.sum_horizontal(), logit(scores), atol=1e-4)
    assert parts["income"].std() > parts["amount"].std()
    return loaded.model_


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "text-linear"])
def test_a_learner(name, tmp_path):
    assert saved_and_checked(name, tmp_path / "m").members[0].parts


@pytest.mark.parametrize("kind", DERIVATIONS, ids=lambda kind: kind.__name__)
def test_a_step(kind, tmp_path):
    model = saved_and_checked("linear", tmp_path / "m")
    step = model.pipeline.step(kind)
    assert (step.kind,) == get_args(kind.__annotations__["kind"])
    assert {source for feature in step.features for source in feature.sources} <= {*NEW.columns}
    read = {model.features[place] for place in model.members[0].parts[0].columns}
    assert read >= set(step.features)


def test_an_unknown_learner_is_named():
    member = Member(name="one", learner="lightgmb", inputs=["number"])
    with pytest.raises(oddsmith.OddsmithError, match="Did you mean 'lightgbm'"):
        oddsmith.Classifier(small("auto", members=[member])).fit(inputs(TRAIN), TRAIN["y"])
