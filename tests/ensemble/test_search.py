"""The search's policy, on made-up scores. No head is ever fitted."""

from dataclasses import dataclass, field

import numpy as np

from nanlearn.beliefs.model import BeliefSpec
from nanlearn.ensemble.blend import HeldOut
from nanlearn.ensemble.search import Result, search
from nanlearn.ensemble.search_space import SearchSpace
from nanlearn.families import SquaredError
from nanlearn.heads.spec import HeadSpec, Tier

FIRST, SECOND = BeliefSpec("random"), BeliefSpec("mask")
HEADS = [
    HeadSpec("twin", Tier.BASE, None, needs_joint_fit=True),
    HeadSpec("base", Tier.BASE, None, compares_beliefs=True),
    HeadSpec("smooth", Tier.SMOOTH, None, compares_beliefs=True, needs_curvature=True, is_costly=True),
    HeadSpec("probe", Tier.BOOSTED, None, start=Tier.BASE),
    HeadSpec("on smooth", Tier.BOOSTED, None, start=Tier.SMOOTH),
    HeadSpec("shallow", Tier.BOOSTED, None),
    HeadSpec("deep", Tier.BOOSTED, None),
]


@dataclass
class MadeUp:
    """y is signal plus noise. A candidate misses a share of the signal: all of it, unless `misses` says."""

    misses: dict
    rows_a_fold: int = 1000
    n_folds: int = 6
    stage: int = 0
    calls_in_time: float = np.inf
    calls: list = field(default_factory=list)

    def __post_init__(self):
        self.signal, self.noise = np.random.default_rng(0).normal(size=(2, self.n_folds * self.rows_a_fold))

    @property
    def is_out_of_time(self):
        return len(self.calls) >= self.calls_in_time

    def held_out(self, n_folds):
        y = (self.signal + 0.5 * self.noise)[: n_folds * self.rows_a_fold]
        return HeldOut(SquaredError(), y, np.ones(len(y)))

    def score(self, candidate, n_folds, most_stages=None, goes_on=None):
        """`misses` may give one share for each stage."""
        path = self.misses.get(candidate.name, self.misses.get(candidate.head.name, 1.0))
        for missed in np.atleast_1d(path)[:most_stages]:
            scores = (1 - missed) * self.signal[: n_folds * self.rows_a_fold, None]
            self.calls.append((candidate.head.name, n_folds))
            if goes_on and not goes_on(scores):
                break
        return Result(scores, self.stage, n_folds)


def run(misses, is_thorough=True, beliefs=(FIRST, SECOND), **options):
    scorer = MadeUp(misses, **options)
    selection = search(SearchSpace(beliefs, HEADS, is_thorough), scorer)
    return selection, [c.name for c in selection.results], [c.name for c in selection.finalists], scorer


def test_a_candidate_that_adds_nothing_runs_on_the_first_folds_only():
    selection, _, finalists, _ = run({"base": 0.2, "base (mask)": 0.6})
    assert finalists == ["twin (random)", "base (random)"]
    assert {c.name: r.n_folds for c, r in selection.results.items() if r.n_folds > 2} == dict.fromkeys(
        finalists, 6
    )


def test_later_heads_build_on_the_clearly_better_model_of_x_and_otherwise_on_the_first():
    assert "smooth (mask)" in run({"base": 0.6, "base (mask)": 0.3})[1]
    assert "smooth (mask)" not in run({"base": 0.3})[1]


def test_a_smooth_head_that_is_far_ahead_chooses_its_own_model_of_x():
    selection, _, finalists, _ = run({"base": 0.9, "smooth": 0.4, "smooth (mask)": 0.1})
    assert "smooth (mask)" in finalists
    (boosted,) = (c for c in selection.results if c.head.name == "on smooth")
    assert [base.name for base in boosted.bases] == ["base (mask)", "smooth (mask)"]


def test_a_head_builds_only_on_heads_of_its_own_model_of_x():
    """One smooth head moves the search to the second model, and another, on the first, is still the best."""
    heads = [*HEADS, HeadSpec("other", Tier.SMOOTH, None)]
    scorer = MadeUp({"base": 0.9, "smooth": 0.33, "smooth (mask)": 0.32, "other": 0.3})
    tried = search(SearchSpace([FIRST, SECOND], heads, True), scorer).results
    assert {"smooth (mask)", "on smooth (random)"} <= {candidate.name for candidate in tried}
    assert all(base.beliefs == candidate.beliefs for candidate in tried for base in candidate.bases)


def test_other_boosted_heads_wait_for_the_first_to_gain_on_a_smooth_head():
    assert "shallow (random)" not in run({"base": 0.9, "smooth": 0.3, "probe": 0.32})[1]
    assert "shallow (random)" in run({"base": 0.9, "smooth": 0.3, "probe": 0.2})[1]


def test_finding_nothing_over_a_base_head_is_conclusive_only_on_many_rows():
    assert "shallow (random)" in run({"base": 0.3, "probe": 0.3})[1]
    assert "shallow (random)" not in run({"base": 0.3, "probe": 0.3}, rows_a_fold=5000)[1]


def test_fallbacks_get_the_best_standalone_head_after_a_large_and_lasting_gain():
    misses = {"base": 0.9, "probe": 0.1, "deep": 0.2, "shallow": 0.4}
    assert run(misses, stage=2)[0].standalone is None
    assert run(misses | {"base": 0.12}, stage=20)[0].standalone is None
    assert run(misses, stage=20)[0].standalone.name == "deep (random)"


def test_a_usual_search_tries_a_costly_head_only_if_trees_found_much():
    assert "smooth (random)" not in run({"base": 0.3, "probe": 0.28}, is_thorough=False)[1]
    assert "smooth (random)" in run({"base": 0.6, "probe": 0.28}, is_thorough=False)[1]


def test_a_costly_head_stops_unless_it_is_on_course_to_catch_up():
    def stages_run(path):
        return run({"base": 0.9, "probe": 0.3, "smooth": path}, is_thorough=False)[3].calls.count(
            ("smooth", 2)
        )

    assert stages_run([0.85, 0.8, 0.1]) == 1
    assert stages_run([0.6, 0.2, 0.1]) == 3


def test_a_head_that_needs_a_joint_fit_skips_a_shared_one():
    assert run({"base": 0.3}, beliefs=[BeliefSpec(joint=False)])[2] == ["base (random)"]


def test_out_of_time_it_starts_nothing_new_and_blends_on_the_first_folds():
    selection, tried, finalists, _ = run({"base": 0.5, "smooth": 0.1}, calls_in_time=0)
    assert tried == finalists[::-1] == ["base (random)", "twin (random)"]
    assert selection.n_folds == 2
