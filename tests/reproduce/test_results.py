import numpy as np
import pytest

from nanlearn import DataNotice
from nanlearn.core.progress import on_progress, report_progress
from nanlearn.reproduce.experiments import learning_curves, patterns
from nanlearn.reproduce.plan import ROWS, Experiment, Panel
from nanlearn.reproduce.results import measure
from nanlearn.reproduce.series import AUTO, NEUMISS, THRESHOLDED, ZERO_LINEAR

SIZES = [10, 100, 1000, 10_000]


def measured(measurement, runs=1):
    """The results of one panel, whose measurements are `measurement(n, run)`."""

    def sweep(sizes, run):
        return (measurement(n, run) for n in sizes)

    return measure(Experiment([Panel("only", "", ROWS, ROWS, SIZES, runs, sweep, str)], str))


def test_a_blow_up_leaves_the_median_alone():
    row = measured(lambda n, run: {AUTO: [3, 1e9, 1, 2, 4][run] * n}, runs=5).table().to_pylist()[0]
    summary = [row[name] for name in ("x", "lower_quartile", "median", "upper_quartile", "runs")]
    assert summary == [10, 20, 30, 40, 5]


def test_a_series_may_skip_points_and_runs():
    curve = measured(lambda n, run: {AUTO: 1} if n > 100 * run**2 else {}, runs=3).curves["only"][AUTO]
    assert curve.runs.tolist() == [1, 1, 3, 3]


def test_progress_only_advances():
    seen = []
    with on_progress(lambda label, done: seen.append(done)):
        measured(lambda n, run: report_progress("A fit", 0.99) or {AUTO: 1}, runs=2)
    assert seen == [k / 8 for k in range(8)]


@pytest.mark.parametrize(
    ("risk", "verdict"),
    [
        (lambda n: 1 / n, "unbiased"),
        (lambda n: 1e6 / np.sqrt(n), "unbiased"),
        (lambda n: min(1, 1000 / n), "unbiased"),
        (lambda n: 1e-3 + 1e3 / n**2 / 10, "biased"),
        (lambda n: n, "biased"),
    ],
)
def test_the_verdict_reads_the_end_of_the_curve(risk, verdict):
    assert learning_curves.BIAS(measured(lambda n, _: {AUTO: risk(n)}).curves["only"][AUTO]) == verdict


@pytest.mark.parametrize(("plateau", "expected"), [(1 / 250, pytest.approx(250)), (1, None)])
def test_crossing(plateau, expected):
    curves = measured(lambda n, _: {THRESHOLDED: 1 / n, ZERO_LINEAR: plateau}).curves["only"]
    assert patterns.crossing(curves) == expected


@pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")
def test_without_the_neural_extra_neumiss_is_left_out_with_a_note(monkeypatch):
    monkeypatch.setattr(learning_curves, "find_spec", lambda name: None)
    with pytest.warns(DataNotice, match=r"NeuMiss is left out.*nanlearn\[neural\]"):
        panel = learning_curves.plan(quick=True).panels[0]
    assert set(next(panel.sweep([10], 0))) == set(learning_curves.METHODS) - {NEUMISS}
