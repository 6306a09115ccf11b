"""An assertion for other projects' test suites."""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from truepost import api
from truepost.cases.case import Case
from truepost.cases.errors import InputError
from truepost.cells import result_of
from truepost.comparisons.draws import Draws
from truepost.comparisons.matching import find_draws
from truepost.comparisons.settings import Settings, fingerprint
from truepost.comparisons.stages import Plan, effort_cap, judge_in_stages
from truepost.comparisons.yardstick import Yardstick
from truepost.results import Result
from truepost.runs import new_seed

DEFAULT_RESOLUTION = 0.1
FIRST_DRAWS = 2000
# What a slow sampler with four chains may need for the default resolution.
_USUAL_DRAWS = 50_000


def assert_posterior(
    draws: Any,
    case: Case | str,
    *,
    resolution: float | None = None,
    seed: int | None = None,
    names: Mapping[str, str] | None = None,
) -> Result:
    """Raise `AssertionError`, with a table of exact against sampled values, unless the verdict is a pass.

    Parameters
    ----------
    draws
        Anything that `truepost.check` takes, or a function ``sample(draws, seed)`` that returns
        such draws, with `draws` in each chain. A function is called until the resolution is met,
        and again to confirm a doubtful result, so a correct sampler fails about once in a million.
    resolution
        The largest shift, in posterior sd, and error in spread that may go unnoticed. For a
        function the default is 0.1; fixed draws pass at whatever resolution they reach.
    seed
        For a function. By default each call takes a new one, which a failure reports.
    """
    __tracebackhide__ = True
    case = api.as_case(case)
    Settings(resolution=resolution)
    if callable(draws):
        result = _sample_in_stages(
            draws, case, resolution or DEFAULT_RESOLUTION, new_seed() if seed is None else seed, names
        )
    else:
        result = api.check(draws, case, names=names)
    if not result:
        raise AssertionError(f"{result!r}" + (f"\nRepeat with seed={result.seed}." if callable(draws) else ""))
    if resolution and result.resolution.coarsest > resolution:
        raise AssertionError(f"Too few draws for a resolution of {resolution:g}.\n{result!r}")
    return result


def _sample_in_stages(sample: Any, case: Case, resolution: float, seed: int, names: Mapping[str, str] | None) -> Result:
    posterior, parameters = api.exact(case), signature(sample).parameters
    required = {
        name
        for name, entry in parameters.items()
        if entry.default is entry.empty and entry.kind < Parameter.VAR_KEYWORD
    }
    by_name = required <= {"draws", "seed"}
    if not by_name and len(required) != 2:
        raise InputError("A sampling function takes the draws for each chain and a seed: sample(draws, seed).")

    def source(length: int, own_seed: int) -> Draws:
        given = {name: value for name, value in (("draws", length), ("seed", own_seed)) if name in parameters}
        return find_draws(sample(**given) if by_name else sample(length, own_seed), posterior, names)

    plan = Plan(FIRST_DRAWS, seed, resolution, effort_cap(_USUAL_DRAWS, DEFAULT_RESOLUTION, resolution))
    judgement = judge_in_stages(source, Yardstick.of(posterior), plan)
    name = getattr(sample, "__name__", "sampler")
    return result_of(
        case,
        posterior,
        judgement.amended(case=case.name, sampler=name, seed=seed, fingerprint=fingerprint(case)),
    )
