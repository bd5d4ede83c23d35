"""What every kind of target provides.

Heads compute *scores*, (n, n_scores), on the scale of the link. *Outputs*, (n, n_outputs), are what users
get: means, class probabilities or chances of survival. y is one encoded number a row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.families.metrics import CALIBRATION, Metric, explained, mae, mean_loss

LONGEST_STEP = 10.0

Fit = TypeVar("Fit")
Lazy = Callable[[], Floats]
"""An array that is costly to compute, and that some families do not need."""


class Averaging(NamedTuple):
    """Turns the score of a belief's mean into the score whose output is the average over that belief.

    Each part is a number, or an array that broadcasts against the scores.
    """

    slope: Floats | float = 1.0
    shift: Floats | float = 0.0

    def apply(self, scores: Floats) -> Floats:
        return self.slope * scores + self.shift

    def undo(self, scores: Floats) -> Floats:
        return (scores - self.shift) / self.slope


@dataclass(frozen=True)
class Family(ABC):
    """A new family sets the class variables and the abstract methods. The rest has defaults."""

    link: ClassVar[str]
    loss_name: ClassVar[str]
    task: ClassVar[str] = "regression"
    ranges: ClassVar[str] = "intervals"
    """How its outputs are calibrated: a key of `ensemble.calibration.CALIBRATORS`."""
    dispersion: ClassVar[float | None] = 1.0
    """The deviance of a typical row, as in any GLM, or None if it has to be estimated."""
    loss_floor: ClassVar[float] = 0.0
    """Gains are judged as a share of the loss, or of this if it is larger."""
    explained_name: ClassVar[str] = "D²"
    """What the share of a constant's loss that a model removes is called."""
    size_name: ClassVar[str] = "width"
    """What the size of one of its `ranges` is called."""
    gives_probabilities: ClassVar[bool] = False
    """Whether outputs are the chances of events, which have ROC and decision curves."""
    gain_scale: ClassVar[float] = 1.0
    """Multiplies the gains that the search asks for, where most of the loss is beyond any model's reach."""
    averages_by_scaling: ClassVar[bool] = False
    """Whether `averaging` never shifts a score. A fit that holds it fixed for a while is then safe."""
    has_departures: ClassVar[bool] = False
    """Whether the first score is the main one, and the others mere departures from it. Each is then shrunk by
    itself, so that one which the rows do not support costs little."""

    @property
    def n_scores(self) -> int:
        return 1

    @property
    def n_outputs(self) -> int:
        return self.n_scores

    @abstractmethod
    def outputs(self, scores: Floats) -> Floats:
        """The inverse link."""

    @abstractmethod
    def scores(self, outputs: Floats) -> Floats:
        """The link."""

    @abstractmethod
    def loss(self, y: Floats, outputs: Floats) -> Floats:
        """Each row's loss, (n,), as it is reported."""

    @abstractmethod
    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Of half the deviance: residuals (minus the gradient) and curvatures, each (n, n_scores)."""

    @abstractmethod
    def averaging(self, variance: Lazy, scores: Lazy) -> Averaging:
        """For scores that have this variance, (n,), over the belief. It need hold only at these `scores`."""

    def lightgbm_objective(self) -> dict[str, Any] | None:
        """The parameters that make LightGBM minimise the deviance, or None to hand it `derivatives`."""
        return None

    def contrasts(self, slopes: Floats) -> Floats:
        """The directions whose variances add up to the one that `averaging` takes."""
        return slopes

    def pooled_variance(self, by_score: Floats) -> Floats:
        """The variance that `averaging` takes, (n,), from each score's own."""
        return by_score.sum(axis=1)

    def as_reported(self, mean_loss: float) -> tuple[str, float]:
        """The name and the value under which users see it."""
        return self.loss_name, mean_loss

    def decisions(self, outputs: Floats) -> Floats:
        """(n,): the one number that `predict` gives, or the code of the class that it gives."""
        return outputs[:, 0]

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return self.loss(y, self.outputs(scores))

    def deviance_and_residuals(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """What each step of a descent needs. A family may find both for less than they cost apart."""
        return self.deviance(y, scores), self.derivatives(y, scores)[0]

    def ideal_outputs(self, y: Floats) -> Floats:
        """(n, n_outputs): what a perfect model would give."""
        return y[:, None]

    def observed(self, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """The `ideal_outputs`, and weights under which those that are known stand for all the rows."""
        return self.ideal_outputs(y), weight

    def constant(self, y: Floats, weight: Floats) -> Floats:
        """(n_scores,): the best scores for a row of which nothing is known."""
        return self.scores(np.average(self.ideal_outputs(y), 0, weight, keepdims=True))[0]

    def units(self, mean: float, deviation: float) -> tuple[float, float]:
        """The centre and scale that are taken out of y before fitting, given its own."""
        return 0.0, 1.0

    def joint_columns(self, y: Floats) -> Floats:
        """(n, k) of order one: how y joins the columns when their distribution is fitted."""
        return y[:, None]

    @property
    def n_strata(self) -> int:
        return 1

    def strata(self, y: Floats) -> Ints:
        """Rows of one stratum are shared evenly among folds, and no sample goes short of them."""
        return np.zeros(len(y), np.int64)

    def minimise(self, newton_step: Callable[[], Fit], descent: Callable[[], Fit]) -> Fit:
        """The fit of least deviance, given two ways to seek it."""
        return descent()

    def working_response(self, y: Floats, scores: Lazy, weight: Floats) -> tuple[Floats, Floats]:
        """Targets and row weights whose least squares is a Newton step from `scores`.

        All the scores of a row share its largest curvature, so that one Gram matrix serves them. Where
        the fit is sure and wrong it is raised, or the step would run far past the target.
        """
        residuals, curvature = self.derivatives(y, current := scores())
        shared = np.maximum(np.maximum(curvature, np.abs(residuals) / LONGEST_STEP).max(axis=1), 1e-3)
        return current + residuals / shared[:, None], weight * shared

    def hessian_product(self, y: Floats, scores: Floats, directions: Floats) -> Floats:
        """Each row's Hessian of half the deviance times directions, (..., n, n_scores)."""
        return self.derivatives(y, scores)[1] * directions

    def noise_floor(self, y: Floats, scores: Floats, variance: Floats) -> float:
        """Rows are weighted by 1 / (1 + variance / floor), so that those whose gaps add noise count less."""
        return np.inf

    @property
    def residual_size(self) -> tuple[float, float]:
        """A unit and a growth, such that residuals are about as large as unit * exp(growth * score)."""
        return 1.0, 0.0

    def union(self, ranges: Floats, others: Floats) -> Floats:
        """The least ranges that hold both."""
        return np.column_stack([np.minimum(ranges, others)[:, 0], np.maximum(ranges, others)[:, 1]])

    def coverage(self, ranges: Floats, y: Floats) -> tuple[Bools, Floats]:
        """Whether each row's calibrated range holds its target, and that range's size."""
        lower, upper = ranges.T
        return (lower <= y) & (y <= upper), upper - lower

    @property
    def metrics(self) -> dict[str, Metric]:
        """What validation reports, by name, the most telling first."""
        return {self.loss_name: mean_loss, self.explained_name: explained, "MAE": mae, **CALIBRATION}

    @property
    def scored(self) -> slice:
        """The outputs that have a score of their own. The others follow from them."""
        return slice(-self.n_scores, None)

    def average(self, y: Floats, weight: Floats) -> Floats:
        """(n, n_outputs): the constant that fits these very rows best."""
        return np.tile(np.average(self.ideal_outputs(y), 0, weight), (len(y), 1))

    def followed(self, outputs: Floats) -> Ints:
        """For each row, the output that explanations speak of unless the user names one."""
        return np.arange(self.n_outputs)[self.scored][outputs[:, self.scored].argmax(axis=1)]

    def divergence(self, right: Floats, outputs: Floats) -> Floats:
        """(n,): the loss that `outputs` are expected to add, where `right` are the right ones."""
        return self.loss(right[:, 0], outputs)

    def is_saturated(self, outputs: Floats) -> Bools:
        """(n,): whether rounding has left too little of a row's outputs to recover its scores."""
        return np.zeros(len(outputs), bool)


class Task(NamedTuple):
    """What the numbers of a `Dataset` mean. levels : each column's number of them, 0 for a quantity."""

    levels: tuple[int, ...]
    family: Family
