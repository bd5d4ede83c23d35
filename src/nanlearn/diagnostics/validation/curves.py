"""The points of the calibration curve, the ROC curve and the decision curve."""

from collections.abc import Iterator

import numpy as np

from nanlearn.core.data import Floats, Ints
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.targets import ALPHA, Targets
from nanlearn.diagnostics.validation.scores import judged, metric_records, range_records
from nanlearn.families import Binary
from nanlearn.families.metrics import mean_score
from nanlearn.streams.scoring import Scored
from nanlearn.tables import Target

MOST_BINS, ROWS_A_BIN = 10, 25
BIN_SLACK = 0.1
"""Of the target's mean absolute deviation: a bin that misses by less is not called off."""
MOST_CLASSES = 12
N_POINTS, N_THRESHOLDS = 100, 50


def curve_records(scored: Scored, targets: Targets, target: Target, level: float) -> list[Record]:
    """One for a quantity. For classes, one for each of the commonest against the rest."""
    if not targets.family.gives_probabilities:
        return [_calibration(targets, scored.outputs, scored.ranges, level, ALPHA) | {"outcome": target.name}]
    events = list(_events(targets, scored.outputs, target))
    alpha = ALPHA / max(len(events), 1)  # The more classes, the likelier that one seems off by chance.
    return [
        _calibration(event, np.column_stack([1 - risk, risk]), np.empty((len(risk), 0)), level, alpha)
        | {"outcome": name, "roc": _roc(event, risk), "decision": _decision(event, risk)}
        for name, event, risk in events
    ]


def _events(targets: Targets, outputs: Floats, target: Target) -> Iterator[tuple[str, Targets, Floats]]:
    """Each event's name, whether it happened, and its predicted risk."""
    family = targets.family
    happened, weight = family.observed(targets.y, targets.weight)
    known, scored = weight > 0, np.arange(family.n_outputs)[family.scored]
    happened, outputs, weight = happened[known], outputs[known], weight[known]
    for k in scored[np.argsort(-weight @ happened[:, scored], kind="stable")][:MOST_CLASSES]:
        if np.ptp(happened[:, k]):
            event = Targets(happened[:, k], weight, targets.clusters[known], Binary())
            name = f"{target.name} = {target.labels[k]}" if target.labels else target.description
            yield name, event, outputs[:, k]


def _calibration(targets: Targets, outputs: Floats, ranges: Floats, level: float, alpha: float) -> Record:
    """The means and the metrics of one outcome, and its rows in bins by their prediction."""
    predicted, is_risk = outputs[:, -1], targets.family.gives_probabilities
    slack = BIN_SLACK * targets.mean(np.abs(targets.y - targets.mean(targets.y)))
    parts, bins = _bins(predicted, targets.weight, is_risk), []
    for rows in parts:
        own, own_alpha = targets[rows], alpha / len(parts)
        mean, observed = (
            own.mean(predicted[rows]),
            mean_score(own.y, own.weight, *((0, 1) if is_risk else ())),
        )
        record = {
            "rows": len(rows),
            "predicted": mean,
            "observed": judged(own, observed, (mean, slack), own_alpha),
        }
        bins.append(record | range_records(own, ranges[rows], level, own_alpha))
    means = {"predicted": targets.mean(predicted), "observed": targets.mean(targets.y)}
    return means | {"scores": metric_records(targets, outputs, alpha), "bins": bins}


def _bins(predicted: Floats, weight: Floats, is_risk: bool) -> list[Ints]:
    """Of equal weight. For a risk half of that follows the expected events, to spread a rare one's bins."""
    order = np.argsort(predicted, kind="stable")
    mass = (weight * (1 + is_risk * predicted / (np.average(predicted, weights=weight) or 1)))[order].cumsum()
    count = int(np.clip(len(order) // ROWS_A_BIN, 1, MOST_BINS))
    cuts = predicted[order][np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)]
    codes = np.searchsorted(cuts, predicted)
    return [np.flatnonzero(codes == code) for code in np.unique(codes)]


def _roc(event: Targets, risk: Floats) -> list[Record]:
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(event.y, risk, sample_weight=event.weight)
    kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, N_POINTS)).clip(max=len(true) - 1))
    return [{"false_positive_rate": float(false[k]), "sensitivity": float(true[k])} for k in kept]


def _decision(event: Targets, risk: Floats) -> list[Record]:
    """Net benefit: true positives a row, less false positives weighed by the threshold's odds.

    `verdict` is "high" or "low" where the model clearly beats or trails the better of treating all and none.
    """
    highest = min(max(float(np.quantile(risk, 0.995)), 2 * event.mean(event.y)), 0.95)
    records = []
    for threshold in np.linspace(0, highest, N_THRESHOLDS + 1).tolist():
        treated = event.y - (1 - event.y) * threshold / (1 - threshold)
        model, everyone = treated * (risk >= threshold), event.mean(treated)
        gain = mean_score(model - treated * (everyone > 0), event.weight)
        verdict = judged(event, gain, (0, 0), ALPHA)["verdict"]
        records.append(
            {"threshold": threshold, "model": event.mean(model), "all": everyone, "verdict": verdict}
        )
    return records
