"""Keeping only the features that help."""

import numpy as np

from oddsmith.arrays import Array, log_losses
from oddsmith.data.table import Feature
from oddsmith.execution import Deadline, each
from oddsmith.learners.base import Watch
from oddsmith.recipes.schema import Member
from oddsmith.training.attempt import Attempt, best_rounds
from oddsmith.training.fold_features import FeatureMaker
from oddsmith.training.job import Job
from oddsmith.training.sample import Sample
from oddsmith.training.splits import Fold

_JUDGE = Member(
    name="judge",
    learner="lightgbm",
    inputs=["number", "level"],
    settings={
        "learning_rate": 0.15,
        "num_leaves": 24,
        "feature_fraction": 0.5,
        "lambda_l2": 10.0,
        "max_bin": 63,
    },
)
_JUDGED_ROWS = 20_000


def helpful(
    sample: Sample, fold: Fold, candidates: dict[Feature, Array], job: Job, deadline: Deadline
) -> list[Feature]:
    """The candidates that a quick model misses when they are shuffled, the most missed first.

    A feature that only marks the date hardly varies in later rows, so it is not missed.
    """
    data = FeatureMaker(
        sample, job.recipe.model_copy(update={"encodings": None}), job.seed
    ).for_fold(0, fold, candidates)
    watch = Watch(100, 10, deadline.within(deadline.left / 2))
    outcome = Attempt(_JUDGE, 0, sample, data, watch, True, job.seed)()
    forest = outcome.stages.after(max(10, best_rounds([outcome.losses])))
    rng = np.random.default_rng([job.seed, 3])
    rows = rng.permutation(fold.valid)[:_JUDGED_ROWS]
    matrix, labels = data.matrix(outcome.features, rows), sample.labels[rows]
    before = log_losses(forest.predict(matrix), labels)
    splits = np.bincount(forest.splits[:, 0], minlength=len(outcome.features))
    used = sorted(
        (c for c, feature in enumerate(outcome.features) if feature in candidates and splits[c]),
        key=lambda column: -splits[column],
    )

    def missed(column: int) -> float:
        """The rise in loss, less one standard error."""
        if not deadline.left and column not in used[:8]:
            return 0.0
        shuffled = matrix.copy()
        shuffled[:, column] = np.roll(matrix[:, column], 1)
        rise = (log_losses(forest.predict(shuffled), labels) - before) * sample.weights[rows]
        return float(rise.mean() - rise.std() / len(rise) ** 0.5)

    gains = dict(zip(used, each(missed, used, job.threads), strict=True))
    return [outcome.features[c] for c in sorted(used, key=lambda c: -gains[c]) if gains[c] > 0]
