"""Works out the curves and histograms of a `PlotData`."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.ndimage import gaussian_filter

from truepost.analytic.distributions.base import Marginal
from truepost.analytic.posterior import Posterior
from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.validation import MAX_MAGNITUDE, Array
from truepost.comparisons.statistics.reference import EDGE_PROBABILITIES, BinnedMarginal, Reference
from truepost.comparisons.summaries.exact import problem_of
from truepost.comparisons.summaries.plot_data import (
    Curve,
    Ecdf,
    Histogram,
    Joint,
    Panel,
    PlotData,
    Predictive,
    Shortcut,
)

if TYPE_CHECKING:
    from truepost.comparisons.verdict import Judgement

MAX_PANELS = 4
LEVEL = 0.95
CONTOUR_MASSES = (0.99, 0.9, 0.5)
POINTS_SCATTERED = 1500


def build_plot_data(case: Case, reference: Reference, judgement: "Judgement | None" = None) -> PlotData:
    posterior = cast(Posterior, reference.posterior)
    draws = judgement.draws.resampled if judgement and judgement.draws else None
    columns = draws.columns if draws else {}
    prior = _if_computable(lambda: posterior.prior)
    ecdfs = _ecdfs(judgement) if judgement else {}
    panels = [
        _panel(label, posterior, reference.marginals[label], prior, columns.get(label), ecdfs.get(label))
        for label in _shown(posterior, judgement)
    ]
    rows = case.data.observations()
    drawn = judgement.predictions if judgement else {}
    predictives = [
        _if_computable(lambda: _predictive("prior", prior.predictive if prior else None, drawn)),
        _if_computable(lambda: _predictive("posterior", posterior.predictive, drawn)),
    ]
    return PlotData(
        problem=problem_of(case, posterior),
        data=None if rows is None else _histogram(rows, _widened(rows.min(), rows.max())),
        panels=panels,
        joint=_joint(posterior, panels, columns, draws.stats.get("diverging") if draws else None),
        predictives=[found for found in predictives if found],
        shortcuts=[shortcut(*own, posterior, panels) for own in (_if_computable(posterior.shortcuts) or {}).items()],
    )


def _if_computable[T](compute: Callable[[], T]) -> T | None:
    """A very diffuse prior can be beyond double precision while its posterior is not."""
    try:
        with np.errstate(all="ignore"):
            return compute()
    except InputError:
        return None


def _shown(posterior: Posterior, judgement: "Judgement | None") -> list[str]:
    """The scale and derived numbers, the most doubtful if any failed, then the first ones."""
    labels = list(judgement.draws.columns if judgement and judgement.draws else posterior.entries)
    doubt = dict.fromkeys(labels, 1.0)
    if judgement and (tests := judgement.tests):
        doubt |= {label: p for label, p in tests.by_label().items() if p < tests.level}
    ranked = sorted(
        labels, key=lambda label: (label != posterior.scale and label not in posterior.derived, doubt[label])
    )
    return sorted(ranked[:MAX_PANELS], key=lambda label: (doubt[label] == 1, labels.index(label)))


def _ecdfs(judgement: "Judgement") -> dict[str, Ecdf]:
    if (tests := judgement.tests) is None:
        return {}
    curves = np.stack([tests.pooled.below / tests.pooled.size, *tests.band()], 1) - EDGE_PROBABILITIES
    return {
        label: Ecdf(_numbers(EDGE_PROBABILITIES[sharp]), *(_numbers(curve[sharp]) for curve in own))
        for label, own, sharp in zip(tests.pooled.labels, curves, tests.pooled.sharp_edges, strict=True)
        if sharp.any()
    }


def _panel(
    label: str,
    posterior: Posterior,
    binned: BinnedMarginal,
    prior: Posterior | None,
    values: Array | None,
    ecdf: Ecdf | None,
) -> Panel:
    # From 0.1% to 99.9%, and as much of the draws as leaves the exact curve visible.
    low, high = np.clip(binned.edges[[9, -10]], binned.median - 10 * binned.unit, binned.median + 10 * binned.unit)
    ordered = np.array([]) if values is None else np.sort(values[np.isfinite(values)])
    if ordered.size:
        ends = np.clip(
            ordered[[ordered.size // 200, -1 - ordered.size // 200]],
            low - 10 * (high - low),
            high + 10 * (high - low),
        )
        low, high = min(low, ends[0]), max(high, ends[1])
    low, high = _widened(low, high)
    x = np.unique(
        np.concatenate([np.linspace(low, high, 160), binned.edges[(binned.edges > low) & (binned.edges < high)]])
    )
    parameter, index = posterior.entries[label]
    # The quartiles.
    spiky = bool(binned.edges[47] - binned.edges[33] < (high - low) / 50)
    histogram = None
    if discrete := binned.marginal.discrete:
        (x, edges), spiky = _integers(math.floor(low), math.ceil(high)), False
        histogram = _binned(ordered, edges) if ordered.size else None
    elif ordered.size:
        # Bars stop at a bound that the draws respect, and follow the quantiles where a mode is narrow.
        least, most = binned.marginal.support()
        view = max(low, min(least, ordered[0])), min(high, max(most, ordered[-1]))
        edges = _bin_edges(ordered.size, view if view[0] < view[1] else (low, high))
        inner = binned.edges[::4] if spiky else np.array([])
        histogram = _binned(ordered, np.union1d(edges, inner[(inner > edges[0]) & (inner < edges[-1])]))
    return Panel(
        label=label,
        name=parameter.name,
        entry=label.removeprefix(parameter.name)[1:-1] if index else None,
        exact=_curve(x, binned.marginal),
        prior=_if_computable(lambda: _curve(x, prior[label])) if prior else None,
        densest=binned.marginal.hdr(LEVEL),
        sampled_densest=_shortest(ordered),
        histogram=histogram,
        ecdf=ecdf,
        logarithmic=spiky,
        discrete=discrete,
    )


def _shortest(ordered: Array) -> tuple[float, float] | None:
    inside = int(LEVEL * ordered.size)
    if inside < 2:
        return None
    start = int(np.argmin(ordered[inside:] - ordered[:-inside]))
    return float(ordered[start]), float(ordered[start + inside])


def _joint(
    posterior: Posterior, panels: list[Panel], columns: Mapping[str, Array], diverging: Array | None
) -> Joint | None:
    own = [panel for panel in panels if panel.label in posterior.labels and not panel.discrete]
    if len(own) < 2:
        return None
    scale = next((panel for panel in own if panel.label == posterior.scale), own[1])
    pair = next(panel for panel in own if panel is not scale), scale
    labels = pair[0].label, pair[1].label
    # A constraint would put part of a grid outside the domain.
    smoothed = len(posterior.labels) > 2 or any(len(own.entries) > 2 for own in posterior.parameters)
    count = int(np.clip(4_000_000 // len(posterior.labels), 5000, 40_000)) if smoothed else 2000
    point = posterior.from_scores(np.random.default_rng(0).standard_normal((count, len(posterior.labels))))
    if smoothed:
        exact = [posterior.by_label(point)[label] for label in labels]
        x, y = (
            np.linspace(
                max(p.exact.x[0], posterior[p.label].support()[0]),
                min(p.exact.x[-1], posterior[p.label].support()[1]),
                61,
            )
            for p in pair
        )
        heights = gaussian_filter(np.histogram2d(exact[1], exact[0], (y, x))[0], 2)
        x, y = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
        descending = np.sort(heights.ravel())[::-1]
        levels = np.interp(CONTOUR_MASSES, np.cumsum(descending) / exact[0].size, descending)
    else:
        x, y = (np.array(panel.exact.x[::3]) for panel in pair)
        grid = dict(zip(labels, np.meshgrid(x, y), strict=True))
        levels = np.quantile(posterior.logpdf(point), 1 - np.array(CONTOUR_MASSES))
        heights = np.fmax(posterior.logpdf(posterior.by_name(grid)), levels[0] - 30)

    def scatter(chosen: Array) -> Curve:
        both = np.stack([columns[label][chosen] for label in labels])
        both = both[:, np.isfinite(both).all(axis=0)]
        return Curve(*map(_numbers, both[:, :: both.shape[1] // POINTS_SCATTERED + 1]))

    return Joint(
        labels,
        _numbers(x),
        _numbers(y),
        [_numbers(row) for row in heights.round(3)],
        _numbers(np.unique(levels)),
        smoothed,
        scatter(np.ones(columns[labels[0]].shape, dtype=bool)) if columns else None,
        scatter(diverging) if diverging is not None and diverging.any() else None,
    )


def _predictive(which: str, marginal: Marginal | None, drawn: Mapping[str, Array]) -> Predictive | None:
    if marginal is None:
        return None
    draws, title = drawn.get(which), f"{which.capitalize()} predictive"
    low, lower, upper, high = marginal.ppf([0.002, 0.25, 0.75, 0.998])
    if not upper - lower < MAX_MAGNITUDE:
        return None
    if marginal.discrete:
        x, edges = _integers(low, high)
        return Predictive(title, _curve(x, marginal), True, None if draws is None else _binned(draws, edges))
    low, high = _widened(max(low, lower - 4 * (upper - lower)), min(high, upper + 4 * (upper - lower)))
    histogram = None if draws is None else _histogram(draws, (low, high))
    return Predictive(title, _curve(np.linspace(low, high, 71), marginal), False, histogram)


def shortcut(title: str, marginals: Mapping[str, Any], posterior: Posterior, panels: list[Panel]) -> Shortcut:
    curves = {p.label: _curve(np.array(p.exact.x), marginals[p.label]) for p in panels if p.label in marginals}
    return Shortcut(title, posterior.error_of(marginals), curves)


def _integers(low: float, high: float) -> tuple[Array, Array]:
    """At most about 60 integers that span a range, and the edges of bars that start at them."""
    x = np.arange(low, high + (step := max(1, int(high - low) // 60)), step)
    return x, np.append(x, x[-1] + step) - 0.5


def _widened(low: float, high: float) -> tuple[float, float]:
    margin = max(0.03 * (high - low), 1000 * np.spacing(abs(high)), 0 if high > low else 0.01 * (abs(high) or 1))
    return low - margin, high + margin


def _histogram(values: Array, view: tuple[float, float]) -> Histogram:
    return _binned(values, _bin_edges(values.size, view))


def _bin_edges(count: int, view: tuple[float, float]) -> Array:
    return np.unique(np.linspace(*view, 1 + int(np.clip(2 * count ** (1 / 3), 8, 70))))


def _binned(values: Array, edges: Array) -> Histogram:
    """Scaled by all the values, so that those out of view leave the bars short."""
    return Histogram(_numbers(edges), _numbers(np.histogram(values, edges)[0] / values.size / np.diff(edges)))


def _curve(x: Array, distribution: Any) -> Curve:
    return Curve(_numbers(x), _numbers(distribution.pdf(x)))


def _numbers(values: Array) -> list[float]:
    numbers: list[float] = np.nan_to_num(np.asarray(values, dtype=float), posinf=0, neginf=0).tolist()
    return numbers
