"""Logs that go through the disk, and fits on a real Dask cluster."""

import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clients import started, wait_for
from distributed import Client
from polars.testing import assert_frame_equal
from scenarios import inputs, loans, small

import oddsmith
from oddsmith import Classifier, events
from oddsmith.data.population import Input
from oddsmith.events import disk
from oddsmith.execution.cluster import DaskCluster
from oddsmith.execution.run import Run
from oddsmith.model.request import Request
from oddsmith.recipes import as_toml
from oddsmith.training.fit import fit

LOG = events.synthetic_log(120_000, rate=0.02, ips=2000)
PAST, LATER = LOG.head(100_000).drop("true_probability"), LOG.tail(20_000)
TABLE = loans(1500)
ROLES = "--target", "label", "--time", "time", "--entities", "ip,app,os,channel"
FEATURES = "features", "log", "--spec", "spec.toml", "--out"
SPEC = """
time = "time"
ties = "row-order"
lookahead = true
features = [
    { kind = "since-previous", keys = ["ip"] },
    { kind = "total-distinct", keys = ["ip", "os"], of = "app" },
    { kind = "target-rate", keys = ["channel", "app"], target = "label", period = "1h" },
]
"""


@pytest.fixture
def scratch(run, tmp_path, monkeypatch):
    for folder in ("log", "scratch"):
        Path(folder).mkdir()
    gaps = pl.when(pl.col("os") % 9 > 0).then("ip")
    for number, piece in enumerate(PAST.with_columns(gaps).iter_slices(40_000)):
        piece.write_parquet(f"log/{number}.parquet")
    Path("spec.toml").write_text(SPEC)
    LATER.write_parquet("later.parquet")
    monkeypatch.setenv("ODDSMITH_SCRATCH", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.fixture
def splits(monkeypatch):
    """The pieces that were split to disk."""
    seen, split = [], disk._split
    monkeypatch.setattr(disk, "_split", lambda *given: seen.append(given[0]) or split(*given))
    return seen


def test_features_through_the_disk_equal_those_in_memory(run, scratch, splits, monkeypatch):
    run(*FEATURES, "memory.parquet")
    assert not splits
    monkeypatch.setenv("ODDSMITH_MEMORY", "5MB")
    run(*FEATURES, "disk.parquet")
    assert_frame_equal(pl.read_parquet("disk.parquet"), pl.read_parquet("memory.parquet"))
    assert len(splits) > 3
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("error", "code"), [(OSError(28, "No space"), 2), (KeyboardInterrupt, 130)]
)
def test_temporary_files_go_away_on_error_and_ctrl_c(scratch, monkeypatch, error, code):
    def failing(*_):
        assert list(scratch.rglob("*-0-0"))
        raise error

    monkeypatch.setenv("ODDSMITH_MEMORY", "5MB")
    monkeypatch.setattr(disk, "_work", failing)
    with pytest.raises(SystemExit, match=str(code)):
        oddsmith.cli.main([*FEATURES, "disk.parquet"])
    assert not list(scratch.iterdir())
    assert not Path("disk.parquet").exists()


def test_a_log_past_the_memory_is_fitted_and_scored(run, scratch, splits, monkeypatch):
    Path("recipe.toml").write_text(as_toml(small("click-fraud")))
    monkeypatch.setenv("ODDSMITH_MEMORY", "6MB")
    PAST.write_parquet("past.parquet")
    ahead = "--recipe", "recipe.toml", "--unlabelled", "later.parquet"
    run("fit", "past.parquet", *ROLES, *ahead, "--out", "m")
    assert splits
    run("predict", "m", "later.parquet", "--history", "past.parquet", "--out", "disk.parquet")
    monkeypatch.delenv("ODDSMITH_MEMORY")
    scores = oddsmith.load("m", history=PAST).predict_proba(LATER)[:, 1]
    np.testing.assert_allclose(pl.read_parquet("disk.parquet")["probability"], scores, atol=1e-9)
    assert np.corrcoef(scores, LATER["true_probability"])[0, 1] > 0.5
    assert scores.mean() == pytest.approx(0.02, rel=0.25)
    assert not list(scratch.iterdir())


@pytest.fixture(scope="module")
def cluster():
    quiet = "--host", "127.0.0.1", "--no-dashboard"
    with ExitStack() as stack:
        ports = "--port", 0, "--dashboard-address", "127.0.0.1:0"
        scheduler = stack.enter_context(started("scheduler", *quiet, *ports, module="dask"))
        address = wait_for(scheduler, "Scheduler at").split()[-1]
        alone = "worker", address, *quiet, "--nthreads", 1, "--no-nanny"
        workers = [stack.enter_context(started(*alone, module="dask")) for _ in range(2)]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2)
        yield address, client, workers


def test_partitions_run_on_the_cluster(cluster, run, scratch):
    run(*FEATURES, "local.parquet")
    run(*FEATURES, "spread.parquet", "--cluster", cluster[0])
    assert_frame_equal(pl.read_parquet("spread.parquet"), pl.read_parquet("local.parquet"))
    assert not list(scratch.iterdir())


def test_searches_comparisons_and_scoring_run_on_the_cluster(cluster, run):
    model = Classifier(small("credit-gp"), cluster=cluster[1]).fit(inputs(TABLE), TABLE["y"])
    assert len(model.model_.members[0].trials) == 6
    spread = model.predict_proba(TABLE)
    np.testing.assert_array_equal(spread, model.set_params(cluster=None).predict_proba(TABLE))
    TABLE.drop("chance", "card").head(300).write_csv("t.csv")
    compare = "compare", "t.csv", "--target", "y", "--models", "decision-tree", "--time-budget", 5
    assert "decision-tree" in run(*compare, "--cluster", cluster[0])


def test_an_unreachable_scheduler_or_another_version_is_a_clear_error(cluster, run, monkeypatch):
    fit_on = "fit", "t.csv", "--target", "y", "--out", "m", "--cluster"
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unanswered.getsockname())
        assert "Cannot reach a Dask scheduler" in run(*fit_on, address, fails=True)
    monkeypatch.setattr(oddsmith, "__version__", "0.0.1")
    assert "this is oddsmith 0.0.1" in run(*fit_on, cluster[0], fails=True)


def test_a_plan_gives_the_local_scores_also_when_a_worker_is_killed(cluster):
    _, client, workers = cluster
    local = Classifier(small("auto")).fit(inputs(TABLE), TABLE["y"])
    plan, expected = local.model_.plan, local.predict_proba(TABLE)
    spread = Classifier(plan, cluster=client).fit(inputs(TABLE), TABLE["y"])
    np.testing.assert_allclose(spread.predict_proba(TABLE), expected, atol=1e-9)

    def progress(stage):
        if stage == "Fitting network-formulas":
            workers[0].kill()

    request, run = Request(plan, "y"), Run(cluster=DaskCluster(client), progress=progress)
    model = fit(Input(TABLE.drop("chance")), request, run).model
    assert workers[0].poll() is not None
    scores = model.probabilities(model.rows(TABLE, request.spelling))
    np.testing.assert_allclose(scores, expected[:, 1], atol=1e-9)
