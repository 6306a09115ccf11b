"""The one way from a case and its draws to a judgement."""

from collections.abc import Iterable, Mapping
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
    names: Mapping[str, str] | None = None,
    only: Iterable[str] | None = None,
    whole: bool = False,
    independent_runs: bool = False,
) -> Judgement:
    """Hold draws against the case's exact posterior.

    Parameters
    ----------
    source
        Fixed draws or, with a `plan`, a function from a length and a seed to fresh ones.
    reference
        The exact side, where the caller has it already.
    names, only, whole
        As in `find_draws`.
    """
    reference = reference or Reference(case.exact())

    def judged(own: Reference) -> Judgement:
        def found(draws: Any) -> Draws:
            return replace(find_draws(draws, own.posterior, names, only, whole), independent_runs=independent_runs)

        if plan is None:
            return judge(examine(found(source), own), own)
        return judge_in_stages(lambda length, seed: found(source(length, seed)), own, plan)

    judgement = judged(reference)
    # Draws may have found mass that a search missed. Then the reference is at fault, and they are not.
    while judgement.record.verdict is Verdict.FAIL and judgement.draws:
        if (better := reference.posterior.reconsidered(judgement.draws.columns)) is reference.posterior:
            break
        judgement = judged(reference := Reference(better)).noted(_SOLVED_AGAIN)
    if not case.written_twice:
        judgement = judgement.noted(SHARED_PRIOR if case.data.written_twice else SHARED_DENSITY)
    return replace(judgement, reference=reference).amended(case=case.name, fingerprint=fingerprint(case))
