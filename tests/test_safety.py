"""Leaks, interruptions, damage, and too little memory."""

import io
import json
import os
import signal
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clients import started, wait_for
from scenarios import QUICK, inputs, loans, only
from sklearn.datasets import load_breast_cancer, load_iris

import oddsmith
from oddsmith import Classifier, OddsmithError
from oddsmith.execution.memory import _container_limits
from oddsmith.model.migrations import FORMAT
from oddsmith.recipes import as_toml, load_recipe

TABLE = loans(1500).drop("chance")
FIT = "fit", "train.csv", "--target", "y", "--out", "m", "--recipe", "recipe.toml"
NOISE = pl.Series(np.random.default_rng(0).random(1500))
FLIPPED = (pl.col("y") == 1) ^ (NOISE < 0.005)
LEAKS = {
    "missingness": pl.when(FLIPPED).then("opened"),
    "amount": FLIPPED * pl.col("amount"),
    "level": pl.when(FLIPPED).then(pl.lit("written off")).otherwise("channel"),
}


@pytest.mark.parametrize("leak", LEAKS.values(), ids=list(LEAKS))
def test_a_leak_stops_the_fit_until_it_is_ignored_or_trusted(run, leak):
    TABLE.with_columns(closed=leak).write_csv("train.csv")
    Path("recipe.toml").write_text(as_toml(QUICK))
    message = run(*FIT, fails=True)
    assert "--ignore closed" in message
    assert "--trust closed" in message
    for option, low, high in (("--ignore", 0.7, 0.9), ("--trust", 0.97, 1)):
        run(*FIT, option, "closed")
        assert low < oddsmith.load("m").summary_["validation"]["auc"] <= high


def test_toy_data_is_no_leak():
    flowers, kinds = load_iris(return_X_y=True)
    for rows, labels in ((flowers, kinds == 0), load_breast_cancer(return_X_y=True)):
        assert Classifier(QUICK).fit(rows, labels).score(rows, labels) > 0.95


def test_repeated_rows_do_not_flatter_the_figures():
    noise = pl.concat([TABLE.head(500).with_columns(pl.col("y").shuffle(0))] * 3)
    model = Classifier(only("lightgbm", "extra-trees")).fit(inputs(noise), noise["y"])
    assert model.summary_["validation"]["auc"] < 0.57


@pytest.fixture
def long_fit(run):
    """Two quick members, then one that would run for minutes."""
    slow = QUICK.members[0].model_copy(update={"name": "slow", "fitted_rounds": [10**6] * 3})
    Path("recipe.toml").write_text(
        as_toml(only().model_copy(update={"members": [*QUICK.members, slow]}))
    )
    TABLE.write_csv("train.csv")
    return *FIT, "--threads", 1


def interrupted(arguments, how):
    with started(*arguments) as process:
        wait_for(process, "Fitting slow")
        process.send_signal(how)
        return process.wait(60)


def test_ctrl_c_keeps_the_best_model_so_far_beside_the_earlier_one(long_fit):
    Path("m").write_text("the earlier model")
    assert interrupted(long_fit, signal.SIGINT) == 130
    assert Path("m").read_text() == "the earlier model"
    summary = oddsmith.load("m-interrupted").summary_
    assert [member["name"] for member in summary["members"]] == ["lightgbm", "ridge"]
    assert any("Interrupted" in note for note in summary["notes"])


def test_a_killed_fit_resumes_but_only_from_its_own_work(long_fit, run):
    def refits(*changes):
        with started(*long_fit, *changes) as process:
            return "lightgbm" in wait_for(process, "Fitting")

    interrupted(long_fit, signal.SIGKILL)
    assert not Path("m").exists()
    assert refits("--seed", 1)
    TABLE.with_columns(pl.col("amount") + 1).write_csv("train.csv")
    assert refits()
    TABLE.write_csv("train.csv")
    assert not refits()
    assert interrupted(long_fit, signal.SIGINT) == 130
    assert any("Resumed" in note for note in oddsmith.load("m-interrupted").summary_["notes"])
    Path("recipe.toml").write_text(as_toml(QUICK))
    run(*long_fit)
    assert not Path(".m.resume").exists()


def test_rows_past_the_memory_are_sampled_with_a_notice_or_refused(run, monkeypatch):
    table = loans(40_000, intercept=-4)
    table.drop("chance").write_csv("train.csv")
    Path("recipe.toml").write_text(as_toml(QUICK))
    monkeypatch.setenv("ODDSMITH_MEMORY", "15MB")
    assert "of the negatives" in run(*FIT)
    run("predict", "m", "train.csv", "--out", "scores.csv")
    scores = pl.read_csv("scores.csv")["probability"]
    assert scores.mean() == pytest.approx(table["chance"].mean(), rel=0.15)
    assert oddsmith.load("m").summary_["rows"] == 40_000
    with pytest.raises(OddsmithError, match="more than there is"):
        Classifier("loan-stack").fit(inputs(pl.concat([table] * 3)), pl.concat([table["y"]] * 3))


def test_container_limits_are_found_in_both_layouts(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/job\n0::/a/b\n",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "100",
        "sys/fs/cgroup/a/b/memory.max": "max",
        "sys/fs/cgroup/a/memory.max": "200",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert _container_limits(tmp_path) == [100, 200]


@pytest.fixture
def fitted(run):
    Path("recipe.toml").write_text(as_toml(QUICK))
    TABLE.write_csv("train.csv")
    run(*FIT)


def test_no_input_and_no_model_is_replaced_by_other_output(run, fitted):
    Path("loans").mkdir()
    TABLE.write_parquet("loans/2024.parquet")
    Path("other").write_bytes(Path("m").read_bytes())
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for out in ("loans/2024.parquet", "loans/new.parquet", "other"):
        assert out in run("predict", "m", "loans", "--out", out, fails=True)
    assert "recipe.toml" in run(*FIT, "--out", "recipe.toml", fails=True)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("edit", [lambda leaves: leaves * np.nan, lambda leaves: leaves[:3]])
def test_a_model_that_was_edited_is_refused(run, fitted, edit, has_checksum):
    with zipfile.ZipFile("m") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    name = json.loads(entries["model.json"])["members"][0]["parts"][0]["predictor"]["leaf_values"]
    np.save(edited := io.BytesIO(), edit(np.load(io.BytesIO(entries[name]))))
    entries |= {name: edited.getvalue()} | (
        {} if has_checksum else {"format.json": json.dumps({"format": FORMAT})}
    )
    with zipfile.ZipFile("m", "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)
    assert "damaged" in run("predict", "m", "train.csv", "--out", "s.csv", fails=True)


def test_extreme_values_get_a_message(run, monkeypatch):
    Path("recipe.toml").write_text(as_toml(QUICK))
    TABLE.with_columns(w=1e308, t=pl.Series([1e30, *(1.6e9 + np.arange(1499))])).write_csv(
        "train.csv"
    )
    assert "column 'w', data row 1" in run(*FIT, "--weight", "w", fails=True)
    assert "column 't', data row 1" in run(*FIT, "--time", "t", fails=True)
    sweep = "--score", "amount", "--sweep", f"0:{10**21}:1", "--out", "cuts"
    assert "Cannot sweep" in run("decide", "train.csv", *sweep, fails=True)
    monkeypatch.setenv("ODDSMITH_MEMORY", "0MB")
    assert "ODDSMITH_MEMORY" in run(*FIT, fails=True)


def test_redirected_output_is_utf8_whatever_the_code_page(run, fitted):
    TABLE.rename({"y": "延滞"}).write_csv("train.csv")
    run(*FIT, "--target", "延滞")
    command = [sys.executable, "-m", "oddsmith", "inspect", "m"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "延滞" in shown.decode()


def test_a_template_keeps_its_ids_unless_they_could_run(run, fitted):
    ids = ["-Jb7_mPq", "+9fT/z0=", "=cmd()"]
    TABLE.head(3).with_columns(id=pl.Series(ids)).write_csv("new.csv")
    pl.DataFrame({"id": ids, "target": 0.5}).write_csv("sample.csv")
    run("predict", "m", "new.csv", "--like", "sample.csv", "--out", "s.csv")
    assert pl.read_csv("s.csv")["id"].to_list() == [*ids[:2], "'=cmd()"]


def test_without_xgboost_auto_fits_and_what_needs_it_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    TABLE.write_csv("train.csv")
    assert not [m for m in load_recipe("auto").members if m.learner == "xgboost"]
    assert ".[xgboost]" in run(*FIT, "--recipe", "credit-gp", fails=True)
    assert ".[xgboost]" in run("compare", "train.csv", "--target", "y", fails=True)


def test_the_extra_all_has_every_other():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    assert extras["all"] == [f"oddsmith[{','.join(sorted(extras.keys() - {'all', 'dev'}))}]"]


def test_an_interrupted_model_could_not_replace_an_input(run):
    loans(200).write_csv("m-interrupted.csv")
    message = run("fit", "m-interrupted.csv", "--target", "y", "--out", "m.csv", fails=True)
    assert "m-interrupted.csv is named twice" in message
