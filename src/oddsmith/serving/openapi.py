"""The description of `POST /score`, from a model's schema."""

from typing import Any

from oddsmith.model.model import Model
from oddsmith.model.reasons import MOST_REASONS

MOST_BYTES = 8 * 2**20
MOST_RECORDS = 10_000
MOST_KEY = 200
_KINDS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "null"]},
    "level": {"type": ["string", "number", "boolean", "null"]},
    "date": {"type": ["string", "null"], "format": "date-time"},
    "text": {"type": ["string", "null"]},
}
_REFUSALS = {
    "401": "The token is missing or wrong.",
    "409": "The Idempotency-Key was used for other records.",
    "413": f"The body is over {MOST_BYTES:,} bytes or {MOST_RECORDS:,} records.",
    "415": "The content type is not application/json.",
    "422": "A record cannot be scored. `loc` names the record and the field.",
    "503": "The event could not be stored, and was not counted.",
}


def score_operation(model: Model) -> dict[str, Any]:
    """Level values come from the training data, so none is listed."""
    fields = {column.name: _KINDS[column.kind] for column in model.schema.modelled}
    for name in model.log_reader.needed if model.history else []:
        fields.setdefault(name, _KINDS["level"])
    if model.schema.time:
        fields[model.schema.time] = {"type": "string", "format": "date-time"}
    fields |= {name: {"type": "number", "minimum": 0} for name in model.cut.cost_columns}
    record = {"type": "object", "properties": fields, "required": list(fields)}
    answer = {
        "type": "object",
        "required": ["probability", "decision"],
        "properties": {
            "probability": {"type": "number", "minimum": 0, "maximum": 1},
            "decision": {"enum": [model.classes.negative, model.classes.positive]},
            "reasons": {"type": "array", "items": {"type": "string"}},
        },
    }

    def one_or_list(schema: dict[str, Any]) -> dict[str, Any]:
        several = {"type": "array", "items": schema, "maxItems": MOST_RECORDS}
        return {"content": {"application/json": {"schema": {"anyOf": [schema, several]}}}}

    reasons = {"type": "integer", "minimum": 0, "maximum": MOST_REASONS}
    key = {"type": "string", "maxLength": MOST_KEY}
    return {
        "parameters": [
            {"name": "reasons", "in": "query", "schema": reasons},
            {"name": "Idempotency-Key", "in": "header", "schema": key},
        ],
        "requestBody": {"required": True, **one_or_list(record)},
        "responses": {
            "200": {"description": "An answer for each record.", **one_or_list(answer)},
            **{status: {"description": words} for status, words in _REFUSALS.items()},
        },
    }
