"""Everything that members share: the sample, the folds, and each fold's features."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dataset import Dataset
from oddsmith.data.frames import reference_columns, require_column
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.errors import DataError, listed
from oddsmith.events.history import History
from oddsmith.execution import Deadline, each
from oddsmith.features.arithmetic import Arithmetic
from oddsmith.features.calendar import Calendar
from oddsmith.features.keys import scrambled
from oddsmith.model.model import Derivation, Encoding
from oddsmith.model.provenance import Provenance, row_hashes
from oddsmith.model.request import SCREENED
from oddsmith.recipes.schema import Events, Text
from oddsmith.text.features import TextFeatures
from oddsmith.training.encoding import FoldEncoder, FoldFeatures
from oddsmith.training.folds import make_folds
from oddsmith.training.history import EventLog, duplicate_notes
from oddsmith.training.inputs import Prepared, draw
from oddsmith.training.job import Job
from oddsmith.training.leaks import drift_notes, oversampling, repeated_rows, require_no_leak
from oddsmith.training.text import TextFitter

_EMBEDDING_PART = 0.1  # Of the budget, at most, for each.
_HISTORY_PART = 0.25  # Of the budget, at most, for choosing event features.


@dataclass(frozen=True)
class Groundwork:
    """`events` and `text_plan` are the recipe's sections as they really ran.

    `doubt` says why the labelled rows are no random sample, if that is known.
    """

    prepared: Prepared
    schema: Schema
    log: EventLog | None
    events: Events
    history: History | None
    text_plan: Text | None
    text: TextFeatures | None
    derivations: list[Derivation]
    encodings: list[Encoding]
    sample: Dataset
    maker: FoldEncoder
    folds: list[FoldFeatures]
    method: str
    sketch: Array
    doubt: str

    def rows_at(self, places: Array, start: int | None) -> Rows:
        """Rows of the input as they would be scored: with no label from the tick `start` on."""
        columns = {}
        if self.log and self.history:
            columns = self.log.columns(self.history.specs, places, start)
        return Rows(self.schema, self.prepared.frame[places], list(columns), list(columns.values()))


def lay_groundwork(
    frame: pl.DataFrame,
    prepared: Prepared,
    job: Job,
    deadline: Deadline,
    notes: list[str],
    cleanup: ExitStack,
) -> Groundwork:
    """`cleanup` gets any temporary files, which last as long as the groundwork is used."""
    rng = np.random.default_rng(job.seed)
    schema, sample, sketch = _sampled(prepared, job, rng, notes)
    trusted = [require_column(frame, name, "--trust").name for name in job.trust]
    require_no_leak(sample, trusted, job.seed)
    folds, method = make_folds(sample, job.recipe, rng)
    doubt = _doubt(prepared, sample, job, notes)
    notes += drift_notes(prepared, sample) + _identifier_notes(schema, prepared)
    date_levels = bool(job.recipe.encodings and job.recipe.encodings.date_levels)
    calendar = Calendar.fit(sample.table, sample.timeline is not None, date_levels)
    derivations: list[Derivation] = [calendar]
    if job.recipe.arithmetic:
        derivations.append(Arithmetic.fit(sample.table, job.recipe.arithmetic))
    derivations = [one for one in derivations if one.features]

    raw = job.recipe.events.keeps_entities
    events = job.recipe.events.model_copy(
        update={"propose": [], "embeddings": [], "raw_entities": raw}
    )
    table, log, specs = sample.table, None, []
    if prepared.entities or job.recipe.events.features:
        job.progress("Choosing history features")
        notes += duplicate_notes(prepared)
        log = EventLog.of(frame, prepared, schema, job, cleanup)
        dated = replace(sample, table=table.widened(calendar.features, calendar.transform(table)))
        early = min((fold.train for fold in folds), key=len)
        specs = log.chosen(dated, early, deadline.within(_HISTORY_PART * job.budget), notes)
        del dated
        job.progress(f"Computing {len(specs)} history features")
        columns = log.columns(specs, sample.rows)
        table = table.widened(list(columns), np.array(list(columns.values())).T)
        del columns
        embedded, vectors = log.embeddings(schema, _EMBEDDING_PART * job.budget, notes)
        events = events.model_copy(update={"features": specs, "embeddings": embedded})
        derivations += vectors

    table, text, text_plan = _with_text(table, prepared, schema, sample, job, deadline, notes)
    job.progress("Building features")
    for derivation in derivations:
        table = table.widened(derivation.features, derivation.transform(table))
    sample = replace(sample, table=table)
    maker = FoldEncoder(sample, schema, job.recipe, job.seed)
    stale = [log.as_stale_as_scored(specs, sample.rows, fold) if log else {} for fold in folds]
    built = each(lambda n: maker.for_fold(n, folds[n], stale[n]), range(len(folds)), job.threads)
    if any(data.left_out for data in built):
        fewest = min(len({*schema.features} - data.left_out) for data in built)
        notes.append(
            f"Folds kept as few as {fewest:,} of the {len(schema.features):,} columns: the most "
            "telling ones that there was time for."
        )
    history = None
    if specs and prepared.timeline and prepared.as_of is not None:
        as_of = prepared.timeline.clock.microseconds(prepared.as_of)
        history = History(specs, job.recipe.events.ties, as_of)
    encodings = maker.for_scoring(built)
    return Groundwork(
        prepared,
        schema,
        log,
        events,
        history,
        text_plan,
        text,
        derivations,
        encodings,
        sample,
        maker,
        built,
        method,
        sketch,
        doubt,
    )


def _identifier_notes(schema: Schema, prepared: Prepared) -> list[str]:
    unused = [
        c.name for c in schema.columns if c.kind == "entity" and c.name not in prepared.entities
    ]
    held = [column.name for column in schema.columns if column.is_private]
    notes = {
        f"Left out {listed(unused)}, whose values could identify a person. To learn from their "
        "past, name them in --entities; to put them in the model, use --type COLUMN:level.": unused,
        f"The model holds the values of {listed(held)}, which could identify a person. Screens "
        "and reports mask them, but guard the file as you would the data.": held,
    }
    return [note for note, names in notes.items() if names]


def _doubt(prepared: Prepared, sample: Dataset, job: Job, notes: list[str]) -> str:
    if (job.screened or reference_columns(prepared.frame.columns)) and not job.random_sample:
        notes.append(
            "The ranking is useful however these records were chosen. Probabilities and figures "
            "hold only for a random sample of them (--random-sample)."
        )
        return SCREENED
    if prepared.groups is not None or sample.groups is None:
        return ""
    if not (factor := oversampling(sample.groups, sample.labels)):
        return ""
    notes.append(
        f"Copies of rows, as from oversampling, multiply the odds of a positive by {factor:.2g}. "
        "Each row's copies were validated together, but probabilities and precision are those of "
        "this file: for true ones, fit on the rows without their copies."
    )
    return "one class was oversampled. Fit on the rows without their copies"


def _with_text(
    table: Table,
    prepared: Prepared,
    schema: Schema,
    sample: Dataset,
    job: Job,
    deadline: Deadline,
    notes: list[str],
) -> tuple[Table, TextFeatures | None, Text | None]:
    names, asked = [c.name for c in schema.modelled if c.kind == "text"], job.recipe.text
    if asked and asked.required and not names:
        raise DataError(
            f"the recipe {job.recipe.name} needs text. Name some with --type COLUMN:text."
        )
    if not (asked and names):
        notes += [f"This recipe does not read text: {', '.join(names)}."] * bool(names)
        return table, None, asked
    job.progress("Reading the text")
    frame = pl.DataFrame([prepared.frame.get_column(name).gather(sample.rows) for name in names])
    rarer = int(np.bincount(sample.labels).min())
    text, ran = TextFitter(frame, rarer, job, deadline, notes).made(asked)
    return text.widened(table, frame, job.threads), text, ran


def _sampled(
    prepared: Prepared, job: Job, rng: np.random.Generator, notes: list[str]
) -> tuple[Schema, Dataset, Array]:
    rows, kept = draw(prepared, job.recipe.sampling, rng)
    kept, why = (kept * job.whole.kept, " to fit in memory") if job.whole else (kept, "")
    if kept.min() < 1:
        notes.append(
            f"Sampled {kept[0]:.1%} of the negatives and {kept[1]:.1%} of the positives{why}; "
            "probabilities and figures are corrected for that."
        )
    schema = prepared.schema(rows)
    table, labels = schema.encode(prepared.frame, rows, job.threads), prepared.labels[rows]
    hashed = row_hashes(table)
    weights = np.ones(len(rows)) if prepared.weights is None else prepared.weights[rows]
    timeline = prepared.timeline and prepared.timeline.part(rows)
    # A copy has the same time too, also where the time is not modelled.
    timed = hashed + scrambled(timeline.ticks.astype(float)) if timeline else hashed
    groups = prepared.groups
    groups = repeated_rows(table, timed, labels) if groups is None else groups[rows]
    sample = Dataset(rows, table, labels, weights / weights.mean(), kept, groups, timeline)
    return schema, sample, Provenance.sketch_of(hashed)
