import json
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from scenarios import QUICK, inputs, loans, only

from oddsmith import Classifier
from oddsmith.data.spelling import Spelling
from oddsmith.recipes.schema import Sampling
from oddsmith.reports.drift import psi
from oddsmith.reports.evaluation import evaluate

MARKUP = '<img src="http://localhost:9/x" onerror="document.title=1"></svg>'
TABLE = loans(1200)


@pytest.fixture(scope="module")
def model():
    return Classifier(QUICK, ignore=["channel"]).fit(inputs(TABLE), TABLE["y"])


def test_psi():
    assert psi(np.array([50, 50]), np.array([0.25, 0.75])) == pytest.approx(0.25 * np.log(3))


def test_drift_needs_no_labels(model, run):
    model.save("m")
    moved = inputs(loans(1000, 1)).with_columns(pl.col("income") - 1.5, region=pl.lit("West"))
    moved.write_csv("new.csv")
    result = json.loads(run("evaluate", "m", "new.csv", "--json"))
    columns = {one["column"]: one for one in result["drift"]["columns"]}
    assert result["auc"] is None
    assert min(result["drift"]["score_psi"], columns["income"]["psi"]) > 0.25
    assert (columns["amount"]["psi"] < 0.1, columns["region"]["unseen"]) == (True, 1)


def test_results_by_period_and_by_an_ignored_column(model, run):
    model.save("m")
    new = loans(1000, 1)
    new.write_csv("new.csv")
    result = json.loads(run("evaluate", "m", "new.csv", "--by", "channel", "--json"))
    web = new.filter(channel="web")
    found = next(group for group in result["groups"] if group["group"] == "web")
    assert (found["rows"], found["flagged"]) == (len(web), pytest.approx(model.predict(web).mean()))
    assert found["miss_rate"] == pytest.approx(1 - model.predict(web.filter(y=1)).mean())
    assert sum(period["rows"] for period in result["periods"]) == 1000
    assert "not a legal verdict" in run("evaluate", "m", "new.csv", "--by", "channel")


def test_a_notebook_shows_a_summary(model):
    assert f"{model.summary_['validation']['auc']:.4f}" in model._repr_html_()
    assert "Classifier" in Classifier()._repr_html_()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_the_page_is_offline_and_names_stay_text(tmp_path):
    table = TABLE.rename({"income": "年収と收入", "shop": MARKUP})
    table = table.with_columns(pl.col("region").replace("South", MARKUP))
    fitted = Classifier(QUICK).fit(inputs(table), table["y"])
    fitted.report(tmp_path / "report.html", table, by="region")
    assert "<img" not in fitted._repr_html_()
    requests, problems = [], []
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 380, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto((tmp_path / "report.html").as_uri())
        assert (requests, problems) == ([page.url], [])
        assert page.locator("img, script").count() == 0
        chart = page.locator("figure", has_text="Importance").inner_text()
        assert MARKUP in chart
        assert "年収と收入" in chart, "as text, so that the reader's own fonts draw it"
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_draw_of_the_training_file_is_recognised_though_the_fit_drew_too():
    table, tenth = loans(20_000), Sampling(majority=0.1, minority=0.1, adapt=False)
    model = Classifier(only("ridge", sampling=tenth)).fit(inputs(table), table["y"]).model_
    for rows, expected in ((table, True), (loans(20_000, seed=1), False)):
        assert evaluate(model, rows, Spelling(), most_rows=2000)[0]["training_data"] is expected
