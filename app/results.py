"""Results as Python users meet them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.running.task import Task
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports import store
from truepost.reports.figures import catalogue as figures
from truepost.reports.run import Run
from truepost.reports.tables import left_out
from truepost.saving import save_results

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from truepost.comparisons.verdict import Judgement


class Result:
    """The verdict on one set of draws. It is true only for a pass.

    Every field of `results.json` is an attribute: `verdict`, `reasons`, `advice`, `notes`,
    `resolution`, `parameters`, `density` and the rest.

    Examples
    --------
    >>> result = tp.check(tp.exact("binomial").sample((4, 1000), seed=1), "binomial")
    >>> bool(result), round(result.parameters["p"].estimates["mean"].exact, 4)
    (True, 0.6154)
    """

    def __init__(
        self,
        record: Record,
        plot_data: Callable[[], PlotData | None],
        draws: Callable[[], Any],
        settings: Any = None,
    ) -> None:
        self.record, self._plot_data, self._draws, self._settings = record, plot_data, draws, settings or {}

    @classmethod
    def of(cls, case: Case, judgement: "Judgement", task: Task | None = None) -> "Result":
        """The figures' data and the tree of draws are worked out only if they are asked for."""
        from truepost.comparisons.statistics.reference import Reference

        reference = judgement.reference or Reference(case.exact())

        def plot_data() -> PlotData:
            from truepost.comparisons.summaries.curves import build_plot_data

            return build_plot_data(case, reference, judgement)

        def draws() -> Any:
            return judgement.draws and judgement.draws.to_tree(reference.posterior)

        record = (judgement.noted(f"{left_out(case.left_out)}.") if case.left_out else judgement).record
        return cls(record, plot_data, draws, task and {task.sampler.name: task.resolved_settings})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "record":
            raise AttributeError(name)
        return getattr(self.record, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.record)]

    def __bool__(self) -> bool:
        """True only for a pass, so that ``assert result`` can fail."""
        return self.record.verdict is Verdict.PASS

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, which unpickles without the sampler, family or plugin that made it."""
        return {"record": self.record, "plot_data": self.plot_data, "draws": self.draws, "_settings": self._settings}

    @cached_property
    def draws(self) -> "xr.DataTree | None":
        """The checked draws, for ArviZ."""
        return self._draws()  # type: ignore[no-any-return]

    @cached_property
    def plot_data(self) -> PlotData | None:
        return self._plot_data()

    def to_pandas(self) -> Any:
        """Exact against sampled values, by parameter and statistic."""
        import pandas as pd

        rows = [
            {"parameter": label, "statistic": name, **asdict(estimate)}
            for label, parameter in self.record.parameters.items()
            for name, estimate in parameter.estimates.items()
        ]
        columns = ["parameter", "statistic", "exact", "sampled", "mcse", "error"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2]).astype(float)

    def to_xarray(self) -> "xr.Dataset":
        dataset: xr.Dataset = self.to_pandas().to_xarray()
        return dataset.assign_attrs(
            case=self.record.case, sampler=self.record.sampler, verdict=str(self.record.verdict)
        )

    def figure(self, name: str = "marginals", save: str | Path | None = None) -> "Figure":
        """One of the report's figures, written to `save` (.png or .svg) if that is given."""
        figure = figures.draw(name, self.plot_data, self.draws) if self.plot_data else None
        if figure is None:
            raise InputError(f"This result has nothing to show in the figure {name!r}.")
        if save is not None:
            figures.save(figure, Path(save))
        return figure

    def save(self, folder: str | Path) -> Path:
        """Write a run's folder, and return the path of its report."""
        run = Run(verdict=self.record.verdict, results=[self.record], seed=self.record.seed, settings=self._settings)
        save_results(run, [self], Path(folder))
        return Path(folder) / store.REPORT

    def __repr__(self) -> str:
        from truepost.reports.terminal import record_text

        return record_text(self.record)

    def _repr_html_(self) -> str:
        from truepost.reports.html import render_fragment

        return render_fragment(self.record)


class Results(Sequence[Result]):
    """The results of a run, in order. The run's `verdict`, `seed`, `calibration` and so on are attributes.

    Examples
    --------
    >>> results = tp.calibrate("binomial", 2, seed=1)
    >>> len(results), results.seed, results[0].sampler
    (1, 1, 'nutpie')
    """

    def __init__(self, run: Run, results: Sequence[Result]) -> None:
        self.run, self._results = run, results

    @classmethod
    def saved_in(cls, folder: Path) -> "Results":
        run, subfolder = store.read_run(folder)

        def result(record: Record, name: str) -> Result:
            draws = partial(store.read_saved_draws, subfolder, name)
            return Result(record, lambda: store.read_task(subfolder, name).plot_data, draws, run.settings)

        return cls(run, list(map(result, run.results, run.files)))

    def saved(self, folder: Path) -> "Results":
        return Results(save_results(self.run, self._results, folder), self._results)

    def __getitem__(self, index: Any) -> Any:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __bool__(self) -> bool:
        return self.run.exit_code == 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "run":
            raise AttributeError(name)
        return getattr(self.run, name)

    def to_pandas(self) -> Any:
        """One row for each case and sampler."""
        import pandas as pd

        rows = [
            {
                **{
                    name: getattr(record, name)
                    for name in ("case", "sampler", "largest_error", "total_draws", "seconds")
                },
                "verdict": str(record.verdict),
                "resolution": record.resolution.coarsest if record.resolution else float("nan"),
            }
            for record in self.run.results
        ]
        return pd.DataFrame(rows).set_index(["case", "sampler"])

    def to_xarray(self) -> "xr.Dataset":
        return self.to_pandas().to_xarray()  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        from truepost.reports.terminal import run_text

        return run_text(self.run)

    def _repr_html_(self) -> str:
        from truepost.reports.html import render_overview

        return render_overview(self.run)
