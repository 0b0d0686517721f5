"""Nobody's identifier leaves the logs."""

import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clients import client_of, records
from scenarios import QUICK, inputs, loans, small

from oddsmith import Classifier, events
from oddsmith.data.identifiers import holds_identifiers
from oddsmith.data.schema import Column
from oddsmith.recipes import as_toml
from oddsmith.recipes.schema import Events

CARDS = 4 * 10**15 + np.random.default_rng(0).choice(10**15, 60)
# Each shop's risk becomes a card's, so a model would gain by knowing the cards.
LOG = loans(1500).drop("chance", "card").rename({"shop": "card"})
LOG = LOG.with_columns(card=CARDS[(LOG["card"] - 1000) // 37])
IN_TIME = "--time", "opened", "--entities", "card,region", "--label-delay", "1d"
FIT = "fit", "log.csv", "--target", "y", "--out", "m", "--recipe", "r.toml"


def shown(run, recipe, *options):
    """All that a fit on the log puts on screens and pages."""
    Path("r.toml").write_text(as_toml(recipe))
    LOG.write_csv("log.csv")
    given = "m", "log.csv", "--history", "log.csv"
    screens = run(*FIT, *options) + run("evaluate", *given, "--by", "card")
    run("predict", *given, "--out", "s.csv", "--reasons", 8)
    run("report", *given, "--out", "r.html", "--by", "card")
    return screens + Path("s.csv").read_text() + Path("r.html").read_text()


def model_file():
    with zipfile.ZipFile("m") as archive:
        return b"".join(map(archive.read, archive.namelist()))


def cards_in(content):
    forms = (lambda card: str(card).encode(), np.int64.tobytes, lambda c: np.float64(c).tobytes())
    return sum(form(card) in content for card in CARDS for form in forms)


@pytest.mark.parametrize("options", [IN_TIME, ()], ids=["as an entity", "unnamed"])
def test_no_card_number_is_in_the_model_or_on_a_screen(run, options):
    rate = Events(features=[events.TargetRate("card", "y", delay="1d")] if options else [])
    screens = shown(run, QUICK.model_copy(update={"events": rate}), *options)
    assert not cards_in(screens.encode() + model_file())
    assert ("with this card" if options else "could identify a person") in screens


def test_the_model_is_the_same_whatever_the_card_numbers_are():
    """So it can hold no hash of them either."""

    def saved(log):
        model = Classifier(QUICK, time="opened", entities=["card"], label_delay="1d")
        fitted = model.fit(inputs(log), log["y"]).model_
        return fitted.origin.fingerprint, fitted.schema, fitted.validation.probabilities.tolist()

    assert saved(LOG) == saved(LOG.with_columns(card=pl.format("{}@mail.test", "card")))


@pytest.mark.parametrize(
    ("recipe", "options"),
    [("loan-stack", ("--type", "card:level")), ("click-fraud", IN_TIME)],
)
def test_cards_that_a_user_or_recipe_puts_in_the_model_are_masked(run, recipe, options):
    screens = shown(run, small(recipe), *options)
    assert cards_in(model_file())
    assert not cards_in(screens.encode())
    assert re.search(r"card = …\d{4} raises", screens)


def test_an_entity_with_many_values_is_private_and_still_served(tmp_path):
    log = loans(6000)
    model = Classifier(QUICK, time="opened", entities=["card", "shop"]).fit(inputs(log), log["y"])
    assert [model.summary_["columns"][name] for name in ("card", "shop")] == ["entity", "level"]
    new = inputs(log.tail(5)).with_columns(pl.col("opened").dt.offset_by("1d"))
    with client_of(model, tmp_path) as client:
        served = [
            answer["probability"] for answer in client.post("/score", json=records(new)).json()
        ]
    np.testing.assert_allclose(served, model.predict_proba(new)[:, 1], atol=1e-9)


def test_large_amounts_and_times_are_no_identifiers():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(30, 1, 500).round()
    for values in (
        amounts,
        1.7e12 + rng.integers(10**9, size=500),
        20240101120000 + np.arange(500),
    ):
        assert not holds_identifiers(pl.Series(values))
    assert holds_identifiers(pl.Series(["4111 1111 1111 1111", "5500-0000-0000-0004"]))


def test_an_entity_is_masked_however_its_digits_are_grouped():
    written = pl.Series("account", ["12-345-678-9012", "12-345-678-3344"])
    assert Column.of_levels(written, True, True).shown(written[0]) == "…9012"
    bands = pl.Series("income", ["100000-200000", "200000-300000"])
    assert Column.of_levels(bands, False, False).shown(bands[0]) == bands[0]
