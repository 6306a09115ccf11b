"""What Python users call. Each function imports the heavy libraries only when it needs them."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truepost import runner
from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cases.settings import Settings
from truepost.catalogue import load_case
from truepost.comparisons.running.task import Task
from truepost.models.samplers.registry import CALIBRATION_SAMPLER, DEFAULT_SAMPLER, find_sampler
from truepost.results import Result, Results
from truepost.study import jobs_named
from truepost.working import Place, new_seed

if TYPE_CHECKING:
    import xarray as xr

    from truepost.analytic.grid_approximation import ClassroomGrid
    from truepost.analytic.posterior import Posterior
    from truepost.comparisons.diff import Difference
    from truepost.models.target import Target


type CaseLike = Any
"""A `Case`, the name of a built-in one, a ``pm.Model`` or a `Density`."""


def as_case(case: CaseLike) -> Case:
    if not (found := load_case(case) if isinstance(case, str) else Case.of(case)):
        raise InputError(f"Expected a pm.Model, a Case or the name of a built-in one, not {type(case).__name__}.")
    return found


def exact(case: CaseLike) -> "Posterior":
    """The exact posterior.

    Parameters
    ----------
    case
        A ``pm.Model``, a `Case`, the name of a built-in one, or a `Density`.

    Examples
    --------
    >>> tp.exact("tapwater")["mu"].ppf([0.025, 0.975]).round(3)
    array([39.932, 51.754])
    >>> with pm.Model() as model:
    ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 2])
    >>> round(tp.exact(model)["rate"].mean(), 6)
    3.0
    """
    posterior: Posterior = as_case(case).exact()
    return posterior


def grid(case: CaseLike, size: int = 200, **bounds: tuple[float, float]) -> "ClassroomGrid":
    """The classroom grid: the posterior of two parameters at equally spaced points.

    Parameters
    ----------
    size
        The points along each axis.
    bounds
        By name, as in ``mu=(140, 160)``. Those not given are set to hold the posterior.

    Returns
    -------
    ClassroomGrid
        Its marginals by name, `joint`, `sample`, and its `error` against the exact posterior.

    Examples
    --------
    >>> round(tp.grid("tapwater", 100, mu=(25, 65))["mu"].mean(), 2)
    45.84
    """
    from truepost.analytic.grid_approximation import ClassroomGrid

    return ClassroomGrid(exact(case), size, **bounds)


def pymc_model(case: CaseLike) -> Any:
    """The case as a plain ``pm.Model``.

    Examples
    --------
    >>> tp.pymc_model("binomial").free_RVs
    [p]
    """
    from truepost.models import build

    return build.pymc_model(as_case(case))


def target(case: CaseLike, backend: str = "numpy", **arguments: Any) -> "Target":
    """The log density and its gradient in unconstrained space, with the map back.

    Parameters
    ----------
    backend
        "numpy", or "jax" for functions that JAX can trace.
    arguments
        As in `load_case`, with a name. The case that they make is the result's ``case``.

    Examples
    --------
    >>> tp.target("funnel", dimension=3).dimension
    3
    """
    from truepost.models.target import target_of

    if arguments and not isinstance(case, str):
        raise InputError(f"Arguments such as {min(arguments)} go with the name of a built-in target.")
    return target_of(load_case(case, **arguments) if arguments else as_case(case), backend)


def validate(
    case: CaseLike,
    sampler: str = DEFAULT_SAMPLER,
    seed: int | None = None,
    *,
    model: Any = None,
    names: Mapping[str, str] | None = None,
    **settings: Any,
) -> Result:
    """Fit the case with PyMC, in this process, and hold the model and its draws against the exact posterior.

    Parameters
    ----------
    sampler
        One that ``truepost list`` names, or a registered one.
    seed
        By default a new one, which the result records.
    model
        Your own ``pm.Model`` of the same case, to stand in for ours.
    names
        Our parameter names mapped to that model's, where they differ.
    settings
        Any of `draws`, `tune`, `chains`, `target_accept` and `resolution`.

    Examples
    --------
    >>> tp.validate("binomial", "nutpie", seed=1, draws=1000).verdict
    'pass'
    """
    return runner.sample_task(replace(_task(case, sampler, seed, settings), own_model=model, names=names))


def check(
    draws: Any,
    case: CaseLike,
    *,
    names: Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
    independent_runs: bool = False,
    log_weights: Any = None,
    weights: str | None = None,
    superchains: Any = None,
    gradients: Any = None,
) -> Result:
    """Hold a fixed set of draws against the exact posterior.

    Parameters
    ----------
    draws
        A DataTree, a Dataset, a DataFrame, or a mapping from names to arrays of shape (chain, draw).
    names
        Our parameter names mapped to the draws', as in ``{"mu": "mean", "beta[intercept]": "alpha"}``.
    only
        The parameters, or entries such as "theta[A]", to check. The rest is left out.
    independent_runs
        Whether each "chain" holds the particles or nested samples of one run, and is no Markov chain.
    log_weights
        One for each draw, laid out as the draws are, or the name of the variable that holds them. A variable
        with a usual name, such as ``.log_weight``, ``logwt`` or ``weight``, is found without this.
    weights
        The name of a variable that holds weights, and not their logarithms.
    superchains
        Which chains share a start: a label for each chain, or the number of equal, consecutive groups.
    gradients
        How many each draw took: one number, or one for each draw. By default, the sampler's own count of
        leapfrog steps, if the draws hold that.

    Examples
    --------
    >>> draws = stats.beta(8, 5).rvs((4, 1000), random_state=1)
    >>> tp.check({"p": draws}, "binomial").verdict, tp.check({"p": 0.9 * draws}, "binomial").verdict
    ('pass', 'fail')
    """
    from truepost.comparisons.compare import compare

    case = as_case(case)
    beside = {"log_weights": log_weights, "weights": weights, "superchains": superchains, "gradients": gradients}
    return Result.of(case, compare(case, draws, names=names, only=only, independent_runs=independent_runs, **beside))


def read_draws(*paths: str | Path | Sequence[str | Path]) -> "xr.DataTree":
    """Draws from files or folders: ArviZ NetCDF, Zarr, CmdStan CSV, CODA or plain tables.

    Examples
    --------
    >>> np.savetxt("draws.csv", [0.61, 0.48, 0.73], header="p", comments="")
    >>> tp.read_draws("draws.csv").posterior["p"].values
    array([[0.61, 0.48, 0.73]])
    """
    from truepost.cases.io.draws import files as draw_files

    return draw_files.read_draws([path for given in paths for path in _several(given)])


def run(
    cases: CaseLike | Path | Sequence[CaseLike | Path],
    samplers: str | Sequence[str] = (),
    seed: int | None = None,
    *,
    out: str | Path = "truepost-out",
    workers: int | None = None,
    executor: Executor | None = None,
    resume: bool = False,
    **settings: Any,
) -> Results:
    """Validate many cases, built-in names or study files in parallel, and save the run in `out`.

    Each task, one case under one sampler, runs in a worker process. A crash, or a hang past `time_limit`,
    gives that task the verdict "error".

    Parameters
    ----------
    samplers
        By default a study's own, or else ``pm.sample``.
    workers
        How many tasks run at once; by default one for each core.
    executor
        Any ``concurrent.futures.Executor``.
    resume
        Whether to keep the tasks that an interrupted run in `out` finished.
    settings
        Those of `validate`, and `time_limit` in seconds.

    Examples
    --------
    >>> tp.run("binomial", "nutpie", seed=1, out="nightly", draws=1000).verdict
    'pass'
    """
    jobs = [job for case in _several(cases) for job in jobs_named(case)]
    names = _several(samplers)
    place: dict[str, Any] = {"out": Path(out), "workers": workers, "executor": executor, "resume": resume}
    runner.run_jobs(jobs, runner.Options(samplers=names, settings=Settings.of(settings), seed=seed, **place))
    return load_run(out)


def calibrate(
    case: CaseLike,
    datasets: int = 200,
    sampler: str = CALIBRATION_SAMPLER,
    seed: int | None = None,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Simulation-based calibration: fit data sets drawn from the prior, and check their ranks and each fit.

    Parameters
    ----------
    datasets
        How many to simulate and fit.
    out
        A folder to save the run in.
    settings
        As in `validate`, for each fit.

    Returns
    -------
    Results
        The findings are in ``.calibration``, and the one result is the worst data set's.

    Examples
    --------
    >>> tp.calibrate("binomial", 20, seed=1).verdict
    'pass'
    """
    results = runner.calibrate_task(_task(case, sampler, seed, settings), datasets, runner.Options())
    return results if out is None else results.saved(Path(out))


def audit(
    *what: Any,
    seed: int | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    resume: bool = False,
    **parameters: Any,
) -> Results:
    """Check distributions, transforms and step methods of the installed PyMC, or a distribution of your own.

    Parameters
    ----------
    what
        Names, by default all of PyMC's. Or a variable such as ``pm.CustomDist.dist(...)``, or a function or class
        that makes one, followed by its parameters.
    out
        A folder to save the run in.
    workers, resume
        As in `run`, for names. With either, the audit runs in other processes, which don't see changes that you have
        made to PyMC in this one.
    parameters
        Those of your own distribution.

    Returns
    -------
    Results
        One for each name. Its ``checks`` has the verdict of each check.

    Examples
    --------
    >>> result = tp.audit("Flat")[0]
    >>> result.verdict, result.checks["draws"].detail
    ('pass', 'it is improper')
    """
    from truepost import auditing

    names = [name for given in what for name in (given if isinstance(given, list | tuple) else [given])]
    own = bool(what) and not isinstance(what[0], str | list | tuple)
    if not own and (parameters or not all(isinstance(name, str) for name in names) or (what and not names)):
        raise InputError("Give either names alone, or one distribution of your own and then its parameters.")
    if workers is not None or resume:
        if own:
            raise InputError("A distribution of your own is audited in this process, so it takes no workers or resume.")
        place = Place(out=Path(out or Place.out), workers=workers, resume=resume)
        auditing.audit_in_workers(names, seed, place)
        return load_run(place.out)
    seed = new_seed() if seed is None else seed
    results = auditing.audit_own(what[0], what[1:], parameters, seed) if own else auditing.audit_here(names, seed)
    return results if out is None else results.saved(Path(out))


def load_run(folder: str | Path) -> Results:
    """A saved run, given its folder or its results.json.

    Examples
    --------
    >>> report = tp.check({"p": np.full((4, 100), np.nan)}, "binomial").save("broken")
    >>> tp.load_run("broken").verdict
    'fail'
    """
    return Results.saved_in(Path(folder))


def diff(old: str | Path, new: str | Path) -> "Difference":
    """What changed between two saved runs by more than noise.

    Returns
    -------
    Difference
        The `changes`, whether any is a `regression`, and the library `versions` that differ.

    Examples
    --------
    >>> right = stats.beta(8, 5).rvs((4, 500), random_state=1)
    >>> for folder, draws in {"old": right, "new": right * np.nan}.items():
    ...     report = tp.check({"p": draws}, "binomial").save(folder)
    >>> tp.diff("old", "new").regression
    True
    """
    from truepost.comparisons.diff import compare_runs, why_nothing_pairs

    before, after = load_run(old).run, load_run(new).run
    difference = compare_runs(before.results, after.results, before.versions, after.versions)
    if difference.compared == 0:
        why = why_nothing_pairs(before.results, after.results)
        raise InputError(f"{old} and {new} have no result with the same case, data, prior and sampler. {why}")
    return difference


def _task(case: CaseLike, sampler: str, seed: int | None, settings: Mapping[str, Any]) -> Task:
    from truepost.comparisons.running.workers import core_count

    seed = new_seed() if seed is None else seed
    return Task(as_case(case), find_sampler(sampler), Settings.of(settings), seed, cores=core_count())


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not (isinstance(given, str) or Case.of(given)) else [given]
