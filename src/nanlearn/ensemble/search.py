"""Which candidates to try, and on how many folds: a policy over held-out scores, which fits nothing itself.

Each candidate runs on the first folds. Those that might still improve the blend become finalists, and run
on the rest.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from nanlearn.beliefs.model import BeliefSpec
from nanlearn.core.data import Floats
from nanlearn.core.progress import report_progress
from nanlearn.core.threads import thread_map
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.blend import HeldOut
from nanlearn.ensemble.search_space import SearchSpace
from nanlearn.heads.spec import HeadSpec, Tier

GoesOn = Callable[[Floats], bool]
"""Whether a candidate that has these held-out scores at one stage should go on to the next."""


class Candidate(NamedTuple):
    """A head on a model of X. `bases` are the candidates whose heads it builds on."""

    head: HeadSpec
    beliefs: BeliefSpec
    bases: tuple["Candidate", ...] = ()

    @property
    def name(self) -> str:
        return f"{self.head.name} ({self.beliefs.name})"


class Result(NamedTuple):
    """A candidate's best stage on the first `n_folds` folds, and its scores there, fold after fold."""

    scores: Floats
    stage: int
    n_folds: int


class Scorer(Protocol):
    @property
    def n_folds(self) -> int: ...

    @property
    def is_out_of_time(self) -> bool: ...

    def held_out(self, n_folds: int) -> HeldOut: ...

    def score(
        self,
        candidate: Candidate,
        n_folds: int,
        most_stages: int | None = None,
        goes_on: GoesOn | None = None,
    ) -> Result: ...


class Selection(NamedTuple):
    """results : of all that were tried, in that order.

    finalists : the simplest first. All of them ran on `n_folds` folds.
    standalone : if the target is far from linear, the best boosted head that starts from nothing.
    """

    results: dict[Candidate, Result]
    finalists: list[Candidate]
    n_folds: int
    standalone: Candidate | None

    def scores(self, candidates: Iterable[Candidate], held_out: HeldOut) -> Floats:
        return np.array([self.results[candidate].scores[: len(held_out.y)] for candidate in candidates])


def search(space: SearchSpace, scorer: Scorer) -> Selection:
    state = _Search(space, scorer)
    bases = state.try_base_heads()
    finished = [base for base in bases if base in state.finalists]
    base = state.best(finished, scorer.held_out(state.finalists_folds))
    # Trees cost less than smooth heads, and show what those have to add to.
    probe = state.start_on(base, space.tier(Tier.BOOSTED)[:1])
    base, smooth = state.try_smooth_heads(base, bases, probe)
    standalone = state.try_boosted_heads(base, smooth, *probe) if probe else None
    finalists = sorted(state.finalists, key=lambda candidate: space.heads.index(candidate.head))
    return Selection(state.results, finalists, state.finalists_folds, standalone)


@dataclass
class _Search:
    space: SearchSpace
    scorer: Scorer
    results: dict[Candidate, Result] = field(default_factory=dict)
    finalists: list[Candidate] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.first_folds = min(limit.FIRST_FOLDS, self.scorer.n_folds)
        self.first_rows = self.scorer.held_out(self.first_folds)

    @property
    def finalists_folds(self) -> int:
        return min(self.results[candidate].n_folds for candidate in self.finalists)

    def try_base_heads(self) -> list[Candidate]:
        """One head compares the models of X. Returns it on each of them."""
        guide, *others = sorted(self.space.tier(Tier.BASE), key=lambda head: not head.compares_beliefs)
        bases = self._start(Candidate(guide, beliefs) for beliefs in self.space.beliefs)
        leader = self.best(bases, self.first_rows)
        for base in sorted(bases, key=lambda base: base != leader):
            if self._promote_if_promising(base):
                # These are as cheap, and may be better by too little for two folds to show.
                for head in others:
                    if base.beliefs.joint or not head.needs_joint_fit:
                        self._promote(Candidate(head, base.beliefs))
        return bases

    def try_smooth_heads(
        self, base: Candidate, bases: list[Candidate], probe: list[Candidate]
    ) -> tuple[Candidate, Candidate]:
        """Returns the base to go on with, then the smooth head to boost from, or else that base again."""
        is_curved = self.space.is_thorough or any(self._gain(each, base) > limit.LARGE_GAIN for each in probe)
        heads = [head for head in self.space.tier(Tier.SMOOTH) if is_curved or not head.needs_curvature]
        smooth = sorted(self.start_on(base, heads), key=self._loss)
        close = (c for c in smooth if self._loss(c) < limit.CLOSE_BEHIND * self._loss(smooth[0]))
        guide = next((candidate for candidate in close if candidate.head.compares_beliefs), None)
        if guide and self.space.is_thorough and not self._lags(guide) and self._is_far_ahead(guide):
            rivals = (Candidate(guide.head, other.beliefs, (other,)) for other in bases if other != base)
            best = min([guide, *self._start(rivals, self.results[guide].stage + 1)], key=self._loss)
            base, smooth = best.bases[0], [best, *(candidate for candidate in smooth if candidate != guide)]
        promoted = [candidate for candidate in smooth if self._promote_if_promising(candidate, probe)]
        return base, min([base, *promoted], key=self._loss)

    def try_boosted_heads(self, base: Candidate, smooth: Candidate, probe: Candidate) -> Candidate | None:
        """Returns the `standalone` of the selection."""

        def start_from(*tiers: Tier | None) -> list[Candidate]:
            heads = [head for head in self.space.tier(Tier.BOOSTED)[1:] if head.start in tiers]
            return self.start_on(base, heads, smooth)

        tried = [probe, *(start_from(Tier.SMOOTH, Tier.BASE) if smooth != base else start_from(Tier.BASE))]
        gain = max(self._gain(candidate, smooth) for candidate in tried)
        standalone = start_from(None) if gain >= self._gain_needed(is_over_smooth=smooth != base) else []
        for candidate in sorted(tried + standalone, key=self._loss):
            self._promote_if_promising(candidate)
        is_lasting = gain > limit.LARGE_GAIN and self.results[probe].stage >= limit.LASTING_STAGES
        return min(standalone, key=self._loss, default=None) if is_lasting else None

    def start_on(
        self, base: Candidate, heads: list[HeadSpec], smooth: Candidate | None = None
    ) -> list[Candidate]:
        def candidate(head: HeadSpec) -> Candidate:
            if smooth and head.start == Tier.SMOOTH:  # It may read another model of X than `base` does.
                return Candidate(head, smooth.beliefs, (*smooth.bases, smooth))
            return Candidate(head, base.beliefs, (base,) if head.start is None else (base, base))

        return self._start(map(candidate, heads))

    def best(self, candidates: list[Candidate], rows: HeldOut) -> Candidate:
        return candidates[rows.clearly_best([self._scores(candidate, rows) for candidate in candidates])]

    def _gain_needed(self, is_over_smooth: bool) -> float:
        if is_over_smooth and self.space.is_thorough:
            return limit.GAIN_OVER_SMOOTH
        return limit.WORTHWHILE_GAIN if len(self.first_rows.y) >= limit.CONCLUSIVE_ROWS else -np.inf

    def _start(self, candidates: Iterable[Candidate], most_stages: int | None = None) -> list[Candidate]:
        """Score them on the first folds, for as long as there is time. The very first always runs."""
        waiting, n_steps = list(candidates), 2 * len(self.space.beliefs) + len(self.space.heads) + 1

        def score(candidate: Candidate) -> Result | None:
            if self.results and self.scorer.is_out_of_time:
                return None
            goes_on = self._while_it_pays(candidate) if candidate.head.is_costly else None
            return self.scorer.score(candidate, self.first_folds, most_stages, goes_on)

        # Trees grow on one thread, so with only one fold the threads take a candidate each.
        are_together = self.first_folds == 1 and all(each.head.tier == Tier.BOOSTED for each in waiting)
        for group in [waiting] if waiting and are_together else [[each] for each in waiting]:
            report_progress(group[0].name, min(len(self.results), n_steps - 2) / n_steps)
            scored = zip(group, thread_map(score, group), strict=True)
            self.results |= {candidate: result for candidate, result in scored if result}
        return [candidate for candidate in waiting if candidate in self.results]

    def _while_it_pays(self, candidate: Candidate) -> GoesOn:
        """A costly head must be on course to keep up with the best, or else add enough to the blend."""
        rows, ceiling, gains = self.first_rows, self._ceiling(), [0.0]
        losses = [self._loss(candidate.bases[0])]
        blend = self._blend(c for c in self.results if c.head.tier == Tier.BOOSTED)

        def goes_on(scores: Floats) -> bool:
            gains.append(rows.possible_gain(scores, blend, doubt=0))
            losses.append(rows.mean_loss(scores))
            return 2 * losses[-1] - losses[-2] <= ceiling or gains[-1] - gains[-2] > limit.COSTLY_GAIN

        return goes_on

    def _promote(self, candidate: Candidate, most_stages: int | None = None) -> None:
        n_folds = self.first_folds if self.scorer.is_out_of_time else self.scorer.n_folds
        self.results[candidate] = self.scorer.score(candidate, n_folds, most_stages)
        self.finalists.append(candidate)

    def _promote_if_promising(self, candidate: Candidate, waiting: Iterable[Candidate] = ()) -> bool:
        """`waiting` are likely to become finalists too."""
        must_pay = candidate.head.is_costly and self._lags(candidate)
        doubt, needed = (0, limit.COSTLY_GAIN) if must_pay else (1, limit.WORTHWHILE_GAIN)
        rows = self.first_rows
        if (
            self.finalists
            and rows.possible_gain(self._scores(candidate, rows), self._blend(waiting), doubt) < needed
        ):
            return False
        self._promote(candidate, self.results[candidate].stage + 1 if must_pay else None)
        return True

    def _ceiling(self) -> float:
        """The highest loss that counts as keeping up."""
        return min(map(self._loss, self.results)) * (limit.KEEPS_UP if self.space.is_thorough else 1)

    def _lags(self, candidate: Candidate) -> bool:
        return self._loss(candidate) > self._ceiling()

    def _is_far_ahead(self, candidate: Candidate) -> bool:
        rows, blend = self.first_rows, self._blend()
        is_sure = rows.advantage(self._scores(candidate, rows), blend) > limit.SURELY
        return is_sure and self._loss(candidate) < limit.FAR_AHEAD * rows.mean_loss(blend)

    def _gain(self, candidate: Candidate, over: Candidate) -> float:
        return (1 - self._loss(candidate) / (self._loss(over) + 1e-300)) / self.first_rows.family.gain_scale

    def _blend(self, others: Iterable[Candidate] = ()) -> Floats:
        """Of the finalists and any `others`, on the first folds."""
        scores = np.array([self._scores(each, self.first_rows) for each in (*self.finalists, *others)])
        return self.first_rows.mix(self.first_rows.blend(scores), scores)

    def _loss(self, candidate: Candidate) -> float:
        """On the first folds."""
        return self.first_rows.mean_loss(self._scores(candidate, self.first_rows))

    def _scores(self, candidate: Candidate, rows: HeldOut) -> Floats:
        return self.results[candidate].scores[: len(rows.y)]
