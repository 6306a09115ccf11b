"""Each command's options and help. Each imports what it needs when it runs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from truepost.cases.settings import Settings
from truepost.cli.options import (
    AllFigures,
    CaseOptions,
    Json,
    Model,
    Names,
    Out,
    Output,
    Plugins,
    Resume,
    Scheduler,
    Seed,
    Targets,
    Workers,
    with_groups,
)

DEFAULT_OUT = Path("truepost-out")


def _print_version(asked: bool) -> None:
    if asked:
        from truepost import __version__

        print(f"truepost {__version__}", flush=True)
        raise Exit


def global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Typer reads the options that come before a command from this signature."""


@with_groups
def validate(
    targets: Targets = None,
    *,
    suite: Annotated[str | None, Option(help="quick (the default), full, traps or targets.")] = None,
    problem: CaseOptions,
    sampler: Annotated[
        list[str] | None, Option(help="Repeat it for several, or say all.  [default: pm.sample]")
    ] = None,
    model: Model = None,
    names: Names = None,
    sampling: Settings,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
    out: Out = DEFAULT_OUT,
    all_figures: AllFigures = False,
    output: Output,
) -> None:
    """Fit with PyMC, and check against the exact posterior."""
    from truepost.cli import inputs, outputs
    from truepost.plugins import ModelFile
    from truepost.runner import Options, run_jobs

    outputs.check(output)
    # With a case, the model stands in for ours. With none, it is the case.
    if model and not (targets or suite or inputs.describes_a_case(problem)):
        targets, model = inputs.model_target(model), None
    jobs = inputs.jobs_to_validate(targets or [], suite, problem)
    own_model = ModelFile.named(model) if model else None
    with inputs.dask_executor(scheduler) as executor, outputs.progress("Sampling and checking") as advance:
        options = Options(
            samplers=sampler or (), settings=sampling, seed=seed, own_model=own_model, names=inputs.name_map(names),
            out=out, workers=workers, executor=executor, resume=resume, all_figures=all_figures,
            suite=inputs.suite_of(targets or [], suite, problem), command=inputs.command_line(),
        )  # fmt: skip
        run = run_jobs(jobs, options, advance)
    outputs.finish(run, out, output)


@with_groups
def exact(
    targets: Targets = None,
    *,
    problem: CaseOptions,
    model: Model = None,
    level: Annotated[float, Option(help="Of the intervals.")] = 0.95,
    probability: Annotated[list[str] | None, Option(help='As in "mu > 80", or "y > 80" for a new observation.')] = None,
    null: Annotated[list[str] | None, Option(help="The Bayes factor against this point null, as in mu=35.")] = None,
    grid: Annotated[int | None, Option(help="Also run the classroom grid, with this many points a side.")] = None,
    bounds: Annotated[list[str] | None, Option(help="For that grid, as in mu=140:160.")] = None,
    out: Annotated[Path | None, Option(help="Also write a page to this folder.", metavar="DIR")] = None,
    json: Json = False,
) -> None:
    """Show the exact posterior, with no sampling."""
    from truepost.answering import answered
    from truepost.cli import inputs, outputs
    from truepost.comparisons.summaries.exact import Questions

    cases = inputs.cases([*(targets or []), *inputs.model_target(model)], problem)
    questions = Questions(level, probability or (), null or (), lenient=len(cases) > 1)
    answers, figures = zip(
        *(answered(case, questions, grid, inputs.grid_bounds(bounds)) for case in cases), strict=True
    )
    if out is not None:
        from truepost.reports.run import Run
        from truepost.saving import save_answers

        with outputs.progress("Drawing"):
            save_answers(Run(answers=list(answers), command=inputs.command_line()), [own() for own in figures], out)
    outputs.finish_answers(answers, out, json)


@with_groups
def check(
    files: Annotated[
        list[Path],
        Argument(help="Files or folders: NetCDF, Zarr, CmdStan CSV, CODA or plain tables.", show_default=False),
    ],
    *,
    case: Annotated[str | None, Option(help="A built-in case, or a study file with one case.")] = None,
    problem: CaseOptions,
    model: Model = None,
    names: Names = None,
    only: Annotated[
        list[str] | None, Option(help="Check just this parameter, and leave out the rest. Repeat it for several.")
    ] = None,
    independent_runs: Annotated[
        bool, Option("--independent-runs", help="Each chain is the particles or nested samples of one run.")
    ] = False,
    weights: Annotated[
        str | None, Option(help="The variable that holds the weights, if its name is unusual.", metavar="NAME")
    ] = None,
    log_weights: Annotated[str | None, Option(help="The same, for their logarithms.", metavar="NAME")] = None,
    superchains: Annotated[
        int | None, Option(help="So many equal groups of consecutive chains each share a start.")
    ] = None,
    gradients: Annotated[float | None, Option(help="How many each draw took, if the files don't say.")] = None,
    out: Out = DEFAULT_OUT,
    output: Output,
) -> None:
    """Check draws from any program."""
    from truepost import api
    from truepost.cases.io.draws.files import read_draws
    from truepost.cli import inputs, outputs
    from truepost.reports.run import Run
    from truepost.reports.store import refuse_to_replace
    from truepost.saving import save_results

    outputs.check(output)
    refuse_to_replace(files, out)
    # --decimal speaks of the data file if there is one, and otherwise of the draws.
    targets = [*([case] if case else []), *inputs.model_target(model)]
    checked = inputs.one_job(targets, problem if problem.data else replace(problem, decimal=None)).case
    with outputs.progress("Checking"):
        draws = read_draws(files, None if problem.data else problem.decimal)
        result = api.check(
            draws, checked, names=inputs.name_map(names), only=only or None, independent_runs=independent_runs,
            log_weights=log_weights, weights=weights, superchains=superchains, gradients=gradients,
        )  # fmt: skip
        run = save_results(
            Run(verdict=result.verdict, results=[result.record], command=inputs.command_line()), [result], out
        )
    outputs.finish(run, out, output)


@with_groups
def calibrate(
    targets: Targets = None,
    *,
    problem: CaseOptions,
    datasets: Annotated[int, Option(help="How many to draw from the prior.")] = 200,
    dataset: Annotated[
        int | None,
        Option(
            help="Rerun only this one, with the same --seed. A calibration in --out stays; see DIR/dataset-N.",
            min=1,
        ),
    ] = None,
    sampler: Annotated[str | None, Option(help="[default: nutpie]")] = None,
    sampling: Settings,
    seed: Seed = None,
    out: Out = DEFAULT_OUT,
    output: Output,
) -> None:
    """Fit many data sets drawn from the prior, and check each."""
    from truepost.cli import inputs, outputs
    from truepost.models.samplers.registry import CALIBRATION_SAMPLER
    from truepost.reports.store import holds_calibration
    from truepost.runner import Options, calibrate_task, plan_tasks

    outputs.check(output)
    job = inputs.one_job(targets or [], problem)
    options = Options(
        samplers=[sampler] if sampler else (), settings=sampling, seed=seed, default_sampler=CALIBRATION_SAMPLER
    )
    task = inputs.only(plan_tasks([job], options), "sampler")
    # The rerun of one data set must replace neither the calibration nor its summaries.
    if dataset is not None and holds_calibration(out):
        out /= f"dataset-{dataset}"
    options = replace(options, command=inputs.command_line(without=("--junit", "--markdown")))
    with outputs.progress("Fitting data sets") as advance:
        results = calibrate_task(task, datasets, options, dataset, advance).saved(out)
    outputs.finish(results.run, out, output)


@with_groups
def audit(
    names: Annotated[
        list[str] | None,
        Argument(help="Distributions, transforms or step methods.  [default: all of PyMC's]", show_default=False),
    ] = None,
    *,
    plugin: Plugins = None,
    seed: Seed = None,
    time_limit: Annotated[float | None, Option(help="Seconds for one name.  [default: 900]")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
    out: Out = DEFAULT_OUT,
    output: Output,
) -> None:
    """Check PyMC's own distributions against exact twins."""
    from truepost.auditing import audit_in_workers
    from truepost.cli import inputs, outputs
    from truepost.working import Place

    outputs.check(output)
    limit, plugins = Settings(time_limit=time_limit).time_limit, inputs.load_plugins(plugin)
    with inputs.dask_executor(scheduler) as executor, outputs.progress("Auditing") as advance:
        place = Place(out=out, workers=workers, executor=executor, resume=resume)
        run = audit_in_workers(
            names or [], seed, place, plugins=plugins, time_limit=limit, command=inputs.command_line(), progress=advance
        )
    outputs.finish(run, out, output)


@with_groups
def report(
    folder: Annotated[Path, Argument(help="A saved run.", show_default=False)],
    *,
    all_figures: AllFigures = False,
    figures: Annotated[
        Path | None, Option(help="Also save each figure as a file in this folder.", metavar="DIR")
    ] = None,
    format: Annotated[str, Option(help="Of those files: png or svg.")] = "png",
    output: Output,
) -> None:
    """Write a saved run's report again, with no sampling."""
    from truepost.cli import outputs
    from truepost.saving import export_figures, rebuild_report

    with outputs.progress("Drawing"):
        run = rebuild_report(folder, all_figures)
        if figures is not None:
            export_figures(folder, figures, format)
    outputs.finish(run, folder if folder.is_dir() else folder.parent, output)


def diff(old: Path, new: Path, json: Json = False) -> None:
    """Compare two saved runs; exit with 1 on a regression."""
    from truepost import api
    from truepost.cli import outputs

    outputs.finish_diff(api.diff(old, new), json)


def selftest(seed: Seed = None, json: Json = False) -> None:
    """Plant known faults, and show that each is caught."""
    from truepost.cli import outputs
    from truepost.working import new_seed

    seed, found = new_seed() if seed is None else seed, []
    with outputs.progress("Planting faults") as advance:
        from truepost.selftest import faults, run_fault

        planted = faults()
        for at, fault in enumerate(planted):
            advance(at, len(planted))
            found.append((run_fault(fault, seed + at), fault.expected))
    outputs.finish_selftest(found, seed, json)


def list_everything(plugin: Plugins = None, json: Json = False) -> None:
    """List the cases, suites, families, priors and samplers."""
    from truepost.cli import inputs, listing

    inputs.load_plugins(plugin)
    listing.show(json)
