import importlib
from pathlib import Path

import numpy as np
import pytest
import twins
from both_ways import both_ways
from numpy.testing import assert_array_equal

import nanlearn
from nanlearn.beliefs import kernel as conditioning
from nanlearn.beliefs.encoder import fit_encoder
from nanlearn.beliefs.gaussian import Gaussian
from nanlearn.beliefs.mixture_kernel import Lanes, component_sums, condition_rows
from nanlearn.beliefs.self_masking import SelfMasking
from nanlearn.core import jit
from nanlearn.core.data import Dataset, Rows
from nanlearn.core.simd import LANES, SINGLE_LANES, aligned_zeros, broadcast, load, store
from nanlearn.families import SquaredError
from nanlearn.heads.booster import Booster, TreeParameters
from nanlearn.heads.forest import Features
from nanlearn.heads.waves import WaveSum
from nanlearn.imputation.forest import grow_trees


@jit.kernel
def arithmetic(source, read_at, target, write_at):
    x = load(source, read_at)
    store(target, write_at, (x + broadcast(1)) * x - x / broadcast(4.0))


def test_vectors_compute_as_numpy_does_at_any_position():
    source, target, expected = np.arange(12.0).reshape(4, 3), np.zeros(13), np.zeros(13)
    x = np.arange(4.0, 12.0)
    expected[3:11] = (x + 1) * x - x / 4
    with both_ways():
        arithmetic(source, 4, target, 3)
    assert_array_equal(target, expected)


@pytest.mark.parametrize(("read_at", "write_at"), [(5, 0), (-1, 0), (0, 5), (0, -LANES)])
def test_one_number_out_of_bounds_is_caught(read_at, write_at):
    with both_ways(), pytest.raises(IndexError):
        arithmetic(np.zeros(12), read_at, np.zeros(12), write_at)


def test_a_scratch_array_that_is_one_vector_short_is_caught(monkeypatch):
    monkeypatch.setattr(conditioning, "aligned_zeros", lambda count: np.zeros((count - 1, LANES)))
    with both_ways(), pytest.raises(IndexError):
        Gaussian(np.zeros(5), np.eye(5)).condition(np.full((1, 5), np.nan))


def test_aligned_rows_start_on_a_cache_line():
    assert {aligned_zeros(count).ctypes.data % 64 for count in range(1, 20)} == {0}


def kernels_that_load_or_store():
    root = Path(nanlearn.__file__).parent
    for path in root.rglob("*.py"):
        if "core.simd" in path.read_text(encoding="utf-8"):
            module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
            for value in vars(module).values():
                if isinstance(value, jit._Kernel) and {"load", "store"} & set(value.__code__.co_names):
                    yield value


def test_every_kernel_with_vectors_stays_in_bounds_on_awkward_shapes():
    """Widths, gap counts, row counts and direction counts on either side of a whole vector or panel."""
    rng = np.random.default_rng(0)
    with both_ways() as checked:
        for width in [1, 2, 3, 4, 5, 7, 8, 9, 16, 17]:
            Z, mean, covariance = twins.correlated(rng, LANES + width + 2, width, rate=0)
            for row, n_gaps in zip(Z, [*range(width + 1), *[width // 2] * (LANES + 1)], strict=True):
                row[rng.permutation(width)[:n_gaps]] = np.nan
            gaussian = Gaussian(mean, covariance)
            masking = SelfMasking(gaussian, np.arange(1, width + 1) % 3, np.full((width, 3), 0.3))
            encoder = fit_encoder(Z, np.ones(len(Z)), (0,) * width, margins="normal")
            for rows in [Z[:1], Z[width : width + 1], Z]:
                masking.condition(rows)
                encoder.encode(Rows(rows))
                belief = gaussian.condition(rows)
                for n_directions in [1, LANES, LANES + 1]:
                    directions = rng.normal(size=(width, n_directions))
                    belief.variance_along(directions)
                    belief.times(directions)
            # One lane in use, and two mixtures that each spill into a second vector.
            for shape, rows in [((1, 1), Z), ((2, LANES + 1), Z[[0, width // 2, width]])]:
                means = rng.normal(size=(*shape, width))
                lanes = Lanes.of(np.full(shape, 1 / shape[1]), means, np.tile(covariance, (*shape, 1, 1)))
                condition_rows(rows, lanes, np.cumsum([0, *np.isnan(rows).sum(axis=1) ** 2]))
                component_sums(rows, np.ones(len(rows)), lanes)
        X = rng.normal(size=(40, 2))
        grow_trees(X, np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])], np.ones(40), 2, 5, rng)[0].predict(X)
        for width in [1, SINGLE_LANES, SINGLE_LANES + 1]:
            columns, y = rng.normal(size=(width, 40)).astype(np.float32), rng.normal(size=40)
            data, parameters = Dataset(columns.T, y, np.ones(40)), TreeParameters(5, 0.1, 0.5, 3, 1)
            forest = Booster(columns, width, data, np.zeros((40, 1)), SquaredError(), parameters, 0).grow(2)
            forest.scores(Features(columns.T))
            WaveSum(rng.normal(size=(2, 3)), rng.normal(size=6)).at(np.ones((2, width)), np.ones((4, width)))
    expected = set(kernels_that_load_or_store())
    assert expected
    assert not expected - checked, "Call these kernels in this test."
