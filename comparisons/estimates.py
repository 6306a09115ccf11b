"""The table of exact against sampled values, with Monte Carlo errors and ArviZ's diagnostics."""

import math

import numpy as np
from arviz_stats.base import array_stats

from truepost.cases.arrays import Array
from truepost.comparisons.autocorrelation import autocorrelation_times
from truepost.comparisons.chains import Chains
from truepost.comparisons.evidence import Evidence
from truepost.comparisons.records import Efficiency, Estimate, Parameter, finite
from truepost.comparisons.tally import Sort, Statistic, Tally
from truepost.comparisons.yardstick import BIN_SCORES, QUANTILES, Gauge, Yardstick

_HEADLINE_STATISTICS = ("mean", "sd", "50%")


def parameter_table(evidence: Evidence, yardstick: Yardstick) -> dict[str, Parameter]:
    """Means and sds are of all draws; quantiles and ArviZ's diagnostics are of the kept ones."""
    if evidence.tally is None:
        return {}
    return {
        label: _parameter(label, values, evidence.kept.chains, yardstick.gauges[label], evidence.tally)
        for label, values in evidence.kept.columns.items()
    }


def largest_error(parameters: dict[str, Parameter]) -> float | None:
    errors = (p.estimates[name].error for p in parameters.values() for name in _HEADLINE_STATISTICS)
    return max((abs(error) for error in errors if error is not None), default=None)


def efficiency(evidence: Evidence, yardstick: Yardstick, parameters: dict[str, Parameter]) -> Efficiency | None:
    sizes = [parameter.ess_bulk for parameter in parameters.values() if parameter.ess_bulk]
    if not sizes:
        return None
    squared_errors, times, rng = [], [], evidence.kept.rng()
    for label, values in evidence.kept.columns.items():
        m = BIN_SCORES[yardstick.gauges[label].bins(evidence.kept.chains.rectangle(values), rng)]
        squared_errors += [m.mean(axis=1) ** 2, ((m * m).mean(axis=1) - 1) ** 2 / 2]
        times.append(autocorrelation_times(m, Chains.of_shape(1, m.shape[1]))[0])
    real_ess = len(times[0]) / max(float(np.mean(squared_errors)), 1e-300)
    return Efficiency(min(sizes), evidence.kept.size, real_ess, np.exp(-np.log(times).mean(axis=0)).tolist())


def _parameter(label: str, values: Array, chains: Chains, gauge: Gauge, tally: Tally) -> Parameter:
    unit, row = gauge.unit, tally.labels.index(label)

    def estimate(exact: float, sampled: float, mcse: float) -> Estimate:
        exists = math.isfinite(exact)
        return Estimate(
            finite(exact), finite(sampled), finite(mcse) if exists else None, finite((sampled - exact) / unit)
        )

    first = tally.statistics.index(Statistic(Sort.LOCATION, label))
    location_time, spread_time, *value_times = tally.times[first : first + 4]
    mean, square = tally.means[first + 2 : first + 4]
    mean_error, square_error = np.sqrt(tally.value_variances[row] * value_times / tally.size)
    sd = math.sqrt(max(square - mean**2, 0))
    estimates = {
        "mean": estimate(gauge.moments[0], gauge.median + unit * mean, unit * mean_error),
        "sd": estimate(gauge.moments[1], unit * sd, unit * square_error / (2 * sd) if sd else math.nan),
    }
    discrete = gauge.marginal.discrete
    quantiles = np.quantile(values, QUANTILES, method="inverted_cdf" if discrete else "linear")
    for p, exact, density, sampled in zip(QUANTILES, *gauge.quantiles, quantiles, strict=True):
        time = max(location_time, 1) if p == 0.5 else max(location_time, spread_time, 1)
        mcse = math.sqrt(p * (1 - p) * time / values.size) / density if density else math.nan
        # An integer's quantile jumps by a whole step at the least change, so it has no error to speak of.
        estimates[f"{100 * p:g}%"] = Estimate(exact, sampled, None, None) if discrete else estimate(exact, sampled, mcse)
    # ArviZ's ESS has an absolute threshold, so it gets values of order 1.
    standardised = chains.rectangle((values - gauge.median) / unit)
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(standardised) if len(standardised) > 1 else None
        bulk = array_stats.ess(standardised, method="bulk")
        tail = array_stats.ess(standardised, method="tail", prob=(0.05, 0.95))
    return Parameter(unit, estimates, finite(r_hat), finite(bulk), finite(tail))
