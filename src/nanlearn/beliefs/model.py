"""An encoder and a distribution together: from a table's rows to beliefs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nanlearn.beliefs.belief import Belief, Distribution
from nanlearn.beliefs.em import BLOCK_CELLS, condensed, fit_gaussian_chunks
from nanlearn.beliefs.encoder import Encoder, fit_encoder
from nanlearn.beliefs.factor import RANK_ROWS, Factor, fit_factor, initial_factor
from nanlearn.beliefs.margins import Margins
from nanlearn.beliefs.mixture_em import STEP_ROWS, fit_mixture
from nanlearn.beliefs.self_masking_em import fit_self_masking
from nanlearn.beliefs.sums import Encoded, Marginals, marginal_statistics
from nanlearn.core.chunks import Chunks, InMemory, in_memory
from nanlearn.core.data import Dataset, Floats, Rows
from nanlearn.core.samples import random_rows
from nanlearn.families import Family, Task

Mechanism = Literal["random", "mask", "self-masking", "factor", "mixture", "mean"]
MECHANISMS = ("random", "mask", "self-masking", "factor")
"""Those that a user can ask for."""

WIDEST_DENSE = 1000
"""A full covariance wider than this costs too much to fit."""


@dataclass(frozen=True)
class BeliefSpec:
    """A choice of model for X.

    mechanism : "random" ignores why cells are missing, "mask" adds the gaps as columns, "self-masking"
        lets a column hide its own values, and "factor" is "random" with a low-rank covariance.
        "mixture" is "random" with a mixture of Gaussians. "mean" is mean imputation, to compare with.
    joint : whether y is one more column of the fit. That is much more efficient, if y is near linear.
    absent_is_level : whether a category's gap is a level of its own, which suits prediction, or an unknown
        one, which suits estimation.
    has_prior : whether EM shrinks the covariance at all. Nearly collinear columns cannot bear it.
    """

    mechanism: Mechanism = "random"
    margins: Margins = "linear"
    joint: bool = True
    absent_is_level: bool = True
    has_prior: bool = True

    @property
    def name(self) -> str:
        margins = "" if self.margins == "linear" else f", {self.margins} margins"
        return self.mechanism + margins + ("" if self.has_prior else ", no prior")

    @property
    def shrinkage(self) -> float:
        """The prior's pseudo-rows per real row. Softened margins are for tables that no Gaussian fits well,
        where trusting strong correlations would give large errors."""
        return -1.0 if not self.has_prior else 0.02 if self.margins == "softened" else 0.0


@dataclass(frozen=True)
class BeliefModel:
    encoder: Encoder
    distribution: Distribution

    def __post_init__(self) -> None:
        if self.distribution.mean.shape != (self.encoder.width,):
            raise ValueError("A distribution must be as wide as its encoder.")

    def believe(self, rows: Rows) -> Belief:
        return self.distribution.condition(self.encoder.encode(rows), self.encoder.unavailable(rows))


class JointFit(NamedTuple):
    """A model of X, and the regression on complete encoded rows that its joint fit with y implies."""

    model: BeliefModel
    slopes: Floats
    intercept: Floats


class _JointTarget(NamedTuple):
    """How y is encoded as extra columns of the joint fit."""

    family: Family
    centre: float
    scale: float


def fit_beliefs(
    data: Dataset,
    task: Task,
    spec: BeliefSpec,
    *,
    chunks: Chunks[Dataset] | None = None,
    table_rows: float = 0,
    from_sample: bool = False,
) -> JointFit:
    """Fit a model of X. Its beliefs never read y, even if its fit did.

    chunks : all the rows, if `data` is only a sample of them. table_rows : as for `fit_encoder`.
    from_sample : start EM from the fit of `data`. That saves a third of its passes over `chunks`, but makes
        the last digits depend on the sample.
    """
    encoder = fit_encoder(
        data.X,
        data.weight,
        task.levels,
        margins=spec.margins,
        mask_columns=spec.mechanism == "mask",
        absent_is_level=spec.absent_is_level,
        chunks=chunks,
        table_rows=table_rows,
    )
    if spec.mechanism == "mean":
        certain = Factor(np.zeros(encoder.width), np.zeros((encoder.width, 1)), np.full(encoder.width, 1e-12))
        return JointFit(BeliefModel(encoder, certain), np.empty((encoder.width, 0)), np.empty(0))
    centre, scale = target_units(data, task.family, chunks) if spec.joint else (0.0, 1.0)
    target = _JointTarget(task.family, centre, scale) if spec.joint else None
    distribution = fit_distribution(
        data, encoder, spec.mechanism, spec.shrinkage, chunks, target, from_sample
    )
    slopes, intercept = distribution.regression(encoder.width)
    model = BeliefModel(encoder, distribution.marginal(encoder.width))
    return JointFit(model, slopes * scale, intercept * scale + centre)


def target_units(data: Dataset, family: Family, chunks: Chunks[Dataset] | None = None) -> tuple[float, float]:
    """The centre and scale that the family takes out of y."""
    weight, _, (total,), (squares,) = (chunks or InMemory([data])).sum(_target_sums, data.y[:1].copy())
    deviation = float(np.sqrt(max(squares / weight - (total / weight) ** 2, 0)))
    return family.units(float(data.y[0] + total / weight), deviation or 1.0)


def _target_sums(chunk: Dataset, origin: Floats) -> Marginals:
    return marginal_statistics(Encoded(chunk.y[:, None], chunk.weight), origin)


def _encode(data: Dataset, encoder: Encoder, target: _JointTarget | None) -> Encoded:
    Z = encoder.encode(Rows(data.X))
    if target:
        Z = np.concatenate([Z, target.family.joint_columns((data.y - target.centre) / target.scale)], axis=1)
    return Encoded(Z, data.weight)


def fit_distribution(
    data: Dataset,
    encoder: Encoder,
    mechanism: Mechanism,
    shrinkage: float,
    stream: Chunks[Dataset] | None,
    target: _JointTarget | None = None,
    from_sample: bool = False,
) -> Distribution:
    """Of the encoded columns, and then of the target's."""

    def encoded() -> Chunks[Encoded]:
        return (stream or in_memory(data)).map(_encode, encoder, target)

    if encoder.width > WIDEST_DENSE or (mechanism == "factor" and encoder.width > 1):
        sample = data[random_rows(len(data), RANK_ROWS)]  # all that `initial_factor` reads
        return fit_factor(encoded(), initial_factor(_encode(sample, encoder, target).Z))

    def blocks(rows: Chunks[Dataset] | None) -> Chunks[Encoded]:
        if isinstance(rows, InMemory | None):
            return condensed((rows or in_memory(data, BLOCK_CELLS)).map(_encode, encoder, target))
        return encoded()

    # The guess is shrunk, lest the sample be collinear by chance.
    guess = fit_gaussian_chunks(blocks(None), max(shrinkage, 0) + 1e-3) if from_sample else None
    gaussian = fit_gaussian_chunks(blocks(stream), shrinkage, guess)
    if mechanism == "self-masking" and encoder.width:
        return fit_self_masking(encoded(), gaussian, encoder.width, shrinkage)
    if mechanism == "mixture" and encoder.n_quantities:
        # Only quantities are mixed. Indicators would spend the components on telling levels apart.
        rows = _encode(data[random_rows(len(data), STEP_ROWS)], encoder, target)
        return fit_mixture(rows, gaussian, encoder.n_quantities)
    return gaussian
