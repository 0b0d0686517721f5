import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scenarios import QUICK, loans
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith.recipes import as_toml

TABLE = loans(600).drop("chance")
FIT = "fit", "train.csv", "--target", "y", "--out", "m", "--recipe", "quick.toml"


@pytest.fixture
def folder(run, tmp_path):
    (tmp_path / "quick.toml").write_text(as_toml(QUICK))
    TABLE.write_csv("train.csv")
    loans(200, 1).drop("chance", "y").write_csv("test.csv")
    return tmp_path


def test_help_loads_no_heavy_library():
    probe = "import sys, oddsmith.cli; print({'numpy', 'polars', 'sklearn'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_demo(run):
    shown = run("demo", "--out", "demo")
    assert "risk = bad" in shown
    scores = pl.read_csv("demo/scores.csv")
    assert roc_auc_score(scores["risk"] == "bad", scores["probability"]) > 0.72


def test_fit_ends_with_one_readable_screen(run, folder):
    shown = run(
        *FIT,
        "--ignore",
        "card",
        "--type",
        "shop:level",
        "--oof",
        "oof.csv",
        "--seed",
        3,
        "--threads",
        1,
    )
    for part in (
        "y = 1",
        "loan_id",
        "ridge",
        "Average precision",
        "95% interval",
        "Really 1",
        "Next: oddsmith predict m",
    ):
        assert part in shown
    assert len(shown.splitlines()) < 35
    summary = json.loads(run("inspect", "m", "--json"))
    kinds = [
        summary["columns"][name]
        for name in ("loan_id", "income", "shop", "card", "secured", "opened")
    ]
    assert (kinds, summary["positive"]) == (
        ["id", "number", "level", "ignored", "level", "date"],
        1,
    )
    oof = pl.read_csv("oof.csv")
    assert oof["loan_id"].equals(TABLE["loan_id"])
    assert roc_auc_score(oof["y"], oof["probability"]) == pytest.approx(
        summary["validation"]["auc"]
    )
    assert "seed = 3" in run("inspect", "m", "--recipe")


def test_predict_keeps_columns_as_written_and_changes_the_rule(run, folder):
    run(*FIT)
    notes = ["=cmd()", "+8190", "-1", "007", "@x", "-2+3"]
    TABLE.head(6).with_columns(note=pl.Series(notes)).write_csv("new.csv")
    run("predict", "m", "new.csv", "--out", "s.csv", "--keep", "note", "--rule", "threshold:0.2")
    scores = pl.read_csv("s.csv")
    assert scores.columns == ["note", "probability", "decision"]
    assert scores["note"].to_list() == ["'=cmd()", "+8190", "-1", "007", "'@x", "'-2+3"]
    assert scores["decision"].to_list() == (scores["probability"] >= 0.2).cast(int).to_list()
    assert "random sample" in run(
        "predict", "m", "new.csv", "--out", "s.csv", "--rule", "recall:0.9"
    )
    assert "decide" in run(
        "predict", "m", "new.csv", "--out", "s.csv", "--rule", "top:9", fails=True
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (None, ["--target", "Why"], "train.csv: there is no column 'Why'"),
        (None, ["--ignore", "incom"], "Did you mean 'income'"),
        (None, ["--type", "income:float"], "'float' is not a kind"),
        (None, ["--type", "card:number"], "column 'card', data row 1 (line 2): 'C"),
        (None, ["--weight", "income"], "is not a weight"),
        (None, ["--positive", "2"], "not among the labels"),
        (None, ["--rule", "best"], "Examples: f1"),
        (None, ["--recipe", "atuo"], "Did you mean 'auto'"),
        (None, ["--time-budget", "0"], "above 0"),
        (None, ["--entities", "card"], "--time"),
        (None, ["--time", "opened", "--test-from", "2030-01-01"], "2024-01-01"),
        (None, ["--out", "absent/m"], "Cannot write"),
        (None, ["--out", "train.csv"], "overwritten"),
        ([0] * 600, [], "only one class"),
        ([0, 0, 1, 1, 1, 2] * 100, [], "column 'y', data row 6 (line 7): Only binary"),
        ([1, 1] + [0] * 598, [], "only 2 rows, too few"),
        (["a", "b"] * 300, [], "--positive"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(run, folder, labels, options, message):
    if labels:
        TABLE.with_columns(y=pl.Series(labels)).write_csv("train.csv")
    before = sorted(folder.iterdir())
    assert message in run(*FIT, *options, fails=True)
    assert sorted(folder.iterdir()) == before


def test_a_bad_recipe_names_its_setting(run, folder):
    Path("quick.toml").write_text(
        'name = "x"\n[[members]]\nname = "a"\nlearner = "gbm"\ninputs = ["number"]\n'
    )
    assert "has no learner 'gbm'" in run(*FIT, fails=True)


def test_bad_rows_to_score_name_their_file_and_row(run, folder):
    run(*FIT)
    TABLE.drop("income").write_csv("short.csv")
    assert "needs 'income'" in run("predict", "m", "short.csv", "--out", "s.csv", fails=True)
    TABLE.with_columns(TABLE["amount"].cast(pl.String).scatter(2, "lots")).write_csv("bad.csv")
    message = run("predict", "m", "train.csv", "bad.csv", "--out", "s.csv", fails=True)
    assert "In bad.csv, column 'amount', data row 3 (line 4): 'lots'" in message
    assert not Path("s.csv").exists()


def test_damaged_newer_and_oversized_model_files_are_refused(run, folder):
    run(*FIT)
    whole = Path("m").read_bytes()
    rng = np.random.default_rng(0)
    expected = oddsmith.load("m").predict_proba(TABLE)
    for place in rng.integers(len(whole), size=25):
        Path("bad").write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        try:
            opened = oddsmith.load("bad")
        except oddsmith.OddsmithError:
            continue
        np.testing.assert_array_equal(opened.predict_proba(TABLE), expected)
    for content in (b"", whole[:-40], b"a,b\n"):
        Path("bad").write_bytes(content)
        assert "damaged" in run("inspect", "bad", fails=True)
    for content, message in (('{"format": 99}', "Upgrade"), (" " * 2**28, "would unpack")):
        with zipfile.ZipFile("bad", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("format.json", content)
        assert message in run("inspect", "bad", fails=True)


def test_a_full_disk_leaves_the_old_model(run, folder, monkeypatch):
    run(*FIT)
    before, names = Path("m").read_bytes(), set(folder.iterdir()) | {folder / ".m.resume"}

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full)
    assert "No space left" in run(*FIT, fails=True)
    assert (Path("m").read_bytes(), set(folder.iterdir())) == (before, names)


@pytest.mark.parametrize("header", [True, False])
def test_from_train_and_test_to_files_ready_to_upload(run, folder, header):
    ids = pl.read_csv("test.csv")["loan_id"].reverse()
    pl.DataFrame({"loan_id": ids, "outcome": 0}).write_csv("sample.csv", include_header=header)
    run(*FIT, "--oof", "oof.csv")
    run("predict", "m", "test.csv", "--out", "scores.csv", "--keep", "loan_id")
    scores = pl.read_csv("scores.csv").reverse()

    def uploaded(path):
        written = pl.read_csv(path, has_header=header)
        assert written.to_series(0).to_list() == ids.to_list()
        assert not header or written.columns == ["loan_id", "outcome"]
        return written.to_series(1).to_numpy()

    like = "predict", "m", "test.csv", "--out", "a.csv", "--like", "sample.csv"
    assert "--answer" in run(*like, fails=True)
    run(*like, "--answer", "decision")
    np.testing.assert_array_equal(uploaded("a.csv"), scores["decision"])
    run(*like, "--answer", "probability")
    np.testing.assert_array_equal(uploaded("a.csv"), scores["probability"])

    decide = "decide", "oof.csv", "--score", "probability", "--target", "y", "--rule", "macro-f1"
    decide += "--apply-to", "scores.csv", "--like", "sample.csv"
    cut = json.loads(run(*decide, "--out", "b.csv", "--json", "--plot", "curve.svg"))
    np.testing.assert_array_equal(uploaded("b.csv"), scores["probability"] >= cut["threshold"])
    assert all(line in Path("curve.svg").read_text() for line in (">real<", ">expected<"))
    assert "Hedge" in run(*decide, "--out", "many", "--sweep", "40:60:10", "--hedge")
    assert [uploaded(f"many/flagged-{count}.csv").sum() for count in (40, 50, 60)] == [40, 50, 60]
    assert uploaded("many/hedge-strict.csv").sum() < uploaded("many/hedge-loose.csv").sum()
    assert "sample submission" in run(
        "predict", "m", "train.csv", "--out", "a.csv", "--like", "sample.csv", fails=True
    )


def test_decide_on_any_models_scores(run):
    pl.DataFrame(
        {
            "points": [700, 650, 600, 550, 500, 450],
            "bad": list("yyynny"),
            "loan": [1, 1, 1, 1, 1, 50],
        }
    ).write_csv("s.csv")
    decide = "decide", "s.csv", "--score", "points"
    run(*decide, "--rule", "top:2", "--out", "top.csv")
    assert pl.read_csv("top.csv")["decision"].to_list() == [1, 1, 0, 0, 0, 0]
    costed = json.loads(
        run(*decide, "--target", "bad", "--rule", "cost:fn=loan,fp=2", "--json", "--plot", "p.png")
    )
    assert (costed["flagged"], costed["positive"]) == (6, "y")
    assert "needs probabilities" in run(*decide, fails=True)
    assert "Cannot sweep" in run(*decide, "--sweep", "9:1:1", "--out", "x", fails=True)
