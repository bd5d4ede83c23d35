from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nanlearn.core.gaps import bounded
from nanlearn.core.truncated import truncated_moments, truncated_quantile
from nanlearn.imputation.forest import grow_trees, weighted_sum
from nanlearn.imputation.links import Prediction, fit_quantity_link
from nanlearn.imputation.margin import Margin, fit_margin

LOW, HIGH = np.array([[-np.inf, 0.5], [1, np.inf], [-1, 2], [-np.inf, -12], [9, 9.5], [-np.inf, np.inf]]).T


def test_the_truncated_normal_agrees_with_scipy():
    assert_allclose(truncated_moments(LOW, HIGH)[1:], stats.truncnorm.stats(LOW, HIGH), rtol=1e-6, atol=1e-12)
    assert_allclose(truncated_quantile(LOW, HIGH, np.full(6, 0.3)), stats.truncnorm.ppf(0.3, LOW, HIGH))
    assert_allclose(truncated_moments(np.array([50.0, 1]), np.array([np.inf, 1]))[1], [50.02, 1], rtol=1e-5)


def test_a_margin_shares_out_the_cells_below_limits_that_differ():
    rng = np.random.default_rng(0)
    x, limits = rng.lognormal(size=20_000), rng.choice([0.3, 1.0], 20_000)
    margin = fit_margin(np.where(x < limits, bounded(limits, True), x), np.ones(20_000), 20_000)
    scores = np.array([-1, -0.5, 0, 1, 2])
    assert_allclose(margin.value_at(scores), np.exp(scores), rtol=0.05)


def scale(scores):
    return 1.0 * np.digitize(scores, [-0.8, 0, 0.8])


@pytest.mark.parametrize(
    ("shape", "highest"),
    [
        (scale, 4),
        (lambda x: -scale(x), -4),
        (lambda x: np.minimum(x, 0), 1),
        (lambda x: np.minimum(x, 0), bounded(1, False)),
        (lambda x: np.where(x < -1, bounded(2, True), scale(x)), 4),
    ],
    ids=["top of a scale", "bottom of a scale", "past a pile", "bounded past a pile", "scale with bounds"],
)
def test_three_cells_past_the_end_of_a_margin_do_not_loosen_its_link(shape, highest):
    guess, noise = np.random.default_rng(0).normal(size=(2, 400)) * [[0.8], [0.6]]
    cells, weight = shape(guess + noise), np.ones(400)
    cells[np.argsort(guess + noise)[-3:]] = highest
    prediction = Prediction(guess, 0.6 * weight, guess)
    link, _ = fit_quantity_link(fit_margin(cells, weight, 400), 0, 1, prediction, cells, weight)
    assert link.normal(prediction)[1].mean() == pytest.approx(0.6, abs=0.08)


def test_a_skewed_column_is_straightened_with_one_look_up_of_each_end_of_its_cells():
    rng = np.random.default_rng(0)
    guess, weight = rng.exponential(size=2000), np.ones(2000)
    cells, prediction = guess + 0.3 * rng.normal(size=2000), Prediction(guess, 0.3 * weight, guess)
    margin = fit_margin(cells, weight, 2000)
    with patch.object(Margin, "score_of", autospec=True, side_effect=Margin.score_of) as score_of:
        link, _ = fit_quantity_link(margin, 0, 1, prediction, cells, weight)
    assert score_of.call_count == 2
    assert not np.allclose(link.margin.scores, margin.scores)
    drawn = link.quantile(*link.normal(prediction), np.full(2000, np.nan), rng.random(2000))
    assert stats.iqr(drawn - guess, scale="normal") == pytest.approx(0.3, rel=0.15)


def test_trees_are_honest_out_of_bag_and_add_up():
    rng = np.random.default_rng(0)
    X, noise, weight = rng.normal(size=(600, 3)), rng.normal(size=(600, 1)), np.ones(600)
    of_noise, out_of_bag = grow_trees(X, noise, weight, 24, 5, rng)
    assert (
        np.corrcoef(of_noise.predict(X).T, noise.T)[0, 1]
        > 0.5
        > 0.12
        > np.corrcoef(out_of_bag.T, noise.T)[0, 1]
    )
    of_step, out_of_bag = grow_trees(X, 1.0 * (X[:, :1] > 0), weight, 24, 5, rng)
    assert np.mean((out_of_bag - (X[:, :1] > 0)) ** 2) < 0.01
    both = weighted_sum([of_noise, of_step], np.array([2, 3]))
    assert_allclose(both.predict(X), 2 * of_noise.predict(X) + 3 * of_step.predict(X), atol=1e-5)
    with pytest.raises(ValueError, match="out of bounds"):
        type(both)(1, both.roots, both.feature, both.threshold, both.child, both.leaves)
