"""Says what is wrong with draws that failed, how large it is, and what to try."""

import math

import numpy as np

from truepost.analytic.highest_density import scan, valleys
from truepost.cases.arrays import Array
from truepost.comparisons.defects import Finding
from truepost.comparisons.evidence import Evidence
from truepost.comparisons.phrases import percent, told_apart
from truepost.comparisons.records import Parameter
from truepost.comparisons.significance import Tests, variance_deviation
from truepost.comparisons.tally import Sort, Statistic
from truepost.comparisons.yardstick import BIN_SCORES, EDGE_PROBABILITIES, Gauge, Yardstick

_WRONG_TARGET = (
    "Check that the model has the same prior and data as the case: rates against scales, sds against "
    "precisions, and the Jacobian of each transform. If it has, suspect the sampler."
)
ADVICE = {
    "invalid": "Look for overflow in the model, and for empty cells or a cut-off end in the files.",
    "support": "Check the prior's bounds, and that each variable is the parameter it is taken for.",
    "frozen": "Check that every parameter has a step method, and that its proposals are ever accepted.",
    "copied": "Give each chain its own seed, and check that no file is given twice.",
    "warm-up": "Drop the warm-up draws, or warm up for longer.",
    "mode": "Start chains in each mode, or use a sampler that tempers, such as SMC.",
    "tail": (
        "Samplers miss tails where the curvature changes, as in a funnel: reparameterise, or raise the target"
        " acceptance."
    ),
    "dependence": (
        "Check that each row holds one joint draw, and that no parameter is updated from a stale value of another."
    ),
}
# A chain's start is blamed only where its second half is within this many standard errors.
_SETTLED = 4.5
# In draws that fail, an empty tail that should hold this many is worth naming, even if a stuck chain
# leaves too few effective draws for it to be what failed them.
_PLAIN_ABSENCE = 500


def advice_for(findings: list[Finding]) -> str:
    return ADVICE.get(findings[0].kind, _WRONG_TARGET)


def explain(
    evidence: Evidence, tests: Tests | None, yardstick: Yardstick, parameters: dict[str, Parameter]
) -> list[Finding]:
    """The findings, with the one most likely to be the cause first."""
    outliers = [finding for finding in evidence.defects if finding.kind == "outlier"]
    others = [finding for finding in evidence.defects if finding.kind != "outlier"]
    if tests is None or any(finding.kind == "copied" for finding in others):
        return others + outliers
    if not others and (warm_up := _warm_up(evidence, yardstick, tests)):
        return warm_up + outliers
    described, frozen = [], any(finding.kind == "frozen" for finding in others)
    for row, label in enumerate(tests.tally.labels):
        marginal = _Marginal(
            label, row, evidence.kept.columns[label], yardstick.gauges[label], parameters[label], tests
        )
        if marginal.p_value < tests.level and not frozen:
            described.append((marginal.p_value, -marginal.size, marginal.findings()))
        elif not evidence.coarse and (unvisited := marginal.unvisited_tail(_PLAIN_ABSENCE)):
            described.append((1, 0, unvisited))
    findings = [finding for *_, own in sorted(described, key=lambda entry: entry[:2]) for finding in own]
    findings.sort(key=lambda finding: finding.kind not in ("mode", "tail"))
    return others + (findings or outliers or ([] if others else _dependence(tests)))


class _Marginal:
    """What is wrong with one parameter by itself."""

    def __init__(self, label: str, row: int, values: Array, gauge: Gauge, parameter: Parameter, tests: Tests) -> None:
        self.label, self.row, self.values, self.gauge = label, row, values, gauge
        self.estimates, self.tests = parameter.estimates, tests
        self.at = tests.tally.statistics.index(Statistic(Sort.LOCATION, label))
        self.location, square = tests.tally.means[self.at : self.at + 2]
        self.variance = max(square - self.location**2, 0)
        self.size = abs(self.location) + abs(square - 1)
        self.p_value = min(tests.adjusted[self.at : self.at + 2].min(), tests.edge_adjusted[row].min())
        self.shares = tests.tally.below[row] / tests.tally.size

    def findings(self) -> list[Finding]:
        tail = self._missed_tail()
        # A missing tail narrows the spread, which then tells nothing more.
        moments = sorted(self._shift() + ([] if tail else self._spread()), key=lambda pair: -pair[0])
        return self._modes() or tail + [finding for _, finding in moments] or self._shape()

    def _shift(self) -> list[tuple[float, Finding]]:
        if self.tests.adjusted[self.at] >= self.tests.level:
            return []
        name = "mean" if (self.estimates["mean"].error or 0) * self.location > 0 else "50%"
        estimate = self.estimates[name]
        sampled, exact = told_apart(estimate.sampled, estimate.exact)
        sentence = (
            f"{self.label} is {abs(estimate.error or 0):.2g} sd too {'high' if self.location > 0 else 'low'}: "
            f"its {'median' if name == '50%' else name} is {sampled}, and should be {exact}."
        )
        return [(abs(self.location), Finding("location", sentence))]

    def _spread(self) -> list[tuple[float, Finding]]:
        at = self.at + 1
        deviation = variance_deviation(np.array(self.variance), self.tests.effective_sizes[at])
        if abs(deviation) < self.tests.threshold(at):
            return []
        sd, low, high = (self.estimates[name] for name in ("sd", "5%", "95%"))
        ratio, detail = math.sqrt(self.variance), ""
        if sd.exact and sd.sampled is not None:
            measured = sd.sampled / sd.exact
        else:
            measured = ((high.sampled or 0) - (low.sampled or 0)) / (((high.exact or 0) - (low.exact or 0)) or math.inf)
        # A shift also changes the scores' spread, and far out they saturate: then only the values count.
        shifted = abs(self.location) > 0.5
        if shifted and abs(measured - 1) < 0.2:
            return []
        if shifted or (measured - 1) * (ratio - 1) > 0:
            ratio = measured
            detail = ": its sd is {}, and should be {}".format(*told_apart(sd.sampled, sd.exact)) if sd.exact else ""
        sentence = (
            f"The spread of {self.label} is {percent(abs(ratio - 1))} too {'wide' if ratio > 1 else 'narrow'}{detail}."
        )
        return [(min(abs(ratio - 1), 1), Finding("spread", sentence))]

    def _modes(self) -> list[Finding]:
        points, density = scan(self.gauge.marginal)
        cuts = valleys(density, depth=0.5)
        masses = np.diff(self.gauge.marginal.cdf(points[cuts]), prepend=0, append=1)
        seen = np.bincount(np.searchsorted(points[cuts], self.values.ravel()), minlength=len(masses)) / self.values.size
        mode = int(np.argmin(seen / masses))
        if seen[mode] > 0.8 * masses[mode]:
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
        masses = float(self.gauge.marginal.cdf(ends[0])), float(self.gauge.marginal.sf(ends[1]))
        side = int(np.argmax(masses))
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
        failing = (self.tests.edge_adjusted[self.row] < self.tests.level) & (ratios < 0.25)
        for own, opposite in ((lower, 0.95), (~lower, 0.05)):
            if 0.7 < ratios[np.searchsorted(EDGE_PROBABILITIES, opposite)] < 1.45:
                if (failing & own).any():
                    time = self.tests.tally.size / self.tests.edge_sizes[self.row].min()
                    return self.unvisited_tail(3 * time) or self._shape(failing & own, "tail")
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
            f"{shares[0]}% of the draws of {self.label} are {side} {self.gauge.edges[edge]:.6g}, "
            f"where that tail of the posterior has {shares[1]}% of its mass."
        )
        return [Finding(kind, sentence)]


def _warm_up(evidence: Evidence, yardstick: Yardstick, tests: Tests) -> list[Finding]:
    """The start of the chains is wrong, and their second half is not."""
    tally, length = tests.tally, evidence.kept.shape[1]
    early = tally.where(Sort.EARLY_LOCATION, Sort.EARLY_SPREAD)
    if early.size == 0 or not (evidence.defects or (tests.adjusted[early] < tests.level).any()):
        return []
    scores = np.stack([BIN_SCORES[yardstick.gauges[label].bins(x)] for label, x in evidence.kept.columns.items()])
    late = scores[..., length // 2 :]
    sizes = late[0].size / tally.times[early].reshape(len(scores), -1).max(axis=1)
    deviations = (
        late.mean(axis=(1, 2)) * np.sqrt(sizes),
        variance_deviation((late**2).mean(axis=(1, 2)), sizes),
    )
    excess = np.cumsum((scores**2).mean(axis=(0, 1)) - 1)[: length // 2]
    # The most likely end of the stretch that is off.
    end = int(np.argmax(np.abs(excess) / np.sqrt(np.arange(1, len(excess) + 1)))) + 1
    if np.abs(deviations).max() > _SETTLED or abs(excess[end - 1]) < 0.3 * end:
        return []
    start = "first draw of each chain differs" if end == 1 else f"first {end:,} draws of each chain differ"
    return [Finding("warm-up", f"The {start} from the rest: is warm-up left in?")]


def _dependence(tests: Tests) -> list[Finding]:
    at = int(np.argmin(tests.adjusted))
    (sort, label, other), mean = tests.tally.statistics[at], float(tests.tally.means[at])
    if sort in (Sort.EARLY_LOCATION, Sort.EARLY_SPREAD):
        return [
            Finding(
                "warm-up",
                f"The first {float(other):.0%} of each chain is off in {label}: is warm-up left in?",
            )
        ]
    if sort is Sort.GIVEN_LOCATION:
        detail = f"given the others, {label} is {abs(mean):.2g} conditional sd too {'high' if mean > 0 else 'low'}"
    elif sort is Sort.GIVEN_SPREAD:
        detail = (
            f"given the others, {label} is {percent(abs(math.sqrt(mean) - 1))} too {'wide' if mean > 1 else 'narrow'}"
        )
    elif sort is Sort.CORRELATION:
        detail = f"the scores of {label} and {other} have a correlation of {mean:.2g}, which should be 0"
    else:
        detail = (
            f"{other} is {percent(abs(mean) / math.sqrt(2))} too {'wide' if mean > 0 else 'narrow'} "
            f"where {label} is 1 sd high, and the reverse where it is low"
        )
    return [Finding("dependence", f"Each parameter looks right by itself, but their dependence is wrong: {detail}.")]
