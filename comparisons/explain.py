"""Says what is wrong with draws that failed, and how large it is."""

import math

import numpy as np

from truepost.analytic.distributions.hdi import scan, valleys
from truepost.cases.validation import Array
from truepost.comparisons.checks.validity import Finding
from truepost.comparisons.draws.chains import chain_names
from truepost.comparisons.patterns import log_density, shared_by_all
from truepost.comparisons.phrases import percent, told_apart, two_digits
from truepost.comparisons.records import ParameterSummary
from truepost.comparisons.statistics.batch import BatchSummary
from truepost.comparisons.statistics.reference import EDGE_PROBABILITIES, BinnedMarginal, Reference
from truepost.comparisons.statistics.series import DIRECTIONS, FOUND, Statistic, StatisticKind
from truepost.comparisons.statistics.significance import Tests, variance_deviation

# In draws that fail, an empty tail that should hold this many is worth naming, even if a stuck chain
# leaves too few effective draws for it to be what failed them.
_PLAIN_ABSENCE = 500
# The rest are tuning choices, which pick the words for a fail. Looser ones name a cause more often, and more
# often the wrong one.
# An error in the scores' mean or mean square beyond this is gross: it distorts the other statistics too.
_GROSS_ERROR = 0.5
# Beside a gross shift, a smaller error in spread is not worth naming.
_MIN_SPREAD_ERROR = 0.2
# Two modes are separate if the density between them falls below this share of both peaks.
_VALLEY_DEPTH = 0.5
# A mode, and a tail, count as missed with less than this share of the draws that they should hold.
_MISSED_MODE, _MISSED_TAIL = 0.8, 0.25
# A tail is about right with this share of its draws, a factor of 1.45 either way. Draws that are too narrow
# lack both tails, and shifted ones crowd the other.
_INTACT_TAIL = (0.7, 1.45)
# The rule of three: a region that should hold 3 independent draws is empty with probability e⁻³ = 5%.
_MIN_EXPECTED = 3
# Below this, p-values are too far out in their approximations to be ranked.
_MIN_P_VALUE = 1e-30
MAX_REASONS = 4
_SYMPTOMS = "location", "spread", "shape", "dependence", "norm"
# Of many parameters that fail, only the worst are looked into.
_MAX_DESCRIBED = 50


def explain(
    batch: BatchSummary, tests: Tests | None, reference: Reference, parameters: dict[str, ParameterSummary]
) -> list[Finding]:
    """The findings, with the one most likely to be the cause first, and then what they share."""
    findings = _findings(batch, tests, reference, parameters)
    if tests is None or batch.coarse or (findings and findings[0].kind not in _SYMPTOMS):
        return findings[:MAX_REASONS]
    shared, height = shared_by_all(tests, reference), log_density(batch, tests, reference)
    # The joint statistics say no more than these.
    findings = shared + [own for own in findings if not (shared and own.kind == "norm")]
    return findings[: MAX_REASONS - len(height)] + height


def _findings(
    batch: BatchSummary, tests: Tests | None, reference: Reference, parameters: dict[str, ParameterSummary]
) -> list[Finding]:
    outliers = [finding for finding in batch.defects if finding.kind in ("outlier", "warm-up")]
    others = [finding for finding in batch.defects if finding not in outliers]
    if tests is None or any(finding.kind in ("copied", "frozen") for finding in others):
        return others + outliers
    failed = [own for own, p in zip(tests.pooled.visits, tests.visit_adjusted, strict=True) if p < tests.level]
    if failed:
        furthest = min(failed, key=lambda own: (own.conditional, own.tails[0]))
        outliers = [furthest.finding(tests.pooled.size, reference)]
    described, columns = [], batch.kept.resampled.columns
    marginals = [
        _Marginal(label, row, columns[label], reference.marginals[label], parameters[label], tests)
        for row, label in enumerate(tests.pooled.labels)
    ]
    for marginal in sorted(marginals, key=lambda own: (own.p_value, -own.size))[:_MAX_DESCRIBED]:
        if marginal.p_value < tests.level:
            described.append((marginal.p_value, -marginal.size, marginal.findings()))
        elif not batch.coarse and batch.kept.weights is None and (unvisited := marginal.unvisited_tail(_PLAIN_ABSENCE)):
            described.append((1, 0, unvisited))
    whole = [finding for *_, own in sorted(described, key=lambda entry: entry[:2]) for finding in own]
    # A missed mode or tail is the cause of whatever else shows, and a stall or a stray chain its symptom.
    missed = [finding for finding in whole if finding.kind in ("mode", "tail")]
    stalled = [finding for finding in others if finding.kind == "stall"]
    local = stalled or _window(tests, batch.kept.chains.count)
    findings = [finding for finding in others if finding not in stalled] + missed + local
    findings += [finding for finding in whole if finding not in missed]
    if not whole:
        return findings + outliers or _dependence(tests, tests.level, "No parameter fails by itself, but their")
    if outliers and outliers[0].kind == "warm-up" and not local:
        return outliers + findings
    # A wrong marginal moves the joint statistics too, so they are named only where their p-value is far smaller:
    # cubing a small p-value asks for about √3 times as many standard errors, and 1e-6 adds a margin.
    if all(-entry[1] < _GROSS_ERROR for entry in described) and len(findings) == len(whole):
        findings += _dependence(tests, 1e-6 * min(entry[0] for entry in described) ** 3, "The parameters'")
    return findings


class _Marginal:
    """What is wrong with one parameter by itself."""

    def __init__(
        self, label: str, row: int, values: Array, binned: BinnedMarginal, parameter: ParameterSummary, tests: Tests
    ) -> None:
        self.label, self.row, self.values, self.binned = label, row, values, binned
        self.estimates, self.tests = parameter.estimates, tests
        self.at = tests.pooled.places[Statistic(StatisticKind.LOCATION, label)]
        self.location, square = tests.pooled.means[self.at : self.at + 2]
        self.variance = max(square - self.location**2, 0)
        self.size = abs(self.location) + abs(square - 1)
        self.p_value = min(tests.adjusted[self.at : self.at + 2].min(), tests.edge_adjusted[row].min())
        self.shares = tests.pooled.below[row] / tests.pooled.size

    def findings(self) -> list[Finding]:
        if self.binned.marginal.discrete:
            return [finding for _, finding in self._shift() + self._spread()] + self._frequency()
        tail = self._missed_tail()
        # A missing tail narrows the spread, which then tells nothing more.
        moments = sorted(self._shift() + ([] if tail else self._spread()), key=lambda pair: -pair[0])
        return self._modes() or tail + [finding for _, finding in moments] or self._shape()

    def _shift(self) -> list[tuple[float, Finding]]:
        """Told by the table's mean or median. If neither agrees with the scores, it is the shape that is wrong."""
        name = next((name for name in ("mean", "50%") if (self.estimates[name].error or 0) * self.location > 0), None)
        if self.tests.adjusted[self.at] >= self.tests.level or name is None:
            return []
        estimate = self.estimates[name]
        if name == "50%" and (self.estimates["mean"].error or 0) * self.location < 0:
            return []
        sampled, exact = told_apart(estimate.sampled, estimate.exact)
        sentence = (
            f"{self.label} is {two_digits(abs(estimate.error or 0))} sd too {'high' if self.location > 0 else 'low'}: "
            f"its {'median' if name == '50%' else name} is {sampled}, and should be {exact}."
        )
        return [(abs(self.location), Finding("location", sentence))]

    def _spread(self) -> list[tuple[float, Finding]]:
        """Told by the table's sd or, where there is none, its quantiles."""
        at = self.at + 1
        deviation = variance_deviation(np.array(self.variance), self.tests.effective_sizes[at])
        sd, low, high = (self.estimates[name] for name in ("sd", "5%", "95%"))
        name, sampled, exact = "sd", sd.sampled or 0, sd.exact or 0
        if not exact:
            name = "range from 5% to 95%"
            sampled, exact = (high.sampled or 0) - (low.sampled or 0), (high.exact or 0) - (low.exact or 0)
        if abs(deviation) < self.tests.threshold(at) or not exact:
            return []
        error = sampled / exact - 1
        # A shift also changes the scores' spread, and far out they saturate: then only the values count.
        if abs(error) < _MIN_SPREAD_ERROR if abs(self.location) > _GROSS_ERROR else error * (self.variance - 1) <= 0:
            return []
        sentence = "The spread of {} is {} too {}: its {} is {}, and should be {}.".format(
            self.label, percent(abs(error)), "wide" if error > 0 else "narrow", name, *told_apart(sampled, exact)
        )
        return [(min(abs(error), 1), Finding("spread", sentence))]

    def _frequency(self) -> list[Finding]:
        """The integer whose share of the draws is furthest from its probability."""
        distinct, counts = np.unique(np.append(self.values, np.unique(self.binned.edges)), return_counts=True)
        seen, exact = (
            (counts - np.isin(distinct, self.binned.edges)) / self.values.size,
            self.binned.marginal.pdf(distinct),
        )
        at = int(np.argmax(np.abs(np.sqrt(seen) - np.sqrt(exact))))
        shares = told_apart(100 * seen[at], 100 * exact[at])
        return [
            Finding(
                "shape",
                f"{self.label} is {distinct[at]:g} in {shares[0]}% of the draws, and should be in {shares[1]}%.",
            )
        ]

    def _modes(self) -> list[Finding]:
        points, density = scan(self.binned.marginal)
        cuts = valleys(density, depth=_VALLEY_DEPTH)
        masses = np.diff(self.binned.marginal.cdf(points[cuts]), prepend=0, append=1)
        seen = np.bincount(np.searchsorted(points[cuts], self.values.ravel()), minlength=len(masses)) / self.values.size
        mode = int(np.argmin(seen / masses))
        if seen[mode] > _MISSED_MODE * masses[mode]:
            return []
        peak = np.split(points, cuts)[mode][np.argmax(np.split(density, cuts)[mode])]
        visits = "No chain visited" if seen[mode] == 0 else f"Only {percent(seen[mode])} of the draws are in"
        return [
            Finding(
                "mode",
                f"{visits} the mode that holds {percent(masses[mode])} of the mass, near {self.label} = {peak:.4g}.",
            )
        ]

    def unvisited_tail(self, least_expected: float) -> list[Finding]:
        """A tail beyond every draw that should hold so many of them, while the other is visited."""
        ends = self.values.min(), self.values.max()
        masses = (
            float(self.binned.marginal.cdf(ends[0] - self.binned.marginal.discrete)),
            float(self.binned.marginal.sf(ends[1])),
        )
        side = int(np.argmax(masses))
        # Draws that are merely too narrow leave both tails empty, so one must lack ten times as much as the other.
        if masses[side] * self.values.size < least_expected or masses[1 - side] > masses[side] / 10:
            return []
        sentence = (
            f"No draw of {self.label} is {('below', 'above')[side]} {ends[side]:.4g}, where the posterior has "
            f"{percent(masses[side])} of its mass: that tail was never visited."
        )
        return [Finding("tail", sentence)]

    def _missed_tail(self) -> list[Finding]:
        """One tail empty or nearly so, while the other is about right."""
        lower = EDGE_PROBABILITIES <= 0.5
        ratios = np.where(lower, self.shares / EDGE_PROBABILITIES, (1 - self.shares) / (1 - EDGE_PROBABILITIES))
        failing = (self.tests.edge_adjusted[self.row] < self.tests.level) & (ratios < _MISSED_TAIL)
        for own, opposite in ((lower, 0.95), (~lower, 0.05)):
            if _INTACT_TAIL[0] < ratios[np.searchsorted(EDGE_PROBABILITIES, opposite)] < _INTACT_TAIL[1]:
                if (failing & own).any():
                    time = self.tests.pooled.size / self.tests.edge_sizes[self.row].min()
                    return self.unvisited_tail(_MIN_EXPECTED * time) or self._shape(failing & own, "tail")
                if unvisited := self.unvisited_tail(_PLAIN_ABSENCE):
                    return unvisited
        return []

    def _shape(self, among: Array | bool = True, kind: str = "shape") -> list[Finding]:
        edge = int(np.argmin(np.where(among, self.tests.edge_adjusted[self.row], np.inf)))
        side, seen, exact = "below", self.shares[edge], EDGE_PROBABILITIES[edge]
        if exact > 0.5:
            side, seen, exact = "above", 1 - seen, 1 - exact
        shares = told_apart(100 * seen, 100 * exact)
        sentence = (
            f"{shares[0]}% of the draws of {self.label} are {side} {self.binned.edges[edge]:.6g}, "
            f"where that tail of the posterior has {shares[1]}% of its mass."
        )
        return [Finding(kind, sentence)]


def _window(tests: Tests, chains: int) -> list[Finding]:
    """The chain, or the stretch of the chains, that differs from the rest."""
    failed = [own for own, p in zip(tests.pooled.windows, tests.window_adjusted, strict=True) if p < tests.level]
    if not failed:
        return []
    (statistic, label, *_), window = max(
        failed, key=lambda own: (own[0].kind is StatisticKind.LOCATION, own[1].deviation)
    )
    (start, stop), whose = window.span, "each chain" if chains > 1 else "the chain"
    whose = chain_names(np.array(window.chains)) if window.chains else whose
    count = "draw" if stop - start == 1 else f"{stop - start:,} draws"
    if stop - start == window.length:
        kind, place = "chain", whose if window.chains else "most of the draws"
    elif start == 0:
        kind, place = "warm-up", f"the first {count} of {whose}"
    else:
        place = f"the last {count}" if stop == window.length else f"draws {start + 1:,} to {stop:,}"
        kind, place = "drift", f"{place} of {whose}"
    subjects = {StatisticKind.LOCATION: label, StatisticKind.GIVEN_LOCATION: f"{label} given the others"}
    subject = subjects.get(statistic, "the distance from the centre")
    if window.spread is None:
        fault = f"{two_digits(abs(window.shift))} sd too {'high' if window.shift > 0 else 'low'}"
    else:
        fault = f"about {percent(abs(window.spread - 1))} too {'wide' if window.spread > 1 else 'narrow'}"
    question = ": is warm-up left in?" if kind == "warm-up" else "."
    return [Finding(kind, f"In {place}, unlike the rest, {subject} is {fault}{question}")]


def _dependence(tests: Tests, level: float, whose: str) -> list[Finding]:
    pooled = tests.pooled
    elsewhere = StatisticKind.LOCATION, StatisticKind.SPREAD, *DIRECTIONS["widest"], *DIRECTIONS["narrowest"], *FOUND
    failed = np.setdiff1d(np.flatnonzero(tests.adjusted < level), pooled.where(*elsewhere))
    if not failed.size:
        return []
    # A gross fault of a simple kind also moves the statistics after it, so of the most significant
    # the simplest is named.
    plain = failed[tests.adjusted[failed] <= max(tests.adjusted[failed].min(), _MIN_P_VALUE)]
    at = min(plain, key=lambda at: (list(StatisticKind).index(pooled.statistics[at].kind), tests.adjusted[at]))
    (kind, label, other, third), mean = pooled.statistics[at], float(pooled.means[at])
    means = dict(zip(pooled.statistics, pooled.means.tolist(), strict=True))

    def moments(label: str) -> tuple[float, float]:
        given = Statistic(StatisticKind.GIVEN_LOCATION, label) in means
        kinds = (
            (StatisticKind.GIVEN_LOCATION, StatisticKind.GIVEN_SPREAD)
            if given
            else (StatisticKind.LOCATION, StatisticKind.SPREAD)
        )
        first, second = (means[Statistic(kind, label)] for kind in kinds)
        return first, math.sqrt(max(second - first**2, 1e-12))

    wide, narrow = ("wide", "narrow") if mean > 0 else ("narrow", "wide")
    # Scores are clipped, so a large error is only known to be at least what they show. A mean of 2 is
    # taken as large, against the clip at 5.
    size = "at least " if abs(mean) > 2 else ""
    match kind:
        case StatisticKind.GIVEN_LOCATION:
            way = "high" if mean > 0 else "low"
            detail = f"given the others, {label} is {size}{abs(mean):.2g} conditional sd too {way}"
        case StatisticKind.GIVEN_SPREAD:
            way = "wide" if mean > 1 else "narrow"
            detail = f"given the others, {label} is {size}{percent(abs(math.sqrt(mean) - 1))} too {way}"
        case StatisticKind.CORRELATION:
            (one, one_sd), (two, two_sd) = moments(label), moments(other)
            correlation = np.clip((mean - one * two) / (one_sd * two_sd), -1, 1)
            detail = f"the scores of {label} and {other} have a correlation of {correlation:.2g}, which should be 0"
        case StatisticKind.FUNNEL:
            # If the log sd rises by b for each sd, z·(z′² − 1)/√2 has a mean of about √2·b. That holds only for small
            # b, so no size is given beyond 50%.
            by = f", by {percent(abs(mean) / math.sqrt(2))} for each sd" if abs(mean) < 0.7 else ""
            detail = f"{other} is too {wide} where {label} is high, and too {narrow} where it is low{by}"
        case StatisticKind.CROSS:
            way, shape = ("often", "an X") if mean > 0 else ("seldom", "a plus sign")
            detail = f"{label} and {other} are too {way} far out together, as in the shape of {shape}"
        case StatisticKind.TRIPLE:
            way = "together" if mean > 0 else "apart"
            detail = f"{other} and {third} move {way} where {label} is high, and the other way where it is low"
        case StatisticKind.NORM:
            # The norm's score moves by √(2d) for each unit of log spread.
            by = percent(abs(math.expm1(mean / math.sqrt(2 * len(pooled.labels)))))
            detail = f"taken together, the draws are {size or 'about '}{by} too {wide}"
        case StatisticKind.NORM_SPREAD:
            ratio = math.sqrt(max(mean - means[Statistic(StatisticKind.NORM)] ** 2, 0))
            shell = ", as on a shell" if ratio < 1 else ""
            times = f"{ratio:.2g}" if abs(ratio - 1) > 0.1 else f"{ratio:.3f}"
            detail = f"the draws' distance from the centre varies {times} times as much as it should{shell}"
        case _:
            where = ("high", "low") if kind is StatisticKind.NORM_FUNNEL else ("far out", "central")
            detail = f"the others are too {wide} where {label} is {where[0]}, and too {narrow} where it is {where[1]}"
    return [Finding("norm" if kind is StatisticKind.NORM else "dependence", f"{whose} dependence is wrong: {detail}.")]
