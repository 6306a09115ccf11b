"""ArviZ's own diagnostic plots, on a bounded number of draws, without their p-values.

Those p-values take no account of autocorrelation, and would contradict correct verdicts.
"""

from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

from truepost.cases.validation import Array
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports.figures.canvas import lay_out, short

MAX_CHAINS = 8
THINNED_DRAWS = 300
CONSECUTIVE_DRAWS = 1000
MIN_DRAWS = 50


def trace(plot_data: PlotData, draws: xr.DataTree) -> Figure | None:
    return _plot(az.plot_trace, _columns(plot_data, draws, _thinned(draws)), "draw", visuals={"xlabel": False})


def rank(plot_data: PlotData, draws: xr.DataTree) -> Figure | None:
    if draws["posterior"].sizes["chain"] < 2:
        return None
    visuals = {"remove_axis": False, "xlabel": False}
    columns = _columns(plot_data, draws, _thinned(draws), standardise=True)
    figure = _plot(az.plot_rank, columns, "fractional rank", "ECDF − uniform", visuals=visuals)
    # ArviZ 1.3 refuses its own options for hiding the p-value and the points that it marks.
    for axes in figure.axes if figure else []:
        for artist in (*axes.texts, *axes.collections):
            artist.remove()
    return figure


def autocorrelation(plot_data: PlotData, draws: xr.DataTree) -> Figure | None:
    columns = _columns(plot_data, draws, slice(CONSECUTIVE_DRAWS), standardise=True)
    return _plot(az.plot_autocorr, columns, "lag", max_lag=40, visuals={"credible_interval": False, "xlabel": False})


def ess(plot_data: PlotData, draws: xr.DataTree) -> Figure | None:
    columns = _columns(plot_data, draws, slice(CONSECUTIVE_DRAWS), standardise=True)
    visuals = {"min_ess": False, "xlabel": False, "ylabel": False}
    figure = _plot(az.plot_ess, columns, "quantile", "ESS per draw", relative=True, n_points=12, visuals=visuals)
    for axes in figure.axes if figure else []:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    return figure


def energy(plot_data: PlotData, draws: xr.DataTree) -> Figure | None:
    if "sample_stats" not in draws.children or "energy" not in draws["sample_stats"]:
        return None
    values = draws.children["sample_stats"].dataset["energy"][:MAX_CHAINS, :CONSECUTIVE_DRAWS].astype(float)
    if not _plottable(values.values):
        return None
    stats = xr.DataTree.from_dict({"sample_stats": values.to_dataset(name="energy")})
    figure = _tiled(az.plot_energy(stats, backend="matplotlib", show_bfmi=False, visuals={"legend": False}))
    [axes] = figure.axes
    axes.set(xlabel="energy, centred", title="")
    axes.legend(axes.lines[:2], ["marginal", "transition"])
    return figure


def _thinned(draws: xr.DataTree) -> slice:
    return slice(None, None, -(-draws["posterior"].sizes["draw"] // THINNED_DRAWS))


def _plottable(values: Array) -> bool:
    return bool(values.shape[1] >= MIN_DRAWS and np.isfinite(values).all() and values.min() < values.max())


def _columns(
    plot_data: PlotData, draws: xr.DataTree, chosen: slice, standardise: bool = False
) -> dict[str, xr.DataArray]:
    """ArviZ's ESS has an absolute threshold, so where units don't matter it gets values of order 1."""
    columns = {}
    for panel in plot_data.panels:
        values = draws.children["posterior"].dataset[panel.name][:MAX_CHAINS, chosen]
        if panel.entry is not None:
            keys = panel.entry.split(", ") if values.ndim > 3 else [panel.entry]
            values = values.sel(dict(zip(values.dims[2:], keys, strict=True)), drop=True)
        if _plottable(values.values):
            # ArviZ would rank an integer's many ties by their chain.
            jitter = 1e-9 * np.random.default_rng(0).random(values.shape)
            columns[panel.label] = (values - values.mean()) / values.std() + jitter if standardise else values
    return columns


def _plot(
    function: Any, columns: dict[str, xr.DataArray], xlabel: str, ylabel: str = "", **options: Any
) -> Figure | None:
    if not columns:
        return None
    posterior = xr.Dataset({f"x{at}": values for at, values in enumerate(columns.values())})
    options["visuals"]["title"] = False
    figure = _tiled(
        function(
            xr.DataTree.from_dict({"posterior": posterior}),
            backend="matplotlib",
            col_wrap=len(columns),
            figure_kwargs={"sharex": False, "sharey": False},
            **options,
        )
    )
    for axes, label in zip(figure.axes, columns, strict=True):
        axes.set(title=short(label), xlabel=xlabel, ylabel=ylabel)
        for line in axes.lines:
            line.set_linewidth(0.6 if xlabel == "draw" else 1.2)
    return figure


def _tiled(collection: Any) -> Figure:
    figure: Figure = collection.viz["figure"].item()
    pyplot.close(figure)
    lay_out(figure, figure.axes)
    return figure
