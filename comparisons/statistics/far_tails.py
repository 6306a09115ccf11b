"""The most extreme draws, which binned and clipped scores can't tell from merely large ones.

Draws beyond a tail of mass p number N·p on average, whatever their autocorrelation. They come in visits,
which are no more numerous, and far enough apart to be a Poisson process.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, ndtr

from truepost.cases.validation import Array
from truepost.comparisons.checks.validity import Finding
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.phrases import two_digits
from truepost.comparisons.statistics.normal_scores import Scores
from truepost.comparisons.statistics.reference import Reference

# So many of the furthest visits are tested. More than that show in the ECDF.
MAX_VISITS = 8
# Beyond the first a score is in a far tail, and within the second it is back in the bulk.
_FAR, _BULK = 3.5, 1.0
# Visits closer together than so many autocorrelation times may have one cause.
_TIMES_APART = 10
# The exact side knows no smaller tail probability.
MIN_TAIL = 1e-15


@dataclass(frozen=True)
class Visits:
    """The furthest visits to either tail of one parameter, the furthest first."""

    label: str
    conditional: bool
    """Whether the tails are those of the parameter given the others."""
    tails: Array
    """The exact mass beyond each visit's peak."""
    peaks: Array
    """The value there or, given the others, the score."""
    at_start: bool
    """Whether the furthest of them all lie within the first fiftieth of their chains."""

    def pooled_with(self, other: "Visits") -> "Visits":
        tails, peaks = np.append(self.tails, other.tails), np.append(self.peaks, other.peaks)
        furthest = np.argsort(tails, kind="stable")[:MAX_VISITS]
        leading = self if self.tails.min(initial=1) <= other.tails.min(initial=1) else other
        return Visits(self.label, self.conditional, tails[furthest], peaks[furthest], leading.at_start)

    def p_values(self, draws: int) -> Array:
        """For each k, the chance that a correct sample holds k visits as far out as the k-th."""
        return np.asarray(gammainc(np.arange(1, len(self.tails) + 1), 2 * draws * self.tails))

    def finding(self, draws: int, reference: Reference) -> Finding:
        binned, last = reference.marginals[self.label], int(np.argmin(self.p_values(draws)))
        if self.conditional:
            distance = abs(self.peaks[0])
            reach = f"Given the others, {self.label} reaches {two_digits(distance)} conditional sd from its centre"
        else:
            distance = abs(self.peaks[0] - binned.median) / binned.unit
            reach = f"{self.label} reaches {self.peaks[0]:.6g}, {two_digits(distance)} sd from the exact median"
        mass = "no mass to speak of" if self.tails[last] <= MIN_TAIL else f"only {self.tails[last]:.1g} of its mass"
        visits = f". On {last + 1} separate visits it goes" if last else ","
        start = " That is at the start of the chains: is warm-up left in?" if self.at_start else ""
        return Finding("warm-up" if start else "outlier", f"{reach}{visits} where the posterior has {mass}.{start}")


def far_visits(draws: Draws, scores: Scores, reference: Reference, tau: float) -> list[Visits]:
    """For each marginal and each conditional score. With an infinite `tau`, a chain makes one visit."""
    # Weighted draws are thinned by their weights, which leaves them no denser anywhere than the posterior.
    found, kept = [], 1 if draws.weights is None else draws.rng().random(draws.size) < draws.weights
    for label, marginal_scores in zip(scores.labels, scores.marginal, strict=True):
        marginal, values = reference.marginals[label].marginal, draws.columns[label]
        lowest, highest = _peaks(values, marginal_scores * kept, draws, tau)
        # A rounded value counts as the least extreme one that rounds to it.
        low, high = (
            x + side * (draws.spacings[label](x) / 2 + 4 * np.spacing(np.abs(x)))
            for side, x in ((1, values[lowest]), (-1, values[highest]))
        )
        tails = np.stack([marginal.cdf(low), marginal.sf(high)]) if low.size else np.empty((2, 0))
        found.append(_visits(label, False, values, np.stack([lowest, highest]), tails, draws))
    if scores.joint is not None:
        for row in reference.conditional:
            z = scores.joint[row]
            lowest, highest = _peaks(z, z * kept, draws, tau)
            # Rounding may have moved a score that was not set aside, though hardly by more than this.
            slack = 2.0 if scores.rounding_variance > 1e-12 else 0.0
            tails = ndtr(np.stack([z[lowest], -z[highest]]) + slack)
            found.append(_visits(reference.posterior.labels[row], True, z, np.stack([lowest, highest]), tails, draws))
    return found


def _peaks(values: Array, scores: Array, draws: Draws, tau: float) -> tuple[Array, Array]:
    """The positions of the lowest and of the highest value in each visit that may be among the furthest."""
    sizes = np.abs(scores)
    if not (far := np.flatnonzero(sizes > _FAR)).size:
        return far, far
    returned = np.diff(np.searchsorted(np.flatnonzero(sizes < _BULK), far)) > 0
    begins = np.append(True, (np.diff(draws.chains.of(far)) > 0) | (returned & (np.diff(far) > _TIMES_APART * tau)))
    ordered, firsts = far[np.lexsort([values[far], np.cumsum(begins)])], np.flatnonzero(begins)
    lowest, highest = ordered[firsts], ordered[np.append(firsts[1:], len(far)) - 1]
    contending = np.union1d(np.argsort(values[lowest])[:MAX_VISITS], np.argsort(-values[highest])[:MAX_VISITS])
    return lowest[contending], highest[contending]


def _visits(label: str, conditional: bool, values: Array, positions: Array, tails: Array, draws: Draws) -> Visits:
    side = np.argmin(tails, axis=0), np.arange(tails.shape[1])
    tails, positions = np.maximum(tails[side], MIN_TAIL), positions[side]
    furthest = np.argsort(tails, kind="stable")[:MAX_VISITS]
    leading = positions[tails <= 100 * tails.min(initial=1)]
    chain = draws.chains.of(leading)
    places = (leading - draws.chains.starts[chain]) / draws.chains.lengths[chain]
    return Visits(label, conditional, tails[furthest], values[positions[furthest]], bool((places < 0.02).all()))
