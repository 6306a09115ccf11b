"""What `truepost exact` says and shows of one case, with the classroom grid if that is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from truepost.analytic.grid_approximation import ClassroomGrid, GridMarginal
from truepost.analytic.posterior import COMPARED_QUANTILES
from truepost.cases.case import Case
from truepost.cases.errors import InputError, unknown
from truepost.comparisons.summaries.exact import Questions, answer
from truepost.comparisons.summaries.plot_data import Answer, GridAnswer, Interval, PlotData


def answered(
    case: Case, questions: Questions, size: int | None, bounds: Mapping[str, Interval]
) -> tuple[Answer, Callable[[], PlotData]]:
    """The answer, and a function that works out its figures."""
    posterior, grid = case.exact(), None
    found = answer(case, posterior, questions)
    if size is not None or bounds:
        for name in bounds.keys() - set(posterior.names):
            raise InputError(unknown("parameter", name, posterior.names))
        grid = ClassroomGrid(posterior, 200 if size is None else size, **bounds)
        bounds = {name: (float(points[0]), float(points[-1])) for name, points in grid.axes.items()}
        quantiles = {name: tuple(grid[name].ppf(COMPARED_QUANTILES).tolist()) for name in grid.axes}
        found = replace(found, grid=GridAnswer(grid.size, bounds, quantiles, grid.error))

    def plot_data() -> PlotData:
        from truepost.comparisons.statistics.reference import Reference
        from truepost.comparisons.summaries.curves import build_plot_data, shortcut

        data = build_plot_data(case, Reference(posterior))
        if grid is None:
            return data
        # The user's grid takes the place of the usual ones.
        usual = {title for title, own in posterior.shortcuts().items() if GridMarginal in map(type, own.values())}
        asked = replace(shortcut(grid.title, grid.marginals, posterior, data.panels), bounds=dict(bounds))
        return replace(data, shortcuts=[asked, *(own for own in data.shortcuts if own.title not in usual)])

    return found, plot_data
