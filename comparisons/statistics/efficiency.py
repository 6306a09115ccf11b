"""What draws were worth against the exact answer, and what they cost."""

from dataclasses import replace

import numpy as np

from truepost.cases.io.draws.names import GRADIENTS
from truepost.cases.validation import Array
from truepost.comparisons.draws.chains import Chains
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.records import LOW_ERROR, Efficiency, ParameterSummary
from truepost.comparisons.statistics.autocorrelation import autocorrelation_times
from truepost.comparisons.statistics.batch import MIN_DRAWS, BatchSummary
from truepost.comparisons.statistics.reference import BIN_SCORES, Reference
from truepost.comparisons.statistics.series import StatisticKind

# More groups would give a steadier real ESS, but hide a bias that all chains share.
_GROUPS = 32
# The error is followed in so many chains, at lengths that differ by 4% or less in a chain of up to 25,000.
_CHAINS_FOLLOWED, _LENGTHS = 128, 256


def efficiency(batch: BatchSummary, reference: Reference, parameters: dict[str, ParameterSummary]) -> Efficiency | None:
    if batch.pooled is None:
        return None
    draws, rng = batch.kept, batch.kept.rng()
    groups, weights = draws.chains.merged(_GROUPS), draws.weights_or_ones
    totals, squared_errors, times, curve = np.add.reduceat(weights, groups.starts), [], [], _ErrorCurve(draws)
    for label, values in draws.columns.items():
        binned = reference.marginals[label]
        m = BIN_SCORES[binned.bins(values, rng)]
        terms = np.stack([m, (m * m - 1) / 2**0.5])
        means = np.add.reduceat(terms * weights, groups.starts, axis=1) / totals
        squared_errors.append((means**2 * groups.lengths).mean())
        if (chains := draws.chains.rectangle(m)[:_GROUPS]).shape[1] >= MIN_DRAWS and draws.weights is None:
            times.append(autocorrelation_times(chains, Chains.of_shape(1, chains.shape[1]))[0])
        curve.add(terms[1] if (squares := binned.standardised_square(values)) is None else squares)
    sizes = [own.ess_bulk for own in parameters.values() if own.ess_bulk]
    found = Efficiency(
        min(sizes) if sizes else draws.size / float(batch.pooled.tau[batch.pooled.where(StatisticKind.LOCATION)].max()),
        draws.size,
        draws.size / max(float(np.mean(squared_errors)), 1e-300),
        np.exp(-np.log(times).mean(axis=0)).tolist() if times else [],
    )
    return curve.added_to(found)


class _ErrorCurve:
    """As in sampler-benchmarks: (mean of x² − E x²)²/Var x², for the worst x, in the median chain."""

    def __init__(self, draws: Draws) -> None:
        self.draws, self.worst = draws, np.zeros(())
        self.taken = draws.chains.rectangle(np.arange(draws.size))[:_CHAINS_FOLLOWED]
        self.lengths = np.unique(np.geomspace(1, self.taken.shape[1], _LENGTHS).round().astype(int))

    def add(self, standardised: Array) -> None:
        means = standardised[self.taken].cumsum(axis=1)[:, self.lengths - 1] / self.lengths
        self.worst = np.maximum(self.worst, np.minimum(np.abs(means), 1e50) ** 2)

    def added_to(self, found: Efficiency) -> Efficiency:
        counts = self.draws.stats.get(GRADIENTS)
        found = replace(found, gradients=None if counts is None else float(counts.sum()))
        if self.draws.weights is not None or self.draws.independent_runs:
            return found
        errors = np.median(self.worst, axis=0)
        low = self.lengths[np.maximum.accumulate(errors[::-1])[::-1] < LOW_ERROR]
        needed = float(low[0] * counts.mean()) if low.size and counts is not None else None
        # A figure needs fewer points.
        shown = np.unique([*range(0, len(errors), 4), len(errors) - 1])
        return replace(
            found, gradients_to_low_error=needed, lengths=self.lengths[shown].tolist(), errors=errors[shown].tolist()
        )
