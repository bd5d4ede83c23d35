"""A family's metrics with their 95% intervals, overall and in each subgroup."""

from collections.abc import Sequence

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.targets import ALPHA, Targets
from nanlearn.diagnostics.validation.subgroups import CLASS, Subgroup
from nanlearn.families.metrics import INTERCEPT, SLOPE, Score, mean_score
from nanlearn.streams.scoring import Scored

COVERAGE = "coverage"
COVERAGE_SLACK, SLOPE_SLACK, INTERCEPT_SLACK = 0.03, 0.1, 0.1
"""Departures from the ideal that matter little, however many rows show them. The intercept's is on the scale
of the link, or in residual standard deviations where the target has units."""
LINE_ROWS, SLOPE_EVENTS = 20, 5
"""With fewer, the calibration line follows its few points so closely that its interval is far too narrow."""


def score_records(scored: Scored, targets: Targets, parts: Sequence[Subgroup], level: float) -> list[Record]:
    """A line for each subgroup and each metric that is defined there."""
    records = []
    for part in parts:
        # The more subgroups, the likelier that one seems off by chance.
        alpha = ALPHA / (len(parts) - 1) if part.by else ALPHA
        own, outputs = targets[part.rows], scored.outputs[part.rows]
        lines = metric_records(own, outputs, alpha) | range_records(
            own, scored.ranges[part.rows], level, alpha
        )
        if part.by == CLASS:  # rows that were chosen by their target cannot show calibration
            lines = {name: line for name, line in lines.items() if name not in (SLOPE, INTERCEPT)}
        where = {"by": part.by, "group": part.name, "rows": len(part.rows)}
        records += [where | {"metric": name} | line for name, line in lines.items()]
    return records


def metric_records(targets: Targets, outputs: Floats, alpha: float = ALPHA) -> dict[str, Record]:
    family = targets.family
    unit = (family.dispersion or targets.mean(family.deviance(targets.y, family.scores(outputs)))) ** 0.5
    ideals = {SLOPE: (1.0, SLOPE_SLACK), INTERCEPT: (0.0, INTERCEPT_SLACK * unit)}
    scores = {
        name: metric(family, targets.y, outputs, targets.weight)
        for name, metric in family.metrics.items()
        if name not in ideals or _can_show(name, targets)
    }
    return {name: judged(targets, score, ideals.get(name), alpha) for name, score in scores.items() if score}


def _can_show(name: str, targets: Targets) -> bool:
    """Of the calibration slope or intercept."""
    family, n_rows = targets.family, len(targets.y)
    if n_rows < LINE_ROWS or name == INTERCEPT or not family.gives_probabilities:
        return n_rows >= LINE_ROWS
    commonest = np.count_nonzero(family.ideal_outputs(targets.y)[:, family.scored], axis=0).max()
    return bool(n_rows - commonest >= SLOPE_EVENTS and (commonest >= SLOPE_EVENTS or family.n_scores > 1))


def range_records(targets: Targets, ranges: Floats, level: float, alpha: float) -> dict[str, Record]:
    if not ranges.size:
        return {}
    covered, sizes = targets.coverage(ranges)
    coverage, size = mean_score(covered, targets.weight, 0, 1), mean_score(sizes, targets.weight, 0)
    return {
        COVERAGE: judged(targets, coverage, (level, COVERAGE_SLACK), alpha),
        f"mean {targets.family.size_name}": judged(targets, size, None, alpha),
    }


def judged(targets: Targets, score: Score, ideal: tuple[float, float] | None, alpha: float) -> Record:
    """`verdict` is "low" or "high" if the score is beyond both chance and the slack of its `ideal`."""
    (lower, upper), verdict = targets.interval(score) or (None, None), ""
    if ideal and abs(score.value - ideal[0]) > ideal[1] and (sure := targets.interval(score, alpha)):
        verdict = "low" if sure[1] < ideal[0] else "high" if sure[0] > ideal[0] else ""
    return {"value": score.value, "lower": lower, "upper": upper, "verdict": verdict}
