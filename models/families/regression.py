"""Linear regression in PyMC.

    σ² ~ InverseGamma(v0/2, v0·s2_0/2)        β_j | σ ~ Normal(m0_j, σ/√n0_j)        y ~ Normal(Xβ, σ)

It is written as β = m0 + Wγ with γ ~ Normal(0, σ), where W is diag(1/√n0) times a rotation. Any
rotation gives the same prior. The default one, from the SVD, lets a sampler see uncorrelated
coefficients; the form "plain" uses none. Under independent priors the coefficients are not rotated.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm

from truepost.cases.families.regression import Regression
from truepost.cases.parameters import SIGMA
from truepost.cases.priors.dependence import in_order
from truepost.cases.priors.prior import Prior
from truepost.models.families.likelihood import observe_spread
from truepost.models.priors import Standardization, Term, powers_of
from truepost.models.template import MAX_ROWS, ROWS, ModelTemplate


def write(given: SimpleNamespace, coefficients: tuple[str, ...], proper: bool) -> Any:
    pm.modelcontext(None).add_coord("coefficient", coefficients)
    standardization, size = Standardization(given.centre, given.unit), len(coefficients)
    if proper:
        sigma2 = pm.InverseGamma("sigma2", given.v0 / 2, given.v0 * given.s2_0 / 2, initval=given.start)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(sigma2))
        gamma = standardization.normal("gamma", 0, sigma, shape=size)
    else:
        sigma = pm.HalfFlat("sigma", initval=pm.math.sqrt(given.start))
        pm.Potential("jeffreys", -pm.math.log(sigma))
        gamma = standardization.flat("gamma", shape=size)
    beta = pm.Deterministic("beta", given.m0 + given.W @ gamma, dims="coefficient")
    return observe(given, beta, sigma)


def observe(given: SimpleNamespace, beta: Any, sigma: Any) -> Any:
    if hasattr(given, ROWS):
        pm.Normal("y", given.X @ beta, sigma, observed=given.rows)
    else:
        # With X = USVᵀ, the rows enter only through Uᵀy and the residual variance.
        pm.Normal("projected_y", given.X @ beta, sigma, observed=given.projected)
        observe_spread("s2", given.degrees, sigma, getattr(given, "s2", None))
    return pm.Normal.dist(pm.math.sum(given.typical_row * beta), sigma)


def template(data: Regression, declared: Prior, form: str | None = None) -> ModelTemplate:
    if declared.joint is None:
        return independent_template(data, declared)
    prior = declared.require_joint("NormalInverseGamma", "Reference")
    x, y, proper = data.design, data.y, prior.name != "Reference"
    n, size = x.shape
    m0 = np.broadcast_to(prior.m0 if proper else 0.0, size)
    stretch = np.broadcast_to(prior.n0, size) ** -0.5 if proper else 1 / np.linalg.norm(x, axis=0)
    left, singular, right = np.linalg.svd(x * stretch, full_matrices=n < size)
    to_beta = np.diag(stretch) if form == "plain" else stretch[:, None] * right.T
    projected = left.T @ y
    residual = float(np.sum((y - left @ projected) ** 2))
    # Ridge estimates set only where and in what units the sampler starts.
    columns, ridge = left.T @ x @ to_beta, np.eye(size) * proper
    targets = np.concatenate([projected - left.T @ x @ m0, np.zeros(size)])
    centre = np.linalg.lstsq(np.vstack([columns, ridge]), targets, rcond=0)[0]
    start = (residual + prior.v0 * prior.s2_0) / (max(n - size, 0) + prior.v0) if proper else residual / (n - size)
    unit = np.sqrt(start / ((columns**2).sum(axis=0) + proper))
    numbers = {
        "m0": m0,
        "W": to_beta,
        "centre": centre,
        "unit": unit,
        "start": start,
        "typical_row": x.mean(axis=0),
    }
    if proper:
        numbers |= {"v0": prior.v0, "s2_0": prior.s2_0}
    if n * size <= 4 * MAX_ROWS or n <= size:
        numbers |= {"X": x, ROWS: y}
    else:
        numbers |= {"X": singular[:, None] * right / stretch, "projected": projected, "degrees": n - size}
        numbers |= {"s2": residual / (n - size)} if residual else {}
    return ModelTemplate(lambda given: write(given, data.coefficients, proper), numbers, (data.coefficients, proper))


def independent_template(data: Regression, prior: Prior) -> ModelTemplate:
    x, y = data.design, data.y
    (n, size), scale = x.shape, Term.of_scale(data.scale_prior(prior), SIGMA)
    lengths = np.where(x.any(axis=0), np.linalg.norm(x, axis=0), 1)
    left, singular, right = np.linalg.svd(x / lengths, full_matrices=False)
    projected = left.T @ y
    residual = float(np.sum((y - left @ projected) ** 2))
    numbers: dict[str, Any] = {"typical_row": x.mean(axis=0), **scale.numbers}
    if n * size <= 4 * MAX_ROWS or n <= size:
        numbers |= {"X": x, ROWS: y}
    else:
        numbers |= {"X": singular[:, None] * right * lengths, "projected": projected, "degrees": n - size}
        numbers |= {"s2": residual / (n - size)} if residual else {}

    # Coefficients that share a prior are one variable.
    names = [f"beta[{name}]" if f"beta[{name}]" in prior.terms else "beta" for name in data.coefficients]
    parts = {
        name: (Term(f"beta_part_{number}", prior[name]), [at for at in range(size) if names[at] == name])
        for number, name in enumerate(dict.fromkeys(names))
    }
    # Least squares set only where and in what units the sampler starts.
    numbers["start"] = scale.scale_start(np.sqrt(residual / (n - size)) if n > size else float(y.std()))
    sigma, kept = numbers["start"] ** (1 / scale.power), np.maximum(singular, 1e-6)
    fit = right.T @ (projected / kept) / lengths
    errors = sigma * np.linalg.norm(right.T / kept, axis=1).clip(1) / lengths
    for term, columns in parts.values():
        centre, unit = np.transpose([term.mean_standardization(fit[at], errors[at], sigma) for at in columns])
        numbers |= {**term.numbers, f"{term.name}_centre": centre, f"{term.name}_unit": unit}
    order = np.argsort([at for _, columns in parts.values() for at in columns])

    def write(given: SimpleNamespace) -> Any:
        pm.modelcontext(None).add_coord("coefficient", data.coefficients)
        written, others = {}, dict[str, Any]()
        # Where nothing else decides, the scale comes first.
        for name in in_order({scale.name: scale.declared, **prior.terms}):
            if name == scale.name:
                others |= powers_of(SIGMA, scale.write_scale(given, given.start, others))
            elif name in parts:
                term, columns = parts[name]
                units = Standardization(getattr(given, f"{term.name}_centre"), getattr(given, f"{term.name}_unit"))
                written[name] = term.write_mean(given, units, others, shape=len(columns))
                others |= {f"beta[{data.coefficients[at]}]": written[name][row] for row, at in enumerate(columns)}
        beta = pm.Deterministic(
            "beta", pm.math.concatenate([written[name] for name in parts])[order], dims="coefficient"
        )
        return observe(given, beta, others["sigma"])

    structure = (
        data.coefficients,
        scale.structure,
        tuple((term.structure, *columns) for term, columns in parts.values()),
    )
    return ModelTemplate(write, numbers, structure)
