"""Fitting the pipeline's steps: those that all folds share, and then each fold's own."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dataset import Dataset
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature
from oddsmith.errors import DataError, listed
from oddsmith.events.history import History
from oddsmith.execution import Deadline, each
from oddsmith.execution.run import Run
from oddsmith.features.calendar import Calendar
from oddsmith.features.encodings import Encoder
from oddsmith.features.formulas import Formula, Formulas
from oddsmith.features.keys import Key
from oddsmith.features.registry import DERIVATIONS
from oddsmith.features.screening import deeper_keys, screen
from oddsmith.methods.duplicates import duplicate_notes
from oddsmith.methods.embeddings import embeddings
from oddsmith.methods.significance import SignificantLevels
from oddsmith.model.pipeline import Pipeline
from oddsmith.model.request import Request
from oddsmith.recipes.schema import Encodings, Recipe, Text
from oddsmith.text.features import TextFeatures
from oddsmith.text.fitting import TextFitter
from oddsmith.training.folds import Fold, FoldFeatures, encoding_splits, inner_folds
from oddsmith.training.history import EventLog
from oddsmith.training.inputs import TrainingData
from oddsmith.training.selection import Shortlist, Unexplained, helpful

_EMBEDDING_PART = 0.1  # Of the budget, at most, for each.
_HISTORY_PART = 0.25  # Of the budget, at most, for choosing event features.
_CANDIDATES_FOR_EACH_KEPT = 4


class FoldEncoder:
    """Each fold's features. Whatever reads labels is chosen and fitted inside the fold."""

    def __init__(self, sample: Dataset, schema: Schema, recipe: Recipe) -> None:
        self.sample, self.recipe, self.seed = sample, recipe, recipe.seed
        roles = [role for member in recipe.members for role in member.inputs]
        self.forward = sample.timeline is not None
        self.encoder = Encoder(
            sample.table, sample.labels, sample.weights, roles, sample.groups, self.forward
        )
        self._levels = SignificantLevels(self.encoder, schema, sample.labels)
        most, rng = recipe.sampling.columns, np.random.default_rng([self.seed, 10])
        self._shortlist = Shortlist(sample, most, rng) if most else None

    def for_fold(self, number: int, fold: Fold, own: dict[Feature, Array]) -> FoldFeatures:
        """`own` columns take the place of the table's."""
        sample, rng = self.sample, np.random.default_rng([self.seed, 1, number])
        columns = {
            feature: own.get(feature, values) for feature, values in sample.columns().items()
        }
        if self._shortlist:
            sample = replace(sample, left_out=self._shortlist.surplus(fold.train))
        encodings, significant = self.recipe.encodings, self.recipe.significant
        keys = self._keys(encodings, sample, fold, rng) if encodings else []
        deeper, formulas = self._searched(number, sample, fold, keys)
        keys += deeper
        if formulas:
            step = Formulas.of(formulas, sample.table.features)
            columns.update(zip(step.features, step.transform(sample.table).T, strict=True))
        taught = encoding_splits(sample, fold, rng) if keys else []
        for key in keys:
            for feature in self.encoder.features(key):
                columns[feature] = self.encoder.column(key, feature.role, taught)
        marked = []
        if significant:
            marked = self._levels.marked(significant, keys, fold.train, sample.left_out)
            columns.update(map(self._levels.indicator, marked))
        return FoldFeatures(fold, columns, keys, marked, formulas, sample.left_out)

    def for_scoring(
        self, folds: list[FoldFeatures], sources: Array | None = None
    ) -> list[TableStep]:
        """One set of encodings for these folds' models, refitted on all rows or on `sources`."""
        keys = sorted({key for fold in folds for key in fold.keys})
        encodings: list[TableStep] = [self.encoder.frozen(keys, sources)] if keys else []
        if formulas := sorted({formula for fold in folds for formula in fold.formulas}):
            encodings.append(Formulas.of(formulas, self.sample.table.features))
        marked = sorted({level for fold in folds for level in fold.marked})
        return [*encodings, self._levels.frozen(marked)] if marked else encodings

    def _searched(
        self, number: int, sample: Dataset, fold: Fold, keys: list[Key]
    ) -> tuple[list[Key], list[Formula]]:
        """Deeper keys and formulas. Over time, what they found would often mark a period."""
        most, encodings = self.recipe.formulas, self.recipe.encodings
        paired: list[Key] = [
            key for key in keys if len(key) == 2 and encodings and encodings.deeper
        ]
        rng = np.random.default_rng([self.seed, 12, number])
        if self.forward or not (
            (most or paired) and (found := Unexplained.of(sample, fold.train, rng))
        ):
            return [], []
        given = sample.table, found.ranked, found.rows, found.left.errors
        return deeper_keys(*given, paired, encodings) if encodings else [], found.formulas(most)

    def _keys(
        self, settings: Encodings, sample: Dataset, fold: Fold, rng: np.random.Generator
    ) -> list[Key]:
        table, labels = sample.table, sample.labels
        if settings.select == "screen":
            return screen(table, labels, fold.train, settings, rng, self.forward, sample.left_out)
        # Screening only shortens the list here. A key is kept if it improves a validated model.
        wider = {
            name: _CANDIDATES_FOR_EACH_KEPT * getattr(settings, name)
            for name in ("numbers", "pairs")
        }
        lenient = settings.model_copy(update={**wider, "z": 1.0, "pair_z": 1.0, "few_values": 2})
        keys = screen(table, labels, fold.train, lenient, rng, self.forward, sample.left_out)
        given = [key for key in keys if len(key) == 1 and table.features[key[0]].levels]
        added = {key: (self.encoder.groups(key).of_row, 1.2) for key in keys if key not in given}
        inner, kept = inner_folds(sample, fold.train, 3, rng), []
        if inner and added:  # A short baseline leaves the keys errors to fit.
            kept = list(helpful(sample, inner[0], added, 25, 3, self.seed, Deadline()))
        numbers, pairs = ([key for key in kept if len(key) == size] for size in (1, 2))
        return given + sorted(numbers[: settings.numbers]) + sorted(pairs[: settings.pairs])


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
        ran["features"] = specs
    if log and recipe.events.embeddings:
        seconds, entities = _EMBEDDING_PART * data.request.budget, log.survey().entities
        vectors = embeddings(log.log, schema, entities, recipe, seconds, run)
        ran["embeddings"] = [asked for asked, _ in vectors]
        derivations += [step for _, step in vectors]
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
    run, data = log.run, log.data
    run.progress("Choosing history features")
    told = [c for c in data.typed if data.kinds[c.name] not in ("id", "ignored")]
    run.notes.extend(duplicate_notes(told, data.every.labels, data.request.target))
    for calendar in (step for step in steps if isinstance(step, Calendar)):
        sample = replace(sample, table=calendar.widened(sample.table))
    early = min((fold.train for fold in folds), key=len)
    return log.chosen(sample, early, run.deadline.within(_HISTORY_PART * data.request.budget))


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
