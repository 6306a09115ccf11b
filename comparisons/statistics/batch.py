"""Everything that one or more batches of draws have shown."""

from dataclasses import dataclass, replace

import numpy as np

from truepost.cases.errors import DataError
from truepost.comparisons.checks import copies, validity
from truepost.comparisons.checks.validity import Finding
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.statistics.autocorrelation import order_shows
from truepost.comparisons.statistics.errors import Errors, NestedRHat, bias_of_runs, hidden_between_chains, pareto_k
from truepost.comparisons.statistics.far_tails import MIN_TAIL, Visits, far_visits
from truepost.comparisons.statistics.normal_scores import score
from truepost.comparisons.statistics.pooled import PooledStatistics, pooled_statistics
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.series import StatisticKind

# Shorter chains show no autocorrelation time, so it takes many of them.
MIN_DRAWS = 16
# Later batches count in the verdict but are not kept once this many values are.
MAX_VALUES_KEPT = 1_000_000
# Rounding is too coarse when it moves a variance by this share of its Monte Carlo error.
MAX_ROUNDING_BIAS = 0.25
# The chance that a correct sample holds a draw called impossible, whatever its autocorrelation.
IMPOSSIBLE_LEVEL = 1e-9


@dataclass(frozen=True)
class BatchSummary:
    kept: Draws
    size: int
    defects: list[Finding]
    pooled: PooledStatistics | None = None
    rounding_variance: float = 0.0
    coarsest_label: str = ""
    divergences: int | None = None
    repeats: float = 1.0
    may_be_permuted: bool = False
    together: float = 1.0
    """How much dependence between the chains adds to a variance."""
    nested: NestedRHat | None = None
    pareto_k: float | None = None

    @property
    def coarse(self) -> bool:
        return _too_coarse(self.rounding_variance, self.size)

    def pooled_with(self, other: "BatchSummary") -> "BatchSummary":
        """A batch with no statistics, being too short or invalid, adds only its defects."""
        if self.pooled is None or other.pooled is None:
            return replace(self, defects=self.defects + other.defects)
        if self.pooled.statistics[: self.pooled.shared] != other.pooled.statistics[: other.pooled.shared]:
            raise DataError("The sampler gave draws of other parameters when it was called again.")
        size = self.size + other.size
        fits = size * len(self.kept.columns) <= MAX_VALUES_KEPT and self.kept.chains.count == other.kept.chains.count
        return replace(
            self,
            kept=self.kept.followed_by(other.kept) if fits else self.kept,
            size=size,
            defects=self.defects + other.defects,
            pooled=self.pooled.pooled_with(other.pooled),
            rounding_variance=(self.size * self.rounding_variance + other.size * other.rounding_variance) / size,
            divergences=None if self.divergences is None else self.divergences + (other.divergences or 0),
            pareto_k=max((own.pareto_k for own in (self, other) if own.pareto_k is not None), default=None),
        )


def examine(draws: Draws, reference: Reference) -> BatchSummary:
    divergences = int(draws.stats["diverging"].sum()) if "diverging" in draws.stats else None
    continuous = [label for label in draws.columns if not reference.marginals[label].marginal.discrete]
    found = validity.invalid_values(draws, reference)
    # An integer outside its support has no score.
    if any(finding.kind == "invalid" for finding in found) or (found and len(continuous) < len(draws.columns)):
        return BatchSummary(draws, draws.size, found, divergences=divergences)
    scores = score(draws, reference)
    coarse = _too_coarse(scores.rounding_variance, draws.size)
    if draws.chains.longest < MIN_DRAWS and not draws.chains.many:
        found = found or _impossible(far_visits(draws, scores, reference, np.inf), draws.size, coarse, reference)
        return BatchSummary(draws, draws.size, found, divergences=divergences)
    nested = None if draws.superchains is None else NestedRHat.of(scores.marginal, draws)
    counted = pooled_statistics(errors := Errors(draws, nested), scores, reference)
    found = found or _impossible(counted.visits, draws.size, coarse, reference)
    # Coarsely rounded chains meet by chance, so only their longer shared stretches show a copy.
    # So do runs that are sorted, as nested sampling's are.
    by_chance = coarse or draws.independent_runs or not continuous
    in_step = [] if by_chance else copies.chains_in_step(draws.chains.rectangle(scores.smooth))
    stalled = [] if draws.independent_runs else validity.stalls(draws, scores.bins, reference, coarse)
    twins = [] if coarse or stalled or in_step else copies.identical_chains(draws, continuous)
    found = (stalled or in_step or twins or copies.shared_stretches(draws, continuous)) + found
    found = found or ([] if draws.independent_runs else validity.atoms(draws, continuous, reference))
    found = found or validity.skipped_integers(draws, reference)
    # Rounded draws repeat by chance, as often as their steps allow, and runs' errors hold their copies.
    chance = draws.size * np.sqrt(scores.rounding_variance) ** min(len(continuous), 2)
    repeats = (
        copies.repetition(draws, continuous) if chance < 0.05 and not draws.independent_runs and not found else 1.0
    )
    together = 1.0 if found else hidden_between_chains(scores.marginal, errors)
    return BatchSummary(
        draws,
        draws.size,
        found,
        # Shuffled walkers that stand still look like repeats, which is the same loss.
        counted.inflated(max(repeats, together) * bias_of_runs(draws) * _hidden_by_randomising(counted, continuous)),
        scores.rounding_variance,
        scores.coarsest_label,
        divergences,
        repeats,
        may_be_permuted=not (draws.chains_known or order_shows(scores.marginal)),
        together=together,
        nested=nested,
        pareto_k=None if draws.weights is None else pareto_k(draws.weights),
    )


def _hidden_by_randomising(pooled: PooledStatistics, continuous: list[str]) -> float:
    """A rare integer's score is mostly fresh noise, which hides how long the integer itself stays put."""
    ratios = pooled.tau[pooled.where(StatisticKind.VALUE)] / pooled.tau[pooled.where(StatisticKind.LOCATION)]
    return float(np.nanmax(ratios[~np.isin(pooled.labels, continuous)], initial=1))


def _impossible(visits: list[Visits], size: int, coarse: bool, reference: Reference) -> list[Finding]:
    """Draws so far out that no sample of this size would hold one."""
    least = max(IMPOSSIBLE_LEVEL / (2 * size * len(visits)), MIN_TAIL)
    far = [own for own in visits if own.tails.min(initial=1) <= least and not (coarse and own.conditional)]
    return [own.finding(size, reference) for own in [own for own in far if not own.conditional] or far[:1]]


def _too_coarse(rounding_variance: float, size: int) -> bool:
    return bool(rounding_variance > MAX_ROUNDING_BIAS * np.sqrt(2 / size))
