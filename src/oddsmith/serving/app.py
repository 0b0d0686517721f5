"""Routes, limits and the token."""

import hmac
import logging
import sqlite3
import time
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from oddsmith import __version__
from oddsmith.errors import DataError
from oddsmith.model.reasons import MOST_REASONS
from oddsmith.serving.openapi import MOST_BYTES, MOST_KEY, MOST_RECORDS, score_operation
from oddsmith.serving.service import KeyReusedError, Service

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2, 10)
_log = logging.getLogger("oddsmith")


def make_app(service: Service, token: str | None, host: str = "127.0.0.1") -> FastAPI:
    # The interactive pages would load scripts from another site.
    app = FastAPI(title="oddsmith", version=__version__, openapi_url=None)
    registry, model = prometheus.CollectorRegistry(), service.model
    prometheus.ProcessCollector(registry=registry)
    kept: dict[str, Any] = {"namespace": "oddsmith", "registry": registry}
    requests = prometheus.Counter("requests", "Requests to score.", ["status"], **kept)
    seconds = prometheus.Histogram("request_seconds", "Time to answer.", buckets=_SECONDS, **kept)
    scored = prometheus.Counter("records", "Records scored.", **kept)
    flagged = prometheus.Counter("flagged", "Records flagged.", **kept)
    prometheus.Gauge("history_events", "Events in the history.", **kept).set_function(
        lambda: service.events
    )

    def admit(request: Request) -> None:
        if token is None:
            # A web page can point its own name at this machine, and then post to it.
            if request.url.hostname not in (*_LOCAL_NAMES, host):
                raise HTTPException(401, "Use localhost, or start the server with a token.")
        elif not hmac.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            raise HTTPException(
                401, "Send Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
            )

    @app.post("/score", openapi_extra=score_operation(model))
    async def score(request: Request) -> Response:
        """A probability and a decision for one record, or for each of a list."""
        started, status = time.perf_counter(), 200
        try:
            admit(request)
            body = await _body(request)
            answers = await _answers(service, request, body)
            scored.inc(len(answers))
            flagged.inc(sum(answer["decision"] == model.classes.positive for answer in answers))
            return JSONResponse(answers if isinstance(body, list) else answers[0])
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            requests.labels(status).inc()
            seconds.observe(time.perf_counter() - started)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        admit(request)
        return Response(
            prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    @app.get("/openapi.json", include_in_schema=False)
    async def description(request: Request) -> dict[str, Any]:
        admit(request)
        return app.openapi()

    return app


def _unfit(problem: str, *place: str | int | None) -> HTTPException:
    where = [part for part in place if part is not None]
    return HTTPException(422, [{"loc": where, "msg": problem, "type": "value_error"}])


async def _body(request: Request) -> Any:
    if (
        request.headers.get("content-type", "").partition(";")[0].strip().lower()
        != "application/json"
    ):
        raise HTTPException(415, "Send Content-Type: application/json.")
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_BYTES:
                raise HTTPException(413, f"The limit is {MOST_BYTES:,} bytes. Send fewer records.")
        return from_json(content, allow_inf_nan=False)
    except (ValueError, ClientDisconnect) as error:
        raise _unfit(f"This is not whole JSON ({error}).", "body") from None


async def _answers(service: Service, request: Request, body: Any) -> list[dict[str, Any]]:
    records, several = (body, True) if isinstance(body, list) else ([body], False)
    reasons, key = request.query_params.get("reasons", "0"), request.headers.get("idempotency-key")
    if len(records) > MOST_RECORDS:
        raise HTTPException(413, f"The limit is {MOST_RECORDS:,} records. Send fewer.")
    if not (reasons.isdecimal() and len(reasons) < 9 and int(reasons) <= MOST_REASONS):
        raise _unfit(f"Give a whole number from 0 to {MOST_REASONS}.", "query", "reasons")
    if key and len(key) > MOST_KEY:
        raise _unfit(f"Give at most {MOST_KEY} characters.", "header", "Idempotency-Key")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise _unfit("A record is a JSON object.", "body", row if several else None)
    try:
        # A thread costs more than one record's score; anything longer must not hold up the others.
        if len(records) == 1 and not (int(reasons) or service.model.text):
            return service.score(records, 0, key or None)
        return await run_in_threadpool(service.score, records, int(reasons), key or None)
    except DataError as error:
        field = error.column or getattr(error, "wanted", None)
        raise _unfit(error.problem, "body", (error.row or 0) if several else None, field) from None
    except KeyReusedError as error:
        raise HTTPException(409, str(error)) from None
    except sqlite3.Error as error:
        _log.error("Cannot store events: %s", error)
        raise HTTPException(503, "The event could not be stored. Try again.") from None
    except Exception as error:
        _log.error("Scoring failed with %s.", type(error).__name__)  # Its text may hold values.
        raise HTTPException(500) from None
