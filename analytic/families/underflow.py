"""Refuses a posterior that rests on a tail in which a prior's `logpdf` is the logarithm of a density that underflows.

It is −inf there, so the mass that the data put in that tail would be left out without a sign.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from truepost.analytic.distributions.declared import twin_of
from truepost.analytic.distributions.priors import BUILT_IN
from truepost.analytic.posterior import Posterior
from truepost.cases.errors import AccuracyError
from truepost.cases.parameters import SIGMA, TAU
from truepost.cases.priors.arithmetic import evaluate
from truepost.cases.priors.prior import Prior

# Doubles lose digits from e⁻⁷⁰⁸ and end at e⁻⁷⁴⁵. A change of units moves both.
_NEAR, _GONE = -600, -850
_TAIL = 1e-9
# Within so many errors of the posterior, the likelihood gains far too little to make up for such a prior.
_FAR = 15


def without_underflow(posterior: Posterior, prior: Prior, estimates: Mapping[str, tuple[float, float]]) -> Posterior:
    """`estimates` are where the data alone put each entry, and with what error, by label."""

    def median(name: str) -> float:
        return (
            prior.known["sigma"] ** SIGMA.forms[name]
            if prior.known and name in SIGMA.forms
            else posterior[name].median()
        )

    for label, (estimate, error) in estimates.items():
        forms = {"sigma": SIGMA.forms, "tau": TAU.forms}.get(label) or {label: 1, label.partition("[")[0]: 1}
        name = next(name for name in forms if name in prior.terms)
        own = prior[name]
        if own.built_in in (*BUILT_IN, "Known", "Beta"):
            continue
        with np.errstate(all="ignore"):
            given = {key: evaluate(value, median, np) for key, value in own.formulas.items()}
            twin, marginal = twin_of(own, given), posterior[label]
            pulled = [estimate] if abs(estimate - marginal.median()) > _FAR * error else []
            points = np.array([*pulled, marginal.ppf(_TAIL), marginal.isf(_TAIL)], float) ** float(forms[name])
            low, high = twin.support()
            for point in points[(low < points) & (points < high) & ~(twin.logpdf(points) > _NEAR)]:
                if _underflows(twin, float(twin.ppf(np.array([0.5]))[0]), point, low, high):
                    raise AccuracyError(
                        f"The data lead to {name} = {point:.4g}, where the density of its prior, {own}, is too small "
                        "for double precision. Check the prior's units, or use a wider one."
                    )
    return posterior


def _underflows(twin: Any, median: float, point: float, low: float, high: float) -> bool:
    """Whether the log density ends near the least double, on the way to `point` or a little beyond it."""
    bound = high if point > median else low
    beyond = (point + bound) / 2 + (bound - point) * 0.499 if np.isfinite(bound) else median + 4 * (point - median)
    inside, outside = median, beyond if np.isfinite(twin.logpdf(np.array([point]))[0]) else point
    for _ in range(100):
        path = np.linspace(inside, outside, 33)
        logs = twin.logpdf(path)
        if np.isfinite(logs).all() or not np.isfinite(logs).any():
            return False
        last = np.flatnonzero(np.isfinite(logs))[-1]
        if last == 32 or np.nextafter(path[last], outside) == path[last + 1] or path[last] == path[last + 1]:
            return bool(_GONE < logs[last] < _NEAR)
        inside, outside = path[last], path[last + 1]
    return False
