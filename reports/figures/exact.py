"""Figures that hold draws against the exact answer. Each is None where it has nothing to show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from truepost.comparisons.records import Calibration
from truepost.comparisons.summaries.plot_data import Curve, Histogram, Panel, PlotData
from truepost.reports.figures.canvas import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    ORANGE,
    SKY,
    TILE_WIDTH,
    VERMILION,
    short,
    tiles,
)


def _bars(axes: Any, histogram: Histogram | None, label: str, **style: Any) -> None:
    if histogram:
        axes.stairs(histogram.density, histogram.edges, fill=True, color=SKY, alpha=0.6, label=label, **style)


def _line(axes: Any, curve: Curve, label: str, colour: str = INK, dashes: str = "-", width: float = 1.6) -> None:
    axes.plot(curve.x, curve.y, dashes, color=colour, linewidth=width, label=label)


def _finish(axes: Any, title: str, columns: int = 4) -> None:
    """For a density, whose height means little by itself."""
    axes.set(xlabel=short(title), yticks=[], ylim=(0, None))
    axes.spines["left"].set_visible(False)
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left - 0.14 * width, bottom, 1.14 * width, height))
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        columnspacing=1,
        handlelength=1.5,
        borderaxespad=0,
    )


def _show_low_modes(axes: Any, panel: Panel) -> None:
    if panel.logarithmic and (top := max(panel.exact.y)) > 0:
        axes.set(ylim=(top * 1e-6, top * 3), yscale="log", xlabel=f"{short(panel.label)} (density on a log scale)")
        axes.set_yticks([])
        axes.minorticks_off()


def data(plot_data: PlotData) -> Figure | None:
    if plot_data.data is None:
        return None
    figure, [axes] = tiles(1)
    _bars(axes, plot_data.data, "the data")
    _finish(axes, "y")
    return figure


def marginals(plot_data: PlotData) -> Figure | None:
    figure, row = tiles(len(plot_data.panels))
    for axes, panel in zip(row, plot_data.panels, strict=True):
        x, y = np.array(panel.exact.x), np.array(panel.exact.y)
        _bars(axes, panel.histogram, "draws")
        _line(axes, panel.exact, "exact", dashes="o" if panel.discrete else "-")
        for at, (low, high) in enumerate([] if panel.discrete else panel.densest):
            inside = np.unique(np.clip(np.append(x, [low, high]), max(low, x[0]), min(high, x[-1])))
            axes.fill_between(
                inside, np.interp(inside, x, y), facecolor=INK, alpha=0.13, label=None if at else "95% HDI"
            )
        # A density that is infinite at a bound must not flatten the rest.
        top = max(panel.histogram.density) if panel.histogram else 0
        top = max(top, min(y.max(), 3 * top or np.quantile(y, 0.97) * 1.5))
        top = max(top, y.max() * panel.discrete)
        if panel.prior:
            _line(axes, panel.prior, "prior", ORANGE, "--")
        _finish(axes, panel.label)
        if panel.discrete:
            axes.locator_params("x", integer=True)
        axes.set(xlim=(x[0] - panel.discrete / 2, x[-1] + panel.discrete / 2), ylim=(0, 1.08 * top or None))
        _show_low_modes(axes, panel)
    return figure


def ecdf(plot_data: PlotData) -> Figure | None:
    shown = [(panel.label, panel.ecdf) for panel in plot_data.panels if panel.ecdf]
    if not shown:
        return None
    figure, row = tiles(len(shown))
    for axes, (label, found) in zip(row, shown, strict=True):
        p, (difference, lower, upper) = (
            np.array(found.probability),
            100 * np.array([found.difference, found.lower, found.upper]),
        )
        axes.fill_between(p, lower, upper, facecolor=SKY, alpha=0.35)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(p, difference, color=INK)
        outside = (difference < lower) | (difference > upper)
        axes.plot(p[outside], difference[outside], "x", color=VERMILION, markersize=5)
        axes.set(title=short(label), xlabel="exact CDF", ylabel="sampled − exact, % points", xlim=(-0.02, 1.02))
    return figure


def joint(plot_data: PlotData) -> Figure | None:
    if (found := plot_data.joint) is None:
        return None
    figure = Figure((TILE_WIDTH, TILE_WIDTH))
    axes = figure.add_axes((0.17, 0.13, 0.66, 0.66))
    top, side = figure.add_axes((0.17, 0.8, 0.66, 0.13)), figure.add_axes((0.84, 0.13, 0.13, 0.66))
    if found.draws:
        axes.plot(found.draws.x, found.draws.y, ".", color=BLUE, markersize=2.5, alpha=0.4, markeredgewidth=0)
    axes.contour(found.x, found.y, found.heights, found.levels, colors=INK, linewidths=1.2, linestyles="solid")
    if found.divergences:
        axes.plot(found.divergences.x, found.divergences.y, "x", color=VERMILION, markersize=4, label="divergence")
        figure.legend(loc="upper right", handletextpad=0)
    across, up = (next(panel for panel in plot_data.panels if panel.label == label) for label in found.labels)
    _bars(top, across.histogram, "")
    _bars(side, up.histogram, "", orientation="horizontal")
    top.plot(across.exact.x, across.exact.y, color=INK)
    side.plot(up.exact.y, up.exact.x, color=INK)
    x_view, y_view = ((panel.exact.x[0], panel.exact.x[-1]) for panel in (across, up))
    axes.set(xlabel=short(across.label), ylabel=short(up.label), xlim=x_view, ylim=y_view)
    axes.locator_params(nbins=4)
    axes.yaxis.set_label_coords(-0.2, 0.5)
    top.set(xlim=x_view, ylim=(0, None))
    side.set(ylim=y_view, xlim=(0, None))
    top.set_axis_off()
    side.set_axis_off()
    return figure


def predictive(plot_data: PlotData) -> Figure | None:
    if not plot_data.predictives:
        return None
    figure, row = tiles(len(plot_data.predictives))
    for axes, found in zip(row, plot_data.predictives, strict=True):
        _bars(axes, found.histogram, "PyMC")
        _line(axes, found.exact, "exact", dashes="o" if found.discrete else "-")
        _finish(axes, found.title)
    return figure


def shortcuts(plot_data: PlotData) -> Figure | None:
    shown = [panel for panel in plot_data.panels if any(panel.label in own.curves for own in plot_data.shortcuts)]
    if not shown:
        return None
    figure, row = tiles(len(shown))
    for axes, panel in zip(row, shown, strict=True):
        # Finer grids would only lie on top of the exact curve.
        for shortcut, colour, dashes in zip(plot_data.shortcuts[:2], (VERMILION, BLUE), ("--", ":"), strict=False):
            if panel.label in shortcut.curves:
                _line(axes, shortcut.curves[panel.label], shortcut.title, colour, dashes)
        _line(axes, panel.exact, "exact", width=1.1)
        _finish(axes, panel.label)
        _show_low_modes(axes, panel)
    return figure


def priors(plot_data_list: Sequence[PlotData]) -> Figure:
    """The posteriors of several cases, one tile for each parameter."""
    labels = list(dict.fromkeys(panel.label for plot_data in plot_data_list for panel in plot_data.panels))[:6]
    figure, row = tiles(len(labels))
    for at, plot_data in enumerate(plot_data_list):
        for panel in plot_data.panels:
            if panel.label in labels:
                style = COLOURS[at % len(COLOURS)], DASHES[at % len(DASHES)]
                _line(
                    row[labels.index(panel.label)],
                    panel.exact,
                    short(plot_data.problem.name).lstrip("_"),
                    *style,
                )
    for axes, label in zip(row, labels, strict=True):
        _finish(axes, label)
        axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
        axes.legend(loc="upper left", bbox_to_anchor=(0, 1.16))
    return figure


def calibration(found: Calibration, most: int = 6) -> tuple[Figure, list[str]]:
    """The ranks' ECDF less the diagonal, for the most doubtful parameters, and their labels."""
    labels = sorted(found.ranks, key=lambda label: found.ranks[label].p_value)[:most]
    figure, row = tiles(len(labels))
    for axes, label in zip(row, labels, strict=True):
        check = found.ranks[label]
        x = np.repeat([0, *check.ranks, 1], 2)[1:-1]
        axes.axhspan(-check.band, check.band, facecolor=SKY, alpha=0.35)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(x, np.repeat(np.linspace(0, 1, len(check.ranks) + 1), 2) - x, color=INK)
        axes.set(title=short(label), xlabel="rank of the true value", ylabel="ECDF − uniform", xlim=(0, 1))
    return figure, labels
