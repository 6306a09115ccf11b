"""Simulation-based calibration: many data sets from the prior, each also held against its exact posterior."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from truepost.analytic.posterior import Posterior
from truepost.cases.errors import InputError
from truepost.cases.validation import Array
from truepost.comparisons.records import Calibration, RankCheck, Record, Verdict, worst
from truepost.comparisons.running.sampling import run_task
from truepost.comparisons.running.task import Task, error_record
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE
from truepost.comparisons.verdict import Judgement

MAX_DATASETS = 100_000
MIN_RANKS = 20
# Thinned to this many, draws with the 200 effective ones that a pass needs are nearly independent.
RANK_DRAWS = 49
DEFAULT_DRAWS, DEFAULT_TUNE, DEFAULT_RESOLUTION = 500, 400, 0.3


def simulated(task: Task, prior: Posterior, number: int) -> tuple[Task, dict[str, Array]]:
    """The task of one data set, and the parameters that made it. It depends on the seed and `number` alone."""
    rng = np.random.default_rng([task.run_seed, number])
    truth = {name: values[0] for name, values in prior.sample(1, rng).items()}
    data = task.case.data.simulate({**task.case.prior.known, **truth}, rng)
    case = task.case.with_data(data, f"{task.case.name} #{number}")
    return replace(task, case=case), prior.by_label(truth)


def prior_of(task: Task) -> Posterior:
    prior: Posterior | None = task.case.exact().prior
    if prior is None:
        if not task.case.data.written_twice:
            raise InputError("calibrate takes the cases of a family, and no model of your own.")
        lines = "; ".join(task.case.data.statements(task.case.prior)[1])
        raise InputError(f"Calibration draws data from the prior, so that must be proper; {lines} is not.")
    return prior


def with_defaults(task: Task, datasets: int) -> Task:
    if not 1 <= datasets <= MAX_DATASETS:
        raise InputError(f"The number of data sets must be from 1 to {MAX_DATASETS:,}.")
    settings = task.settings
    if settings.draws is None and not (task.sampler.independent_runs or task.sampler.approximate):
        tune = DEFAULT_TUNE if settings.tune is None and task.sampler.name == "nutpie" else settings.tune
        settings = replace(
            settings, draws=DEFAULT_DRAWS, tune=tune, resolution=settings.resolution or DEFAULT_RESOLUTION
        )
    return replace(task, settings=settings, tasks_in_run=datasets)


def calibrate(
    task: Task, datasets: int, progress: Callable[[int, int], None]
) -> tuple[Calibration, tuple[Task, Judgement]]:
    """The findings, and the worst data set's task and judgement."""
    prior = prior_of(task)
    rng = np.random.default_rng(task.seed)
    ranks: dict[str, list[float]] = {label: [] for label in prior.entries}
    counts, not_passed = dict.fromkeys(Verdict, 0), dict[int, tuple[Verdict, str]]()
    worst_so_far: tuple[tuple[int, float], int, Task, Judgement] | None = None
    for number in range(1, datasets + 1):
        try:
            own, truth = simulated(task, prior, number)
            judgement = run_task(own)
        except InputError as refusal:
            own, judgement = (
                task,
                Judgement(error_record(task, f"The simulated data can't be used: {refusal}")),
            )
        record = judgement.record
        counts[record.verdict] += 1
        if record.verdict is not Verdict.PASS:
            not_passed[number] = (record.verdict, record.reasons[0])
        for label, values in (judgement.draws.columns if judgement.draws else {}).items():
            thinned = values[np.linspace(0, values.size - 1, min(RANK_DRAWS, values.size)).astype(int)]
            below, tied = (thinned < truth[label]).sum(), (thinned == truth[label]).sum()
            # Spread over its slot, a rank is exactly uniform on (0, 1).
            ranks[label].append(float((below + rng.random() * (tied + 1)) / (thinned.size + 1)))
        if worst_so_far is None or _badness(record) > worst_so_far[0]:
            worst_so_far = _badness(record), number, own, judgement
        progress(number, datasets)
    assert worst_so_far is not None
    checks = {label: check_ranks(own_ranks, len(ranks)) for label, own_ranks in ranks.items() if own_ranks}
    rank_verdict = worst(check.verdict for check in checks.values()) if checks else Verdict.INCONCLUSIVE
    verdict = worst([rank_verdict, *(verdict for verdict, count in counts.items() if count)])
    found = Calibration(
        task.case.name, task.sampler.name, verdict, rank_verdict, counts, checks, not_passed, worst_so_far[1]
    )
    return found, worst_so_far[2:]


def check_ranks(ranks: Sequence[float], parameters: int) -> RankCheck:
    """Exact tests of the ranks' location, spread and ECDF, sharing the false-alarm rate with the other parameters."""
    count, shares = len(ranks), 3 * parameters / 0.9
    scores = stats.norm.ppf(ranks)
    mean, squares = scores.mean(), scores @ scores
    p_values = {
        f"the draws are too {'low' if mean > 0 else 'high'}": 2 * stats.norm.sf(abs(mean) * np.sqrt(count)),
        f"the draws are too {'narrow' if squares > count else 'wide'}": 2
        * min(stats.chi2.sf(squares, count), stats.chi2.cdf(squares, count)),
        "the ranks are not uniform": stats.kstest(ranks, "uniform").pvalue,
    }
    finding = min(p_values, key=p_values.__getitem__)
    p_value = min(float(p_values[finding]) * shares, 1)
    if p_value < FALSE_ALARM_RATE:
        verdict = Verdict.FAIL
    elif count < MIN_RANKS:
        verdict, finding = Verdict.INCONCLUSIVE, f"fewer than {MIN_RANKS} ranks are too few to judge"
    else:
        verdict, finding = Verdict.PASS, "the ranks are uniform"
    return RankCheck(verdict, finding, p_value, sorted(ranks), float(stats.kstwo.isf(FALSE_ALARM_RATE / shares, count)))


def _badness(record: Record) -> tuple[int, float]:
    return record.verdict.severity, record.largest_error or 0
