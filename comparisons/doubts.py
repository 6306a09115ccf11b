"""Why a result is inconclusive: draws that can't earn a pass, and draws whose fail can't be trusted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammainc

from truepost.cases.validation import Array
from truepost.comparisons.advice import advice_for
from truepost.comparisons.draws.chains import MANY_CHAINS
from truepost.comparisons.phrases import percent, rounded_up
from truepost.comparisons.records import ParameterSummary
from truepost.comparisons.statistics.batch import MIN_DRAWS, BatchSummary
from truepost.comparisons.statistics.reference import BinnedMarginal, Reference
from truepost.comparisons.statistics.series import StatisticKind
from truepost.comparisons.statistics.significance import Tests

# Below these, the estimate of the Monte Carlo error is itself too rough to pass anything on.
MIN_EFFECTIVE_DRAWS = {StatisticKind.LOCATION: 200, StatisticKind.SPREAD: 100, StatisticKind.NORM: 50}
# Correct samples with an ESS of 1,000 often exceed the usual 1.01.
MAX_R_HAT = 1.05
# Stationary chains have an R-hat² of about 1 + 2·chains/ESS, so with more chains than this the limit is raised.
_USUAL_CHAINS = 8
# The usual limit for nested R-hat, and for the Pareto k of importance weights.
MAX_NESTED_R_HAT, MAX_PARETO_K = 1.01, 0.7
# Draws that could not have shown an error of this share in spread earn no pass.
MAX_SPREAD_MISSED = 1 / 3
# An sd this many times too large is in doubt, unless independent draws from a heavy tail might have given it.
MAX_SD_RATIO = 1.5
# The τ that draws with no chains may be hiding. NUTS's is seldom more, and Metropolis's repeats give it away.
HIDDEN_TAU = 10
# A sample that has missed its largest weights understates both its k and its error. So from this k, a fail must
# survive a variance that grows at this rate, to ten times at the limit. Both are set by simulation.
_SAFE_K, _PER_K = 0.25, 20
_EXPORT_CHAINS = (
    "Export the draws with their chains, in order: in R, posterior::as_draws_df(fit) or extract(fit, permuted ="
    " FALSE); in emcee, get_chain() without flat=True. If they are independent, give them the shape (1, draw)."
)
_MORE_DRAWS = "Run the chains for longer."
_WIDER_PROPOSAL = "Draw from a proposal that is wider, or has heavier tails."
_MORE_RUNS = "Give about 20 independent runs, each as one chain or one file."


@dataclass(frozen=True)
class Doubt:
    reason: str
    advice: str
    tests: Tests | None = None
    """In place of those that failed, where the doubt has a size."""


def doubt_of_a_fail(batch: BatchSummary, tests: Tests, finding: str) -> Doubt | None:
    if unknown := _unknown_error(batch):
        return unknown
    excuses = [
        (
            HIDDEN_TAU * batch.may_be_permuted,
            "The draws came with no chains, and hidden autocorrelation",
            _EXPORT_CHAINS,
        ),
        (
            1 + _PER_K * ((batch.pareto_k or 0) - _SAFE_K),
            "The weights are uneven, and rare large ones",
            _WIDER_PROPOSAL,
        ),
    ]
    for factor, cause, advice in excuses:
        if factor > 1 and (lenient := replace(tests, pooled=tests.pooled.inflated(factor))).p_value >= tests.level:
            return Doubt(f"{cause} could explain this: {finding}", advice, lenient)
    return None


def _unknown_error(batch: BatchSummary) -> Doubt | None:
    if batch.kept.independent_runs and batch.kept.chains.count == 1:
        return Doubt(
            "Particles and nested samples are not independent, so one run can't show its own error.", _MORE_RUNS
        )
    if batch.pareto_k is not None and batch.pareto_k > (limit := min(1 - 1 / math.log10(batch.size), MAX_PARETO_K)):
        return Doubt(
            f"The weights are too uneven to judge: their Pareto k is {batch.pareto_k:.2f}, which is over {limit:.2f}.",
            _WIDER_PROPOSAL,
        )
    return None


def scarcest(tests: Tests) -> tuple[float, str, float]:
    """The effective size that falls furthest short of enough: its share of enough, its label, itself."""
    return min(
        (
            float(tests.effective_sizes[at]) / fewest,
            tests.pooled.statistics[at].label or "the distance from the centre",
            float(tests.effective_sizes[at]),
        )
        for kind, fewest in MIN_EFFECTIVE_DRAWS.items()
        for at in tests.pooled.where(kind)
    )


def doubt(
    batch: BatchSummary, tests: Tests | None, parameters: dict[str, ParameterSummary], reference: Reference
) -> Doubt | None:
    """Why draws that did not fail can't pass either, and what to try."""
    if tests is None:
        return Doubt(
            f"Chains of fewer than {MIN_DRAWS} draws are too short to judge, unless there are {MANY_CHAINS}.",
            _MORE_DRAWS,
        )
    if batch.coarse:
        return Doubt(
            f"The draws of {batch.coarsest_label} are rounded too coarsely to judge: their floating point "
            "or printed digits can't resolve this posterior.",
            "Save the draws with more digits, or centre and rescale the data.",
        )
    if found := _unknown_error(batch) or _not_mixed(batch, parameters):
        return found
    for label, parameter in parameters.items():
        sd = parameter.estimates["sd"]
        if (
            sd.exact
            and sd.sampled
            and sd.sampled > MAX_SD_RATIO * sd.exact
            and _more_than_independent(batch.kept.resampled.columns[label], reference.marginals[label])
        ):
            return Doubt(
                f"A few far draws make the sd of {label} {sd.sampled / sd.exact:.2g} times too large. Its tail is "
                "heavy enough that one long visit could be chance.",
                "Run the chains for longer, and see whether such visits recur.",
            )
    for name, window in tests.pooled.windows:
        if window.slow_chain is not None and name.kind is StatisticKind.LOCATION:
            return Doubt(
                f"Chain {window.slow_chain + 1} hardly moves in {name.label}, while the others mix well.",
                "Compare that chain's step size and tuning with the others'.",
            )
    more = (
        _MORE_RUNS if batch.kept.independent_runs else _MORE_DRAWS if batch.kept.weights is None else "Take more draws."
    )
    share, label, size = scarcest(tests)
    if share < 1:
        return Doubt(
            f"Too few effective draws to judge: {size:.0f} for {label}, where {size / share:.0f} are needed.",
            more,
        )
    if (spread := tests.resolution(reference).spread) > MAX_SPREAD_MISSED:
        size_missed = percent(rounded_up(spread)) if spread < 10 else "over 1,000%"
        return Doubt(
            f"Too few effective draws to judge the spread: an error of {size_missed} could be missed.",
            more + " If HMC's draws hop from side to side, jitter its path length." * (more == _MORE_DRAWS),
        )
    return None


def _not_mixed(batch: BatchSummary, parameters: dict[str, ParameterSummary]) -> Doubt | None:
    chains, advice = batch.kept.chains, advice_for("unmixed", batch.kept.of_our_density)
    if batch.nested:
        r_hat, label = max(zip(batch.nested.values * batch.nested.beyond_chance, parameters, strict=True))
        reason = f"The chains have not forgotten their starts: nested R-hat is {r_hat:.3g} for {label}."
        return Doubt(reason, "Warm up for longer.") if r_hat > MAX_NESTED_R_HAT else None
    r_hat, label = max((parameter.r_hat or 0, label) for label, parameter in parameters.items())
    # The spread between runs or many chains is their error, whether or not each has mixed.
    between = chains.many or batch.kept.independent_runs
    if not between and r_hat**2 - 1 > (MAX_R_HAT**2 - 1) * max(chains.count / _USUAL_CHAINS, 1):
        return Doubt(f"The chains have not mixed: R-hat is {r_hat:.3g} for {label}.", advice)
    return None


def _more_than_independent(values: Array, binned: BinnedMarginal) -> bool:
    """Whether the furthest values are more numerous than as many independent draws would have."""
    furthest = values[np.argsort(-np.abs(values - binned.median))[:50]]
    tails = np.sort(np.minimum(binned.marginal.cdf(furthest), binned.marginal.sf(furthest)))
    return bool(gammainc(np.arange(1, len(tails) + 1), 2 * len(values) * tails).min() < 1e-4)
