"""The one way from a case and its draws to a judgement."""

from dataclasses import replace
from typing import Any

from truepost.cases.case import Case
from truepost.comparisons.draws.draws import Draws
from truepost.comparisons.draws.matching import find_draws
from truepost.comparisons.phrases import SHARED_PRIOR
from truepost.comparisons.records import Verdict
from truepost.comparisons.running.sequential import Plan, judge_in_stages
from truepost.comparisons.running.task import fingerprint
from truepost.comparisons.statistics.batch import examine
from truepost.comparisons.statistics.reference import Reference
from truepost.comparisons.verdict import Judgement, judge

SHARED_DENSITY = (
    "The exact posterior comes from the model's own log density, so this can't tell whether it is the model that you "
    "meant."
)
_SOLVED_AGAIN = "The draws showed mass that the first search had missed, so the posterior was solved again."


def compare(
    case: Case,
    source: Any,
    plan: Plan | None = None,
    *,
    reference: Reference | None = None,
    of_our_density: bool = False,
    **reading: Any,
) -> Judgement:
    """Hold draws against the case's exact posterior.

    Parameters
    ----------
    source
        Fixed draws or, with a `plan`, a function from a length and a seed to fresh ones.
    reference
        The exact side, where the caller has it already.
    of_our_density
        Whether the sampler alone can be at fault, so that advice leaves the model out.
    reading
        As in `find_draws`.
    """
    reference = reference or Reference(case.exact())

    def judged(own: Reference) -> Judgement:
        def found(draws: Any) -> Draws:
            read = find_draws(draws, own.posterior, **reading)
            return replace(read, of_our_density=True) if of_our_density or case.data.is_target else read

        if plan is None:
            return judge(examine(found(source), own), own)
        return judge_in_stages(lambda length, seed: found(source(length, seed)), own, plan)

    judgement = judged(reference)
    # Draws may have found mass that a search missed. Then the reference is at fault, and they are not.
    while judgement.record.verdict is Verdict.FAIL and judgement.draws:
        if (better := reference.posterior.reconsidered(judgement.draws.resampled.columns)) is reference.posterior:
            break
        judgement = judged(reference := Reference(better)).noted(_SOLVED_AGAIN)
    if not case.written_twice:
        judgement = judgement.noted(SHARED_PRIOR if case.data.written_twice else SHARED_DENSITY)
    return replace(judgement, reference=reference).amended(case=case.name, fingerprint=fingerprint(case))
