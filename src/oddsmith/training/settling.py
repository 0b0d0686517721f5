"""From a member's attempts to its out-of-fold scores and the predictors that it keeps."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.execution import spans
from oddsmith.model.member import Predictor
from oddsmith.recipes.schema import Member
from oddsmith.training.attempt import Outcome, best_rounds
from oddsmith.training.fold_features import FoldFeatures

_LEAST_OF_A_REFIT = 0.7
Fitting = tuple[list[Feature], Predictor, float]
"""A predictor, with its inputs and the offset that undoes its sampling."""


@dataclass(frozen=True)
class Trained:
    """`member` is as it really ran. `log_odds` are out of fold, and NaN where never validated.

    `fits` has one for each fold and bag, and the model keeps those at the places `kept`.
    """

    member: Member
    fits: list[Fitting]
    kept: list[int]
    log_odds: Array
    seconds: float

    @property
    def parts(self) -> list[Fitting]:
        return [self.fits[place] for place in self.kept]

    def of_fold(self, number: int) -> list[Fitting]:
        return self.fits[number * self.member.bags : (number + 1) * self.member.bags]


def rounds_to_keep(curves: list[list[float]], folds: list[Array], rows: int) -> list[int]:
    """For each fold, the best number of rounds by the *other* folds.

    Stopping on the fold that is then scored would flatter it, and one fold is a noisy judge.
    A lone holdout has to judge itself, and a refit keeps every round.
    """
    validated = [(curve, valid) for curve, valid in zip(curves, folds, strict=True) if len(valid)]
    chosen = []
    for curve, valid in zip(curves, folds, strict=True):
        inside = np.zeros(rows, bool)
        inside[valid] = True
        # Folds of other repeats share rows with this one, so they cannot judge it.
        judges = [other for other, places in validated if not inside[places].any()]
        best = best_rounds(judges or [other for other, _ in validated])
        chosen.append(
            min(best, len(curve)) if len(valid) and not np.isnan(curve).all() else len(curve)
        )
    return chosen


def settle(
    member: Member, outcomes: list[Outcome], slots: list[FoldFeatures], rows: int
) -> Trained | None:
    """None if the scores are not finite."""
    valid = [data.fold.valid for data in slots]
    rounds = member.fitted_rounds or rounds_to_keep([o.losses for o in outcomes], valid, rows)
    fits, total, times = [], np.zeros(rows), np.zeros(rows)
    for outcome, data, places, kept in zip(outcomes, slots, valid, rounds, strict=True):
        predictor = outcome.stages.after(kept)
        for span in spans(len(places), 2**15):
            matrix = data.matrix(outcome.features, places[span])
            total[places[span]] += predictor.predict(matrix) + outcome.offset
        times[places] += 1
        fits.append((outcome.features, predictor, outcome.offset))
    if not np.isfinite(total).all():
        return None
    return Trained(
        member.model_copy(update={"fitted_rounds": rounds}),
        fits,
        _kept(rounds, member.bags) if not len(valid[-1]) else list(range(len(fits))),
        total / np.where(times > 0, times, np.nan),
        sum(outcome.seconds for outcome in outcomes),
    )


def _kept(rounds: list[int], bags: int) -> list[int]:
    """The refits; or the latest fold, if they were stopped far short of what was validated."""
    stunted = sum(rounds[-bags:]) < _LEAST_OF_A_REFIT * min(
        sum(rounds[start : start + bags]) for start in range(0, len(rounds) - bags, bags)
    )
    return list(range(bags) if stunted else range(len(rounds) - bags, len(rounds)))
