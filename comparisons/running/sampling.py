"""Runs one case under one sampler: the check of the log density, then that of the draws."""

import logging
import math
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import stdtr

from truepost.analytic.core import PosteriorCore
from truepost.cases.errors import InputError
from truepost.cases.validation import Array
from truepost.comparisons.advice import advice_for
from truepost.comparisons.checks.log_density import check_density
from truepost.comparisons.checks.probes import WRONG
from truepost.comparisons.compare import compare
from truepost.comparisons.records import DensityCheck, EvidenceCheck, Verdict
from truepost.comparisons.running.failures import describe_failure
from truepost.comparisons.running.sequential import Plan, effort_cap
from truepost.comparisons.running.task import Task, error_record
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE
from truepost.comparisons.verdict import Judgement
from truepost.models.samplers.interrupts import Interrupted, interruptible
from truepost.models.samplers.registry import DEFAULT_SAMPLER
from truepost.models.samplers.request import ParticlesError, Request
from truepost.models.template import ModelTemplate

# Sampling stops in time to give a verdict before the hard limit gives an error.
_SHARE_OF_TIME_LIMIT = 0.7
# The seconds after which no new batch is begun for a resolution that the user did not ask for.
_DEFAULT_PATIENCE = 120
PRIOR_DRAWS, POSTERIOR_DRAWS = 2000, 10_000

_quiet_lock, _quiet_blocks, _restore = threading.Lock(), list[None](), ExitStack()


def run_task(task: Task) -> Judgement:
    """Whatever goes wrong in the model or the sampler becomes the verdict `error`."""
    started, density, reference = time.perf_counter(), None, Reference(task.case.exact())
    try:
        if not task.sampler.installed:
            raise ModuleNotFoundError(f"{task.sampler.requires} is not installed")
        with interruptible(), quietly():
            from truepost.models.build import prepare

            with prepare(task.case, task.own_model) as compiled:
                density = _density_check(task, compiled, reference.posterior)
                judgement = _sampled(task, reference, compiled, density)
                if density.agrees and judgement.record.verdict is Verdict.FAIL and judgement.draws:
                    exact = (judgement.reference or reference).posterior
                    density = _density_check(task, compiled, exact, judgement.draws.resampled.columns)
    except (KeyboardInterrupt, Interrupted):
        raise
    # A panic in Rust and a call of sys.exit are no Exception.
    except BaseException as problem:
        if isinstance(problem, InputError) and density is None:
            raise
        judgement = Judgement(error_record(task, describe_failure(problem)), reference=reference)
    return _with_density(judgement, density, task).amended(
        sampler=task.sampler.name,
        approximate=task.sampler.approximate,
        seed=task.run_seed,
        seconds=time.perf_counter() - started,
    )


def with_predictions(task: Task, judgement: Judgement) -> Judgement:
    """With PyMC's own predictive draws, where the model is a template that says what a new observation is."""
    if task.own_model is not None or not (judgement.draws and judgement.tests and judgement.reference):
        return judgement
    if not isinstance(task.case.model(), ModelTemplate):
        return judgement
    from truepost.models.build import prepare

    draws, posterior, predictions = judgement.draws.resampled, judgement.reference.posterior, {}
    with quietly(), prepare(task.case) as compiled:
        if compiled.new_observation is not None and getattr(posterior, "log_evidence", None) is not None:
            predictions["prior"] = compiled.predict_from_prior(PRIOR_DRAWS, task.seed)
        if compiled.new_observation is not None and judgement.record.p_value is not None:
            step = draws.size // POSTERIOR_DRAWS + 1
            point = posterior.by_name({label: values[::step] for label, values in draws.columns.items()})
            predictions["posterior"] = compiled.predict(point, task.seed)
    return replace(judgement, predictions=predictions)


@contextmanager
def quietly() -> Iterator[None]:
    """The verdict replaces the libraries' own warnings and chatter."""
    # Both switches belong to the process, so the first thread in sets them and the last one out restores them.
    with _quiet_lock:
        if not _quiet_blocks:
            _restore.callback(logging.disable, level := logging.root.manager.disable)
            logging.disable(max(level, logging.ERROR))
            _restore.enter_context(warnings.catch_warnings(action="ignore"))
        _quiet_blocks.append(None)
    try:
        yield
    finally:
        with _quiet_lock:
            _quiet_blocks.pop()
            if not _quiet_blocks:
                _restore.close()


def _density_check(
    task: Task, compiled: Any, posterior: PosteriorCore, draws: Mapping[str, Array] | None = None
) -> DensityCheck:
    try:
        found = check_density(compiled, posterior, task.names, draws)
        return found if _independent(task) else _of_transforms(found, compiled)
    except Exception as problem:
        # A user's model may hold operations that run only when compiled; its draws can still be checked.
        if isinstance(problem, InputError) or (
            task.own_model is None and task.case.data.written_twice and draws is None
        ):
            raise
        return DensityCheck(None, f"The log density was not compared: evaluating it raised {type(problem).__name__}.")


def _independent(task: Task) -> bool:
    """Whether the exact side was written apart from the model that is sampled."""
    return task.case.written_twice or task.own_model is not None


def _of_transforms(found: DensityCheck, compiled: Any) -> DensityCheck:
    """Against the model's own density, only what PyMC does to it for a sampler is tested."""
    if found.agrees:
        digits = f"{max(found.variation or 0, 1e-15):.0e}"
        tested = "transforms" if compiled.gradient(compiled.start()[None]) is None else "transforms and gradient"
        return replace(found, explanation=f"PyMC's {tested} fit the model's own density, to {digits}.")
    return replace(found, explanation=found.explanation.replace(WRONG, "The model as its sampler sees it is wrong:"))


def _sampled(task: Task, reference: Reference, compiled: Any, density: DensityCheck) -> Judgement:
    from truepost.models.samplers.pymc import log_evidences

    sampler, costs, evidences, picked = task.sampler, list[tuple[float, int]](), list[float](), list[str | None]()

    def source(draws: int, seed: int) -> Any:
        settings, started = task.resolved.chosen | {"draws": draws}, time.perf_counter()
        fit = sampler.run(
            compiled, Request(**settings, seed=seed, cores=task.cores, particles=sampler.independent_runs)
        )
        costs.append((time.perf_counter() - started, draws * settings["chains"]))
        evidences.extend(log_evidences(fit))
        picked.append(getattr(getattr(fit, "posterior", None), "attrs", {}).get("inference_library"))
        return fit

    options: dict[str, Any] = {"names": task.names, "whole": True, "independent_runs": sampler.independent_runs}
    options["of_our_density"] = sampler.registered and bool(density.agrees)
    try:
        judgement = compare(task.case, source, _plan(task), reference=reference, **options)
    except ParticlesError:
        return _sampled(replace(task, sampler=replace(sampler, independent_runs=True)), reference, compiled, density)
    assert judgement.draws is not None
    return _with_evidence(judgement, np.array(evidences), density).amended(
        sampling_seconds=float(np.divide(*np.sum(costs, axis=0))) * judgement.draws.size,
        sampler_picked=picked[0] if sampler.name == DEFAULT_SAMPLER else None,
    )


def _plan(task: Task) -> Plan:
    settings, defaults = cast(tuple[Any, Any], (task.resolved, task.defaults))
    usual = max(settings.draws * settings.chains, defaults.draws * defaults.chains)
    return Plan(
        settings.draws,
        task.seed,
        settings.resolution,
        effort_cap(usual, defaults.resolution, settings.resolution or defaults.resolution),
        min(_SHARE_OF_TIME_LIMIT * settings.time_limit, math.inf if task.settings.resolution else _DEFAULT_PATIENCE),
        task.tasks_in_run,
        task.sampler.independent_runs,
    )


def _with_evidence(judgement: Judgement, estimates: Array, density: DensityCheck) -> Judgement:
    """SMC's estimates of the log evidence, against the exact one."""
    exact, runs = getattr(judgement.reference and judgement.reference.posterior, "log_evidence", None), len(estimates)
    if runs < 2 or exact is None or density.log_normaliser is None:
        return judgement
    # The model's evidence may be that of summaries; the constant between the two densities converts it.
    errors = estimates - density.log_normaliser
    # The evidence is meant to be unbiased, and its logarithm is not.
    ratios = np.exp(errors - errors.max())
    error = float(errors.max() + np.log(ratios.mean()))
    mcse = float(ratios.std(ddof=1) / ratios.mean() / math.sqrt(runs))
    agrees = bool(2 * stdtr(runs - 1, -abs(error) / max(mcse, 1e-12)) > FALSE_ALARM_RATE)
    finding = "is not clearly off" if agrees else f"is too {'high' if error > 0 else 'low'}"
    note = f"The sampler's log evidence {finding}: its error is {error:+.3f} ± {mcse:.3f} over {runs} runs."
    return judgement.amended(evidence=EvidenceCheck(exact, exact + error, mcse, agrees)).noted(note)


def _with_density(judgement: Judgement, density: DensityCheck | None, task: Task) -> Judgement:
    record = replace(judgement.record, density=density)
    if density and density.agrees is False:
        seen = record.reasons if record.verdict in (Verdict.FAIL, Verdict.ERROR) else []
        advice = (
            "Fix the model before blaming the sampler: check rates against scales, sds against precisions, and"
            " Jacobians."
            if _independent(task)
            else "Look at any transform or Op of your own. If there is none, report this to PyMC."
        )
        record = replace(
            record, verdict=Verdict.FAIL, reasons=[density.explanation, *seen], advice=advice, resolution=None
        )
    elif density and density.agrees is None:
        record = replace(record, notes=[*record.notes, density.explanation])
        if record.verdict is Verdict.FAIL:
            advice = (
                "The model could not be cleared, so the cause may lie in it or in the sampling. Try another sampler:"
                " if that fails in the same way, look at the model's priors, bounds and Jacobians."
            )
            record = replace(record, advice=advice)
    elif record.verdict is Verdict.FAIL:
        if task.sampler.approximate:
            advice = "This is an approximation, so more draws won't help. Use MCMC where an error of this size matters."
        else:
            advice = advice_for(
                judgement.cause,
                task.sampler.registered or task.case.data.is_target,
                "Try more tuning, or another sampler.",
            )
        right = "The model's log density is" if _independent(task) else "PyMC's transforms are"
        record = replace(record, advice=f"{right} right, so the fault is the sampler's. {advice}")
    return replace(judgement, record=record)
