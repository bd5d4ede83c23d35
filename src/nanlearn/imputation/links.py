"""From a prediction of a cell to the distribution of its value, fitted on the recorded cells.

This does the job of predictive mean matching, which copies the value of a training row with a similar
prediction. A link gives the same spread and shape, and keeps no row.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nanlearn.core.data import Floats, Ints
from nanlearn.core.newton import Evaluation, maximise
from nanlearn.core.truncated import truncated_moments, truncated_quantile
from nanlearn.imputation.margin import Margin

TOLERANCE = 0.01
STRAIGHTENINGS = (0.0, 0.15, 0.4, 0.8)
SLACK = 1.0
"""In log-likelihood. Among scales that fit about as well, analyses use the straightest."""
SKEWED = 0.45
"""How much the logarithm of a margin's slope must vary for it to be worth straightening."""
HINGE_SHARES = (0.2, 0.8)
MIDPOINTS = (np.arange(32) + 0.5) / 32
"""The quantiles whose mean stands for a distribution's."""
PENALTIES = np.array([0.01, 0.1, 0.1, 2.0, 2.0, 0.5, 0.2, 2.0, 2.0, 2.0])
"""On the parameters of a `QuantityLink`, in rows' worth of information."""


class Prediction(NamedTuple):
    """Of one quantity in n rows, given their other cells. All are (n,).

    mean, sd : in standard deviations from the column's mean.
    score : the Gaussian belief's mean of the column's last encoded form, which may be its normal score.
    """

    mean: Floats
    sd: Floats
    score: Floats


@dataclass(frozen=True)
class QuantityLink:
    """The margin's score is normal. Its mean and its log sd are each linear in functions of the prediction.

    centre, scale : the prediction's units. hinges : (2,), where the line through the predictions may bend.
    """

    margin: Margin
    centre: float
    scale: float
    hinges: Floats
    typical_sd: float
    parameters: Floats

    def __post_init__(self) -> None:
        if self.hinges.shape != (2,) or self.parameters.shape != PENALTIES.shape:
            raise ValueError("A link's arrays do not agree.")

    def bases(self, prediction: Prediction) -> tuple[Floats, Floats]:
        mean, (low, high) = prediction.mean, self.hinges
        ones, score = np.ones(len(mean)), self.margin.smooth_score(self.centre + self.scale * mean)
        bends = np.minimum(mean - low, 0), np.maximum(mean - high, 0)
        spread = np.log(prediction.sd / self.typical_sd + 1e-9).clip(-3, 3)
        return (
            np.array([ones, score, mean, *bends, prediction.score]).T,
            np.array([ones, score, np.abs(score) - 0.5, spread]).T,
        )

    def normal(self, prediction: Prediction) -> tuple[Floats, Floats]:
        """The score's mean and sd."""
        return _normal(self.bases(prediction), self.parameters)

    def quantile(self, mean: Floats, sd: Floats, cells: Floats, shares: Floats) -> Floats:
        """Of the gaps `cells`, whose scores have this mean and sd. The arguments broadcast."""
        low, high = ((end - mean) / sd for end in self.margin.score_range(self.margin.value_range(cells)))
        return self.margin.value_at(mean + sd * truncated_quantile(low, high, shares))

    def mean(self, prediction: Prediction, cells: Floats) -> Floats:
        mean, sd = self.normal(prediction)
        return self.quantile(mean[:, None], sd[:, None], cells[:, None], MIDPOINTS).mean(axis=1)


def fit_quantity_link(
    margin: Margin, centre: float, scale: float, prediction: Prediction, cells: Floats, weight: Floats
) -> tuple[QuantityLink, float]:
    """By maximum likelihood, from recorded and bounded cells. A pile tells only a range of its score.

    Also returns how many exactly known scores would say as much about their mean.

    A skewed column may be normal, given the others, on a scale between its score and itself. So each of the
    `STRAIGHTENINGS` is tried, as in Box and Cox's method, until the likelihood clearly falls.
    """
    hinges, typical_sd = np.quantile(prediction.mean, HINGE_SHARES).round(2), float(prediction.sd.mean())
    unfitted = QuantityLink(margin, centre, scale, hinges, typical_sd, np.zeros(len(PENALTIES)))
    values = margin.value_range(cells)
    low, high = scores = margin.score_range(values)
    exact = np.flatnonzero(low == high)
    slopes = (margin.value_at(low[exact] + 1e-6) - cells[exact]) / (1e-6 * scale)
    is_skewed = len(exact) > 20 and np.std(np.log(slopes + 1e-3)) > SKEWED

    def straightened(scores: Floats, values: Floats, share: float) -> Floats:
        """With this share of the standardised value itself."""
        return (1 - share) * scores + share * (values - centre) / scale

    best: tuple[float, QuantityLink, float] | None = None
    for share in STRAIGHTENINGS if is_skewed else STRAIGHTENINGS[:1]:
        # The cells' scores straighten as the margin's do, which saves looking them up again.
        line = replace(margin, scores=straightened(margin.scores, margin.values, share))
        objective, link, information = _fit_on_scale(
            replace(unfitted, margin=line), prediction, straightened(scores, values, share), weight
        )
        objective += float(weight[exact] @ np.log(1 - share + share * slopes))
        if best and not objective > best[0] - SLACK:
            break
        best = objective, link, information
    assert best
    return best[1:]


def _fit_on_scale(
    link: QuantityLink, prediction: Prediction, score_range: Floats, weight: Floats
) -> tuple[float, QuantityLink, float]:
    """The penalised log-likelihood of the scores, the `link` with its parameters, and its information."""
    (by_mean, by_sd), (low, high) = link.bases(prediction), score_range
    ranges, n_mean = np.flatnonzero(high > low), by_mean.shape[1]
    known = np.where(high > low, 0, low)
    prior = np.eye(len(PENALTIES))[-1]  # the score's sd follows the belief's
    exact, fixed = weight * (high <= low), np.diag(PENALTIES)
    fixed[n_mean:, n_mean:] += by_sd.T @ (by_sd * 2 * exact[:, None])  # the same at every step

    def evaluate(parameters: Floats) -> Evaluation:
        """Its extra is the share of an exact score's information that each row gives."""
        mean, sd = _normal((by_mean, by_sd), parameters)
        first, variance = (known - mean) / sd, np.zeros(len(mean))
        log_likelihood = -np.log(sd) - first**2 / 2
        ends = ((end[ranges] - mean[ranges]) / sd[ranges] for end in (low, high))
        log_likelihood[ranges], first[ranges], variance[ranges] = truncated_moments(*ends)
        slopes = (by_mean, first / sd), (by_sd, first**2 + variance - 1)
        gradient = np.concatenate([(weight * slope) @ basis for basis, slope in slopes])
        # An exact score has Fisher's information. A range has the square of its gradient.
        scores = np.hstack([basis[ranges] * slope[ranges, None] for basis, slope in slopes])
        information = fixed + scores.T @ (scores * weight[ranges, None])
        information[:n_mean, :n_mean] += by_mean.T @ (by_mean * (exact / sd**2)[:, None])
        pull = PENALTIES * (parameters - prior)
        objective = weight @ log_likelihood - pull @ (parameters - prior) / 2
        return Evaluation(objective, gradient - pull, information, 1 - variance)

    rough = known.copy()
    rough[ranges] = truncated_moments(low[ranges], high[ranges])[1]
    start, weighted = prior.copy(), by_mean * weight[:, None]
    start[:n_mean] = np.linalg.solve(weighted.T @ by_mean + np.diag(PENALTIES[:n_mean]), weighted.T @ rough)
    unexplained = (rough - by_mean @ start[:n_mean]) ** 2 + 0.3 * (high > low)
    start[n_mean] = np.log(np.average(unexplained, weights=weight) + 1e-8) / 2
    parameters, (objective, *_, informativeness) = maximise(evaluate, start, TOLERANCE)
    return objective, replace(link, parameters=parameters), float(weight @ informativeness)


def _normal(bases: tuple[Floats, Floats], parameters: Floats) -> tuple[Floats, Floats]:
    n_mean = bases[0].shape[1]
    return bases[0] @ parameters[:n_mean], np.exp((bases[1] @ parameters[n_mean:]).clip(-12, 3))


@dataclass(frozen=True)
class LevelLink:
    """A softmax over K states, from a first guess p at their probabilities.

    A state is a level that has an indicator column or, last, all the other levels.

    state, share : (levels,), each level's state, and its share of that state.
    parameters : (K + 2,), the states' intercepts, then the slopes on log(p + `floor`) and on p.
    """

    state: Ints
    share: Floats
    floor: float
    parameters: Floats

    def __post_init__(self) -> None:
        is_flat = self.state.ndim == self.parameters.ndim == 1 and self.state.shape == self.share.shape
        if not (is_flat and np.all((self.state >= 0) & (self.state < len(self.parameters) - 2))):
            raise ValueError("A link's arrays do not agree.")

    def logits(self, guess: Floats) -> Floats:
        """(n, K) -> (n, K)."""
        return self.parameters[:-2] + np.tensordot(self.parameters[-2:], self.bases(guess), 1)

    def bases(self, guess: Floats) -> Floats:
        return np.array([np.log(guess.clip(0) + self.floor), guess])

    def likeliest(self, logits: Floats) -> Ints:
        """The level of each row. If the logits have Gumbel noise by level, it is a draw."""
        with np.errstate(divide="ignore"):
            return np.argmax(logits + np.log(self.share), axis=1)


def fit_level_link(state: Ints, guess: Floats, codes: Ints, weight: Floats) -> tuple[LevelLink, float]:
    """By maximum likelihood. Also returns the information on a state's logit, per unit of its weight."""
    size, counts = guess.shape[1], np.bincount(codes, weight, len(state))
    totals = np.bincount(state, counts, size)
    link = LevelLink(state, counts / np.maximum(totals, 1e-300)[state], 0.1 / size, np.zeros(size + 2))
    bases, truth = link.bases(guess), np.eye(size)[state[codes]]
    prior = np.concatenate([np.where(totals > 0, 0.0, -30.0), [1.0, 0.0]])
    penalties = np.append(np.ones(size), [1.0, 0.1])

    def evaluate(parameters: Floats) -> Evaluation:
        logits = parameters[:-2] + np.tensordot(parameters[-2:], bases, 1)
        logits -= logits.max(axis=1, keepdims=True)
        total = (p := np.exp(logits)).sum(axis=1)
        p /= total[:, None]
        weighted, errors = p * weight[:, None], (truth - p) * weight[:, None]
        centred = bases - np.einsum("bnk,nk->bn", bases, p)[:, :, None]
        cross, flat = np.einsum("bnk,nk->kb", centred, weighted), centred.reshape(2, -1)
        information = np.block(
            [
                [np.diag(weighted.sum(axis=0)) - weighted.T @ p, cross],
                [cross.T, (flat * weighted.ravel()) @ flat.T],
            ]
        )
        pull = penalties * (parameters - prior)
        objective = (
            weight @ (np.sum(logits * truth, axis=1) - np.log(total)) - pull @ (parameters - prior) / 2
        )
        gradient = np.append(errors.sum(axis=0), np.tensordot(bases, errors, 2)) - pull
        return Evaluation(
            objective, gradient, information + np.diag(penalties), information.diagonal()[:size]
        )

    parameters, (*_, information) = maximise(evaluate, prior, TOLERANCE)
    independent = np.sum(totals * (1 - totals / totals.sum()))
    return LevelLink(state, link.share, link.floor, parameters), float(
        totals.sum() * information.sum() / max(independent, 1e-9)
    )
