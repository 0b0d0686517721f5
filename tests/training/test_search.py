import json

import numpy as np
import pytest
from scenarios import inputs, loans, small
from scipy.stats import norm
from sklearn.feature_selection import f_classif

from oddsmith import Classifier, OddsmithError
from oddsmith.execution import Deadline
from oddsmith.methods.gaussian_process import expected_improvement
from oddsmith.methods.ranked_selection import f_scores, forward_count
from oddsmith.methods.trials import search
from oddsmith.recipes.schema import Range, Search, Select

SPACE = {
    "x": Range(low=-2.0, high=2.0),
    "rate": Range(low=0.001, high=1.0, log=True),
    "depth": Range(low=1, high=9),
    "side": Range(choices=["left", "right"]),
}


def bowl(settings, fold, deadline):
    miss = (settings["x"] - 0.7) ** 2 + (np.log10(settings["rate"]) + 2) ** 2
    miss += (settings["depth"] - 3) ** 2 / 9 + (settings["side"] == "left")
    return np.array([-miss + 0.01 * np.sin(99 * settings["x"] * (fold + 1))])


def searched(sampler, trials=40, seed=0, objective=bowl, seconds=np.inf, start=None):
    asked = Search(sampler=sampler, trials=trials, space=SPACE)
    return search(asked, objective, 4, Deadline(seconds), 1, seed, start)


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random", "grid"])
def test_every_sampler_improves_stays_in_range_and_stops_hopeless_trials(sampler):
    found = searched(sampler)
    assert (len(found.trials), found.cut_short) == (40, False)
    assert found.best.score > -1.5
    assert all(
        -2 <= t.settings["x"] <= 2 and t.settings["depth"] in range(1, 10) for t in found.trials
    )
    assert any(trial.stopped and len(trial.fold_scores) == 1 for trial in found.trials)
    assert len(found.best.fold_scores) == 4


def test_the_gaussian_process_beats_random_search():
    guided, blind = ([searched(s, seed=n).best.score for n in range(3)] for s in ("gp", "random"))
    assert min(guided) > max(np.median(blind), -0.1)


def test_expected_improvement_matches_its_definition():
    draws = norm.ppf(np.linspace(0, 1, 200_001)[1:-1], 0.3, 0.5)
    assert expected_improvement(0.3, 0.5, 0.6) == pytest.approx(
        np.maximum(draws - 0.6, 0).mean(), rel=1e-3
    )


def test_a_grid_tries_each_point_once_and_known_settings_come_first():
    points = [tuple(trial.settings.values()) for trial in searched("grid", 999).trials]
    assert len(set(points)) == len(points) == 3 * 3 * 3 * 2
    first = searched("gp", 2, start={"x": 0.5, "depth": 99, "other": 1}).trials[0].settings
    assert first["x"] == 0.5
    assert first["depth"] <= 9


def test_a_search_says_when_time_or_every_trial_failed_it():
    assert searched("random", seconds=0).cut_short
    with pytest.raises(OddsmithError, match="Every trial failed: division"):
        searched("random", 3, objective=lambda *_: 1 / 0)


def test_f_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(80, 5)), rng.integers(2, size=80)
    np.testing.assert_allclose(f_scores(values, labels), f_classif(values, labels)[0])


def test_forward_selection_stops_when_the_score_stops_rising():
    scores = [None, 0.6, 0.7, 0.69, 0.72, 0.72, 0.71, 0.99, 0.65]
    assert forward_count(scores.__getitem__, 8, 2, Deadline()) == 4
    assert forward_count(scores.__getitem__, 8, 1, Deadline()) == 2
    assert forward_count(scores.__getitem__, 7, 1, Deadline()) == 7, "all of them score better"


@pytest.mark.parametrize("rank", ["xgboost", "lightgbm", "f-score"])
def test_top_selection_keeps_the_telling_column(rank):
    table, recipe = loans(1500), small("credit-gp")
    member = recipe.members[0].model_copy(
        update={"search": None, "select": Select(method="top", rank=rank, keep=2)}
    )
    model = Classifier(recipe.model_copy(update={"members": [member]})).fit(
        inputs(table), table["y"]
    )
    assert all(
        len(names) == 2 and "income" in names
        for names in model.model_.plan.members[0].fitted_inputs
    )


def test_scale_pos_weight_is_taken_back_out_of_a_members_odds():
    table, recipe = loans(1500), small("credit-gp")
    settings = recipe.members[0].settings | {"scale_pos_weight": 4.0}
    member = recipe.members[0].model_copy(
        update={"search": None, "select": None, "settings": settings}
    )
    model = Classifier(recipe.model_copy(update={"members": [member]})).fit(
        inputs(table), table["y"]
    )
    assert abs(model.model_.stack.intercept) < 0.4  # Left in, it would be about -1.4.


def test_compare(run, tmp_path):
    for seed, name in enumerate(["<i>one", "two"]):
        loans(150, seed).drop("chance", "card").write_csv(f"{name}.csv")
    files = "<i>one.csv", "two.csv", "--target", "y"
    options = "--models", "baselines,searches,auto", "--positive", "two=0", "--time-budget", 12
    found = json.loads(run("compare", *files, *options, "--out", "page.html", "--json"))
    assert [file["positive"] for file in found["files"].values()] == [1, 0]
    models = found["files"]["two"]["models"]
    assert len(models) == 12
    assert models["logistic-regression"]["nested"]["auc"] > 0.6
    for one in models.values():
        assert one["nested"]["type_i_error"] == pytest.approx(1 - one["nested"]["recall"])
    assert "search cut short" in models["xgboost-gp"]["notes"]
    assert sum(found["ranks"]["f1"]["mean_ranks"].values()) == pytest.approx(78)
    page = (tmp_path / "page.html").read_text()
    assert ("<i>" not in page, "&lt;i&gt;one" in page, page.count("<svg") >= 3) == (True,) * 3
    shown = run("compare", *files, "--models", "decision-tree,xgboost-random", "--trials", 3)
    assert all(
        part in shown for part in ("Friedman", "Trial accuracy", "Type I error is the share")
    )
    assert "Did you mean 'svm'" in run("compare", *files, "--models", "svn", fails=True)
