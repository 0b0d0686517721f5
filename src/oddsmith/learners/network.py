"""A small multi-layer perceptron on normalised inputs. A round is an epoch.

It is written on NumPy because scikit-learn's has no dropout and no averaging of weights, which
are most of what makes a network useful on tables.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.decisions.calibration import rescaled_loss
from oddsmith.execution import spans
from oddsmith.jit import kernel
from oddsmith.learners.base import (
    EarlyStopping,
    Examples,
    Learner,
    Settings,
    Snapshots,
    TrainingSet,
)
from oddsmith.learners.dense import Inputs
from oddsmith.learners.network_scoring import Network

_FEWEST_STEPS = 16  # In a round, so that tiny tables do not stop before they start.
_GATES_START = 0.15
_GATE_DECAY = 0.7


def _forward(layers: list[Array], values: Array) -> Array:
    for layer in layers[:-1]:
        values = np.maximum(values @ layer[:-1] + layer[-1], 0)
    return values @ layers[-1][:-1, 0] + layers[-1][-1, 0]


def _layers(flat: Array, widths: list[int]) -> list[Array]:
    """Views into one flat vector, so that a single kernel call updates every layer."""
    shapes = [(before + 1, after) for before, after in pairwise(widths)]
    ends = np.cumsum([0, *(rows * columns for rows, columns in shapes)])
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(pairwise(ends), shapes, strict=True)]


def backpropagate(
    layers: list[Array],
    gradients: list[Array],
    batch: tuple[Array, Array, Array],
    masks: list[Array],
) -> None:
    """Write the gradient of the batch's mean log loss. `masks` scale the hidden units."""
    values, labels, weights = batch
    seen, gates = [values], []
    for layer, mask in zip(layers[:-1], masks, strict=True):
        values = values @ layer[:-1]
        values += layer[-1]
        gates.append((values > 0) * mask)
        values *= gates[-1]
        seen.append(values)
    log_odds = values @ layers[-1][:-1, 0] + layers[-1][-1, 0]
    error = ((sigmoid(log_odds) - labels) * weights / len(labels))[:, None]
    for depth in reversed(range(len(layers))):
        np.matmul(seen[depth].T, error, out=gradients[depth][:-1])
        error.sum(axis=0, out=gradients[depth][-1])
        if depth:
            error = np.dot(error, layers[depth][:-1].T)
            error *= gates[depth - 1]


@kernel
def adam_step(state: Array, rate: float, shrink: float, blend: float) -> None:
    """AdamW. The rows of `state` are weights, gradients, two moments and averaged weights."""
    weights, gradients, first, second, averaged = state[0], state[1], state[2], state[3], state[4]
    single = np.float32
    for i in range(len(weights)):
        # The tiny terms keep a dead unit's moments from decaying into slow subnormal numbers.
        first[i] += single(0.1) * (gradients[i] - first[i] + single(1e-20))
        second[i] += single(0.02) * (gradients[i] * gradients[i] - second[i] + single(1e-20))
        step = single(rate) * first[i] / (np.sqrt(second[i]) + single(1e-8))
        weights[i] = weights[i] * single(shrink) - step
        averaged[i] += single(blend) * (weights[i] - averaged[i])


class Gates:
    """A factor for each input, which starts small and learns fast, so that noise stays quiet.

    `layer` is the first layer with the factors folded in, as the kept network has it too.
    """

    def __init__(self, first: Array) -> None:
        self._first, self.layer = first, first.copy()
        self.state = np.zeros((5, len(first) - 1), np.float32)
        self.state[0] = _GATES_START
        self.fold()

    def fold(self) -> None:
        np.multiply(self._first[:-1], self.state[0, :, None], out=self.layer[:-1])
        self.layer[-1] = self._first[-1]

    def split(self, gradient: Array) -> None:
        """Turn the gradient of `layer` into the first layer's own, and note the factors'."""
        np.einsum("ij,ij->i", gradient[:-1], self._first[:-1], out=self.state[1])
        gradient[:-1] *= self.state[0, :, None]


class Batches:
    """Rows blended in pairs and jittered, with softened labels, so that long training is safe.

    The shares and the jitter are windows on one random table, which costs less than drawing anew.
    """

    def __init__(
        self, rows: Examples, size: int, settings: Settings, rng: np.random.Generator
    ) -> None:
        rate = np.average(rows.labels, weights=rows.weights)
        labels = (rows.labels + settings["smoothing"] * (rate - rows.labels)).astype(np.float32)
        self._rows, self._shares = replace(rows, labels=labels), np.zeros(4 * size, np.float32)
        if mixup := settings["mixup"]:
            self._shares[:] = rng.beta(mixup, mixup, 4 * size)
        spread = settings["noise"] * rows.inputs[:: 1 + len(labels) // 2000].std(axis=0)
        self._jitter = rng.standard_normal((4 * size, len(spread)), np.float32) * spread

    def drawn(self, places: Array, start: int) -> tuple[Array, Array, Array]:
        rows, window = self._rows, slice(start, start + len(places))
        values = np.empty((len(places), rows.inputs.shape[1]), np.float32)
        _blend(rows.inputs, places, shares := self._shares[window], self._jitter[window], values)
        weights, labels = rows.weights[places], rows.labels[places]
        own, other = weights * (1 - shares), weights[::-1] * shares
        weights = own + other
        return (
            values,
            (own * labels + other * labels[::-1]) / (weights + np.float32(1e-30)),
            weights,
        )


@kernel
def _blend(values: Array, places: Array, shares: Array, jitter: Array, out: Array) -> None:
    """Each row moves by its share toward the one as far from the batch's other end."""
    for row in range(len(places)):
        own, other, share = values[places[row]], values[places[-1 - row]], shares[row]
        for column in range(len(own)):
            moved = share * (other[column] - own[column]) + jitter[row, column]
            out[row, column] = own[column] + moved


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Snapshots:
    rng, rows, valid = np.random.default_rng(training.seed), training.train, training.valid
    inputs = Inputs.fit(training, settings["ranked"], settings["ramps"], settings["most_levels"])
    pieces, labels = spans(len(rows.labels), 2**15), rows.labels.astype(np.float32)
    values = np.empty((len(labels), inputs.transform(rows.inputs[:1]).shape[1]), np.float32)
    for piece in pieces:
        values[piece] = inputs.transform(rows.inputs[piece])
    valid_values = inputs.transform(valid.inputs) if valid else values
    means = rows.weights @ values / rows.weights.sum()
    widths = [values.shape[1], *settings["layers"], 1]
    state = np.zeros((5, sum((a + 1) * b for a, b in pairwise(widths))), np.float32)
    layers, gradients = _layers(state[0], widths), _layers(state[1], widths)
    for layer in layers[:-1]:
        layer[:-1] = rng.normal(0, len(layer) ** -0.5, layer[:-1].shape)
    layers[-1][:-1] = rng.normal(0, 0.02, layers[-1][:-1].shape)
    layers[-1][-1] = logit(np.average(labels, weights=rows.weights))

    size = int(np.clip(len(labels) // _FEWEST_STEPS, 32, settings["batch"]))
    steps = max(len(labels) // size, _FEWEST_STEPS)
    keep = 1 - settings["dropout"]
    # Masks are windows on one random table: drawing new ones would cost more than the step.
    tables = [(rng.random((4 * size, w)) < keep) / np.float32(keep) for w in settings["layers"]]
    rate, step, networks = settings["learning_rate"], 0, []
    batches = Batches(Examples(values, labels, rows.weights), size, settings, rng)
    haste = settings["gate_rate"]
    gates = Gates(layers[0]) if haste else None
    layers[0] = gates.layer if gates else layers[0]
    while True:
        order = np.resize(rng.permutation(len(labels)), (steps, size))
        for batch, start in zip(order, rng.integers(3 * size, size=steps), strict=True):
            masks = [table[start : start + size] for table in tables]
            backpropagate(layers, gradients, batches.drawn(batch, start), masks)
            step += 1
            unbiased = rate * np.sqrt(1 - 0.98**step) / (1 - 0.9**step)
            blend = max(3 / (step + 2), 1 / (settings["averaged_epochs"] * steps))
            if gates:
                gates.split(gradients[0])
                adam_step(gates.state, haste * unbiased, 1 - haste * rate * _GATE_DECAY, blend)
            adam_step(state, unbiased, 1 - rate * settings["weight_decay"], blend)
            if gates:
                gates.fold()
        networks.append(Network(inputs, _layers(state[4].copy(), widths), means))
        if gates:
            networks[-1].layers[0][:-1] *= gates.state[4, :, None]
        loss = np.nan
        if valid:
            log_odds = _forward(networks[-1].layers, valid_values)
            loss = rescaled_loss(log_odds, valid.labels, valid.weights)
        if not stopping.goes_on(loss):
            return Snapshots(networks)


LEARNER = Learner(
    _fit,
    {
        "layers": [128, 64],
        "dropout": 0.2,
        "learning_rate": 0.003,
        "weight_decay": 0.05,
        "ranked": True,
        "ramps": 0,
        "most_levels": 12,
        "mixup": 0.0,
        "noise": 0.0,
        "smoothing": 0.0,
        "gate_rate": 0.0,
        "batch": 256,
        "averaged_epochs": 2.0,
    },
    rounds=60,
    patience=3,
    cost=0.06,
    setup=1,
    fewest_rounds=3,
    most_cells=4e7,
)
