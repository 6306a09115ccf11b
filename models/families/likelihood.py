"""The likelihood of a normal sample: of its rows, or of ȳ and s² at a cost independent of n."""

from types import SimpleNamespace
from typing import Any

import pymc as pm

from truepost.cases.families.normal import Rows, Summary
from truepost.models.template import MAX_ROWS, ROWS


def sample_numbers(data: Summary) -> dict[str, Any]:
    if isinstance(data, Rows) and data.n <= MAX_ROWS:
        return {ROWS: data.values}
    return {"n": data.n, "ybar": data.mean} | ({"s2": data.sd**2} if data.sd else {})


def observe(given: SimpleNamespace, mu: Any, sigma: Any, suffix: str = "") -> None:
    if hasattr(given, ROWS):
        pm.Normal(f"y{suffix}", mu, sigma, observed=given.rows)
        return
    pm.Normal(f"ybar{suffix}", mu, sigma / pm.math.sqrt(given.n), observed=given.ybar)
    observe_spread(f"s2{suffix}", given.n - 1, sigma, getattr(given, "s2", None))


def observe_spread(name: str, degrees: Any, sigma: Any, variance: Any) -> None:
    """A sample variance on so many degrees of freedom; None stands for one of exactly 0."""
    if variance is None:
        # The gamma density is 0 or infinite there; this is how it depends on σ.
        pm.Potential(name, -degrees * pm.math.log(sigma))
    else:
        pm.Gamma(name, alpha=degrees / 2, beta=degrees / (2 * sigma**2), observed=variance)
