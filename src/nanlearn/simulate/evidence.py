"""What the gaps themselves say about a row.

A bell-shaped gate that fired is a Gaussian factor, and is absorbed exactly. A probit or logistic gate is
absorbed by expectation propagation, which gives it the Gaussian factor that matches the exact mean and
variance given all the other factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, log_ndtr, ndtr

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.simulate.gates import Gate, Link
from nanlearn.simulate.laws.base import Law
from nanlearn.simulate.posterior import Posterior

SWEEPS = 3


@dataclass
class _Site:
    """A gate as the posterior components `members` see it: its score is offset + direction @ drivers.

    `sign` is 1 where it fired, else -1. exp(shift score - precision score^2 / 2) stands in for it so far.
    """

    link: Link
    members: Ints
    sign: Floats
    offset: float
    direction: Floats
    precision: Floats | float = 0.0
    shift: Floats | float = 0.0


def absorb_gaps(posterior: Posterior, mask: Bools, gates: Sequence[Gate], law: Law) -> None:
    """Update `posterior`, in place, with which gates fired in each row and which did not."""
    sites = _sites(posterior, mask, gates, law)
    for sweep in range(SWEEPS):
        for site in sites:
            if site.link != "bell" or sweep == 0:
                _refine(posterior, site, weigh=sweep == 0)


def _sites(posterior: Posterior, mask: Bools, gates: Sequence[Gate], law: Law) -> list[_Site]:
    """A gate that reads only observed cells says nothing more, which is why MCAR and MAR are ignorable."""
    spread = np.trace(posterior.covariance, axis1=1, axis2=2) > 1e-20
    in_doubt = spread | (np.bincount(posterior.row)[posterior.row] > 1)
    sites = []
    for gate in gates:
        if gate.reads is None:
            members, offset, direction = np.flatnonzero(in_doubt), gate.offset, gate.weights
        else:
            reads = np.array(gate.reads, dtype=np.int64)
            members = np.flatnonzero(mask[np.ix_(posterior.row, reads)].any(axis=1))
            if not len(members):
                continue
            offsets, loadings = law.column_map()
            offset = gate.offset + float(gate.weights @ offsets[reads])
            direction = gate.weights @ loadings[reads]
        if len(members):
            sign = np.where(mask[posterior.row[members], gate.blanks[0]], 1.0, -1.0)
            sites.append(_Site(gate.link, members, sign, offset, direction))
    return sites


def _refine(posterior: Posterior, site: _Site, weigh: bool) -> None:
    """Swap the site's Gaussian factor for a better one, by a rank-one update."""
    covariance = posterior.covariance[site.members]
    pull = np.tensordot(covariance, site.direction, 1)
    mean, variance = site.offset + posterior.mean[site.members] @ site.direction, pull @ site.direction
    if site.link == "bell":
        precision, shift = np.ones_like(mean), np.zeros_like(mean)
    else:
        rest = 1 - site.precision * variance
        mean_without, variance_without = (mean - site.shift * variance) / rest, variance / rest
        log_chance, slope, curvature = _averaged_link(site.link, site.sign * mean_without, variance_without)
        narrowing = 1 - curvature * variance_without
        precision, shift = curvature / narrowing, (site.sign * slope + curvature * mean_without) / narrowing
        if weigh:
            posterior.log_weight[site.members] += log_chance
    added_precision, added_shift = precision - site.precision, shift - site.shift
    gain = pull / (1 + added_precision * variance)[:, None]
    posterior.mean[site.members] += gain * (added_shift - added_precision * mean)[:, None]
    covariance -= np.einsum("hp,hq->hpq", gain * added_precision[:, None], pull)
    posterior.covariance[site.members] = covariance
    site.precision, site.shift = precision, shift


def _averaged_link(link: Link, mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    """log E link(S) for S ~ N(mean, variance), its derivative in the mean, and minus its second one."""
    scales, weights = _logistic_as_probits() if link == "logistic" else (np.ones(1), np.ones(1))
    spread = np.sqrt(scales[:, None] ** 2 + variance)
    z = mean / spread
    terms = np.log(weights)[:, None] + log_ndtr(z)
    largest = terms.max(axis=0)
    log_chance = largest + np.log(np.exp(terms - largest).sum(axis=0))
    slopes = weights[:, None] * np.exp(-(z**2) / 2 - log_chance) / (np.sqrt(2 * np.pi) * spread)
    slope = slopes.sum(axis=0)
    return log_chance, slope, np.maximum(slope**2 + (slopes * z / spread).sum(axis=0), 0)


@cache
def _logistic_as_probits() -> tuple[Floats, Floats]:
    """Scales and weights of normal distribution functions whose sum is the logistic one, within 1e-4."""
    scales, grid = np.geomspace(1.0, 3.3, 4), np.linspace(-15, 15, 301)
    weights = nnls(ndtr(grid[:, None] / scales), expit(grid))[0]
    return scales, weights / weights.sum()
