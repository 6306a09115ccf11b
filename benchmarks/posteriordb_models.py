"""Twenty-two posteriors of posteriordb, written in PyMC as a user would write them.

posteriordb (Magnusson, Bürkner, Vehtari and others; github.com/stan-dev/posteriordb) calls a posterior DATA-MODEL and
defines it in `posterior_database/models/stan/MODEL.stan`. Each model here has the same density up to a constant, and
the same parameterisation, names and shapes.

The data are not in this repository. They are read from a folder with one subfolder for each posterior, which holds
`data.json.gz` and, where Stan's reference draws exist, `draws.csv.gz`.
"""

import gzip
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms

DEFAULT = Path(__file__).resolve().parents[2] / "shared" / "posteriordb"


def linear(y, *predictors, sigma_prior=pm.HalfFlat) -> pm.Model:
    """A linear regression with flat priors on `beta`, whose first element is the intercept."""
    design = np.column_stack([np.ones(len(y)), *predictors])
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=design.shape[1])
        sigma = sigma_prior("sigma")
        pm.Normal("y", design @ beta, sigma, observed=y)
    return model


def logistic(y, *predictors) -> pm.Model:
    """A logistic regression with flat priors on the intercept `alpha` and the slopes `beta`."""
    with pm.Model() as model:
        alpha = pm.Flat("alpha")
        beta = pm.Flat("beta", shape=len(predictors))
        pm.Bernoulli("y", logit_p=alpha + np.column_stack(predictors) @ beta, observed=y)
    return model


def kid_score(d, *predictors) -> pm.Model:
    return linear(d.kid_score, *predictors, sigma_prior=partial(pm.HalfCauchy, beta=2.5))


def mesquite(d, scale=np.asarray) -> pm.Model:
    """Weight on five measures of a bush's size, all of them put through `scale`, and on its group."""
    sizes = scale([d.diam1, d.diam2, d.canopy_height, d.total_height, d.density])
    return linear(scale(d.weight), *sizes, d.group)


def nes(d) -> pm.Model:
    age_bands = [d.age_discrete == band for band in (2, 3, 4)]
    return linear(d.partyid7, d.real_ideo, d.race_adj, *age_bands, d.educ1, d.gender, d.income)


def blr(d) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=d.D)
        sigma = pm.HalfNormal("sigma", 10)
        pm.Normal("y", d.X @ beta, sigma, observed=d.y)
    return model


def diamonds(d) -> pm.Model:
    predictors = d.X[:, 1:]  # The first column is all ones.
    centred = predictors - predictors.mean(axis=0)
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1, shape=d.K - 1)
        intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
        sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
        pm.Normal("Y", intercept + centred @ b, sigma, observed=d.Y)
    return model


def kilpisjarvi(d) -> pm.Model:
    with pm.Model() as model:
        alpha = pm.Normal("alpha", d.pmualpha, d.psalpha)
        beta = pm.Normal("beta", d.pmubeta, d.psbeta)
        sigma = pm.HalfFlat("sigma")
        pm.Normal("y", alpha + beta * d.x, sigma, observed=d.y)
    return model


def poisson_cubic(d) -> pm.Model:
    with pm.Model() as model:
        alpha = pm.Uniform("alpha", -20, 20)
        beta1, beta2, beta3 = (pm.Uniform(f"beta{power}", -10, 10) for power in (1, 2, 3))
        pm.Poisson("C", pt.exp(alpha + beta1 * d.year + beta2 * d.year**2 + beta3 * d.year**3), observed=d.C)
    return model


def eight_schools(d) -> pm.Model:
    with pm.Model() as model:
        theta_trans = pm.Normal("theta_trans", 0, 1, shape=d.J)
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * theta_trans)
        pm.Normal("y", theta, d.sigma, observed=d.y)
    return model


def radon_intercepts(d, predictors) -> pm.Model:
    """Non-centred county intercepts; `beta` is a scalar for a vector of predictors, and a vector for a matrix."""
    with pm.Model() as model:
        alpha_raw = pm.Normal("alpha_raw", 0, 1, shape=d.J)
        beta = pm.Normal("beta", 0, 10, shape=predictors.shape[1:])
        mu_alpha = pm.Normal("mu_alpha", 0, 10)
        sigma_alpha = pm.HalfNormal("sigma_alpha", 1)
        sigma_y = pm.HalfNormal("sigma_y", 1)
        alpha = pm.Deterministic("alpha", mu_alpha + sigma_alpha * alpha_raw)
        pm.Normal("log_radon", alpha[d.county_idx - 1] + pt.dot(predictors, beta), sigma_y, observed=d.log_radon)
    return model


def varying_lines(y, x, group, n_groups, *, mean_sd, sigma_prior) -> pm.Model:
    """A centred intercept and slope for each group, independent of each other; `group` counts from 1."""
    with pm.Model() as model:
        mu_alpha = pm.Normal("mu_alpha", 0, mean_sd)
        mu_beta = pm.Normal("mu_beta", 0, mean_sd)
        sigma_y = sigma_prior("sigma_y")
        sigma_alpha = sigma_prior("sigma_alpha")
        sigma_beta = sigma_prior("sigma_beta")
        alpha = pm.Normal("alpha", mu_alpha, sigma_alpha, shape=n_groups)
        beta = pm.Normal("beta", mu_beta, sigma_beta, shape=n_groups)
        pm.Normal("y", alpha[group - 1] + beta[group - 1] * x, sigma_y, observed=y)
    return model


def gp_regression(d) -> pm.Model:
    with pm.Model() as model:
        rho = pm.Gamma("rho", alpha=25, beta=4)
        alpha = pm.HalfNormal("alpha", 2)
        sigma = pm.HalfNormal("sigma", 1)
        kernel = alpha**2 * pt.exp(-0.5 * (np.subtract.outer(d.x, d.x) / rho) ** 2)
        # Despite its name, posteriordb's sigma is the variance of the noise.
        pm.MvNormal("y", mu=np.zeros(d.N), cov=kernel + sigma * np.eye(d.N), observed=d.y)
    return model


def normal_mixture(d) -> pm.Model:
    """The means are not ordered, so the posterior has two modes that mirror each other."""
    with pm.Model() as model:
        theta = pm.Uniform("theta", 0, 1)
        mu = pm.Normal("mu", 0, 10, shape=2)
        pm.NormalMixture("y", w=pt.stack([theta, 1 - theta]), mu=mu, sigma=1, observed=d.y)
    return model


def arma11(d) -> pm.Model:
    """Before the series starts, its value is taken to be `mu` and its error 0."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        phi = pm.Normal("phi", 0, 2)
        theta = pm.Normal("theta", 0, 2)
        sigma = pm.HalfCauchy("sigma", 2.5)
        ar_residuals = d.y - mu - phi * pt.concatenate([mu[None], d.y[:-1]])
        errors = pytensor.scan(
            lambda residual, last_error, theta: residual - theta * last_error,
            sequences=ar_residuals,
            outputs_info=pt.zeros(()),
            non_sequences=theta,
            return_updates=False,
        )
        pm.Normal("y", d.y - errors, sigma, observed=d.y)
    return model


def hmm(d) -> pm.Model:
    """Two hidden states, equally likely at first, which the forward algorithm sums out."""

    def forward(log_emission, log_joint, log_transition):
        return log_emission + pt.logsumexp(log_joint[:, None] + log_transition, axis=0)

    with pm.Model() as model:
        theta1 = pm.Dirichlet("theta1", np.ones(d.K))
        theta2 = pm.Dirichlet("theta2", np.ones(d.K))
        positive_ordered = transforms.Chain([transforms.log, transforms.ordered])
        mu = pm.Normal("mu", [3, 10], 1, transform=positive_ordered)
        log_emissions = pm.logp(pm.Normal.dist(mu, 1), d.y[:, None])
        log_joints = pytensor.scan(
            forward,
            sequences=log_emissions[1:],
            outputs_info=log_emissions[0],
            non_sequences=pt.log(pt.stack([theta1, theta2])),
            return_updates=False,
        )
        pm.Potential("likelihood", pt.logsumexp(log_joints[-1]))
    return model


MODELS: dict[str, Callable[[SimpleNamespace], pm.Model]] = {
    "GLM_Poisson_Data-GLM_Poisson_model": poisson_cubic,
    "arma-arma11": arma11,
    "diamonds-diamonds": diamonds,
    "earnings-earn_height": lambda d: linear(d.earn, d.height),
    "earnings-logearn_interaction": lambda d: linear(np.log(d.earn), d.height, d.male, d.height * d.male),
    "eight_schools-eight_schools_noncentered": eight_schools,
    "gp_pois_regr-gp_regr": gp_regression,
    "hmm_example-hmm_example": hmm,
    "kidiq-kidscore_momhsiq": lambda d: kid_score(d, d.mom_hs, d.mom_iq),
    "kidiq-kidscore_momiq": lambda d: kid_score(d, d.mom_iq),
    "kilpisjarvi_mod-kilpisjarvi": kilpisjarvi,
    "mesquite-logmesquite": lambda d: mesquite(d, scale=np.log),
    "mesquite-mesquite": mesquite,
    "nes1972-nes": nes,
    "normal_2-normal_mixture": normal_mixture,
    "radon_all-radon_hierarchical_intercept_noncentered": lambda d: radon_intercepts(
        d, np.column_stack([d.log_uppm, d.floor_measure])
    ),
    "radon_mn-radon_variable_intercept_noncentered": lambda d: radon_intercepts(d, d.floor_measure),
    "radon_mn-radon_variable_intercept_slope_centered": lambda d: varying_lines(
        d.log_radon, d.floor_measure, d.county_idx, d.J, mean_sd=10, sigma_prior=partial(pm.HalfNormal, sigma=1)
    ),
    "rats_data-rats_model": lambda d: varying_lines(
        d.y, d.x - d.xbar, d.rat, d.N, mean_sd=100, sigma_prior=pm.HalfFlat
    ),
    "sblri-blr": blr,
    "wells_data-wells_dae_model": lambda d: logistic(d.switched, d.dist / 100, d.arsenic, d.educ / 4),
    "wells_data-wells_dist100_model": lambda d: logistic(d.switched, d.dist / 100),
}


def load_model(name: str, folder: Path | str = DEFAULT) -> pm.Model:
    """The posterior `name`, a key of `MODELS`, built on its data in `folder`."""
    build = MODELS[name]
    fields = json.loads(gzip.decompress((Path(folder) / name / "data.json.gz").read_bytes()))
    return build(SimpleNamespace(**{key: np.array(v) if isinstance(v, list) else v for key, v in fields.items()}))


def reference_draws(name: str, folder: Path | str = DEFAULT) -> dict[str, np.ndarray] | None:
    """Stan's draws as arrays of shape (chain, draw, *shape), every free variable among them; None if it has none."""
    posterior = Path(folder) / name
    if not posterior.is_dir():
        raise FileNotFoundError(f"There is no folder {posterior}.")
    if not (posterior / "draws.csv.gz").exists():
        return None
    table = pd.read_csv(posterior / "draws.csv.gz", index_col="chain")
    values = np.stack([chain.to_numpy() for _, chain in table.groupby("chain")])
    # Every variable is a scalar, or a vector whose columns x[1], x[2], ... come in order.
    variables = table.columns.str.split("[").str[0]
    draws = {
        variable: values[..., table.columns.get_loc(variable) if variable in table else variables == variable]
        for variable in variables.unique()
    }
    if MODELS[name] is eight_schools:
        draws["theta_trans"] = (draws["theta"] - draws["mu"][..., None]) / draws["tau"][..., None]
    return draws
