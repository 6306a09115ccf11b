"""The distributions that a prior can name. Their arguments, with their order and defaults, are PyMC's."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from truepost.cases.errors import PriorError
from truepost.cases.priors.arithmetic import LINE, symbol
from truepost.cases.priors.declaration import REQUIRED, DistributionType

mu = symbol("mu")
"""The model's μ, for the arguments of another parameter's prior: ``HalfNormal(0.2 * mu)``."""
sigma = symbol("sigma")
"""The model's σ, for the arguments of another parameter's prior: ``Normal(0, 2 * sigma)``."""
tau = symbol("tau")
"""A hierarchy's τ, for the arguments of the prior of μ: ``Normal(0, 5 * tau)``."""

KINDS: dict[str, DistributionType] = {}
ANY, JOINT = ("mean", "scale", "probability"), ("joint",)
POSITIVE, _UNIT, _BOUNDS = (0.0, math.inf), (0.0, 1.0), ("lower", "upper")


def _declare(
    name: str, forms: str = "", positive: str = "", support: tuple[Any, Any] = LINE, order: str = "", **rest: Any
) -> DistributionType:
    """`forms` are parted by bars. Positional arguments go by `order`, or else as they first appear."""
    parsed = tuple(
        {key: float(value) if value else REQUIRED for key, _, value in (own.partition("=") for own in form.split())}
        for form in forms.split("|")
    )
    parameters = tuple(order.split() or dict.fromkeys(key for form in parsed for key in form))
    # Where an end of the support is an argument, that decides.
    above_zero, below_one = (
        isinstance(support[0], str) or support[0] >= 0,
        isinstance(support[1], str) or support[1] <= 1,
    )
    roles = rest.pop("roles", ANY[: 1 + above_zero + (above_zero and below_one)])
    KINDS[name] = DistributionType(name, parameters, roles, parsed, tuple(positive.split()), support, **rest)
    return KINDS[name]


_NORMAL, _CUT, _CONJUGATE = "mu=0 sigma=1 | mu=0 tau", "lower=-inf upper=inf", "m0 n0 s2_0 v0"

Normal = _declare("Normal", _NORMAL, "sigma tau", spread="sigma")
"""p(x) ∝ exp(−z²/2), with z = (x − mu)/sigma. Here and below, tau is 1/sigma²."""
StudentT = _declare("StudentT", "nu mu=0 sigma=1 | nu mu=0 lam", "nu sigma lam", spread="sigma")
"""p(x) ∝ (1 + z²/nu)^(−(nu + 1)/2), with z = (x − mu)/sigma. lam is 1/sigma²."""
Cauchy = _declare("Cauchy", "alpha beta", "beta", spread="beta")
"""p(x) ∝ 1/(1 + z²), with z = (x − alpha)/beta."""
Laplace = _declare("Laplace", "mu b", "b", spread="b")
"""p(x) ∝ exp(−|x − mu|/b)."""
Uniform = _declare("Uniform", "lower=0 upper=1", "", _BOUNDS)
"""p(x) = 1/(upper − lower) between the two."""
TruncatedNormal = _declare("TruncatedNormal", f"mu=0 sigma=1 {_CUT} | mu=0 tau {_CUT}", "sigma tau", _BOUNDS)
"""Normal(mu, sigma), cut to the range from lower to upper."""
Flat = _declare("Flat")
"""p(x) ∝ 1 on the whole line; improper."""
HalfNormal = _declare("HalfNormal", "sigma=1 | tau", "sigma tau", POSITIVE)
"""Normal(0, sigma), cut to x > 0."""
HalfCauchy = _declare("HalfCauchy", "beta", "beta", POSITIVE)
"""Cauchy(0, beta), cut to x > 0."""
HalfStudentT = _declare("HalfStudentT", "nu sigma=1 | nu lam", "nu sigma lam", POSITIVE)
"""StudentT(nu, 0, sigma), cut to x > 0."""
Exponential = _declare("Exponential", "lam=1 | scale", "lam scale", POSITIVE)
"""p(x) ∝ exp(−lam·x): lam is a rate, and scale is 1/lam."""
LogNormal = _declare("LogNormal", _NORMAL, "sigma tau", POSITIVE)
"""log x ~ Normal(mu, sigma)."""
Gamma = _declare("Gamma", "alpha beta | mu sigma", "alpha beta mu sigma", POSITIVE)
"""p(x) ∝ x^(alpha − 1)·exp(−beta·x): beta is a rate. mu and sigma are the mean and sd."""
InverseGamma = _declare("InverseGamma", "alpha beta=1 | mu sigma", "alpha beta mu sigma", POSITIVE)
"""1/x ~ Gamma(alpha, beta). mu and sigma are the mean and sd."""
HalfFlat = _declare("HalfFlat", support=POSITIVE)
"""p(x) ∝ 1 for x > 0; improper."""
Jeffreys = _declare("Jeffreys", support=POSITIVE, roles=("scale",))
"""p(x) ∝ 1/x for x > 0; improper."""
Known = _declare("Known", "value", "value", ("value", "value"), roles=("known",))
Beta = _declare("Beta", "alpha beta | mu sigma | mu nu", "alpha beta mu sigma nu", _UNIT)
"""p(x) ∝ x^(alpha − 1)·(1 − x)^(beta − 1). mu and sigma are the mean and sd, and nu is alpha + beta."""
NormalGamma = _declare("NormalGamma", _CONJUGATE, roles=JOINT, by_keyword=True)
"""1/σ² ~ Gamma(v0/2, v0·s2_0/2), and μ | σ ~ Normal(m0, σ/√n0)."""
NormalInverseGamma = _declare(
    "NormalInverseGamma", _CONJUGATE, "n0 s2_0 v0", roles=JOINT, by_keyword=True, vectors=("m0", "n0")
)
"""1/σ² ~ Gamma(v0/2, v0·s2_0/2), and βⱼ | σ ~ Normal(m0ⱼ, σ/√n0ⱼ). One m0 or n0 may stand for all coefficients."""
Reference = _declare("Reference", roles=JOINT)
"""p(μ, σ²) ∝ 1/σ², or p(β, σ²) ∝ 1/σ² in a regression; improper."""
UnitInformation = _declare("UnitInformation", "m0", roles=JOINT)
"""μ | σ ~ Normal(m0, σ), and p(σ²) ∝ 1/σ²."""
JZS = _declare("JZS", "m0 r=1", "r", roles=JOINT)
"""Jeffreys–Zellner–Siow: μ | σ ~ Cauchy(m0, r·σ), and p(σ²) ∝ 1/σ²."""

RESERVED = frozenset(KINDS)
"""The witnesses know these by name. A user's distribution may take the name of any below."""

AsymmetricLaplace = _declare("AsymmetricLaplace", "kappa mu b | q mu b", "kappa b q")
"""p(x) ∝ exp(−b·kappa·(x − mu)) above mu, and exp(b·(x − mu)/kappa) below: b is a rate. q is the mass below mu."""
ChiSquared = _declare("ChiSquared", "nu", "nu", POSITIVE)
"""Gamma(nu/2, 1/2)."""
ExGaussian = _declare("ExGaussian", "mu=0 sigma=1 nu", "sigma nu")
"""The sum of a Normal(mu, sigma) and an exponential with the mean nu."""
Gumbel = _declare("Gumbel", "mu beta", "beta")
"""p(x) ∝ exp(−z − exp(−z)), with z = (x − mu)/beta."""
Interpolated = _declare("Interpolated", "x_points pdf_points", roles=ANY, vectors=("x_points", "pdf_points"))
"""Straight lines between the heights pdf_points at x_points, normalised."""
Kumaraswamy = _declare("Kumaraswamy", "a b", "a b", _UNIT)
"""p(x) ∝ x^(a − 1)·(1 − x^a)^(b − 1)."""
Logistic = _declare("Logistic", "mu=0 s=1", "s")
"""p(x) ∝ exp(−z)/(1 + exp(−z))², with z = (x − mu)/s."""
LogitNormal = _declare("LogitNormal", _NORMAL, "sigma tau", _UNIT)
"""log(x/(1 − x)) ~ Normal(mu, sigma)."""
Moyal = _declare("Moyal", "mu=0 sigma=1", "sigma")
"""p(x) ∝ exp(−(z + exp(−z))/2), with z = (x − mu)/sigma."""
Pareto = _declare("Pareto", "alpha m", "alpha m", ("m", math.inf))
"""p(x) ∝ x^(−alpha − 1) for x > m."""
PolyaGamma = _declare("PolyaGamma", "h=1 z=0", "h", POSITIVE)
"""Σ gₖ/(2π²·(k − ½)² + z²/2) over k = 1, 2, ..., with independent gₖ ~ Gamma(h, 1)."""
Rice = _declare("Rice", "nu sigma=1 | b sigma=1", "sigma", POSITIVE)
"""p(x) ∝ x·exp(−x²/(2·sigma²))·I₀(x·nu/sigma²). b is nu/sigma."""
SkewNormal = _declare("SkewNormal", "alpha=1 mu=0 sigma=1 | alpha=1 mu=0 tau", "sigma tau")
"""p(x) ∝ φ(z)·Φ(alpha·z), with z = (x − mu)/sigma."""
SkewStudentT = _declare("SkewStudentT", "a b mu=0 sigma=1 | a b mu=0 lam", "a b sigma lam")
"""Jones and Faddy's: (1 + z/√(a + b + z²))/2 ~ Beta(a, b), with z = (x − mu)/sigma. lam is 1/sigma²."""
Triangular = _declare("Triangular", "lower=0 upper=1 c=0.5", "", _BOUNDS)
"""The density rises in a straight line from lower to its peak at c, and falls in one to upper."""
VonMises = _declare("VonMises", "mu=0 kappa=1", "kappa", (-math.pi, math.pi))
"""p(x) ∝ exp(kappa·cos(x − mu)), from −π to π."""
Wald = _declare(
    "Wald", "mu lam=1 alpha=0 | mu phi alpha=0 | lam phi alpha=0", "mu lam phi", ("alpha", math.inf), "mu lam phi alpha"
)
"""p(x) ∝ y^(−3/2)·exp(−lam·(y − mu)²/(2·mu²·y)), with y = x − alpha. phi is lam/mu."""
Weibull = _declare("Weibull", "alpha beta", "alpha beta", POSITIVE)
"""p(x) ∝ x^(alpha − 1)·exp(−(x/beta)^alpha): beta is a scale."""
Truncated = _declare("Truncated", f"dist {_CUT}", roles=ANY, parts="dist")
"""The distribution dist, cut to the range from lower to upper."""
Mixture = _declare("Mixture", "w comp_dists", "w", roles=ANY, vectors=("w", "comp_dists"), parts="comp_dists")
"""The distributions comp_dists, with the weights w."""
NormalMixture = _declare("NormalMixture", "w mu sigma=1 | w mu tau", "w sigma tau", vectors=("w", "mu", "sigma", "tau"))
"""A mixture of Normal(mu, sigma), with the weights w. One mu or sigma may stand for all components."""
Shifted = _declare("Shifted", "dist loc=0 scale=1", roles=ANY, parts="dist")
"""loc + scale·x, where x has the distribution dist. It is SciPy's loc and scale; PyMC has no name for it."""


def register_distribution(
    name: str, *, exact: Callable[..., Any], pymc: Callable[..., Any], positive: Sequence[str] = ()
) -> DistributionType:
    """Add a distribution, for use as the prior of a mean, a scale or a probability.

    Parameters
    ----------
    name
        Its name in prior texts.
    exact
        Takes the distribution's arguments and returns a frozen SciPy distribution. Its signature
        gives the arguments' names, order and defaults.
    pymc
        Takes a variable's name and the same arguments, and adds that variable to the PyMC model.
    positive
        The arguments that must be above zero.

    Examples
    --------
    >>> Rayleigh = tp.register_distribution(
    ...     "Rayleigh",
    ...     exact=lambda scale: stats.rayleigh(scale=scale),
    ...     pymc=lambda name, scale: pm.Weibull(name, 2, 2**0.5 * scale),
    ...     positive=["scale"],
    ... )
    >>> tp.Case([4.1, 5.3], "mu ~ Flat; sigma ~ Rayleigh(10)").prior
    mu ~ Flat; sigma ~ Rayleigh(10)
    """
    if name in RESERVED or not name.isidentifier():
        raise PriorError(f"A new distribution needs a one-word name that is not built in, not {name!r}.")
    parameters = inspect.signature(exact).parameters
    form = {key: REQUIRED if entry.default is entry.empty else entry.default for key, entry in parameters.items()}
    KINDS[name] = DistributionType(name, tuple(form), ANY, (form,), tuple(positive), None, exact=exact, pymc=pymc)
    return KINDS[name]
