"""scikit-learn's extremely randomised trees, ten to a round."""

from dataclasses import replace

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from oddsmith.learners.base import EarlyStopping, Learner, Settings, TrainingSet
from oddsmith.learners.forest import Forest
from oddsmith.learners.trees import Tree

_TREES_PER_ROUND = 10


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Forest:
    rows, rng = training.train, np.random.default_rng(training.seed)
    # Missing values go below the lowest value: scikit-learn's own handling is much slower.
    low, high = (reduce.reduce(rows.inputs, axis=0) for reduce in (np.fmin, np.fmax))
    floor = np.nan_to_num(low - 0.5 * (high - low) - 1e-3 * np.abs(low) - 1e-3)
    inputs = np.asfortranarray(np.where(np.isnan(rows.inputs), floor, rows.inputs))
    targets, weights = rows.labels.astype(np.float64), rows.weights.astype(np.float64)
    options = {**settings, "monotonic_cst": training.trends or None}
    share = options.pop("most_rows") / len(targets)
    leaves = options.pop("most_leaves") / min(share, 1)
    options["min_samples_leaf"] = max(options["min_samples_leaf"], int(len(targets) / leaves))
    trees = []
    while True:
        for seed in rng.integers(2**31, size=_TREES_PER_ROUND):
            grown = ExtraTreeRegressor(**options, random_state=seed)
            drawn = weights * (rng.random(len(weights)) < share)  # Rows of no weight are skipped.
            nodes = grown.fit(inputs, targets, drawn, check_input=False).tree_
            missing_left = floor[nodes.feature.clip(0)] <= nodes.threshold
            splits = nodes.feature, nodes.threshold, missing_left
            children = nodes.children_left, nodes.children_right
            trees.append(
                Tree.of_nodes(*splits, children, nodes.value.ravel(), nodes.n_node_samples)
            )
        if not stopping.goes_on():
            forest = Forest.of(trees, float(np.average(targets, weights=weights)))
            return replace(forest, averaged=True, trees_per_round=_TREES_PER_ROUND)


LEARNER = Learner(
    _fit,
    {"max_features": 0.3, "min_samples_leaf": 1, "most_leaves": 3000, "most_rows": 10_000},
    rounds=10,
    patience=10,
    cost=0.5,
    setup=0.1,
    fewest_rounds=3,
    most_cells=1e7,
    monotone=True,
    names=lambda: {name: name for name in ExtraTreeRegressor().get_params()},
    only=dict.fromkeys(("random_state", "monotonic_cst"), ()),
)
