import json
import sqlite3
from contextlib import closing

import httpx
import numpy as np
import polars as pl
import pytest
from clients import client_of, records, started, wait_for
from scenarios import QUICK, inputs, loans

from oddsmith import Classifier, OddsmithError, events
from oddsmith.recipes.schema import Events
from oddsmith.serving.journal import Journal, usual_state
from oddsmith.serving.openapi import MOST_BYTES

TABLE = loans(900).with_columns(pl.col("opened").dt.truncate("6h"))
PAST, LATER = TABLE.head(800), inputs(TABLE.tail(100))
RECORD = records(LATER)[0]
BACKWARD = [
    events.RunningCount("region"),
    events.WindowCount(["region", "channel"], "3d"),
    events.SincePrevious("card", 2),
    events.SinceFirst("card"),
    events.WindowDistinct("shop", "card", "9d"),
    events.WindowSum("channel", "amount", "1d"),
    events.WindowMean("card", "income"),
    events.WindowMax("shop", "amount", "20d"),
    events.AgainstMean("card", "amount"),
    events.TargetRate("shop", "y", "1d", "1d"),
    events.LabelCount("card", "y", None, "1d"),
]


@pytest.fixture(scope="module")
def model():
    return Classifier(QUICK).fit(inputs(PAST), PAST["y"])


@pytest.fixture(scope="module", params=["apart", "row-order"])
def event_model(request):
    recipe = QUICK.model_copy(update={"events": Events(features=BACKWARD, ties=request.param)})
    return Classifier(recipe, time="opened", label_delay="1d").fit(inputs(PAST), PAST["y"])


@pytest.fixture
def client(model, tmp_path):
    with client_of(model, tmp_path) as opened:
        yield opened


def test_a_list_with_reasons(client, model):
    answers = client.post("/score?reasons=2", json=records(LATER)).json()
    expected = [[one for one in row if one] for row in model.reasons(LATER, 2).rows()]
    assert [answer["reasons"] for answer in answers] == expected
    assert "oddsmith_records_total 100.0" in client.get("/metrics").text
    assert client.get("/health").json() == {"status": "ok"}
    body = client.get("/openapi.json").json()["paths"]["/score"]["post"]["requestBody"]
    fields = body["content"]["application/json"]["schema"]["anyOf"][0]["properties"]
    assert (fields["income"]["type"], "loan_id" in fields) == (["number", "null"], False)


@pytest.mark.parametrize(
    ("body", "place"),
    [
        (RECORD | {"income": "lots"}, ["income"]),
        ([RECORD, RECORD | {"opened": "someday"}], [1, "opened"]),
        (RECORD | {"region": ["North"]}, ["region"]),
        ({k: v for k, v in RECORD.items() if k != "amount"}, ["amount"]),
        ([RECORD, 5], [1]),
    ],
)
def test_a_bad_record_names_its_field(client, body, place):
    answer = client.post("/score", json=body)
    assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", *place])


def test_limits_and_tokens(client, model, tmp_path):
    as_json = {"content-type": "application/json"}
    assert client.post("/score", content=" " * (MOST_BYTES + 1), headers=as_json).status_code == 413
    assert client.post("/score", content="{", headers=as_json).status_code == 422
    assert client.post("/score", content="{}").status_code == 415
    assert client.post("/score", json=RECORD, headers={"host": "other.test"}).status_code == 401
    with client_of(model, tmp_path, "a long secret") as guarded:
        for token, status in (("wrong", 401), ("a long secret", 200)):
            header = {"authorization": f"Bearer {token}"}
            assert guarded.post("/score", json=RECORD, headers=header).status_code == status
            assert guarded.get("/metrics", headers=header).status_code == status


def test_any_address_but_loopback_needs_a_token(run, monkeypatch):
    monkeypatch.delenv("ODDSMITH_TOKEN", raising=False)
    assert "ODDSMITH_TOKEN" in run("serve", "m", "--host", "0.0.0.0", fails=True)


def test_events_in_order_score_as_a_batch_through_retries_and_a_restart(event_model, tmp_path):
    def sent(client, number):
        key = {"Idempotency-Key": str(number)}
        return client.post("/score", json=records(LATER)[number], headers=key).json()["probability"]

    with client_of(event_model, tmp_path) as client:
        scores = [sent(client, number) for number in range(50)]
        assert sent(client, 20) == scores[20]
        assert client.post("/score", json=[RECORD, RECORD | {"opened": None}]).status_code == 422
    with client_of(event_model, tmp_path) as client:
        assert sent(client, 49) == scores[49]
        assert (
            client.post("/score", json=RECORD, headers={"Idempotency-Key": "9"}).status_code == 409
        )
        scores += [sent(client, number) for number in range(50, 100)]
        assert "oddsmith_history_events 900.0" in client.get("/metrics").text
    np.testing.assert_allclose(scores, event_model.predict_proba(LATER)[:, 1], atol=1e-9)


def test_the_command_serves_on_loopback_and_logs_no_values(model, tmp_path):
    model.save(tmp_path / "m")
    with started("serve", tmp_path / "m", "--port", 0) as process:
        address = wait_for(process, "Serving on").split()[-1]
        assert address.startswith("http://127.0.0.1:")
        with httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
            answer = client.post("/score", json=RECORD).json()
            assert client.post("/score", json=RECORD | {"income": "private"}).status_code == 422
        process.terminate()
        assert "private" not in process.stderr.read()
    assert answer["probability"] == model.score_record(RECORD).probability


def test_no_stored_record_stops_a_restart(event_model, tmp_path):
    known = records(inputs(PAST))[-1]
    with client_of(event_model, tmp_path) as client:
        assert client.post("/score", json=known | {"loan_id": ["a"]}).status_code == 200
        assert client.post("/score", json=RECORD).status_code == 200
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as database, database:
        bad = json.dumps([RECORD | {"opened": "someday"}])
        database.execute("INSERT INTO requests (records) VALUES (?)", [bad])
    with client_of(event_model, tmp_path) as client:
        assert "oddsmith_history_events 802.0" in client.get("/metrics").text


def test_events_follow_a_model_that_is_renamed(tmp_path):
    def served(name, fingerprint):
        (tmp_path / name).touch()
        with closing(Journal(usual_state(tmp_path / name, fingerprint), fingerprint)) as journal:
            journal.add(None, [name])
            return [records[0] for _, records in journal.requests()]

    served("old", "a1")
    assert served("copy", "a1") == ["copy"]
    (tmp_path / "old").unlink()
    assert served("unrelated", "b2") == ["unrelated"]
    assert served("new", "a1") == ["old", "new"]
    with closing(sqlite3.connect(tmp_path / "unmarked.events.sqlite")) as database:
        database.execute("CREATE TABLE requests (number)")
    with pytest.raises(OddsmithError, match=r"--state .*unmarked"):
        served("renamed", "c3")
