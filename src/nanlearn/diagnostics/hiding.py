"""Which columns seem to hide their own high or low values.

No table can prove it, since the hidden values are never seen. The self-masking model infers it by taking each
column to be normal before its gaps. Skew alone can mislead that model, so its word stands only if the column
does look normal once its gaps are drawn, and if the rows that lack it differ in some other way too.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from nanlearn.beliefs.model import BeliefModel, BeliefSpec, fit_beliefs
from nanlearn.beliefs.selection import AT_RANDOM, SelfMasking
from nanlearn.core.data import Bools, Floats, Rows
from nanlearn.diagnostics.marks import DOUBT
from nanlearn.diagnostics.study import Study

FEWEST_CELLS = 20
"""Of both kinds, missing and recorded, for anything to be said of a column."""
WIDEST = 300
LEAST_SHIFT = 0.25
"""In standard deviations, between the hidden values' mean and the recorded ones'."""
NORMAL_ENOUGH = 0.015
"""A Kolmogorov distance, on top of what chance allows."""


def hidden_sides(study: Study, testable: Bools, target_differs: Sequence[bool]) -> list[str | None]:
    """For each column "high", "low", "unclear", "no sign", or None if it was not examined."""
    sides: list[str | None] = [None] * len(testable)
    quantities = testable & (np.array(study.task.levels) == 0)
    if not quantities.any() or sum(count or 1 for count in study.task.levels) > WIDEST:
        return sides
    beliefs, rows = fit_beliefs(study.data, study.task, BeliefSpec("self-masking")).model, Rows(study.data.X)
    law = beliefs.law
    assert isinstance(law, SelfMasking)
    completed = beliefs.believe(rows).draw(np.random.default_rng(study.seed))
    for k, j in enumerate(beliefs.design.source[: beliefs.design.n_quantities]):
        if not quantities[j]:
            continue
        sides[j] = "no sign"
        if law.shapes[k] != AT_RANDOM:
            absent, values = rows.absent[:, j], completed[:, k]
            shift = (values[absent].mean() - values[~absent].mean()) / values.std()
            borne_out = target_differs[j] or _others_agree(study, beliefs, k, shift, DOUBT / quantities.sum())
            stands = abs(shift) >= LEAST_SHIFT and borne_out and _looks_normal(values)
            sides[j] = "unclear" if not stands else "high" if shift > 0 else "low"
    return sides


def _others_agree(study: Study, beliefs: BeliefModel, k: int, shift: float, doubt: float) -> bool:
    """Whether the other columns alone put the missing values of quantity `k` on the side of `shift`."""
    rows, j = Rows(study.data.X), beliefs.design.source[k]
    absent = rows.absent[:, j]
    guesses = beliefs.believe(rows.blank(np.arange(rows.values.shape[1]) == j)).mean[:, k]
    lean = guesses[absent].mean() - guesses[~absent].mean()
    return lean * shift > 0 and study.everyone.differs(guesses, absent, doubt)


def _looks_normal(values: Floats) -> bool:
    shares = ndtr((np.sort(values) - values.mean()) / values.std())
    distance = np.abs(shares - (np.arange(len(values)) + 0.5) / len(values)).max()
    return bool(distance < NORMAL_ENOUGH + 1 / np.sqrt(len(values)))
