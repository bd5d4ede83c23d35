import numpy as np
import pytest
import twins
from both_ways import both_ways
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

from nanlearn.beliefs.em import fit_gaussian
from nanlearn.beliefs.mixture import Mixture
from nanlearn.beliefs.mixture_em import fit_mixture
from nanlearn.beliefs.mixture_kernel import component_sums
from nanlearn.beliefs.model import BeliefSpec, fit_beliefs
from nanlearn.beliefs.ranges import ranged
from nanlearn.beliefs.sums import Encoded
from nanlearn.core.data import Dataset, Rows
from nanlearn.families import SquaredError, Task


def random_mixture(rng, runs, count, width, apart=1.0):
    roots = rng.normal(size=(runs, count, width, width)) / np.sqrt(2 * width)
    covariances = roots @ roots.swapaxes(2, 3) + 0.1 * np.eye(width)
    means = apart * rng.normal(size=(runs, count, width))
    return Mixture(rng.dirichlet(np.full(count, 5), runs), means, covariances)


def sample(rng, mixture, n_rows):
    """Of the first run."""
    k = rng.choice(mixture.weights.shape[1], n_rows, p=mixture.weights[0])
    noise = rng.normal(size=(n_rows, len(mixture.mean), 1))
    return mixture.means[0, k] + (np.linalg.cholesky(mixture.covariances[0])[k] @ noise)[..., 0]


def thinned(rng, Z, rate):
    return np.where(rng.random(Z.shape) < rate, np.nan, Z)


def plain_components(z, mixture):
    """Each component's responsibility, mean and covariance."""
    width = len(z)
    parts = list(
        zip(mixture.means.reshape(-1, width), mixture.covariances.reshape(-1, width, width), strict=True)
    )
    logs = np.reshape([twins.log_likelihood(z[None], *part) for part in parts], mixture.weights.shape)
    shares = softmax(logs + np.log(mixture.weights), axis=1).ravel() / len(logs)
    return shares, *map(np.array, zip(*(twins.condition(z, *part) for part in parts), strict=True))


def fitted(Z, weight=None, **options):
    weight = np.ones(len(Z)) if weight is None else weight
    return fit_mixture(Encoded(Z, weight), fit_gaussian(Z, weight), **options)


@pytest.mark.parametrize(("runs", "count", "width"), [(1, 1, 1), (2, 3, 5), (2, 9, 4), (1, 2, 20)])
def test_a_belief_is_the_weighted_sum_of_its_components(runs, count, width):
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, runs, count, width)
    Z, W = thinned(rng, sample(rng, mixture, 6), np.linspace(0, 1, 6)[:, None]), rng.normal(size=(width, 2))
    belief = mixture.condition(Z)
    with both_ways():
        products = belief.times(W)
    cubes = belief.average(lambda part: part.mean**3)
    for i, z in enumerate(Z):
        shares, means, covariances = plain_components(z, mixture)
        apart = means - shares @ means
        C = np.tensordot(shares, covariances, 1) + apart.T * shares @ apart
        assert_allclose(belief.mean[i], shares @ means, atol=1e-9)
        assert_allclose(products[i], C @ W, atol=1e-9)
        assert_allclose(belief.variance_along(W)[i], np.diag(W.T @ C @ W), atol=1e-9)
        assert_allclose(cubes[i], shares @ means**3, atol=1e-9)
    assert_allclose(belief.mean[-1], mixture.mean)
    assert_allclose(products[-1], mixture.covariance @ W)
    assert_array_equal(belief.mean[~np.isnan(Z)], Z[~np.isnan(Z)])


def test_the_e_step_sums_each_components_moments():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 1, 9, 5)
    Z, weight = thinned(rng, sample(rng, mixture, 8), 0.5), rng.random(8)
    with both_ways():
        rows, squared_rows, total, squares = (part[:9] for part in component_sums(Z, weight, mixture.lanes))
    shares, means, covariances = map(np.array, zip(*(plain_components(z, mixture) for z in Z), strict=True))
    w, d = shares * weight[:, None], means - mixture.means[0]
    assert_allclose([rows, squared_rows], [w.sum(axis=0), np.sum(w**2, axis=0)])
    assert_allclose(total, np.einsum("nk,nki->ki", w, d))
    assert_allclose(squares, np.einsum("nk,nkij->kij", w, covariances + d[..., None] * d[..., None, :]))


def test_a_bounded_cell_matches_the_draws_that_fall_in_its_range():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 1, 3, 3)
    draws = sample(rng, mixture, 200_000)
    limit = np.quantile(draws[:, 1], 0.3)
    Z = np.array([[0.3, np.nan, np.nan], [np.nan, ranged(-np.inf, limit), np.nan], [np.nan, 1, np.nan]])
    belief, others, below = mixture.condition(Z), mixture.condition(Z[::2]), draws[draws[:, 1] < limit]
    assert_allclose(belief.mean[1], below.mean(axis=0), atol=0.02)
    assert_allclose(belief.times(np.eye(3))[1], np.cov(below.T), atol=0.03)
    assert_allclose(belief.times(np.eye(3))[::2], others.times(np.eye(3)))


def test_draws_come_from_the_components():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 1, 3, 2, apart=3)
    drawn, shares = mixture.condition(np.full((20_000, 2), np.nan)).draw(rng), np.linspace(0.05, 0.95, 7)
    below = drawn[:, None] < np.quantile(sample(rng, mixture, 20_000), shares, axis=0)
    assert_allclose(below.mean(axis=0).T, [shares, shares], atol=0.02)


def test_a_row_far_from_every_component_has_finite_fills():
    mixture = random_mixture(np.random.default_rng(0), 2, 3, 3)
    belief = mixture.condition(np.array([[1e9, np.nan, -1e9]]))
    assert np.isfinite([belief.mean, belief.variance_along(np.eye(3))]).all()


@pytest.mark.parametrize("rate", [0, 0.3])
def test_a_fit_fills_nearly_as_well_as_the_truth_and_as_scikit_learn(rate):
    rng = np.random.default_rng(0)
    truth = random_mixture(rng, 1, 4, 5)
    Z, asked = sample(rng, truth, 3000), thinned(rng, sample(rng, truth, 2000), 0.4)
    peer = GaussianMixture(4, random_state=0, n_init=2).fit(Z)
    Z = thinned(rng, Z, rate)
    ours = fitted(Z).condition(asked).mean
    for oracle in (truth, Mixture(peer.weights_[None], peer.means_[None], peer.covariances_[None])):
        best = oracle.condition(asked).mean
        assert np.mean((ours - best) ** 2) < 0.15 * np.mean(
            (fit_gaussian(Z).condition(asked).mean - best) ** 2
        )


def test_weights_count():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1000, 2)) + np.repeat([[-2], [2]], 500, axis=0)
    assert_allclose(fitted(Z, np.repeat([1.0, 3.0], 500)).mean, 1, atol=0.1)


@pytest.mark.parametrize("n_far", [1, 8])
def test_no_component_is_a_handful_of_rows(n_far):
    Z = np.random.default_rng(0).normal(size=(700, 3))
    Z[:n_far] += 50
    assert fitted(Z).means.max() < 50 * n_far / 15


@pytest.mark.parametrize("n_rows", [2, 19, 90])
def test_a_short_table_with_a_constant_and_an_empty_column_is_fitted(n_rows):
    Z = np.random.default_rng(0).normal(size=(n_rows, 3)) * [1, 0, np.nan]
    assert np.isfinite(fitted(Z).condition(Z).mean).all()


def test_a_model_of_a_table_follows_a_curve_and_infers_a_lost_category():
    rng = np.random.default_rng(0)
    x, level = rng.uniform(-2, 2, 2000), rng.integers(2, size=2000)
    X = np.column_stack([x, x**2 + rng.normal(size=2000) / 10, level + rng.normal(size=2000) / 10, level])
    data = Dataset(X, x + level, np.ones(2000))
    model = fit_beliefs(data, Task((0, 0, 0, 2), SquaredError()), BeliefSpec("mixture")).model
    filled = model.believe(Rows(X).blank(np.array([False, True, False, True]))).mean
    assert (np.mean((filled - model.encoder.encode(Rows(X))) ** 2, axis=0) < 0.05).all()


@pytest.mark.parametrize(("weights", "shape"), [([[0.5, 0.6]], (1, 2, 3, 3)), ([[0.5, 0.5]], (1, 2, 3, 2))])
def test_arrays_that_disagree_are_refused(weights, shape):
    with pytest.raises(ValueError, match="mixture"):
        Mixture(np.array(weights), np.zeros((1, 2, 3)), np.ones(shape))
