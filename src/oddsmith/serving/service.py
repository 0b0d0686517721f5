"""What the server does with a request's records, apart from HTTP."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from oddsmith.data.frames import folded_name
from oddsmith.errors import DataError, OddsmithError
from oddsmith.model.live import Checked, LiveScorer
from oddsmith.model.model import Model
from oddsmith.model.reasons import Reasons
from oddsmith.serving.journal import Journal


class KeyReusedError(OddsmithError):
    """An idempotency key came with other records than the first time."""


class Service:
    def __init__(
        self, model: Model, logs: Sequence[pl.DataFrame], state: Path, wording: Mapping[str, str]
    ) -> None:
        if model.looks_ahead:
            raise OddsmithError(
                "This model reads later events, which a server does not have. Fit one that looks "
                "only backward (--recipe auto), or score finished batches with oddsmith predict."
            )
        self.model, self._scorer = model, LiveScorer(model, logs)
        self._reasons, self._lock = Reasons(model, 1, wording), Lock()
        self._journal = Journal(state, model.origin.fingerprint) if model.history else None
        self._rows: dict[str, list[int]] = {}
        fields = [column.name for column in model.schema.columns if column.kind != "ignored"]
        fields += [*model.cut.cost_columns, *(model.log_reader.needed if model.history else [])]
        self._fields = set(map(folded_name, fields))
        self.notes = self._replayed(self._journal, state) if self._journal else []

    def _replayed(self, journal: Journal, state: Path) -> list[str]:
        """A record that cannot be read stays in the file, and is passed over."""
        schema, needed = self.model.schema, [self.model.schema.time, *self.model.log_reader.needed]
        # A refitted model may read fields that were not kept, and history does without them.
        unread = dict.fromkeys(c.name for c in schema.modelled if c.name not in needed)
        count, errors = 0, []
        for key, records in journal.requests():
            checked = []
            for record in records:
                own = () if unread.keys() <= record.keys() else set(map(folded_name, record))
                absent = {n: None for n in unread if own and folded_name(n) not in own}
                try:
                    checked += self._scorer.checked([absent | record], decide=False)
                except DataError as error:
                    errors.append(error)
            self._remember(key if len(checked) == len(records) else None, checked)
            count += len(checked)
        if len(errors) > max(count, 1):
            self.close()
            raise OddsmithError(
                f"The events in {state} do not suit this model ({errors[0]}). Name another --state."
            )
        notes = [f"Keeping events in {state}, which has {count:,}."]
        return notes + [f"Passed over {len(errors):,} that cannot be read: {e}" for e in errors[:1]]

    @property
    def events(self) -> int:
        return self._scorer.log.size if self._scorer.log else 0

    def warm_up(self) -> None:
        """Load or compile the kernels now, and not in a client's request."""
        blank: dict[str, Any] = dict.fromkeys(column.name for column in self.model.schema.columns)
        blank |= {self.model.schema.time: "2200-01-01"} if self.model.schema.time else {}
        checked = self._scorer.checked([blank], decide=False)
        history = self._scorer.history(checked)
        self._scorer.probabilities(checked, history)
        self._reasons.lists(self._scorer.rows(checked, history), 1)

    def score(self, records: list[Any], reasons: int, key: str | None) -> list[dict[str, Any]]:
        """Either every record is accepted, or none is."""
        if not records:
            return []
        scorer, classes = self._scorer, self.model.classes
        checked = scorer.checked(records)
        history = scorer.history(checked, self._accepted(checked, key))
        probabilities = scorer.probabilities(checked, history)
        flags = scorer.flags(checked, probabilities)
        answers: list[dict[str, Any]] = [
            {"probability": probability, "decision": classes.positive if flag else classes.negative}
            for probability, flag in zip(probabilities.tolist(), flags, strict=True)
        ]
        if reasons:
            found = self._reasons.lists(scorer.rows(checked, history), 1, reasons)
            answers = [
                answer | {"reasons": one} for answer, one in zip(answers, found, strict=True)
            ]
        return answers

    def _accepted(self, checked: list[Checked], key: str | None) -> list[int] | None:
        if self._journal is None:
            return None
        records = [
            {name: value for name, value in one.record.items() if folded_name(name) in self._fields}
            for one in checked
        ]
        with self._lock:
            if key not in self._rows:
                self._journal.add(key, records)
                return self._remember(key, checked)
            if self._journal.under(key) != records:
                raise KeyReusedError("This Idempotency-Key was used for other records.")
            return self._rows[key]

    def _remember(self, key: str | None, checked: list[Checked]) -> list[int]:
        rows = self._scorer.kept(checked)
        if key is not None:
            self._rows[key] = rows
        return rows

    def close(self) -> None:
        if self._journal:
            self._journal.close()
