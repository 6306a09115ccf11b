"""An assertion for other projects' test suites."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

import numpy as np

from truepost import api
from truepost.cases.errors import InputError
from truepost.cases.settings import Settings
from truepost.comparisons.compare import compare
from truepost.comparisons.running.sequential import Plan, effort_cap
from truepost.comparisons.running.task import checked_seed
from truepost.models.samplers.interrupts import interruptible
from truepost.results import Result
from truepost.working import new_seed

DEFAULT_RESOLUTION = 0.1
FIRST_DRAWS = 2000
# What a slow sampler with four chains may need for the default resolution.
_USUAL_DRAWS = 50_000
_SEED_NAMES = ("seed", "random_seed", "random_state", "rng")


def assert_posterior(
    draws: Any,
    case: api.CaseLike,
    *,
    resolution: float | None = None,
    seed: int | None = None,
    **options: Any,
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
    options
        Those of `truepost.check`, such as `names` and `only`. A function returns its weights with its draws, under
        the name "log_weights".

    Examples
    --------
    >>> def sample(draws, seed):
    ...     return {"p": np.random.default_rng(seed).beta(8, 5, (4, draws))}
    >>> from truepost.testing import assert_posterior
    >>> assert_posterior(sample, tp.Case(tp.Binomial(6, 9), "p ~ Beta(2, 2)"), seed=1).verdict
    'pass'
    """
    __tracebackhide__ = True
    case = api.as_case(case)
    Settings(resolution=resolution)
    if callable(draws):
        signature(api.check).bind(draws, case, **options)
        seed, wanted = new_seed() if seed is None else checked_seed(seed), resolution or DEFAULT_RESOLUTION
        plan = Plan(FIRST_DRAWS, seed, wanted, effort_cap(_USUAL_DRAWS, DEFAULT_RESOLUTION, wanted))
        with interruptible():
            judgement = compare(case, _caller(draws), plan, **options)
        result = Result.of(case, judgement.amended(sampler=getattr(draws, "__name__", "sampler"), seed=seed))
    else:
        result = api.check(draws, case, **options)
    if not result:
        raise AssertionError(f"{result!r}" + (f"\nRepeat with seed={result.seed}." if callable(draws) else ""))
    if resolution and result.resolution.coarsest > resolution:
        raise AssertionError(f"Too few draws for a resolution of {resolution:g}.\n{result!r}")
    return result


def _caller(sample: Any) -> Callable[[int, int], Any]:
    """Arguments are told by their names, and otherwise by their order: the draws, then the seed."""
    entries = [entry for entry in signature(sample).parameters.values() if entry.kind != Parameter.VAR_KEYWORD]
    seed = next((entry for entry in entries if entry.name in _SEED_NAMES), None)
    unnamed = [entry for entry in entries if entry is not seed and entry.name != "draws"]
    wanted = [entry for entry in unnamed if entry.default is entry.empty or "draws" in entry.name]
    length = next((entry for entry in entries if entry.name == "draws"), None) or (wanted.pop(0) if wanted else None)
    seed = seed or (wanted.pop(0) if wanted else None)
    if wanted or any(entry.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL) for entry in entries):
        raise InputError("A sampling function takes the draws for each chain and a seed: sample(draws, seed).")

    def call(draws: int, own_seed: int) -> Any:
        source = np.random.default_rng(own_seed) if seed and seed.name == "rng" else own_seed
        return sample(**{entry.name: value for entry, value in ((length, draws), (seed, source)) if entry})

    return call
