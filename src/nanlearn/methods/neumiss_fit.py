"""Fit NeuMiss: start from EM and a linear head, then descend for as long as held-out rows gain."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from nanlearn.beliefs.em import fit_gaussian
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.core.chunks import in_memory
from nanlearn.core.data import Dataset, Ints, Rows, Task
from nanlearn.core.errors import InputError
from nanlearn.core.progress import report_progress
from nanlearn.core.threads import checkpoint
from nanlearn.heads.losses import Loss
from nanlearn.methods.linear import Affine
from nanlearn.methods.neumiss import Network, NeuMiss
from nanlearn.methods.neumiss_start import best_start
from nanlearn.methods.zero_filling import fit_zero_filling

FORMS = ("shared", "original")
MOST_COLUMNS = 1000
"""A step costs the cube of the width."""
LEAST_STEPS = 8
"""An epoch on a small table passes over it several times, to make this many steps."""
MOST_STEPS = 400
"""An epoch on a long table is a part of it, as the network may converge well within one pass."""
MOST_HELD_OUT = 20_000
PROGRESS = 3e-4
"""A smaller relative gain does not renew the patience."""


@dataclass(frozen=True)
class Schedule:
    """The options of `NeuMissRegressor`."""

    form: str
    depth: int | None
    hidden: tuple[int, ...]
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    max_epochs: int
    validation_fraction: float
    patience: int


def fit_neumiss(data: Dataset, task: Task, schedule: Schedule, rng: np.random.Generator) -> NeuMiss:
    if not (find_spec("jax") and find_spec("optax")):
        raise ImportError(
            'Fitting NeuMiss needs JAX and optax. Install them with: pip install "nanlearn[neural]". '
            "A saved NeuMiss model predicts without them."
        )
    loss, filling = Loss(task.n_classes), fit_zero_filling(data, task.levels, in_memory(data))
    if len(filling.cells) > MOST_COLUMNS:
        raise InputError(
            f"NeuMiss takes up to {MOST_COLUMNS} columns, a category's levels included, but this table has "
            f"{len(filling.cells):,}. Auto and ZeroImputedSGDRegressor suit wide tables."
        )
    offset, scale = _target_units(data) if loss.is_squared else (0.0, 1.0)
    data = Dataset(filling.scenario(Rows(data.X)).cells, (data.y - offset) / scale, data.weight)
    gaussian = fit_gaussian(data.X, data.weight)
    start, head = best_start(data, loss, gaussian, rng)
    if filling.design.width:
        network, losses = _train(data, loss, start, head, schedule, rng)
    else:
        network, losses = Network(0, gaussian.mean, gaussian.covariance, None, head.coef, head.intercept), []
    return NeuMiss(filling, gaussian, network, task.n_classes, offset, scale, np.array(losses) * scale**2)


def _target_units(data: Dataset) -> tuple[float, float]:
    mean = float(np.average(data.y, weights=data.weight))
    return mean, float(np.average((data.y - mean) ** 2, weights=data.weight)) ** 0.5 or 1.0


def _default_depth(form: str, width: int) -> int:
    """Correlated columns need a long series, but a layer costs width^2, and unshared ones add noise too."""
    return int(np.clip(4000 // width, 10, 100 if form == "shared" else 20))


def _train(
    data: Dataset, loss: Loss, gaussian: Gaussian, head: Affine, schedule: Schedule, rng: np.random.Generator
) -> tuple[Network, list[float]]:
    """The best network, and the validation loss at the start and after each epoch."""
    from nanlearn.methods.neumiss_descent import Descent, Shape

    depth = _default_depth(schedule.form, len(head.coef)) if schedule.depth is None else schedule.depth
    descent = Descent(
        Shape(depth, schedule.form == "shared", loss),
        gaussian,
        head,
        schedule.hidden,
        schedule.learning_rate,
        schedule.weight_decay,
        rng,
    )
    held_out, rows = _split(len(data), schedule.validation_fraction, rng)
    validation, targets, weight = data[held_out], loss.targets(data.y), data.weight / data.weight.mean()
    batch_size = schedule.batch_size or (256 if len(data) >= 2000 else 64)

    def score(network: Network) -> float:
        losses = loss.of_mean(validation.y, loss.mean(network.scores(validation.X)))
        return float(np.nan_to_num(np.average(losses, weights=validation.weight), nan=np.inf))

    best = descent.network()
    losses, last_gain = [score(best)], 0
    for epoch in range(1, schedule.max_epochs + 1):
        checkpoint()
        report_progress("NeuMiss", epoch / schedule.max_epochs)
        descent.step(data.X, targets, weight, _batches(rows, batch_size, rng))
        network, lowest = descent.network(), min(losses)
        losses.append(score(network))
        best = network if losses[-1] < lowest else best
        if losses[-1] < losses[last_gain] * (1 - PROGRESS):
            last_gain = epoch
        if epoch - last_gain >= schedule.patience:
            break
    return best, losses


def _split(n_rows: int, fraction: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Held-out rows, and the rest."""
    order = rng.permutation(n_rows)
    count = min(max(round(fraction * n_rows), 1), MOST_HELD_OUT, n_rows - 1)
    return order[:count], order[count:]


def _batches(rows: Ints, size: int, rng: np.random.Generator) -> Ints:
    """(steps, size). Every batch is full, so that one compiled step serves any number of rows."""
    steps = int(np.clip(-(-len(rows) // size), LEAST_STEPS, MOST_STEPS))
    return np.resize(rng.choice(rows, min(len(rows), steps * size), replace=False), (steps, size))
