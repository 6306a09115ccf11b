"""Samples until a resolution is met, and confirms a doubtful result on fresh draws before failing it.

A correct sampler fails one stage at most once in 1,000 runs. A fail needs two independent stages,
the second at a level set for the number of tasks, which gives 1e-5 for the whole run.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from truepost.comparisons.doubts import MAX_SPREAD_MISSED, scarcest
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.phrases import resolution_sentence
from truepost.comparisons.records import Verdict
from truepost.comparisons.statistics.batch import BatchSummary, examine
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.statistics.significance import FALSE_ALARM_RATE, Tests
from truepost.comparisons.verdict import Judgement, agreement, judge

RUN_FALSE_ALARM_RATE = 1e-5
# Evidence this strong needs no second stage, which a sampler that only sometimes sticks might pass.
DECISIVE = 1e-12
# Values in one batch, which bounds the memory.
MAX_BATCH = 300_000
# The cap on one stage's draws, as a multiple of what a sampler as efficient as its defaults needs.
EFFORT = 20
MAX_DRAWS = 50_000_000
# Short chains hide slow mixing, so a later batch's are this long, or as long as the first's.
_MIN_TOP_UP = 500

type DrawSource = Callable[[int, int], Draws]
"""Gives fresh draws, for a number of draws in each chain and a seed."""


@dataclass(frozen=True)
class Plan:
    draws: int
    """For each chain of the first batch."""
    seed: int
    resolution: float | None = None
    """None takes the first batch and no more."""
    most_draws: int = MAX_DRAWS
    seconds: float = math.inf
    tasks: int = 1
    """How many verdicts share the run's false-alarm rate."""
    same_length: bool = False
    """Runs of another size would have another bias, so those of SMC are repeated and not enlarged."""


def effort_cap(first_batch: int, usual_resolution: float, resolution: float) -> int:
    return int(min(EFFORT * first_batch * max(usual_resolution / resolution, 1) ** 2, MAX_DRAWS))


class _SameDrawsError(Exception):
    """The source ignores its seed."""


def judge_in_stages(source: DrawSource, reference: Reference, plan: Plan) -> Judgement:
    stages = _Stages(source, reference, plan)
    first = stages.gather(plan.draws, DECISIVE, stages.wanted)
    judgement = judge(first, reference)
    record = judgement.record
    if record.verdict is Verdict.FAIL and record.p_value is not None and record.p_value >= DECISIVE:
        judgement = stages.confirm(first, judgement)
    if stages.stuck:
        judgement = judgement.noted("The sampler gave the same draws for a new seed, so only its first were used.")
    reached = judgement.record.resolution
    if reached and plan.resolution and reached.coarsest > plan.resolution:
        reason = (
            f"Sampling stopped at its cap, after {first.size:,} draws, short of the resolution of "
            f"{plan.resolution:g}. No fault showed: {resolution_sentence(reached)}."
        )
        advice = "Ask for a coarser resolution, or use a more efficient sampler."
        return judgement.amended(verdict=Verdict.INCONCLUSIVE, reasons=[reason], advice=advice)
    return judgement


class _Stages:
    def __init__(self, source: DrawSource, reference: Reference, plan: Plan) -> None:
        self.source, self.reference, self.plan = source, reference, plan
        self.seeds = np.random.default_rng(plan.seed)
        self.started, self.seen, self.stuck = time.monotonic(), set[bytes](), False

    def wanted(self, batch: BatchSummary, tests: Tests) -> int:
        """How many draws the first stage should have in all. It looks at their efficiency, not their error."""
        if self.plan.resolution is None:
            return 0
        reached = tests.resolution(self.reference)
        coarseness = max(reached.coarsest / self.plan.resolution, reached.spread / MAX_SPREAD_MISSED)
        shortfall = max(coarseness**2, 1 / scarcest(tests)[0])
        hopeless = (
            shortfall * batch.size > 4 * self.plan.most_draws
            and batch.size > 4 * batch.kept.chains.count * self.plan.draws
        )
        if shortfall <= 1 or hopeless:
            return 0
        return min(math.ceil(batch.size * min(1.1 * shortfall, 5)), self.plan.most_draws)

    def confirm(self, first: BatchSummary, doubtful: Judgement) -> Judgement:
        level = min(FALSE_ALARM_RATE, RUN_FALSE_ALARM_RATE / FALSE_ALARM_RATE / self.plan.tasks / 2)
        size = first.size * (4 if first.size < 10**6 else 2)
        try:
            second = self.gather(size // first.kept.chains.count, level / 100, lambda batch, tests: size, True)
        except _SameDrawsError:
            return doubtful
        judgement = judge(second, self.reference, level).amended(stages=2)
        record = judgement.record
        if record.verdict is Verdict.FAIL:
            # Each stage alone overstates a fault, having been picked for showing it.
            both = judge(first.pooled_with(second), self.reference, level).amended(stages=2)
            note = f"A first sample of {first.size:,} draws failed, and a fresh one of {second.size:,} confirmed it."
            return (both if both.record.verdict is Verdict.FAIL else judgement).noted(note)
        if record.verdict is Verdict.PASS and (second.size < size or (record.p_value or 1) < FALSE_ALARM_RATE):
            reason = f"A second sample neither confirmed nor cleared this: {doubtful.record.reasons[0]}"
            return judgement.amended(verdict=Verdict.INCONCLUSIVE, reasons=[reason], resolution=None)
        if record.verdict is Verdict.PASS and doubtful.tests:
            # A fault has to show in both stages, so the smaller one sets the resolution.
            resolution = doubtful.tests.resolution(self.reference)
            if resolution.spread > MAX_SPREAD_MISSED:
                reason = (
                    f"A first sample, too small to pass, showed this and a second did not: {doubtful.record.reasons[0]}"
                )
                return judgement.amended(verdict=Verdict.INCONCLUSIVE, reasons=[reason], resolution=None)
            judgement = judgement.amended(
                resolution=resolution, reasons=[agreement(resolution, second.kept, self.reference)]
            )
        return judgement.noted(f"A first sample of {first.size:,} draws was doubtful, so this fresh one was taken.")

    def gather(
        self,
        draws: int,
        stop_below: float,
        wanted: Callable[[BatchSummary, Tests], int],
        limit_first: bool = False,
    ) -> BatchSummary:
        """Pool batches until there are as many draws as `wanted`, or the answer is plain, or time is short."""
        began = time.monotonic()
        batch = self._batch(min(draws, self._longest) if limit_first else draws)
        while batch.pooled is not None and not batch.defects and not batch.coarse:
            tests = Tests(batch.pooled)
            missing = wanted(batch, tests) - batch.size
            if missing <= 0 or tests.p_value < stop_below:
                break
            chains = batch.kept.chains.count
            least = max(self.plan.draws // 4, min(self.plan.draws, _MIN_TOP_UP))
            length = min(max(-(-missing // chains), least), self._longest)
            now = time.monotonic()
            if now - self.started + (now - began) * length * chains / batch.size > self.plan.seconds:
                break
            try:
                more = self._batch(length)
            except _SameDrawsError:
                break
            batch = batch.pooled_with(more)
            if more.pooled is None:
                break
        return batch

    def _batch(self, length: int) -> BatchSummary:
        draws = self.source(self.plan.draws if self.plan.same_length else length, int(self.seeds.integers(2**31)))
        first = np.array([values[:50] for values in draws.columns.values()])
        # Integers that seldom change may open in the same way by chance.
        if (opening := first.tobytes()) in self.seen and (np.count_nonzero(np.diff(first)) >= 10 or (first % 1).any()):
            self.stuck = True
            raise _SameDrawsError
        self.seen.add(opening)
        self._longest = max(MAX_BATCH // (draws.chains.count * len(draws.columns)), self.plan.draws)
        return examine(draws, self.reference)
