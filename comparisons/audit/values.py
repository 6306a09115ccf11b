"""Holds ``pm.logp``, ``pm.logcdf`` and ``pm.icdf`` against the twin."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from truepost.analytic.twins.univariate import Univariate
from truepost.cases.validation import Array
from truepost.comparisons.audit.findings import Findings
from truepost.comparisons.audit.points import BULK_ERROR, LEAST_TAIL, MAX_ERROR, allowed_error, rounding_of
from truepost.comparisons.audit.subjects import Subject, Trial, text
from truepost.models.audited.functions import VALUE, Method

type Evaluate = Callable[[Array], Array]
"""PyMC's values at a batch of points, under one setting."""

# An error is worth a remark from this share of what could move a posterior.
_NOTABLE = 0.01
# Quantiles only make draws, and the longest run would not meet a mass as small as this.
_UNMET_MASS = 1e-8
_BATCH = 2, 3


def example_of(trial: Trial, method: str) -> dict[str, Any]:
    """The shapes and types that a method is compiled for."""
    value = trial.points.values[0]
    whole = method != "icdf" and trial.exact.integer
    return trial.setting | {VALUE: np.asarray(value, int if whole else float)}


def check_method(subject: Subject, method: str, findings: Findings, compiled: Method | None = None) -> None:
    """At every setting, one value at a time."""
    with findings.attempt(f"{method} of {subject.trials[0].title}"):
        function = compiled or Method(subject.build, method, example_of(subject.trials[0], method))
        check = _CHECKS[method](findings)
        for trial in subject.trials:
            with findings.attempt(f"{method} of {trial.title}", loud=trial.extreme):
                check(trial, lambda x, own=trial.setting: np.array([function(own | {VALUE: at})[0].sum() for at in x]))


def check_constants(subject: Subject, findings: Findings) -> None:
    """Most arguments are plain numbers in a model, and PyMC converts and folds those in ways of their own."""
    first = subject.trials[0]
    with findings.attempt(f"logp of {first.title}"):
        function = Method(lambda _: subject.build(first.setting), "logp", {VALUE: example_of(first, "logp")[VALUE]})
        _Density(findings, " with constant arguments")(
            first, lambda x: np.array([function({VALUE: at})[0].sum() for at in x]), inside_only=True
        )


def check_vectors(subject: Subject, method: str, findings: Findings) -> None:
    """With the ordinary settings side by side in every argument, and each entry held against its own twin."""
    trials, function = subject.ordinary_trials, None
    if not (subject.batched and len(trials) > 1):
        return
    examples = [example_of(trial, method) for trial in trials]
    together = {name: np.stack([own[name] for own in examples]) for name in examples[0]}
    together[VALUE] = np.full(len(trials), 0.5) if method == "icdf" else together[VALUE]
    with findings.attempt(f"{method} with a vector of settings", loud=True):
        function = Method(subject.build, method, together)

    def entry(at: int, points: Array) -> Array:
        assert function is not None
        rows = np.repeat(together[VALUE][None], len(points), axis=0)
        rows[:, at] = points
        return np.array([function(together | {VALUE: row})[0][at] for row in rows])

    check = _CHECKS[method](findings, " as one of a vector of settings")
    for at, trial in enumerate(trials if function else []):
        with findings.attempt(f"{method} of {trial.title} in a vector"):
            check(trial, lambda points, at=at: entry(at, points), inside_only=True)


def check_batch(subject: Subject, single: Method, findings: Findings) -> None:
    """Many values under one setting, as observed data are."""
    first = subject.trials[0]
    values = first.points.values[np.linspace(0, len(first.points.values) // 2, math.prod(_BATCH)).astype(int)]
    example = example_of(first, "logp")
    batch = values.reshape(*_BATCH, *values.shape[1:]).astype(example[VALUE].dtype)
    with findings.attempt(f"logp of {first.title} at an array of values", loud=True):
        together = example | {VALUE: batch}
        found = Method(partial(subject.build, size=_BATCH), "logp", together)(together)[0]
        # Against its own single values, so that a fault in those is not counted again.
        right = np.array([single(example | {VALUE: own})[0].sum() for own in values])
        findings.tested += len(values)
        # Only the sum moves a posterior, but terms that there are must be in their places.
        one, other = (
            (found.ravel(), right) if found.shape == _BATCH else (found.sum(keepdims=True), right.sum(keepdims=True))
        )
        if not np.allclose(one, other, rtol=0, atol=BULK_ERROR, equal_nan=True):
            findings.fail(
                f"For {first.title}, logp of the array {text(batch)} is {text(found.round(4))}, but one at a time "
                f"its values get {text(right.reshape(_BATCH).round(4))}."
            )


class _Comparison:
    method = ""

    def __init__(self, findings: Findings, where: str = "") -> None:
        self.findings, self.where = findings, where

    def __call__(self, trial: Trial, evaluate: Any, inside_only: bool = False) -> None:
        before = len(self.findings.problems)
        with np.errstate(all="ignore"):
            self.inside(trial, evaluate)
            if not inside_only and len(self.findings.problems) == before:
                self.ends(trial, evaluate)

    def inside(self, trial: Trial, evaluate: Evaluate) -> None:
        raise NotImplementedError

    def ends(self, trial: Trial, evaluate: Evaluate) -> None:
        raise NotImplementedError

    def sentence(self, trial: Trial, at: Array, found: float, right: float) -> str:
        gap = abs(found - right) / abs(right) if right and math.isfinite(found - right) else 1
        digits = int(np.clip(3 - math.log10(gap or 1), 4, 17))
        return (
            f"For {trial.title}{self.where}, {self.method}({text(at)}) is {found:.{digits}g}, and should be "
            f"{right:.{digits}g}."
        )

    def judge(
        self, trial: Trial, points: Array, found: Array, right: Array, errors: Array, tails: Array, slack: Any = 0
    ) -> None:
        """`errors` are in the logarithm of a density or probability, and rounding explains `slack` of them."""
        errors = np.maximum(np.nan_to_num(errors, nan=1e9, posinf=1e9) - slack, 0)
        self.findings.tested += int(np.count_nonzero(slack + 0 * tails < 1))
        if (wrong := errors > allowed_error(tails)).any():
            # The likeliest value at which the error is gross, if there is one, is the plainest example.
            at = int(np.argmax(np.where(wrong, np.minimum(errors, 1) * tails**0.25, -1)))
            self.findings.fail(self.sentence(trial, points[at], found[at], right[at]))
        elif (shares := errors / np.minimum(allowed_error(tails), 1)).max(initial=0) > _NOTABLE:
            at = int(np.argmax(shares))
            rarity = f" Only {tails[at]:.0e} of the mass lies so far out." if 0 < tails[at] < 1e-3 else ""
            remark = f"Digits are lost. {self.sentence(trial, points[at], found[at], right[at])}{rarity}"
            self.findings.remark("digits", remark, float(shares[at]) if tails[at] >= LEAST_TAIL else _NOTABLE)


class _Density(_Comparison):
    method = "logp"
    _first: tuple[Trial, float] | None = None

    def inside(self, trial: Trial, evaluate: Evaluate) -> None:
        points, exact = trial.points, trial.exact
        found, right = evaluate(points.values), exact.logpdf(points.values)
        slack, offset = rounding_of(exact.logpdf, exact, points.values), float((found - right)[0])
        first, usual = self._first = self._first or (trial, offset)
        constant = 0.0 if trial.subject.normalised else usual
        level = (np.abs(found - right - offset) <= points.allowed + slack).all() and len(found) > 1
        if not (level and abs(offset - constant) > BULK_ERROR + slack[0]):
            errors = np.abs(found - right - constant)
            self.judge(trial, points.values, found, right + constant, errors, points.tails, slack)
        elif trial.subject.normalised:
            total = f"{'sums' if exact.integer else 'integrates'} to {_exponential(offset)}"
            self.findings.fail(f"{trial.title}{self.where} has the right shape, but {total}, not 1.")
        else:
            self.findings.fail(
                f"The constant that it leaves out depends on its parameters, so a prior on them gets a wrong "
                f"posterior: {trial.title} integrates to {_exponential(offset - usual)} times what {first.title} does."
            )

    def ends(self, trial: Trial, evaluate: Evaluate) -> None:
        exact = trial.exact
        if exact.scalar:
            points = np.array(list(_beyond(exact.scalar)))
        else:
            points = np.multiply.outer([] if trial.extreme else [-1, 2], trial.points.values[0])
        points = points[exact.logpdf(points) == -np.inf]
        for point, found in zip(points, evaluate(points), strict=True):
            self.findings.tested += 1
            if found != -np.inf and exact.scalar:
                return self.findings.fail(self.sentence(trial, point, found, -np.inf))
            if found != -np.inf:
                # No valid data are there, and the transform keeps a sampler away.
                remark = f"It does not check its constraint. {self.sentence(trial, point, found, -np.inf)}"
                self.findings.remark("constraint", remark)
        if exact.scalar and trial.subject.normalised:
            ends = np.array([end for end in exact.scalar.support() if np.isfinite(end)], float)
            # Whether the support includes its ends is a matter of convention.
            for end, found, right in zip(ends, evaluate(ends), exact.logpdf(ends), strict=True):
                if np.isfinite(right) and found != -np.inf and not abs(found - right) < MAX_ERROR:
                    sentence = self.sentence(trial, end, found, right)
                    # A datum exactly there stops the sampler from starting.
                    self.findings.remark("end", sentence) if np.isnan(found) else self.findings.fail(sentence)
        return None


def _exponential(log: float) -> str:
    return f"{math.exp(log):.{max(4, 3 - int(math.log10(abs(log))))}g}" if abs(log) < 100 else f"exp({log:.4g})"


def _beyond(one: Univariate) -> Iterator[float]:
    """Just past each finite end of the support, and well past it."""
    for end, outward in zip(one.support(), (-1, 1), strict=True):
        if np.isfinite(end):
            steps = np.array([1, 7]) if one.integer else np.array([1e-3, 1.5]) * max(abs(end), 1)
            yield from (float(end + outward * step) for step in steps)


class _Cdf(_Comparison):
    method = "logcdf"

    def inside(self, trial: Trial, evaluate: Evaluate) -> None:
        one = trial.exact.univariate
        points = trial.points
        found, right = evaluate(points.values), np.log(one.cdf(points.values))
        slack = rounding_of(lambda x: np.log(one.cdf(x)), trial.exact, points.values)
        self.judge(trial, points.values, found, right, np.abs(found - right), points.tails, slack)

    def ends(self, trial: Trial, evaluate: Evaluate) -> None:
        one = trial.exact.univariate
        ends = [end for end in one.support() if np.isfinite(end)]
        points = np.array([*ends, *_beyond(one), *([] if one.integer else [-np.inf, np.inf])], float)
        found = evaluate(points)
        right = np.where(np.isinf(points), np.where(points > 0, 0, -np.inf), np.log(one.cdf(points)))
        # As probabilities, since an end may have next to no mass. No datum is infinite, so a NaN there is harmless.
        tails = np.where(np.isinf(points) & np.isnan(found), 0, 0.5)
        self.judge(trial, points, found, right, np.abs(np.exp(found) - np.exp(right)), tails)


class _Quantiles(_Comparison):
    method = "icdf"

    def inside(self, trial: Trial, evaluate: Evaluate) -> None:
        """By the probability that the answer has below it, which is what a quantile is for."""
        one = trial.exact.univariate
        levels = ndtr(trial.levels)
        right = one.ppf(levels := levels[levels < 1])
        usable = (one.mass(right) > 0) | (np.abs(np.log10(np.abs(right))) < 100)
        levels, right = levels[usable], right[usable]
        found, tails, upper = evaluate(levels), np.minimum(levels, 1 - levels), levels > 0.5
        # A formula that measures from an end of the support places a value no more finely than the doubles there.
        furthest = max((abs(end) for end in one.support() if np.isfinite(end) and one.support()[0]), default=0)
        gap = 0 if one.integer else 16 * np.spacing(np.maximum(np.abs(found), furthest))
        before, after = found - (1 if one.integer else gap), found + gap
        least, most = np.where(upper, [one.sf(after), one.sf(before)], [one.cdf(before), one.cdf(after)])
        misplaced = np.where(np.isnan(found), tails, np.maximum(np.maximum(least - tails, tails - most), 0))
        misplaced[one.integer & (found % 1 > 0)] = 1
        slight = (misplaced < BULK_ERROR) & (np.abs(found - right) < BULK_ERROR * np.ptp(one.ppf([0.25, 0.75])))
        harmless = slight | (misplaced < _UNMET_MASS)
        self.judge(trial, levels, found, right, misplaced / tails, np.where(harmless, 0, tails))

    def ends(self, trial: Trial, evaluate: Evaluate) -> None:
        one = trial.exact.univariate
        levels, right = np.array([0.0, 1.0]), np.array(one.support(), float)
        found, spread = evaluate(levels), np.ptp(one.ppf([0.25, 0.75])) + np.abs(right[np.isfinite(right)]).sum()
        # SciPy puts the 0 quantile of integers one below the least, and others at it.
        good = (found == right) | (np.abs(found - right) < 1e-9 * spread) | (found == right - [one.integer, 0])
        # What matters is the mass that it cuts off. No draw of a uniform is exactly 0 or 1, so a NaN is harmless,
        # and so is an infinity that an integer can't hold.
        cut = np.array([one.cdf(found[0]) - one.mass(found[0]), one.sf(found[1])])
        harmless = np.isnan(found) | ((np.clip(found, *right) == found) & (cut < LEAST_TAIL))
        harmless |= one.integer & np.isinf(right)
        self.judge(trial, levels, found, right, np.where(good, 0, np.inf), np.where(harmless, 0, 0.5))


_CHECKS: dict[str, type[_Comparison]] = {"logp": _Density, "logcdf": _Cdf, "icdf": _Quantiles}
