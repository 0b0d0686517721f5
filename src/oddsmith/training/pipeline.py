"""Fitting the pipeline's steps: those that all folds share, and then each fold's own."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dataset import Dataset
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature
from oddsmith.errors import DataError, listed
from oddsmith.events.history import History
from oddsmith.execution import each
from oddsmith.execution.run import Run
from oddsmith.features.calendar import Calendar
from oddsmith.features.registry import DERIVATIONS
from oddsmith.model.pipeline import Pipeline
from oddsmith.model.request import Request
from oddsmith.recipes.schema import Recipe, Text
from oddsmith.text.features import TextFeatures
from oddsmith.text.fitting import TextFitter
from oddsmith.training.encoding import FoldEncoder
from oddsmith.training.folds import Fold, FoldFeatures
from oddsmith.training.history import EventLog, duplicate_notes
from oddsmith.training.inputs import TrainingData

_EMBEDDING_PART = 0.1  # Of the budget, at most, for each.
_HISTORY_PART = 0.25  # Of the budget, at most, for choosing event features.


@dataclass(frozen=True)
class Pipelines:
    """The `shared` steps know no label. The `encoder` fits those that do, for each of `folds`.

    Its recipe has the sections on events and text as they really ran.
    """

    shared: Pipeline
    encoder: FoldEncoder
    folds: list[FoldFeatures]
    log: EventLog | None
    typed: pl.DataFrame

    @property
    def sample(self) -> Dataset:
        return self.encoder.sample

    def of(self, folds: list[FoldFeatures], sources: Array | None = None) -> Pipeline:
        """For those folds' predictors, with encodings from all rows or from `sources`."""
        return self.shared.then(*self.encoder.for_scoring(folds, sources))

    def reading_only(self, features: list[Feature]) -> Self:
        """Without the text's other blocks, which would cost time at scoring."""
        steps = [
            s.keeping(features) if isinstance(s, TextFeatures) else s for s in self.shared.steps
        ]
        return replace(self, shared=replace(self.shared, steps=steps))

    def rows_at(self, places: Array, start: int | None) -> Rows:
        """Rows of the input as they would be scored: with no label from the tick `start` on."""
        history = self.shared.step(History)
        columns = self.log.columns(history.specs, places, start) if self.log and history else {}
        return Rows(self.shared.schema, self.typed[places], list(columns.values()))


def fit_pipelines(
    data: TrainingData,
    schema: Schema,
    sample: Dataset,
    folds: list[Fold],
    recipe: Recipe,
    run: Run,
    cleanup: ExitStack,
) -> Pipelines:
    """`cleanup` gets any temporary files, which last as long as the result is used."""
    run.notes.extend(_identifier_notes(schema, data.request))
    fitted = (kind.fit(sample.table, recipe, sample.timeline is not None) for kind in DERIVATIONS)
    derivations: list[TableStep] = [step for step in fitted if step.features]
    ran = {"propose": [], "embeddings": [], "raw_entities": recipe.events.keeps_entities}
    pipeline, log, specs, history = Pipeline(schema, []), None, [], []
    if data.request.entities or recipe.events.features:
        log = EventLog.of(data, schema, recipe, run, cleanup)
        specs = _chosen(log, sample, folds, derivations)
        run.progress(f"Computing {len(specs)} history features")
        history = list(log.columns(specs, sample.rows).values())
        embedded, vectors = log.embeddings(schema, _EMBEDDING_PART * data.request.budget)
        ran, derivations = (
            ran | {"features": specs, "embeddings": embedded},
            [*derivations, *vectors],
        )
    if specs and sample.timeline and data.as_of is not None:
        as_of = sample.timeline.clock.microseconds(data.as_of)
        pipeline = pipeline.then(History(specs, recipe.events.ties, as_of))

    names = [column.name for column in schema.modelled if column.kind == "text"]
    texts = pl.DataFrame([data.typed.get_column(name).gather(sample.rows) for name in names])
    text, text_plan = _text(texts, sample, recipe, run)
    run.progress("Building features")
    pipeline = pipeline.then(*filter(None, [text]), *derivations)
    table = pipeline.table(Rows(schema, texts, history), run.threads, parsed=sample.table)
    del history
    sample = replace(sample, table=pipeline.derived(table))

    settled = {"events": recipe.events.model_copy(update=ran), "text": text_plan}
    encoder = FoldEncoder(sample, schema, recipe.model_copy(update=settled))
    stale = [log.as_stale_as_scored(specs, sample.rows, fold) if log else {} for fold in folds]
    built = each(lambda n: encoder.for_fold(n, folds[n], stale[n]), range(len(folds)), run.threads)
    if any(fold.left_out for fold in built):
        fewest = min(len({*schema.features} - fold.left_out) for fold in built)
        run.notes.append(
            f"Folds kept as few as {fewest:,} of the {len(schema.features):,} columns: the most "
            "telling ones that there was time for."
        )
    return Pipelines(pipeline, encoder, built, log, data.typed)


def _chosen(log: EventLog, sample: Dataset, folds: list[Fold], steps: list[TableStep]) -> list[Any]:
    """Event features must add to what the calendar already tells."""
    run = log.run
    run.progress("Choosing history features")
    run.notes.extend(duplicate_notes(log.data))
    for calendar in (step for step in steps if isinstance(step, Calendar)):
        sample = replace(sample, table=calendar.widened(sample.table))
    early = min((fold.train for fold in folds), key=len)
    return log.chosen(sample, early, run.deadline.within(_HISTORY_PART * log.data.request.budget))


def _text(
    texts: pl.DataFrame, sample: Dataset, recipe: Recipe, run: Run
) -> tuple[TextFeatures | None, Text | None]:
    asked, names = recipe.text, texts.columns
    if asked and asked.required and not names:
        raise DataError(f"the recipe {recipe.name} needs text. Name some with --type COLUMN:text.")
    if not (asked and names):
        run.notes.extend([f"This recipe does not read text: {', '.join(names)}."] * bool(names))
        return None, asked
    run.progress("Reading the text")
    return TextFitter(texts, int(sample.counts.min()), recipe, run).made(asked)


def _identifier_notes(schema: Schema, request: Request) -> list[str]:
    unused = [
        c.name for c in schema.columns if c.kind == "entity" and c.name not in request.entities
    ]
    held = [column.name for column in schema.columns if column.is_private]
    notes = {
        f"Left out {listed(unused)}, whose values could identify a person. To learn from their "
        "past, name them in --entities; to put them in the model, use --type COLUMN:level.": unused,
        f"The model holds the values of {listed(held)}, which could identify a person. Screens "
        "and reports mask them, but guard the file as you would the data.": held,
    }
    return [note for note, names in notes.items() if names]
