"""What the findings of a fail have in common, which says more of the bug than any one parameter does."""

import math

import numpy as np

from truepost.cases.validation import Array
from truepost.comparisons.checks.validity import Finding
from truepost.comparisons.phrases import percent, two_digits
from truepost.comparisons.statistics.batch import BatchSummary
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.series import DIRECTIONS, FOUND, Statistic, StatisticKind
from truepost.comparisons.statistics.significance import Tests

# In standard errors. These describe draws that have failed already, and decide no verdict.
_CLEAR = 4.0
# Errors count as alike if they differ by less than this share of their size, beyond their noise.
_ALIKE = 0.25
# Past this, scores saturate and no longer measure an error.
_MAX_ERROR = 1.0
_DENSITIES_COMPARED = 2000


def shared_by_all(tests: Tests, reference: Reference) -> list[Finding]:
    return _along_a_direction(tests) or _in_every_parameter(tests, reference)


def _in_every_parameter(tests: Tests, reference: Reference) -> list[Finding]:
    pooled, findings = tests.pooled, []
    marginals = [reference.marginals[label] for label in pooled.labels]
    if len(marginals) < 2 or any(own.marginal.discrete for own in marginals):
        return []
    located, spread = pooled.where(StatisticKind.LOCATION), pooled.where(StatisticKind.SPREAD)
    shift, stretch = np.array([own.sensitivities for own in marginals]).T
    means, sizes = pooled.means[located], tests.effective_sizes
    logs = np.log(np.maximum(pooled.means[spread] - means**2, 1e-12)) / 2
    # The parameters' errors are correlated, so only the tests themselves can say that something is there.
    failed = tests.adjusted < tests.level
    if failed[located].any() and (common := _common(means / shift, 1 / np.sqrt(sizes[located]) / shift)):
        way = "high" if common > 0 else "low"
        findings.append(Finding("location", f"Every parameter is about {two_digits(abs(common))} sd too {way}."))
    wrong = failed[pooled.where(StatisticKind.SPREAD, StatisticKind.NORM)].any()
    if wrong and (common := _common(logs / stretch, 1 / np.sqrt(2 * sizes[spread]) / stretch)):
        findings.append(Finding("spread", f"Every spread is about {_too(math.expm1(common))}."))
    return findings


def _common(errors: Array, noise: Array) -> float | None:
    """The size of errors that are all alike, and not 0."""
    common, count = float(np.average(errors, weights=noise**-2)), len(errors)
    scatter = (errors - common) ** 2 / (noise**2 + (_ALIKE * common) ** 2 / 4)
    alike = scatter.sum() < count + 3 * math.sqrt(2 * count) and scatter.max() < 8 + 2 * math.log(count)
    # Among few, each must show it by itself.
    each = count > 12 or (errors * np.sign(common) > 2 * noise).all()
    clear = _CLEAR / math.sqrt((noise**-2).sum()) < abs(common) < _MAX_ERROR
    return common if alike and each and clear else None


def _along_a_direction(tests: Tests) -> list[Finding]:
    """One that fails, and is not merely as wrong as the parameters are. If it alone fails, it is named in any case."""
    pooled, failed, findings = tests.pooled, tests.adjusted < tests.level, []
    shifts, spreads = (pooled.where(kind) for kind in (StatisticKind.LOCATION, StatisticKind.SPREAD))
    directed = pooled.where(*DIRECTIONS["widest"], *DIRECTIONS["narrowest"], *FOUND)
    # A wrong parameter moves any direction that it is part of.
    worst = max(
        np.abs(pooled.means[shifts][failed[shifts]]).max(initial=0),
        np.abs(np.sqrt(pooled.means[spreads][failed[spreads]]) - 1).max(initial=0),
    )
    least = max(1.2 * worst, 2 * abs(math.sqrt(pooled.means[spreads].mean()) - 1)) * np.delete(failed, directed).any()
    for name, kinds in DIRECTIONS.items():
        if (at := pooled.places.get(Statistic(kinds[0]))) is None or not failed[at : at + 2].any():
            continue
        mean, square = pooled.means[at : at + 2]
        stretch = math.sqrt(max(square - mean**2, 0)) - 1
        shifted = failed[at] and (abs(mean) > abs(stretch) or not failed[at + 1])
        if abs(mean if shifted else stretch) > least:
            fault = f"{two_digits(abs(mean))} sd off" if shifted else _too(stretch)
            findings.append(
                Finding("direction", f"The error lies along the {name} direction, where the draws are {fault}.")
            )
    for at in pooled.where(*FOUND) if not findings else ():
        if failed[at] and abs(stretch := math.sqrt(pooled.means[at]) - 1) > least:
            fault = f"the draws are at least {_too(stretch)} about the exact centre"
            return [Finding("direction", f"The error lies along one direction, in which {fault}.")]
    return findings


def _too(stretch: float) -> str:
    return f"{percent(abs(stretch))} too {'wide' if stretch > 0 else 'narrow'}"


def log_density(batch: BatchSummary, tests: Tests, reference: Reference) -> list[Finding]:
    """Its mean over the draws, against that over exact ones."""
    posterior, columns = reference.posterior, batch.kept.resampled.columns
    if (at := tests.pooled.places.get(Statistic(StatisticKind.NORM))) is None:
        return []
    some = {label: columns[label][:: 1 + batch.kept.size // (2 * _DENSITIES_COMPARED)] for label in posterior.labels}
    with np.errstate(all="ignore"):
        found = posterior.logpdf(posterior.by_name(some))
        exact = posterior.logpdf(posterior.sample(_DENSITIES_COMPARED, seed=0))
        gap, size = float(found.mean() - exact.mean()), min(len(found), tests.effective_sizes[at])
        if not _CLEAR * math.sqrt(found.var() / size + exact.var() / len(exact)) < abs(gap) < math.inf:
            return []
    way, where = ("high", "keep too near the mode") if gap > 0 else ("low", "stray too far from the mode")
    return [Finding("density", f"The log density of the draws is too {way}, by {two_digits(abs(gap))}: they {where}.")]
