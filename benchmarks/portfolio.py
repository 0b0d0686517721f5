"""Choose `auto`'s members for tables, and their order, from what `store.py` has stored.

Each next member is the one that adds the most AUC to the stack for its seconds. The choice is
judged with each source left out in turn. It prints the members as `auto.toml` has them.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import tomli_w
from harness import show
from scipy.optimize import nnls
from sources import source_of
from store import candidates

from oddsmith.arrays import sigmoid
from oddsmith.decisions.calibration import fit_logistic
from oddsmith.execution import one_thread_each
from oddsmith.recipes import load_recipe

AUTO = load_recipe("auto")
PARTS = 4
ALWAYS = "lightgbm", "ridge"  # They lead on logs and text, of which the store has none.
FIRST, LARGE = 5, 7000  # So many members are chosen on the tables of more rows than that.
SECOND = 8  # Up to here they share the budget too, unless the table is large.
LEAST_GAIN = 2e-5
USUAL_GAP = 0.01  # A gap in AUC far past this moves a table's rank no further.


def auc(scores, labels):
    negatives, positives = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    below = sum(negatives.searchsorted(positives, side) for side in ("left", "right"))
    return below.mean() / 2 / len(negatives)


class Split:
    """The stack of any members, in a millisecond: one Newton step from the stack of them all."""

    def __init__(self, folder, names):
        rows, stored = np.load(folder / "_rows.npz"), [np.load(folder / f"{n}.npz") for n in names]
        self.labels, self.test_labels = rows["labels"], rows["test"]
        own, test, self.seconds, self.seconds_a_row = (
            np.array([one[part] for one in stored], float).T
            for part in ("out_of_fold", "test", "seconds", "seconds_a_row")
        )
        scale = own.std(axis=0).mean() / own.std(axis=0)
        self.own, self.test = (own - own.mean(axis=0)) * scale, test * scale
        self.part = np.random.default_rng(0).permutation(len(own)) % PARTS
        self.steps = [self._step(self.part != part) for part in range(PARTS + 1)]

    def _step(self, rows):
        inputs, labels = self.own[rows], self.labels[rows]
        stack = fit_logistic(inputs, labels, np.ones(len(labels)), shrinking(inputs.shape[1]))
        fitted = sigmoid(log_odds := stack(inputs))
        curvature = fitted * (1 - fitted)
        centred = inputs - curvature @ inputs / curvature.sum()
        pull = curvature * log_odds + labels - fitted
        return centred.T @ (centred * curvature[:, None]), pull @ centred

    def aucs(self, members):
        """On the test rows; and out of fold, where each part's stack is fitted on the others."""
        weights = np.zeros((PARTS + 1, self.own.shape[1]))
        for own, (hessian, pull) in zip(weights, self.steps, strict=True):
            root = np.linalg.cholesky(hessian[np.ix_(members, members)] + shrinking(len(members)))
            own[members] = nnls(root.T, np.linalg.solve(root, pull[members]))[0]
        weights /= weights.sum(axis=1, keepdims=True) + 1e-12
        crossed = (self.own @ weights.T)[np.arange(len(self.part)), self.part]
        return auc(self.test @ weights[-1], self.test_labels), auc(crossed, self.labels)


def shrinking(members):
    return AUTO.stack.shrinkage * (np.eye(members) - 1 / members)


class Store:
    def __init__(self, folder):
        self.members, splits = candidates(), {}
        with one_thread_each():
            for path in sorted(folder.iterdir()):
                split = Split(path, [member.name for member in self.members])
                splits.setdefault(path.stem, []).append(split)
        self.tables, self.splits = list(splits), list(splits.values())
        self.aucs, self.order = cache(self._aucs), cache(self._order)
        self.seconds, scoring = (self._relative(part) for part in ("seconds", "seconds_a_row"))
        self.costs = 0.5 + self.seconds + 0.5 * scoring

    def _relative(self, part):
        found = np.array([np.mean([getattr(s, part) for s in own], axis=0) for own in self.splits])
        return found / found.mean(axis=1, keepdims=True)

    def _aucs(self, members):
        return np.array([np.mean([s.aucs(sorted(members)) for s in own], 0) for own in self.splits])

    def _order(self, without=None):
        """The members' places among the candidates. Any that gain too little are left out.

        A large table has time for the first members alone, so only large tables choose those.
        """
        others = np.array([table != source_of(without) for table in self.tables])
        larger = others & [len(own[0].labels) > LARGE for own in self.splits]
        every = frozenset(range(len(self.members)))
        chosen = [n for n, member in enumerate(self.members) if member.name in ALWAYS]

        def worth(members, used):
            gaps = (self.aucs(frozenset(members)) - self.aucs(every))[used].mean(axis=1)
            return USUAL_GAP * np.arcsinh(gaps / USUAL_GAP).mean()

        while left := every - {*chosen}:
            used = larger if len(chosen) < FIRST else others
            gains = {one: worth([*chosen, one], used) - worth(chosen, used) for one in left}
            best = max(gains, key=lambda one: gains[one] / self.costs[used, one].mean())
            if gains[best] < LEAST_GAIN and len(chosen) >= FIRST:
                break
            chosen.append(best)
        return chosen

    def portfolio(self, without=None):
        """Each member's `share` is its usual seconds."""
        used = [table != source_of(without) for table in self.tables]
        spares = [False] * FIRST + ["when-large"] * (SECOND - FIRST) + [True] * len(self.members)
        shares = self.seconds[used].mean(axis=0).round(1).tolist()
        return [
            self.members[one].model_copy(update={"share": shares[one], "spare": spare})
            for one, spare in zip(self.order(without), spares, strict=False)
        ]

    def recipe(self, without):
        return AUTO.model_copy(update={"members": self.portfolio(without)})


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("store", type=Path)
    store = Store(arguments.parse_args().store)
    order, apart = store.order(), [store.order(table) for table in store.tables]
    rows = []
    for count, one in enumerate(order, 1):
        tested = [store.aucs(frozenset(own[:count]))[n, 0] for n, own in enumerate(apart)]
        rows.append(
            {
                "member": store.members[one].name,
                "test AUC": store.aucs(frozenset(order[:count]))[:, 0].mean(),
                "with the source left out": np.mean(tested),
                "chosen": np.mean([one in own for own in apart]),
            }
        )
    show(rows)
    print(
        tomli_w.dumps({"members": [m.model_dump(exclude_defaults=True) for m in store.portfolio()]})
    )


if __name__ == "__main__":
    main()
