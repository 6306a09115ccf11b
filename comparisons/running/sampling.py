"""Runs one case under one sampler: the check of the log density, then that of the draws."""

import logging
import math
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from truepost.analytic.posterior import Posterior
from truepost.cases.errors import InputError
from truepost.cases.validation import Array
from truepost.comparisons.checks.log_density import check_density
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.draws.matching import find_draws, require_every_parameter
from truepost.comparisons.explain import ADVICE
from truepost.comparisons.records import DensityCheck, EvidenceCheck, Verdict
from truepost.comparisons.running.failures import describe_failure
from truepost.comparisons.running.sequential import Plan, effort_cap, judge_in_stages
from truepost.comparisons.running.task import Task, error_record, fingerprint
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE
from truepost.comparisons.verdict import Judgement
from truepost.models.samplers.interrupts import Interrupted, interruptible
from truepost.models.samplers.registry import DEFAULT_SAMPLER, ParticlesError
from truepost.models.samplers.request import Request

# Sampling stops in time to give a verdict before the hard limit gives an error.
_SHARE_OF_TIME_LIMIT = 0.7
# The seconds after which no new batch is begun for a resolution that the user did not ask for.
_DEFAULT_PATIENCE = 120

_quiet_lock, _quiet_blocks, _restore = threading.Lock(), list[None](), ExitStack()


def run_task(task: Task, posterior: Posterior) -> Judgement:
    """Whatever goes wrong in the model or the sampler becomes the verdict `error`."""
    started, density = time.perf_counter(), None
    try:
        if not task.sampler.installed:
            raise ModuleNotFoundError(f"{task.sampler.requires} is not installed")
        with interruptible(), quietly():
            from truepost.models.build import prepare

            compiled = prepare(task.case, task.own_model)
            density = _density_check(task, compiled, posterior)
            judgement = _sampled(task, posterior, compiled, density)
            if density.agrees and judgement.record.verdict is Verdict.FAIL and judgement.draws:
                density = _density_check(task, compiled, posterior, judgement.draws.columns)
    except (KeyboardInterrupt, Interrupted):
        raise
    # A panic in Rust and a call of sys.exit are no Exception.
    except BaseException as problem:
        if isinstance(problem, InputError) and density is None:
            raise
        judgement = Judgement(error_record(task, describe_failure(problem)))
    return _with_density(judgement, density, task).amended(
        case=task.case.name,
        sampler=task.sampler.name,
        approximate=task.sampler.approximate,
        seed=task.run_seed,
        seconds=time.perf_counter() - started,
        fingerprint=fingerprint(task.case),
    )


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
    task: Task, compiled: Any, posterior: Posterior, draws: Mapping[str, Array] | None = None
) -> DensityCheck:
    try:
        return check_density(compiled, posterior, task.names, draws)
    except Exception as problem:
        # A user's model may hold operations that run only when compiled; its draws can still be checked.
        if isinstance(problem, InputError) or (task.own_model is None and draws is None):
            raise
        return DensityCheck(None, f"The log density was not compared: evaluating it raised {type(problem).__name__}.")


def _sampled(task: Task, posterior: Posterior, compiled: Any, density: DensityCheck) -> Judgement:
    source = _Source(task, posterior, compiled)
    try:
        return source.annotated(judge_in_stages(source, Reference.of(posterior), _plan(task)), density)
    except ParticlesError:
        smc = replace(task.sampler, independent_runs=True)
        return _sampled(replace(task, sampler=smc), posterior, compiled, density)


def _plan(task: Task) -> Plan:
    sampler = task.sampler
    settings: Any = task.resolved
    usual = max(settings.draws * settings.chains, sampler.draws * sampler.chains)
    return Plan(
        settings.draws,
        task.seed,
        settings.resolution,
        effort_cap(usual, sampler.resolution, settings.resolution or sampler.resolution),
        min(_SHARE_OF_TIME_LIMIT * settings.time_limit, math.inf if task.settings.resolution else _DEFAULT_PATIENCE),
        task.tasks_in_run,
        sampler.independent_runs,
    )


class _Source:
    """Draws from the task's sampler, and what it cost to get them."""

    def __init__(self, task: Task, posterior: Posterior, compiled: Any) -> None:
        self.task, self.posterior, self.compiled = task, posterior, compiled
        self.seconds, self.size = 0.0, 0
        self.log_evidences: list[float] = []
        self.picked: str | None = None

    def __call__(self, draws: int, seed: int) -> Draws:
        settings: Any = self.task.resolved
        sampler, cores = self.task.sampler, self.task.cores
        request = Request(
            draws, settings.tune, settings.chains, seed, cores, settings.target_accept, sampler.independent_runs
        )
        started = time.perf_counter()
        fit = sampler.run(self.compiled, request)
        self.seconds += time.perf_counter() - started
        found = find_draws(fit, self.posterior, self.task.names)
        if sampler.name == DEFAULT_SAMPLER:
            self.picked = getattr(getattr(fit, "posterior", None), "attrs", {}).get("inference_library")
        require_every_parameter(found.columns, found.held, self.posterior, "The sampler gave no draws of")
        self.size += found.size
        self.log_evidences.extend([] if found.log_evidences is None else found.log_evidences)
        return found

    def annotated(self, judgement: Judgement, density: DensityCheck) -> Judgement:
        kept = judgement.draws.size if judgement.draws else 0
        judgement = judgement.amended(sampling_seconds=self.seconds * kept / self.size, sampler_picked=self.picked)
        exact, runs = self.posterior.log_evidence, len(self.log_evidences)
        if runs < 2 or exact is None or density.log_normaliser is None:
            return judgement
        # The model's evidence may be that of summaries; the constant between the two densities converts it.
        errors = np.array(self.log_evidences) - density.log_normaliser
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
            advice = record.advice if record.advice in ADVICE.values() else "Try more tuning, or another sampler."
        record = replace(record, advice=f"The model's log density is right, so the fault is the sampler's. {advice}")
    return replace(judgement, record=record)
