"""The fitted ensemble: a blend of heads, with its calibration and the record of how it was chosen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from nanlearn.beliefs.encoder import Encoder
from nanlearn.beliefs.model import BeliefModel
from nanlearn.core.data import Bools, Dataset, Floats, Rows
from nanlearn.ensemble.calibration import Assessment, Calibration
from nanlearn.ensemble.calibration.intervals import Intervals
from nanlearn.ensemble.groups import KnownGroups
from nanlearn.ensemble.time_order import TimeOrder
from nanlearn.families import Family
from nanlearn.heads.head import ConditionedRows, Head
from nanlearn.linear.equation import Equation


@dataclass(frozen=True)
class Member:
    """The heads that read one model of X."""

    beliefs: BeliefModel
    heads: tuple[Head, ...]


@dataclass(frozen=True)
class Trial:
    """A candidate's held-out loss, in the target's units, and its weight in the blend.

    rows : how many held-out rows scored it. One that was dropped early has fewer, and its loss is scaled
        by how the blend did on those same rows, so that all losses compare.
    """

    name: str
    loss: float
    weight: float
    rows: int


@dataclass(frozen=True)
class Estimate:
    """The regression of the scaled target on complete encoded rows, and the mechanism that was assumed."""

    encoder: Encoder
    slopes: Floats
    intercept: float
    mechanism: str


@dataclass(frozen=True)
class Fallback:
    """A head fitted without a column, which takes `share` of the answer where that column is unavailable.

    The belief predicts the lost column linearly from the others. This head can use them in any way.
    """

    column: int
    beliefs: BeliefModel
    head: Head
    share: float


@dataclass(frozen=True)
class Blend:
    """weights : one for each head, member after member. They scale its departure from `origin`."""

    members: tuple[Member, ...]
    weights: Floats
    origin: Floats
    fallbacks: tuple[Fallback, ...] = ()

    def scores(self, rows: Rows) -> Floats:
        weighted = zip(self.weights, self._heads(rows), strict=True)
        scores = self._rest + sum(weight * given.once(head.scores) for weight, (head, given) in weighted)
        for hit, fallback, given in self._fallbacks(rows):
            scores[hit] += fallback.share * (fallback.head.scores(given) - scores[hit])
        return scores

    def assess(self, rows: Rows) -> Assessment:
        each, variances = map(
            np.array, zip(*(head.assess(given) for head, given in self._heads(rows)), strict=True)
        )
        scores, shares = self._rest + np.tensordot(self.weights, each, 1), self.weights / self.weights.sum()
        variance, disagreement = shares @ variances, shares @ np.mean((each - scores) ** 2, axis=2)
        for hit, fallback, given in self._fallbacks(rows):
            own_scores, own_variance = fallback.head.assess(given)
            scores[hit] += fallback.share * (own_scores - scores[hit])
            variance[hit] += fallback.share * (own_variance - variance[hit])
        return Assessment(scores, variance, disagreement)

    @cached_property
    def _rest(self) -> Floats:
        return (1 - self.weights.sum()) * self.origin

    def _heads(self, rows: Rows) -> Iterator[tuple[Head, ConditionedRows]]:
        for member in self.members:
            given = ConditionedRows.of(rows, member.beliefs)
            yield from ((head, given) for head in member.heads)

    def _fallbacks(self, rows: Rows) -> Iterator[tuple[Bools, Fallback, ConditionedRows]]:
        for fallback in self.fallbacks:
            if rows.unavailable is not None and (hit := rows.unavailable[:, fallback.column]).any():
                yield hit, fallback, ConditionedRows.of(rows[hit], fallback.beliefs)


@dataclass(frozen=True)
class Units:
    """Heads work on the target less `centre`, over `scale`."""

    centre: float
    scale: float

    def standardise(self, data: Dataset) -> Dataset:
        return replace(data, y=(data.y - self.centre) / self.scale)

    def restore(self, outputs: Floats) -> Floats:
        return self.centre + self.scale * outputs


@dataclass(frozen=True)
class LaterRows:
    """The ensemble for later dates. It has the same heads, but its own weights and calibration.

    is_calibrated : false if there were too few dates for that.
    """

    order: TimeOrder
    ensemble: "Ensemble"
    is_calibrated: bool = True


@dataclass(frozen=True)
class Groups:
    """Training's rows came in `count` groups.

    known : None unless a column names them.
    other : with such a column, a second ensemble.
    main_serves_new : whether new groups go to the main ensemble and known ones to the other, or the reverse.
    """

    count: int
    known: KnownGroups | None = None
    other: "Ensemble | None" = None
    main_serves_new: bool = True


@dataclass(frozen=True)
class Ensemble:
    """A blend, with its calibration and the record of how it was chosen.

    held_out_loss : the blend's. A little optimistic, as the same rows chose it.
    baseline_loss, constant_loss : on the same rows, of mean imputation + a linear model, and of a constant.
    """

    blend: Blend
    family: Family
    units: Units
    calibration: Calibration
    trials: tuple[Trial, ...]
    held_out_loss: float
    baseline_loss: float
    constant_loss: float
    estimate: Estimate | None = None
    equation: Equation | None = None
    later: LaterRows | None = None
    groups: Groups | None = None

    @property
    def held_out_losses(self) -> dict[str, float]:
        """The blend's loss, then those on other kinds of row, each after a few words that say which."""
        groups, later, kinds = self.groups, self.later, [", new groups", ", known groups"]
        own, other = ("", "") if groups is None else kinds if groups.main_serves_new else kinds[::-1]
        losses = {own: self.held_out_loss}
        if groups and groups.other:
            losses[other] = groups.other.held_out_loss
        if later and later.is_calibrated:
            losses[", later rows"] = later.ensemble.held_out_loss
        return losses

    def predict(self, rows: Rows) -> Floats:
        return self.routed(lambda own, part: own._outputs(own.blend.scores(part)), rows)

    def predict_unclipped(self, rows: Rows) -> Floats:
        """As `predict`, even beyond the target's bounds."""
        return self.routed(
            lambda own, part: own.units.restore(own.family.outputs(own.blend.scores(part))), rows
        )

    def predict_with_ranges(self, rows: Rows, level: float) -> Floats:
        def answer(own: Ensemble, part: Rows) -> Floats:
            assessment = own.blend.assess(part)
            outputs = own._outputs(assessment.scores)
            return np.hstack([outputs, own.calibration.ranges(part, assessment, outputs, level)])

        return self.routed(answer, rows)

    def predict_with_quantiles(self, rows: Rows, levels: Floats) -> Floats:
        """Only for a family whose ranges are intervals."""

        def answer(own: Ensemble, part: Rows) -> Floats:
            assessment, intervals = own.blend.assess(part), cast(Intervals, own.calibration)
            outputs = own._outputs(assessment.scores)
            return np.hstack([outputs, intervals.quantiles(part, assessment, outputs, levels)])

        return self.routed(answer, rows)

    def routed(self, answer: Callable[["Ensemble", Rows], Floats], rows: Rows) -> Floats:
        """(n, k): for each row, the `answer` of the ensemble that serves it."""
        groups, later = self.groups, self.later
        if groups and groups.known and groups.other:
            is_other = groups.known.include(rows) == groups.main_serves_new
            if is_other.any():
                return _either(
                    is_other, partial(groups.other.routed, answer), partial(self.routed, answer), rows
                )
        if later and (is_later := later.order.is_later(rows)).any():
            read = replace(rows, values=later.order.as_read(rows.values))
            return _either(is_later, partial(answer, later.ensemble), partial(answer, self), read)
        if rows.unavailable is not None and rows.unavailable.any():
            # Apart, so that the other rows do not pay for draws.
            return _either(
                np.any(rows.unavailable, axis=1), partial(answer, self), partial(answer, self), rows
            )
        return answer(self, rows)

    def _outputs(self, scores: Floats) -> Floats:
        return self.calibration.clip(self.units.restore(self.family.outputs(scores)))


def _either(
    chosen: Bools, first: Callable[[Rows], Floats], second: Callable[[Rows], Floats], rows: Rows
) -> Floats:
    """The `first` answer for the chosen rows, of which there are some, and the `second` for the rest."""
    if chosen.all():
        return first(rows)
    part = first(rows[chosen])
    answers = np.empty((len(rows), part.shape[1]))
    answers[chosen], answers[~chosen] = part, second(rows[~chosen])
    return answers
