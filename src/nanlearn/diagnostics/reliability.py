"""Whether Auto's intervals and probabilities hold for full rows and sparse rows alike."""

import numpy as np

from nanlearn.core.data import Bools, Ints
from nanlearn.diagnostics.answers import Record
from nanlearn.diagnostics.study import Study

MOST_BANDS, FEWEST_ROWS = 8, 50


def reliability_records(study: Study, level: float) -> list[Record]:
    """For all held-out rows, then by their number of gaps."""
    truth, outputs = study.truth, study.auto.outputs()
    losses, (covered, sizes) = truth.losses(outputs), study.auto.coverage(level)
    n_gaps = np.isnan(study.data.X[study.held]).sum(axis=1)

    def score(band: Bools) -> Record:
        part = truth[band]
        record = {
            "fewest_gaps": int(n_gaps[band].min()),
            "most_gaps": int(n_gaps[band].max()),
            "rows": int(band.sum()),
            "loss": part.mean(losses[band]),
            "coverage": part.mean(covered[band]),
            "margin": part.margin(covered[band]),
            "size": part.mean(sizes[band]),
        }
        if truth.n_classes:
            record["confidence"] = part.mean(outputs[band].max(axis=1))
            record["accuracy"] = part.mean(outputs[band].argmax(axis=1) == part.y)
        return record

    bands = _bands(n_gaps)
    return [score(band) for band in [n_gaps >= 0, *(bands if len(bands) > 1 else [])]]


def _bands(n_gaps: Ints) -> list[Bools]:
    """Runs of gap counts, each closed as soon as it and the rest both have rows enough."""
    enough, starts, gathered = max(FEWEST_ROWS, len(n_gaps) // (2 * MOST_BANDS)), [0], 0
    for number, count in zip(*np.unique(n_gaps, return_counts=True), strict=True):
        gathered += count
        if gathered >= enough and np.sum(n_gaps > number) >= enough and len(starts) < MOST_BANDS:
            starts.append(number + 1)
            gathered = 0
    band = np.searchsorted(starts, n_gaps, side="right") - 1
    return [band == k for k in range(len(starts))]
