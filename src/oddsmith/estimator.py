"""The scikit-learn front."""

import math
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from oddsmith.arrays import Array
from oddsmith.data.files import read_source
from oddsmith.data.frames import as_frame, as_records, as_row, as_series, has_names
from oddsmith.data.labels import Label
from oddsmith.data.population import Input
from oddsmith.data.rows import Rows
from oddsmith.data.source import Source
from oddsmith.data.spelling import Spelling, TimeUnit
from oddsmith.data.table import Kind
from oddsmith.errors import DataError, LeakError, Note, TiedClassesError
from oddsmith.execution import Deadline
from oddsmith.execution.cluster import connected
from oddsmith.execution.run import Run
from oddsmith.model.contributions import Explainer
from oddsmith.model.file import save_model
from oddsmith.model.live import LiveScorer
from oddsmith.model.model import Model
from oddsmith.model.reasons import Reasons
from oddsmith.model.request import Request, trend_of
from oddsmith.recipes import load_recipe, with_text
from oddsmith.recipes.durations import written
from oddsmith.reencoding import positive_code
from oddsmith.reports.summary import summarise

AS_REQUESTED = (
    "group",
    "weight",
    "time",
    "labels_as_of",
    "test_from",
    "random_sample",
    "time_budget",
)
_FEW_ROWS = 8
_TOY_ROWS = 300


@dataclass(frozen=True)
class Score:
    probability: float
    decision: Label


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrated probabilities and decisions for a yes/no outcome, from raw columns.

    Keywords mirror the options of `oddsmith fit`; None leaves a choice to the recipe.

    Parameters
    ----------
    recipe : a built-in recipe's name, or the path of a TOML file.
    time_budget : seconds of wall time for the whole fit.
    rule : how probabilities become decisions, such as "f1", "recall:0.95" or "cost:fn=5,fp=1".
    positive : the label to predict. By default 1, true or yes, and otherwise the rarer label.
    ignore : columns to keep out of the model.
    trust : columns that all but give the label away, and are no leak.
    monotone : columns with which the probability only rises or falls, such as {"debt": "+"}.
    types : a kind for any column that should not be guessed, such as {"zip": "level"}.
    group, weight : columns of X that hold groups or sampling weights.
    time : the column that orders rows. Validation then runs forward.
    entities : columns such as card or ip, whose history becomes features.
    label_delay : how long labels take to arrive ("1d"), a column of arrival times, or both
        ("chargeback_at,30d"). Rows too young to have their labels are set aside.
    labels_as_of : when the labels were drawn; by default the last time in X.
    time_unit : what a time that is a number counts, such as "sas-days".
    test_from : rows from this time on are held out of every choice, for an out-of-time test.
    random_sample : whether references were screened in random order.
    encoder : a sentence encoder's hub name or folder, or "none".
    random_state : the seed.
    n_jobs : threads; all cores by default.
    cluster : a Dask client, or a scheduler's address.

    Attributes
    ----------
    classes_ : the two labels, sorted. The columns of `predict_proba` follow them.
    positive_ : the label whose probability is cut.
    threshold_ : the cut; NaN under costs for each row, which have none.
    summary_ : what `oddsmith inspect --json` prints.
    """

    classes_: Array

    def __init__(
        self,
        recipe: str | PathLike[str] = "auto",
        *,
        time_budget: float | None = None,
        rule: str | None = None,
        positive: Label | None = None,
        ignore: Sequence[str] | None = None,
        trust: Sequence[str] | None = None,
        monotone: Mapping[str, str | int] | None = None,
        types: Mapping[str, Kind] | None = None,
        group: str | None = None,
        weight: str | None = None,
        time: str | None = None,
        entities: Sequence[str] | None = None,
        label_delay: str | timedelta | None = None,
        labels_as_of: str | date | float | None = None,
        time_unit: TimeUnit | None = None,
        test_from: str | date | float | None = None,
        random_sample: bool = False,
        encoder: str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        cluster: Any = None,
    ) -> None:
        self.recipe = recipe
        self.time_budget = time_budget
        self.rule = rule
        self.positive = positive
        self.ignore = ignore
        self.trust = trust
        self.monotone = monotone
        self.types = types
        self.group = group
        self.weight = weight
        self.time = time
        self.entities = entities
        self.label_delay = label_delay
        self.labels_as_of = labels_as_of
        self.time_unit = time_unit
        self.test_from = test_from
        self.random_sample = random_sample
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.encoder = encoder
        self.cluster = cluster

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, unlabelled: Any = None
    ) -> Self:
        """X is pandas, Polars or NumPy. Rows whose label is missing are set aside.

        A recipe that looks ahead takes the rows to be scored later as `unlabelled`.
        """
        if y is None:
            raise DataError("Classifier requires y to be passed, but the target y is None.")
        clock = Deadline()
        frame = as_frame(_two_dimensional(X))
        target = str(getattr(y, "name", None) or "target")
        if target in frame and getattr(y, "name", None) and target not in _names(self.ignore):
            raise DataError("X holds the target itself. Drop that column from X.", target)
        while target in frame:
            target += "_"
        frame = frame.with_columns(_beside(frame, y, target))
        weights, groups = (
            None if values is None else _beside(frame, values, name)
            for values, name in ((sample_weight, "sample_weight"), (groups, "groups"))
        )
        later = None if unlabelled is None else as_source(unlabelled, "unlabelled")
        seed = self.random_state
        if not isinstance(seed, int | np.integer | None):
            seed = check_random_state(seed).randint(2**31)
        request = Request(
            with_text(load_recipe(self.recipe), self.encoder),
            target,
            positive=positive_code(frame[target], self.positive, bool(self.monotone or self.rule)),
            ignore=_names(self.ignore),
            trust=_names(self.trust),
            monotone={name: trend_of(sign) for name, sign in (self.monotone or {}).items()},
            types=self.types or {},
            entities=_names(self.entities),
            label_delay=written(self.label_delay) if self.label_delay is not None else None,
            spelling=Spelling(time_unit=self.time_unit),
            rule=self.rule,
            random_seed=None if seed is None else int(seed),
            **{name: getattr(self, name) for name in AS_REQUESTED},
        )
        with connected(self.cluster) as cluster:
            given = Input(frame, weights, groups, unlabelled=later)
            run = Run(self.n_jobs, cluster, deadline=clock)
            is_toy = not has_names(X) and frame.height <= _TOY_ROWS
            fitted = _fit_as_required(given, request, run, is_toy)
        self._adopt(fitted.model, has_names(X), [] if fitted.events is None else [fitted.events])
        if getattr(getattr(y, "dtype", None), "kind", "") in ("i", "u", "f"):
            self.classes_ = self.classes_.astype(getattr(y.dtype, "numpy_dtype", y.dtype))
        return self

    def _adopt(self, model: Model, named: bool, history: list[pl.DataFrame]) -> None:
        self.model_, self.history_, self._live = model, history, list[LiveScorer]()
        self.classes_ = np.sort([model.classes.negative, model.classes.positive])
        self.positive_ = model.classes.positive
        self.n_features_in_ = len(model.schema.columns)
        self.feature_names_in_ = np.array([c.name for c in model.schema.columns], object)
        if not named:
            del self.feature_names_in_

    @property
    def threshold_(self) -> float:
        cut = self._fitted.cut.probability
        return math.nan if cut is None else cut

    @property
    def summary_(self) -> dict[str, Any]:
        return summarise(self._fitted)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. Frames are matched by name, and arrays by position."""
        positive, _ = self._scored(X, decide=False)
        return np.column_stack([1 - positive, positive][:: 1 if self._positive_place else -1])

    def predict(self, X: Any) -> Array:
        """Decisions at the cut that the rule chose, which is seldom 0.5."""
        _, flagged = self._scored(X, decide=True)
        return self.classes_[(flagged == self._positive_place).astype(int)]

    def score_record(self, record: Mapping[str, Any]) -> Score:
        """The positive class's probability, and the decision, for one row given as a mapping.

        An event is scored against the history, and is not added to it.
        """
        if self._fitted.looks_ahead:
            probabilities, flagged = self._scored(as_row(record, record), decide=True)
        else:
            probabilities, flagged = self._scored_records([record], decide=True)
        classes = self.model_.classes
        return Score(float(probabilities[0]), classes.positive if flagged[0] else classes.negative)

    def explain(self, X: Any) -> pl.DataFrame:
        """Each column's and event feature's part in the positive class's log odds, and `base`.

        A row adds up to its log odds.
        """
        return Explainer(self._fitted).frame(self._rows(self._frame(X)), self.n_jobs)

    def reasons(
        self, X: Any, count: int = 4, wording: Mapping[str, str] | None = None
    ) -> pl.DataFrame:
        """What raises each row's odds most, in words: `reason_1` and on."""
        return Reasons(self._fitted, count, wording or {}).frame(
            self._rows(self._frame(X)), self.n_jobs
        )

    def report(
        self,
        path: str | PathLike[str],
        data: Any = None,
        by: str | None = None,
        labels_as_of: str | date | float | None = None,
    ) -> None:
        """Write the HTML report. `data` is a frame of new rows, with or without the target."""
        from oddsmith.reports.report import write_report

        frame = None if data is None else self._frame(data)
        write_report(self._fitted, Path(path), frame, None, self.history_, by, labels_as_of)

    def recut(self, rule: str) -> Self:
        """Change the decision rule without fitting again."""
        self.rule, self.model_, self._live = rule, self._fitted.with_rule(rule), []
        return self

    def save(self, path: str | PathLike[str]) -> None:
        save_model(self._fitted, Path(path))

    @property
    def _positive_place(self) -> bool:
        return bool(self.classes_[1] == self.positive_)

    @property
    def _fitted(self) -> Model:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    def _scored(self, X: Any, decide: bool) -> tuple[Array, Any]:
        """Probabilities and, if asked, flags. A few rows are quicker as records than as a frame."""
        model, X = self._fitted, self._shaped(X)
        few = not isinstance(X, pl.LazyFrame) and 0 < len(X) <= _FEW_ROWS
        if few and not model.history:
            return self._scored_records(as_records(X, self._columns), decide)
        frame = as_frame(X, self._columns)
        with connected(self.cluster if len(frame) > _FEW_ROWS else None) as cluster:
            probabilities = model.probabilities(self._rows(frame), self.n_jobs, cluster)
        return probabilities, decide and model.flags(frame, probabilities)

    def _scored_records(
        self, records: Sequence[Mapping[str, Any]], decide: bool
    ) -> tuple[Array, Any]:
        if not self._live:
            self._live.append(LiveScorer(self.model_, self.history_))
        checked = (scorer := self._live[0]).checked(records, decide)
        probabilities = scorer.probabilities(checked, scorer.history(checked))
        return probabilities, decide and scorer.flags(checked, probabilities)

    def _rows(self, frame: pl.DataFrame) -> Rows:
        return self.model_.rows(frame, Spelling(), self.history_, self.n_jobs)

    @property
    def _columns(self) -> list[str]:
        return [column.name for column in self._fitted.schema.columns]

    def _frame(self, X: Any) -> pl.DataFrame:
        return as_frame(self._shaped(X), self._columns)

    def _shaped(self, X: Any) -> Any:
        X = _two_dimensional(X)
        if not has_names(X) and X.shape[1] != len(self._columns):
            raise DataError(
                f"X has {X.shape[1]} features, but Classifier is expecting {self.n_features_in_} "
                "features as input. Pass the columns that it was fitted on, in that order."
            )
        return X

    def __sklearn_clone__(self) -> Self:
        """A Dask client is a connection, which is shared and never copied."""
        unconnected = copy(self).set_params(cluster=None)
        return BaseEstimator.__sklearn_clone__(unconnected).set_params(cluster=self.cluster)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_live": []} if "_live" in state else state

    def _repr_html_(self) -> str:
        from oddsmith.reports.pages import rendered

        if "model_" not in vars(self):
            return super()._repr_html_inner()
        return rendered("notebook.html", model=self.summary_)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _fit_as_required(given: Input, request: Request, run: Run, is_toy: bool) -> Any:
    """With the two kinds of input that the command refuses, and scikit-learn's checks insist on."""
    from oddsmith.training.fit import fit

    try:
        return fit(given, request, run)
    except LeakError as leak:
        if not is_toy:  # A small array with no column names is often separable on purpose.
            raise
        warnings.warn(str(leak), Note, stacklevel=3)
        return _fit_as_required(
            given, replace(request, trust=[*request.trust, *leak.columns]), run, False
        )
    except TiedClassesError as tie:
        # Under a rule that treats both alike, which one is called positive changes nothing.
        if request.rule is not None or request.monotone:
            raise
        warnings.warn(f"{tie} Until then, the cut is for macro-f1.", stacklevel=3)
        either = given.frame.get_column(request.target).drop_nulls()[0]
        return _fit_as_required(
            given, replace(request, positive=either, rule="macro-f1"), run, is_toy
        )


def as_source(rows: Any, name: str) -> Source:
    if isinstance(rows, str | PathLike):
        return read_source([Path(rows)])
    frame = as_frame(rows)
    return Source(frame, [(name, frame.height)])


def _two_dimensional(X: Any) -> Any:
    if isinstance(X, pl.LazyFrame) or hasattr(X, "columns"):
        return X
    return check_array(X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False)


def _names(columns: str | Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(() if columns is None else columns)


def _beside(frame: pl.DataFrame, values: Any, name: str) -> pl.Series:
    """`values` as one more column for the frame."""
    if getattr(values, "ndim", None) != 1 and not isinstance(values, pl.Series):
        values = column_or_1d(np.asarray(values), warn=True)
    if len(values) != frame.height:
        raise DataError(
            f"X has {frame.height:,} rows and {name} has {len(values):,}. They must match."
        )
    return as_series(values, name)
