"""Put the chosen candidates together: as they were fitted in a fold, or refitted on every row."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.model import BeliefModel, BeliefSpec, JointFit, fit_beliefs
from nanlearn.core.chunks import Chunks
from nanlearn.core.data import Dataset, Floats
from nanlearn.core.threads import thread_map
from nanlearn.ensemble import thresholds as limit
from nanlearn.ensemble.cross_validation import CrossValidation
from nanlearn.ensemble.model import Blend, Fallback, Member
from nanlearn.ensemble.search import Candidate
from nanlearn.heads.head import Head, Training
from nanlearn.heads.spec import Tier


class Choice(NamedTuple):
    """The candidates in the blend, which was chosen on the first `n_folds` folds.

    fallbacks : by column, a candidate that does without it, and its share of the answer in an outage.
    """

    weights: Mapping[Candidate, float]
    origin: Floats
    n_folds: int
    fallbacks: Mapping[int, tuple[Candidate, float]] = {}

    @property
    def lead(self) -> Candidate:
        return max(self.weights, key=self.weights.__getitem__)


def blend_in_fold(choice: Choice, cv: CrossValidation, k: int) -> Blend:
    """Fallbacks are fitted in the first folds only."""
    choice = choice if k < limit.FIRST_FOLDS else choice._replace(fallbacks={})
    return _assemble(choice, lambda spec: cv.beliefs[spec, k].training.fit.model, partial(cv.head, k=k))


def with_bases(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each comes after those that it builds on."""
    return list(dict.fromkeys(each for c in candidates for each in (*with_bases(c.bases), c)))


def refit(
    choice: Choice, cv: CrossValidation, data: Dataset, stream: Chunks[Dataset] | None
) -> tuple[Callable[[Choice], Blend], JointFit]:
    """Fit the chosen candidates and their bases on every row.

    Returns a function that blends any choice among those, and the fit of the lead's model of X.
    """
    chosen = [*choice.weights, *(candidate for candidate, _ in choice.fallbacks.values())]

    def fit_of(spec: BeliefSpec) -> JointFit:
        shared = cv.shared_fit(spec) if stream is None and len(data) == len(cv.data) else None
        return shared or fit_beliefs(data, cv.task, spec, chunks=stream, from_sample=stream is not None)

    trainings = {
        spec: Training(data, cv.task, fit_of(spec), cv.seed, stream)
        for spec in dict.fromkeys(candidate.beliefs for candidate in chosen)
    }
    heads: dict[Candidate, Head] = {}

    def fit_head(candidate: Candidate) -> Head:
        stages, count = candidate.head.stages, cv.best_stage[candidate] + 1
        if candidate.head.tier >= Tier.BOOSTED:
            divisor = int(np.clip(limit.BOOSTING_WORK / (count * max(len(data), 4000)), 1, 3))
            more_rows = min(len(data) / len(cv.folds[0].train), 1.5)  # they bear more rounds
            stages, count = partial(stages, rate_divisor=divisor), round(count * more_rows * divisor)
        *_, stage = islice(stages(trainings[candidate.beliefs], *(heads[b] for b in candidate.bases)), count)
        return stage.build()

    waiting = with_bases(chosen)
    while waiting:
        ready = [candidate for candidate in waiting if heads.keys() >= set(candidate.bases)]
        # On many rows all but trees can use every thread, where a quick one would leave its own idle.
        is_large = stream is not None or data.X.size > limit.MANY_CELLS
        heads.update({c: fit_head(c) for c in ready if is_large and c.head.tier < Tier.BOOSTED})
        together = [candidate for candidate in ready if candidate not in heads]
        heads.update(zip(together, thread_map(fit_head, together), strict=True))
        waiting = [candidate for candidate in waiting if candidate not in heads]
    assemble = partial(_assemble, beliefs=lambda spec: trainings[spec].fit.model, head=heads.__getitem__)
    return assemble, trainings[choice.lead.beliefs].fit


def _assemble(
    choice: Choice, beliefs: Callable[[BeliefSpec], BeliefModel], head: Callable[[Candidate], Head]
) -> Blend:
    members: dict[BeliefSpec, list[Candidate]] = {}
    for candidate in choice.weights:
        members.setdefault(candidate.beliefs, []).append(candidate)
    return Blend(
        tuple(Member(beliefs(spec), tuple(map(head, sharing))) for spec, sharing in members.items()),
        np.array([choice.weights[candidate] for sharing in members.values() for candidate in sharing]),
        choice.origin,
        tuple(
            Fallback(column, beliefs(candidate.beliefs), head(candidate), share)
            for column, (candidate, share) in choice.fallbacks.items()
        ),
    )
