"""The table of exact against sampled values, with Monte Carlo errors and ArviZ's diagnostics."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.records import Estimate, ParameterSummary, finite
from truepost.comparisons.statistics.batch import BatchSummary
from truepost.comparisons.statistics.diagnostics import diagnostics
from truepost.comparisons.statistics.pooled import PooledStatistics
from truepost.comparisons.statistics.reference import QUANTILES, BinnedMarginal, Reference
from truepost.comparisons.statistics.series import Statistic, StatisticKind

_HEADLINE_STATISTICS = ("mean", "sd", "50%")
# Half of a large check is ArviZ's sorting, which releases the GIL. Each thread holds a few copies of a column.
MIN_DRAWS_FOR_THREADS, MAX_THREADS = 200_000, 4


def parameter_table(batch: BatchSummary, reference: Reference) -> dict[str, ParameterSummary]:
    """Means and sds are of all draws; quantiles and ArviZ's diagnostics are of the kept ones."""
    if batch.pooled is None:
        return {}
    columns, marginals = batch.kept.columns, [reference.marginals[label] for label in batch.kept.columns]
    # ArviZ's ESS has an absolute threshold, so it gets values of order 1.
    standardised = ((x - own.median) / own.unit for x, own in zip(columns.values(), marginals, strict=True))
    with ThreadPoolExecutor(MAX_THREADS) as pool:
        each = pool.map if batch.kept.size >= MIN_DRAWS_FOR_THREADS else map
        rectangles = map(batch.kept.chains.rectangle, standardised)
        # ArviZ's know nothing of weights.
        arviz = each(diagnostics, rectangles) if batch.kept.weights is None else repeat((None, None, None))
        table = {
            label: ParameterSummary(own.unit, _estimates(label, batch.kept, own, batch.pooled), *found)
            for label, own, found in zip(columns, marginals, arviz, strict=False)
        }
    nested = batch.nested.values if batch.nested else np.empty(0)
    return table | {label: replace(table[label], r_hat=float(own)) for label, own in zip(table, nested, strict=False)}


def largest_error(parameters: dict[str, ParameterSummary]) -> float | None:
    errors = (p.estimates[name].error for p in parameters.values() for name in _HEADLINE_STATISTICS)
    return max((abs(error) for error in errors if error is not None), default=None)


def _estimates(label: str, draws: Draws, binned: BinnedMarginal, pooled: PooledStatistics) -> dict[str, Estimate]:
    unit, values, first = binned.unit, draws.columns[label], pooled.places[Statistic(StatisticKind.LOCATION, label)]

    def estimate(exact: float, sampled: float, mcse: float) -> Estimate:
        exists = math.isfinite(exact)
        return Estimate(
            finite(exact), finite(sampled), finite(mcse) if exists else None, finite((sampled - exact) / unit)
        )

    location_time, spread_time, *value_times = pooled.tau[first : first + 4]
    mean, square = pooled.means[first + 2 : first + 4]
    mean_error, square_error = np.sqrt(pooled.value_variances[first // 4] * value_times / pooled.size)
    sd = math.sqrt(max(square - mean**2, 0))
    estimates = {
        "mean": estimate(binned.moments[0], binned.median + unit * mean, unit * mean_error),
        "sd": estimate(binned.moments[1], unit * sd, unit * square_error / (2 * sd) if sd else math.nan),
    }
    discrete = binned.marginal.discrete
    method: Any = "inverted_cdf" if discrete or draws.weights is not None else "linear"
    quantiles = np.quantile(values, QUANTILES, method=method, weights=draws.weights)
    for p, exact, density, sampled in zip(QUANTILES, *binned.quantiles, quantiles, strict=True):
        time = max(location_time, 1) if p == 0.5 else max(location_time, spread_time, 1)
        mcse = math.sqrt(p * (1 - p) * time / values.size) / density if density else math.nan
        # An integer's quantile jumps by a whole step at the least change, so it has no error to speak of.
        estimates[f"{100 * p:g}%"] = (
            Estimate(exact, sampled, None, None) if discrete else estimate(exact, sampled, mcse)
        )
    return estimates
