"""Gradient steps for NeuMiss. The only module that imports JAX.

With W = I - step * S, the block sums the Neumann series of the inverse of S's observed part, and so
computes a Gaussian's conditional mean. The steps move that Gaussian rather than W itself: S stays positive
and the step below its limit, so the series converges for every mask, seen in training or not. The head's
weights are likewise moved as they would act on the filled row, where they are well conditioned.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.core.data import Floats, Ints
from nanlearn.heads.losses import Loss
from nanlearn.methods.linear import Affine
from nanlearn.methods.neumiss import Network

STEP = 1.8
"""Times the inverse of a bound on S's top eigenvalue. The series diverges at 2."""
AVERAGING = 0.04
"""The network that is scored and kept is a running mean of the iterates, with this weight on the latest."""

Tree = dict[str, Any]
_adam = optax.scale_by_adam()


class Shape(NamedTuple):
    """With the arrays' sizes, all that a compiled step depends on. The number of rows is not part of it."""

    depth: int
    shared: bool
    loss: Loss


class Descent:
    """Adam from a Gaussian and a linear head on the rows that it fills."""

    def __init__(
        self,
        shape: Shape,
        gaussian: Gaussian,
        head: Affine,
        hidden: tuple[int, ...],
        learning_rate: float,
        weight_decay: float,
        rng: np.random.Generator,
    ) -> None:
        self.shape, self.width = shape, len(head.coef)
        # Columns that are never observed change nothing, and let similar widths share a compilation.
        self.padded = max(8, -(-self.width // 4) * 4)
        variances, axes = np.linalg.eigh(gaussian.covariance)
        self.start = _single(
            {"mean": self._pad(gaussian.mean, 0), "root": self._pad(axes * variances**0.5, 0, 1)}
        )
        free = self._initial(head, hidden, rng)
        self.rates, self.decays = self._rates(free, learning_rate, weight_decay)
        self.state = free, _adam.init(free), free

    def step(self, Z: Floats, targets: Floats, weight: Floats, batches: Ints) -> None:
        """One step for each row of `batches`, which holds row numbers."""
        for rows in batches:
            x = np.full((len(rows), self.padded), np.nan, np.float32)
            x[:, : self.width] = Z[rows]
            batch = x, targets[rows].astype(np.float32), weight[rows].astype(np.float32)
            self.state = _step(self.shape, self.state, self.start, self.rates, self.decays, *batch)

    def network(self) -> Network:
        """The running mean, in NumPy and without the padding."""
        arrays = jax.tree.map(
            partial(np.asarray, dtype=float), _weights(self.shape, self.state[2], self.start)
        )
        real = slice(self.width)
        return Network(
            self.shape.depth,
            arrays["mean"][real],
            arrays["layers"][..., real, real],
            None if self.shape.shared else arrays["mix"][real, real],
            arrays["coef"][real],
            arrays["intercept"],
            tuple(w[real] if k == 0 else w for k, w in enumerate(arrays["weights"])),
            arrays["biases"],
        )

    def _pad(self, array: Floats, *axes: int) -> Floats:
        return np.pad(array, [(0, (self.padded - self.width) * (axis in axes)) for axis in range(array.ndim)])

    def _initial(self, head: Affine, hidden: tuple[int, ...], rng: np.random.Generator) -> Tree:
        sizes = [self.width, *hidden, len(head.intercept)] if hidden else []
        weights = [rng.uniform(-1, 1, size) * np.sqrt(12 / sum(size)) for size in pairwise(sizes)]
        biases = [rng.uniform(-0.5, 0.5, size) for size in sizes[1:]]
        if hidden:  # A silent last layer leaves the start at the linear fit.
            weights[0], weights[-1], biases[-1] = self._pad(weights[0], 0), 0 * weights[-1], 0 * biases[-1]
        square = (self.padded, self.padded)
        return _single(
            {
                "shift": np.zeros(self.padded),
                "stretch": np.zeros(square),
                "unshared": np.zeros((0 if self.shape.shared else self.shape.depth + 1, *square)),
                "coef": self._pad(head.coef, 0),
                "intercept": head.intercept,
                "weights": tuple(weights),
                "biases": tuple(biases),
            }
        )

    def _rates(self, free: Tree, rate: float, decay: float) -> tuple[Tree, Tree]:
        """Adam moves every entry alike, so a matrix's rate falls with its size."""
        size = max(self.width, 10) / 10
        head = 0.3 if self.shape.loss.is_squared else 1.0
        shares = {"shift": 1.5 / size**0.5, "stretch": 0.5 / size, "unshared": 0.003 / size, "weights": 1.0}
        rates = {name: rate * shares.get(name, head / size**0.5) for name in free}
        return _single(rates), _single({name: decay * (name == "weights") for name in free})


def _single(tree: Tree) -> Tree:
    return jax.device_put(jax.tree.map(partial(np.asarray, dtype=np.float32), tree))


@partial(jax.jit, static_argnums=0)
def _weights(shape: Shape, free: Tree, start: Tree) -> Tree:
    """The fields of a `Network`."""
    identity = jnp.eye(len(free["shift"]), dtype=jnp.float32)
    mean = start["mean"] + start["root"] @ free["shift"]
    root = start["root"] @ (identity + free["stretch"])
    covariance = root @ root.T
    covariance /= jnp.trace(covariance)
    fourth_power = jnp.linalg.matrix_power(covariance * len(mean), 4)
    mix = STEP * covariance * len(mean) / jnp.sum(fourth_power**2) ** (1 / 8)
    head = {name: free[name] for name in ("coef", "intercept", "weights", "biases")}
    if not shape.shared:
        first = (jnp.arange(shape.depth) == 0)[:, None, None]
        layers = jnp.where(first, identity, identity - mix) + free["unshared"][1:]
        return {"mean": mean, "layers": layers, "mix": mix + free["unshared"][0], **head}
    # The filled row is mean + h @ mix, but the shared form's head reads h.
    head["coef"], head["intercept"] = mix @ free["coef"], free["intercept"] + mean @ free["coef"]
    if weights := free["weights"]:
        head["weights"] = (mix @ weights[0], *weights[1:])
        head["biases"] = (free["biases"][0] + mean @ weights[0], *free["biases"][1:])
    return {"mean": mean, "layers": identity - mix, "mix": None, **head}


def _risk(free: Tree, shape: Shape, start: Tree, x: Any, targets: Any, weight: Any) -> Any:
    gaps = jnp.isnan(x)
    network = Network(shape.depth, **_weights(shape, free, start))
    scores = network.forward(jnp.where(gaps, 0, x), (~gaps).astype(x.dtype), jax.lax.fori_loop)
    if shape.loss.is_squared:
        losses = optax.l2_loss(scores, targets)[:, 0]
    elif shape.loss.n_scores == 1:
        losses = optax.sigmoid_binary_cross_entropy(scores, targets)[:, 0]
    else:
        losses = optax.softmax_cross_entropy(scores, targets)
    return jnp.mean(weight * losses)


@partial(jax.jit, static_argnums=0)
def _step(shape: Shape, state: Any, start: Tree, rates: Tree, decays: Tree, *batch: Any) -> Any:
    free, moments, average = state
    moves, moments = _adam.update(jax.grad(_risk)(free, shape, start, *batch), moments)

    def moved(name: str) -> Any:
        return jax.tree.map(
            lambda w, move: w - rates[name] * (move + decays[name] * w), free[name], moves[name]
        )

    free = {name: moved(name) for name in free}
    return free, moments, optax.incremental_update(free, average, AVERAGING)
