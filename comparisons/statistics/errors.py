"""The Monte Carlo error of a mean, for any kind of draws: chains, superchains, runs of particles, and weights."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import fdtrc, ndtri, stdtrit

from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import MANY_CHAINS, Chains
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.statistics.autocorrelation import (
    MAX_BLOCKS,
    autocorrelation_times,
    indicator_times,
    times_between_runs,
)
from truepost.comparisons.statistics.reference import BIN_SCORES, EDGE_PROBABILITIES

# Chains that have forgotten their starts are taken to remember them once in so many samples.
_NESTED_LEVEL = 1e-3
# With fewer weights than this, their tail can't be fitted.
_MIN_WEIGHTS = 30
# In standard errors. Successive steps are a little correlated, so independent chains reach it once in a million.
_DEPENDENT = 6
_SCORES_COMPARED, _MIN_STEPS = 16, 8


@dataclass(frozen=True)
class NestedRHat:
    """Margossian and others, "Nested R̂: assessing the convergence of MCMC when running many short chains"."""

    values: Array
    """For each label, the larger of its marginal score's and that score's size's."""
    beyond_chance: Array
    """Whether its superchains differ by more than their chains' own spread explains."""

    @classmethod
    def of(cls, scores: Array, draws: Draws) -> "NestedRHat":
        """ArviZ's needs four draws in each chain, and groups of one size."""
        assert draws.superchains is not None
        chains, groups, sizes = draws.chains, draws.superchains, np.bincount(draws.superchains)
        values, p_values = [], []
        for series in (row for own in scores for row in (own, np.abs(own))):
            means = np.add.reduceat(series, chains.starts) / chains.lengths
            within = ((series - np.repeat(means, chains.lengths)) ** 2).sum() / max(chains.size - chains.count, 1)
            centres = np.bincount(groups, means) / sizes
            df = len(sizes) - 1, chains.count - len(sizes)
            among = ((means - centres[groups]) ** 2).sum() / df[1] + 1e-20
            values.append(np.sqrt(1 + centres.var(ddof=1) / (among + within)))
            p_values.append(fdtrc(*df, sizes @ (centres - means.mean()) ** 2 / df[0] / among))
        least = np.reshape(p_values, (-1, 2)).min(axis=1)
        return cls(np.reshape(values, (-1, 2)).max(axis=1), least < _NESTED_LEVEL / len(p_values))


@dataclass(frozen=True)
class Errors:
    draws: Draws
    nested: NestedRHat | None = None

    @cached_property
    def between_chains(self) -> bool:
        return self.draws.chains.many or (self.draws.independent_runs and self.draws.chains.count > 1)

    def mean(self, series: Array) -> Array:
        weights = self.draws.weights
        return np.asarray(series.mean(axis=-1) if weights is None else series @ weights / len(weights))

    def variance(self, series: Array) -> Array:
        return self.mean((series - self.mean(series)[..., None]) ** 2)

    def times(self, series: Array, exact: Array, blocks: int = MAX_BLOCKS) -> tuple[Array, Array]:
        """For each row, τ = N·Var(mean)/Var(row), and its degrees of freedom. `exact` is Var(row), or 0 if unknown."""
        if (weights := self.draws.weights) is None:
            return self._of_terms(series, blocks)
        # A self-normalised mean errs by the mean of these terms (Owen, "Monte Carlo theory", section 9.2).
        terms = weights * (series - self.mean(series)[:, None])
        (tau, df), seen = self._of_terms(terms, blocks), self.variance(series)
        # Variance that the draws lack may lie where weights are large and draws are rare, so it gets the largest.
        lacking = np.maximum(exact - seen, 0)
        with np.errstate(all="ignore"):
            found = (tau * (terms**2).mean(axis=1) + np.maximum(tau, 1) * lacking * weights.max()) / np.where(
                exact, exact, seen
            )
        return np.nan_to_num(found, nan=self.draws.size), df

    def _of_terms(self, series: Array, blocks: int) -> tuple[Array, Array]:
        chains, groups = self.draws.chains, self.draws.superchains
        tau, df = (
            times_between_runs(series, chains) if self.between_chains else autocorrelation_times(series, chains, blocks)
        )
        if self.nested is None or groups is None:
            return tau, df
        coarser, fewer = times_between_runs(series, chains, groups)
        # A few superchains give too rough an error to go by, unless they are known to differ.
        return np.maximum(tau, coarser), fewer if self.nested.beyond_chance.any() or fewer[0] >= MANY_CHAINS else df

    def below_edges(self, bins: Array) -> tuple[Array, Array]:
        """How many draws, by weight, fall below each bin edge, and τ of that."""
        weights, chains, bin_count = self.draws.weights, self.draws.chains, len(BIN_SCORES)
        below = np.bincount(bins, weights, bin_count).cumsum()[:-1]
        tau = indicator_times(bins, bin_count, chains, self.between_chains, weights)
        if weights is None:
            return below, tau
        # A draw in a tail has that tail's typical weight. One more, of the largest weight, may have been missed.
        squares, largest = np.bincount(bins, weights**2, bin_count).cumsum(), weights.max()
        sides = np.array([[below, squares[:-1]], [chains.size - below, squares[-1] - squares[:-1]]])
        lower, upper = (sides[:, 1] + largest**2) / (sides[:, 0] + largest)
        # The batches' own estimate is rough, so dependence between draws is also taken from the scores' τ.
        m = BIN_SCORES[bins]
        slowness = self._of_terms(weights * np.stack([m - self.mean(m), np.abs(m) - self.mean(np.abs(m))]), MAX_BLOCKS)[
            0
        ]
        return below, np.maximum(
            tau, max(slowness.max(), 1) * ((1 - EDGE_PROBABILITIES) * lower + EDGE_PROBABILITIES * upper)
        )


def hidden_between_chains(scores: Array, errors: Errors) -> float:
    """The factor by which chains that depend on each other raise the variance of a mean, or 1.

    An ensemble sampler may shuffle its walkers at each step. Each chain then seems to forget at once, while their
    sum does not. That shows as steps of different chains that cancel, which independent chains' never do.
    """
    draws, factor = errors.draws, 1.0
    if draws.independent_runs or draws.weights is not None:
        return factor
    scores = scores[:: 1 + len(scores) // _SCORES_COMPARED]
    series = np.vstack([scores, scores**2])
    chains = draws.chains.rectangle(series)
    if chains.shape[1] < 2 or chains.shape[2] < _MIN_STEPS:
        return factor
    steps = np.diff(chains[: len(scores)])
    products = (steps.sum(axis=1) ** 2 - np.einsum("sct,sct->st", steps, steps)).sum(axis=0)
    if not abs(products.mean()) * np.sqrt(len(products)) > _DEPENDENT * products.std():
        return factor
    tau, df = autocorrelation_times(sums := chains.sum(axis=1), Chains.of_shape(1, chains.shape[2]))
    ratios = tau * sums.var(axis=1) / np.maximum(chains.shape[1] * series.var(axis=1), 1e-300)
    # That τ comes from one series, so it is widened as Student's t widens the normal.
    ratios *= (stdtrit(np.maximum(df, 4), 1e-4) / ndtri(1e-4)) ** 2 / errors.times(series, np.zeros(len(series)))[0]
    return float(ratios.max(initial=factor))


def bias_of_runs(draws: Draws) -> float:
    """The factor on a variance that covers the bias of normalising each run's weights by themselves.

    That bias is up to about 2/n sd for an effective size n in each, and more runs don't lessen it.
    """
    if draws.weights is None or not draws.independent_runs:
        return 1.0
    return float(1 + 4 * draws.chains.count**2 * (draws.weights @ draws.weights) / draws.size**2)


def pareto_k(weights: Array) -> float | None:
    """The shape of the weights' tail (Vehtari and others, "Pareto smoothed importance sampling"), if it has one."""
    if len(weights) < _MIN_WEIGHTS:
        return None
    # The fit is for a continuous tail, so ties are spread over the gap to the next weight.
    distinct, which = np.unique(weights, return_inverse=True)
    counts = np.bincount(which)
    # A largest weight that many draws have, and that is still small, is a bound.
    if counts[-1] >= _MIN_WEIGHTS and distinct[-1] < 0.01 * len(weights):
        return None
    gaps = np.maximum(np.diff(distinct, prepend=0) * (counts > 1), 1e-9 * distinct)
    spread = weights - gaps[which] * np.random.default_rng(0).random(len(weights))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return float(np.nan_to_num(array_stats.pareto_khat(spread[None], r_eff=1, tail="right"), nan=np.inf))
