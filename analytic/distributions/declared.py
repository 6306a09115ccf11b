"""From a declared prior to its twin, and to the parameterisation that the closed forms are written in."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from truepost.analytic.twins.composite import Mixture, Truncated
from truepost.analytic.twins.univariate import Formula, Univariate, as_univariate
from truepost.cases.errors import PriorError
from truepost.cases.parameters import SIGMA
from truepost.cases.priors import distributions as kinds
from truepost.cases.priors.arithmetic import evaluate
from truepost.cases.priors.declaration import Distribution
from truepost.cases.priors.prior import Prior


def twin_of(declared: Distribution, arguments: Mapping[str, Any] | None = None) -> Any:
    """A frozen SciPy distribution, or the like. `arguments` stand in for its own."""
    given = dict(declared.arguments if arguments is None else arguments)
    if declared.kind.exact:
        return declared.kind.exact(**given)
    # Slow to import, and the most common priors don't need it.
    from truepost.analytic.twins.table import TWINS

    match declared.name:
        case "Mixture":
            return Mixture(np.divide(given["w"], sum(given["w"])), list(map(twin_of, given["comp_dists"])))
        case "NormalMixture":
            given = {name: np.broadcast_to(own, len(given["w"])) for name, own in given.items()}
            given["w"] = given["w"] / given["w"].sum()
        case "Truncated":
            return Truncated(twin_of(given["dist"]), given["lower"], given["upper"])
        case "Shifted":
            return stretched(twin_of(given["dist"]), given["loc"], given["scale"])
        case "Wald" if "alpha" in given:
            shift = given.pop("alpha")
            return stretched(twin_of(declared, given), shift, 1.0)
    return next(form for form in TWINS[declared.name] if form.defaults.keys() == given.keys()).function(**given)


def stretched(twin: Any, loc: Any, scale: Any) -> Univariate:
    """Of loc + scale·x. They may be arrays, if the scales are positive."""
    base, mirrored = as_univariate(twin), bool(np.ndim(scale) == 0 and scale < 0)
    low, high = (loc + scale * end for end in base.support())
    return Formula(
        (high, low) if mirrored else (low, high),
        lambda x: base.logpdf((x - loc) / scale) - np.log(np.abs(scale)),
        lambda x, upper: base.tail((x - loc) / scale, upper != mirrored),
        lambda tail, upper: loc + scale * base.quantile(tail, upper != mirrored),
    )


def _beta(mu: float, nu: float) -> Distribution:
    return kinds.Beta(mu * nu, (1 - mu) * nu)


# By name, and the argument that marks the form. The others have no route that a twin would miss.
_USUAL: dict[tuple[str, str], Callable[..., Distribution]] = {
    ("Normal", "tau"): lambda mu, tau: kinds.Normal(mu, tau**-0.5),
    ("StudentT", "lam"): lambda nu, mu, lam: kinds.StudentT(nu, mu, lam**-0.5),
    ("TruncatedNormal", "tau"): lambda mu, tau, lower, upper: kinds.TruncatedNormal(mu, tau**-0.5, lower, upper),
    ("HalfNormal", "tau"): lambda tau: kinds.HalfNormal(tau**-0.5),
    ("HalfStudentT", "lam"): lambda nu, lam: kinds.HalfStudentT(nu, lam**-0.5),
    ("Exponential", "scale"): lambda scale: kinds.Exponential(1 / scale),
    ("LogNormal", "tau"): lambda mu, tau: kinds.LogNormal(mu, tau**-0.5),
    ("Gamma", "mu"): lambda mu, sigma: kinds.Gamma((mu / sigma) ** 2, mu / sigma**2),
    ("InverseGamma", "mu"): lambda mu, sigma: kinds.InverseGamma(2 + (mu / sigma) ** 2, mu * (1 + (mu / sigma) ** 2)),
    ("ChiSquared", "nu"): lambda nu: kinds.Gamma(nu / 2, 0.5),
    ("Beta", "sigma"): lambda mu, sigma: _beta(mu, mu * (1 - mu) / sigma**2 - 1),
    ("Beta", "nu"): _beta,
}


def in_usual_form(prior: Prior) -> Prior:
    """The same prior, with a known σ written in, and the arguments that the closed forms and the grids take."""
    terms, known = {}, prior.known.get(SIGMA.name)
    for name, own in prior.terms.items():
        _require_faithful(own)
        if known and own.dependent and set(own.parents) <= set(SIGMA.forms):
            values = {key: evaluate(x, lambda form: known ** SIGMA.forms[form], np) for key, x in own.formulas.items()}
            own = own.given(**values)
        convert = next(filter(None, (_USUAL.get((own.built_in or "", key)) for key in own.arguments)), None)
        terms[name] = convert(**own.arguments) if convert and not own.dependent else own
    return Prior(terms)


def _require_faithful(declared: Distribution) -> None:
    """Both witnesses start from the translation of another library's object, so a slip in that would cancel out."""
    if declared.readings:
        points, logs = np.transpose(declared.readings)
        with np.errstate(all="ignore"):
            twin = twin_of(declared)
            ours = twin.logpdf(points)
            # Rounding a bound or a location moves the density a little.
            moved = np.abs(twin.logpdf(points + 4 * np.spacing(points)) - ours)
            if (np.abs(ours - logs) > 1e-6 + moved).any() or np.isnan(ours).any():
                raise PriorError(
                    f"A prior was taken to be {declared}, but the object that was given has another density. Write "
                    "the prior by its name, as PyMC has it."
                )
