"""Runs one case under one sampler: the check of the log density, then that of the draws."""

import logging
import math
import re
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtr

from truepost.analytic.posterior import Posterior
from truepost.cases.errors import InputError
from truepost.comparisons.density import check_density
from truepost.comparisons.draws import Draws
from truepost.comparisons.explain import ADVICE
from truepost.comparisons.matching import find_draws, require_every_parameter
from truepost.comparisons.records import DensityCheck, EvidenceCheck, Verdict
from truepost.comparisons.settings import Cell, error_record, fingerprint
from truepost.comparisons.significance import FALSE_ALARM_RATE
from truepost.comparisons.stages import Plan, effort_cap, judge_in_stages
from truepost.comparisons.verdict import Judgement
from truepost.comparisons.yardstick import Yardstick
from truepost.models.request import Request

# Sampling stops in time to give a verdict before the hard limit gives an error.
_SHARE_OF_TIME_LIMIT = 0.7
# The seconds after which no new batch is begun for a resolution that the user did not ask for.
_DEFAULT_PATIENCE = 120


def run_cell(cell: Cell, posterior: Posterior) -> Judgement:
    """Whatever goes wrong in the model or the sampler becomes the verdict `error`."""
    started, density = time.perf_counter(), None
    try:
        if not cell.sampler.installed:
            raise ModuleNotFoundError(f"{cell.sampler.requires} is not installed")
        with quietly():
            from truepost.models.build import prepare

            source = _Source(cell, posterior, prepare(cell.case, cell.own_model))
            density = _density_check(cell, source.prepared, posterior)
            judgement = source.annotated(judge_in_stages(source, Yardstick.of(posterior), _plan(cell)), density)
    except Exception as problem:
        if isinstance(problem, InputError) and density is None:
            raise
        judgement = Judgement(error_record(cell, _cause(problem)))
    return _with_density(judgement, density, cell).amended(
        case=cell.case.name,
        sampler=cell.sampler.name,
        approximate=cell.sampler.approximate,
        seed=cell.run_seed,
        seconds=time.perf_counter() - started,
        fingerprint=fingerprint(cell.case),
    )


@contextmanager
def quietly() -> Iterator[None]:
    """The verdict replaces the libraries' own warnings and chatter."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _density_check(cell: Cell, prepared: Any, posterior: Posterior) -> DensityCheck:
    try:
        return check_density(prepared, posterior, cell.names)
    except Exception as problem:
        # A user's model may hold operations that run only when compiled; its draws can still be checked.
        if isinstance(problem, InputError) or cell.own_model is None:
            raise
        return DensityCheck(None, f"The log density was not compared: evaluating it raised {type(problem).__name__}.")


def _cause(problem: Exception) -> str:
    place = traceback.extract_tb(problem.__traceback__)[-1]
    message = re.split("stack backtrace", str(problem), flags=re.IGNORECASE)[0].strip()[:300]
    return f"{type(problem).__name__}: {message} (in {Path(place.filename).name}, line {place.lineno})"


def _plan(cell: Cell) -> Plan:
    sampler = cell.sampler
    settings: Any = cell.resolved
    usual = max(settings.draws * settings.chains, sampler.draws * sampler.chains)
    return Plan(
        settings.draws,
        cell.seed,
        settings.resolution,
        effort_cap(usual, sampler.resolution, settings.resolution or sampler.resolution),
        min(_SHARE_OF_TIME_LIMIT * settings.time_limit, math.inf if cell.settings.resolution else _DEFAULT_PATIENCE),
        cell.cells_in_run,
        sampler.independent_runs,
    )


class _Source:
    """Draws from the cell's sampler, and what it cost to get them."""

    def __init__(self, cell: Cell, posterior: Posterior, prepared: Any) -> None:
        self.cell, self.posterior, self.prepared = cell, posterior, prepared
        self.seconds, self.size = 0.0, 0
        self.log_evidences: list[float] = []

    def __call__(self, draws: int, seed: int) -> Draws:
        settings: Any = self.cell.resolved
        request = Request(draws, settings.tune, settings.chains, seed, self.cell.cores, settings.target_accept)
        started = time.perf_counter()
        fit = self.cell.sampler.run(self.prepared, request)
        self.seconds += time.perf_counter() - started
        found = find_draws(fit, self.posterior, self.cell.names)
        require_every_parameter(found.columns, found.held, self.posterior, "The sampler gave no draws of")
        self.size += found.size
        self.log_evidences.extend([] if found.log_evidences is None else found.log_evidences)
        return found

    def annotated(self, judgement: Judgement, density: DensityCheck) -> Judgement:
        kept = judgement.draws.size if judgement.draws else 0
        judgement = judgement.amended(sampling_seconds=self.seconds * kept / self.size)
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


def _with_density(judgement: Judgement, density: DensityCheck | None, cell: Cell) -> Judgement:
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
    elif record.verdict is Verdict.FAIL:
        if cell.sampler.approximate:
            advice = "This is an approximation, so more draws won't help. Use MCMC where an error of this size matters."
        else:
            advice = record.advice if record.advice in ADVICE.values() else "Try more tuning, or another sampler."
        record = replace(record, advice=f"The model's log density is right, so the fault is the sampler's. {advice}")
    return replace(judgement, record=record)
