"""Gives draws the usual verdict, as normal scores under their twin. Forward draws and MCMC are judged alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr

from truepost.analytic.core import PosteriorCore
from truepost.analytic.twins.joint import Joint
from truepost.cases.parameters import Parameter
from truepost.cases.validation import Array, Point
from truepost.comparisons.audit.findings import Findings
from truepost.comparisons.audit.subjects import Subject, Trial
from truepost.comparisons.draws.chains import Chains
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.draws.rounding import Spacing
from truepost.comparisons.records import Verdict
from truepost.comparisons.running.sequential import Plan, judge_in_stages
from truepost.comparisons.statistics.reference import Reference
from truepost.models.audited.functions import BATCH, generator, model_of
from truepost.models.audited.targets import has_gradient, sample

CHAINS = 4
# Draws for each chain, and the resolution that they are to reach.
FINE, USUAL, NUTS, COARSE = (10_000, 0.04), (1500, 0.1), (5000, 0.1), (2000, 0.25)
# No audit judges more sets of draws than this for one name, and they share its part of the false-alarm rate.
MAX_VERDICTS = 100


class _StandardNormals(PosteriorCore):
    def __init__(self, labels: Sequence[str]) -> None:
        self.parameters = list(map(Parameter, labels))

    def marginal(self, name: str, index: Any = None) -> Any:
        return stats.norm()

    def logpdf(self, point: Point) -> Array:
        return np.asarray(stats.norm.logpdf(self.to_scores(point)).sum(axis=-1))

    def to_scores(self, point: Point) -> Array:
        return np.stack([point[label] for label in self.labels], axis=-1)

    def from_scores(self, scores: Array) -> Point:
        return dict(zip(self.labels, np.moveaxis(scores, -1, 0), strict=True))


@cache
def _reference(size: int) -> Reference:
    return Reference(_StandardNormals([f"score {at + 1}" for at in range(size)] if size > 1 else ["the score"]))


@dataclass(frozen=True)
class Judge:
    rng: np.random.Generator
    names_in_run: int

    def seed(self) -> int:
        return int(self.rng.integers(2**31))

    def __call__(
        self,
        findings: Findings,
        title: str,
        twins: Sequence[Joint],
        source: Callable[[int, int], Sequence[Array]],
        effort: tuple[int, float],
    ) -> None:
        """From a length and a seed, `source` gives draws as (chain, draw, ...) for each twin. They are independent."""
        reference = _reference(sum(twin.size for twin in twins))

        def scored(length: int, seed: int) -> Draws:
            batches = source(length, seed)
            flat = [own.reshape(-1, *own.shape[2:]).astype(float) for own in batches]
            scores = np.hstack([twin.scores(own, self.rng) for twin, own in zip(twins, flat, strict=True)])
            columns = dict(zip(reference.posterior.labels, np.ascontiguousarray(scores.T), strict=True))
            return Draws(columns, Chains.of_shape(*batches[0].shape[:2]), dict.fromkeys(columns, Spacing()))

        draws, resolution = effort
        plan = Plan(draws, self.seed(), resolution, 20 * CHAINS * draws, tasks=self.names_in_run * MAX_VERDICTS)
        record = judge_in_stages(scored, reference, plan).record
        if record.verdict is Verdict.PASS and record.resolution:
            findings.tested += 1
            findings.resolutions.append(record.resolution)
        else:
            against = "Their normal scores under the exact distribution should be independent, with mean 0 and sd 1."
            outcome = "are wrong" if record.verdict is Verdict.FAIL else "could not be judged"
            findings.problems.append((record.verdict, f"{title} {outcome}. {against} {' '.join(record.reasons[:2])}"))


def check_draws(
    subject: Subject, findings: Findings, judge: Judge, *, thorough: bool = False, optional: bool = False
) -> None:
    """By ``size=``. The first setting's come in pairs, to show that a batch is independent.

    If they are `optional`, PyMC may refuse them.
    """
    first = subject.trials[0]
    with findings.attempt(f"Drawing from {first.title}", loud=optional):
        draw = generator(subject.build, first.setting, (), judge.seed())
        if (shape := draw(first.setting).shape)[:1] != (BATCH,):
            findings.fail(f"With size={BATCH}, the draws of {first.title} have the shape {shape}.")
            return
        extremes = [trial for trial in subject.trials if trial.extreme and _resolved(trial.exact)]
        for trial in [first, *extremes]:
            with findings.attempt(f"Drawing from {trial.title}", loud=trial.extreme):
                copies = [trial] * (2 if trial is first else 1)
                effort = FINE if trial is first and thorough else USUAL
                _judge_batches(findings, f"The draws of {trial.title}", copies, (), draw, judge, effort)


def check_broadcasting(subject: Subject, findings: Findings, judge: Judge) -> None:
    """With no size, and one argument at a time a vector, where a single draw might be made and spread over it."""
    first, second = subject.ordinary[0], subject.ordinary[-1]
    for name in first if subject.batched else ():
        trials, draw = [subject.trials[0], Trial(subject, first | {name: second[name]})], None
        with findings.attempt(f"Drawing with a vector of {name}", loud=True):
            draw = generator(subject.build, _side_by_side(trials, [name], BATCH // 2), [name], judge.seed())
        title = f"The draws of {subject.title(_side_by_side(trials, [name], 1))}"
        if draw is not None:
            with findings.attempt(title):
                _judge_batches(findings, title, trials, [name], draw, judge, USUAL)


def _side_by_side(trials: Sequence[Trial], vectors: Sequence[str], repeats: int) -> dict[str, Any]:
    stacks = {name: np.stack([trial.setting[name] for trial in trials]) for name in vectors}
    return trials[0].setting | {name: np.tile(own, (repeats, *[1] * (own.ndim - 1))) for name, own in stacks.items()}


def _judge_batches(
    findings: Findings,
    title: str,
    trials: Sequence[Trial],
    vectors: Sequence[str],
    draw: Callable[[Any], Array],
    judge: Judge,
    effort: tuple[int, float],
) -> None:
    def source(length: int, seed: int) -> list[Array]:
        count, setting = CHAINS * length * len(trials), _side_by_side(trials, vectors, BATCH // len(trials))
        values = np.concatenate([draw(setting) for _ in range(0, count, BATCH)])[:count]
        return [values[at :: len(trials)].reshape(CHAINS, length, *values.shape[1:]) for at in range(len(trials))]

    judge(findings, title, [trial.exact for trial in trials], source, effort)


def _resolved(exact: Joint) -> bool:
    """Whether doubles can hold its draws, and don't pile them up at an end of the support."""
    scores = 1.5 * np.random.default_rng(0).standard_normal((200, exact.size))
    values = exact.from_scores(scores)
    low, high = exact.steps(values)
    return bool(((low - 1e-7 < ndtr(scores)) & (ndtr(scores) < high + 1e-7)).all() and np.abs(values).max() < 1e100)


def check_mcmc(subjects: Sequence[Subject], findings: Findings, judge: Judge) -> None:
    """With no data. The parameterisations share a model, and so one compilation."""
    for integer in (False, True):
        trials = [own.trials[0] for own in subjects if own.trials[0].exact.integer == integer]
        usable = [trial for trial in trials if not _obstacle(trial)]
        findings.absent = findings.absent or next(filter(None, map(_obstacle, trials)), "")
        if usable:
            title = f"MCMC's draws of {usable[0].title}{', then of its other forms,' * (len(usable) > 1)}"
            with findings.attempt(title):
                model = model_of([(own.subject.build(own.setting), *_transform_and_start(own)) for own in usable])
                effort = NUTS if has_gradient(model) else COARSE
                judge(findings, title, [own.exact for own in usable], partial(sample, model), effort)


def _transform_and_start(trial: Trial) -> tuple[Any, Array | None]:
    """PyMC's own start may break a constraint that only the transform knows of."""
    chosen = trial.subject.transform()
    return chosen, None if chosen is None else trial.exact.from_scores(np.zeros((1, trial.exact.size)))[0]


def _obstacle(trial: Trial) -> str:
    if (one := trial.exact.scalar) is None:
        return ""
    values = one.from_score(np.array([-3, -1, 0, 1, 3]))
    if np.ptp(values) == 0:
        return "it has only one value"
    return "PyMC has no sampler for a density with point masses" * bool(not one.integer and one.mass(values).any())
