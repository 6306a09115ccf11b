"""The check that needs no sampling: PyMC's log density less the exact one must be constant.

It is compared in the bulk first, at exact draws that `Chart` maps to the model's own space. A model
that is right there must also pass each probe before it is called right.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from truepost.analytic.core import PosteriorCore
from truepost.cases.validation import Array
from truepost.comparisons.checks import probes
from truepost.comparisons.checks.chart import Chart, Model
from truepost.comparisons.records import DensityCheck

POINTS = 24
FURTHEST_SCORE = 4.0
# What the numerical Jacobian and the exact side's own error can leave.
MIN_TOLERANCE = 1e-6
# A tolerance wider than this could hide a wrong prior.
WIDEST_TOLERANCE = 0.02


def check_density(
    model: Model,
    posterior: PosteriorCore,
    names: Mapping[str, str] | None = None,
    draws: Mapping[str, Array] | None = None,
) -> DensityCheck:
    """`draws`, by label, are the model's own that failed: the densities are then compared where those lie too."""
    chart = Chart(model, posterior, names or {})
    if (model.dimension, model.integers.sum()) != (len(posterior.labels), chart.integers.sum()):
        return DensityCheck(
            None,
            "The log density was not compared: the model's free variables don't map one to one onto the parameters.",
        )
    with np.errstate(all="ignore"):
        found, bulk = _in_the_bulk(chart)
        for finding in filter(None, _probed(chart, bulk, draws) if found.agrees is not False else ()):
            if finding.agrees is False:
                return finding
            found = replace(found, agrees=None, explanation=finding.explanation) if found.agrees else found
    return found


def _probed(chart: Chart, bulk: probes.Bulk | None, draws: Mapping[str, Array] | None) -> Iterator[DensityCheck | None]:
    # Where entries constrain each other, the model's coordinates end at the constraint too.
    if not any(own.constrained for own in chart.posterior.parameters):
        yield probes.ends_of_the_model(chart, bulk)
    if bulk is None:
        return
    for probe in (probes.beyond_the_support, probes.far_tails, probes.gradient):
        yield probe(bulk)
    if draws is not None:
        yield probes.at_the_draws(bulk, draws)


def _in_the_bulk(chart: Chart) -> tuple[DensityCheck, probes.Bulk | None]:
    """The finding and, unless that is final, the points that the probes start from."""
    posterior, epsilon, scores = chart.posterior, chart.model.epsilon, _probe_scores(len(chart.labels))
    wanted = chart.from_scores(scores)
    # Interpolated quantiles may overshoot an end of the support.
    for shrink in (0.8, 0.6, 0.3, 0) if posterior.walled else ():
        outside = chart.exact_density(wanted) == -np.inf
        wanted[outside] = chart.from_scores(shrink * scores)[outside]
    # Where the model's floats can't even hold the data, any difference may be theirs.
    rounding = float((epsilon * np.abs(wanted).min(axis=0) / chart.units).max())
    too_coarse = DensityCheck(
        None,
        f"The log density was not compared: {'single' if chart.single else 'double'} precision is too coarse here.",
    )
    if rounding > 1e-3:
        return too_coarse, None
    points, _ = chart.invert(wanted, chart.model.start())
    steps = (0.1 if chart.single else 0.02) * np.clip(points.std(axis=0) + chart.model.integers, 1e-300, 1)
    both = np.vstack([points, probes.nudge(chart, points, steps, 1)])
    values = chart.values(both)
    gaps = chart.model_density(both, np.repeat([steps, 1.1 * steps], POINTS, axis=0))
    gap, again = np.split(gaps - posterior.logpdf(chart.named(values)), 2)
    reached, aimed_at = (posterior.to_scores(chart.named(own)) for own in (values[:POINTS], wanted))
    missed = ~np.isclose(reached, aimed_at, rtol=0, atol=0.5).all(axis=1)
    finite = np.isfinite(gap) & np.isfinite(again)
    # A point that fell short still counts against the model, unless its noise hides what the others show.
    for usable in (finite, finite & ~missed):
        noise = float(np.abs(gap - again)[usable].max(initial=0))
        # The model's constants are rounded too, which shifts it by `rounding` sd and shows as no noise.
        tolerance = MIN_TOLERANCE + 10 * noise + 8 * epsilon * np.abs(gap[usable]).max(initial=1) + 16 * rounding
        variation = float(np.ptp(gap[usable])) if usable.any() else 0.0
        if variation > tolerance:
            explanation = _mismatch(gap[usable], values[:POINTS][usable], chart.labels, variation)
            return DensityCheck(False, explanation, variation, float(tolerance)), None
    if tolerance > WIDEST_TOLERANCE or not chart.inside(wanted, 500 * epsilon).all():
        return too_coarse, None
    constant = float(np.median(gap[usable])) if usable.any() else 0.0
    bulk = probes.Bulk(chart, points[usable], steps, constant, float(tolerance)) if usable.sum() > 2 else None
    if (lost := np.flatnonzero(~usable)).size:
        at = lost[np.argmin(missed[lost])]
        where = ", ".join(f"{label} = {value:.6g}" for label, value in zip(chart.labels[:3], wanted[at], strict=False))
        if not missed[at] and not np.isfinite(chart.model.log_density(points[[at]])[0]):
            return probes.wrong(f"it has no density at {where}, where the exact posterior has."), None
        explanation = f"The log density was compared only in part: the model could not be evaluated near {where}."
        return DensityCheck(None, f"{explanation} Are its bounds right?"), bulk
    explanation = (
        f"The model is right: its log density is the exact one plus a constant, to {max(variation, 1e-15):.0e}."
    )
    return DensityCheck(True, explanation, variation, float(tolerance), constant), bulk


def _probe_scores(dimension: int) -> Array:
    """The centre, points ever further out, and each of the first columns far out by itself."""
    directions = np.random.default_rng(0).standard_normal((POINTS, dimension))
    scores = (
        directions / np.abs(directions).max(axis=1, keepdims=True) * np.linspace(0, FURTHEST_SCORE, POINTS)[:, None]
    )
    alone = FURTHEST_SCORE * np.eye(dimension)[[0, 1 % dimension, -1]]
    scores[1:19:3] = np.vstack([alone, -alone])
    return scores


def _mismatch(gap: Array, values: Array, labels: list[str], variation: float) -> str:
    ranks = np.argsort(np.argsort(np.column_stack([gap, values]), axis=0), axis=0)
    trends = np.asarray(np.corrcoef(ranks.T))[0, 1:]
    at = int(np.argmax(np.abs(trends)))
    hint = f" It favours {'high' if trends[at] > 0 else 'low'} values of {labels[at]}." if abs(trends[at]) > 0.6 else ""
    return f"{probes.WRONG} its log density less the exact one varies by {variation:.2g}, and should be constant.{hint}"
