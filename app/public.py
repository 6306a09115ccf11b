"""The names that `import truepost` gives."""

from typing import TYPE_CHECKING

from truepost.api import (
    audit,
    calibrate,
    check,
    diff,
    exact,
    grid,
    load_run,
    pymc_model,
    read_draws,
    run,
    target,
    validate,
)
from truepost.cases.case import Case
from truepost.cases.errors import AccuracyError, DataError, ImproperPosteriorError, InputError, PriorError, ReachError
from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.own import Density
from truepost.cases.families.regression import Regression
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.family import Data, register_family
from truepost.cases.parameters import Parameter
from truepost.cases.priors.distributions import (
    JZS,
    Beta,
    Cauchy,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfFlat,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    Jeffreys,
    Laplace,
    LogNormal,
    Normal,
    NormalGamma,
    NormalInverseGamma,
    Reference,
    StudentT,
    TruncatedNormal,
    Uniform,
    UnitInformation,
    register_distribution,
    sigma,
)
from truepost.cases.priors.text import normal_gamma_from_range
from truepost.catalogue import load_case, load_suite
from truepost.comparisons.records import Verdict
from truepost.models.samplers.registry import register_sampler
from truepost.models.template import ModelTemplate
from truepost.results import Result, Results

if TYPE_CHECKING:
    from truepost.analytic.posterior import OneParameter, Posterior

__all__ = [
    "JZS",
    "AccuracyError",
    "Beta",
    "Binomial",
    "Case",
    "Cauchy",
    "Data",
    "DataError",
    "Density",
    "Estimates",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "ImproperPosteriorError",
    "InputError",
    "InverseGamma",
    "Jeffreys",
    "Laplace",
    "LogNormal",
    "ModelTemplate",
    "Normal",
    "NormalGamma",
    "NormalInverseGamma",
    "OneParameter",
    "Parameter",
    "Poisson",
    "Posterior",
    "PriorError",
    "ReachError",
    "Reference",
    "Regression",
    "Result",
    "Results",
    "StudentT",
    "Summary",
    "TruncatedNormal",
    "TwoGroups",
    "Uniform",
    "UnitInformation",
    "Verdict",
    "audit",
    "calibrate",
    "check",
    "diff",
    "exact",
    "grid",
    "load_case",
    "load_run",
    "load_suite",
    "normal_gamma_from_range",
    "pymc_model",
    "read_draws",
    "register_distribution",
    "register_family",
    "register_sampler",
    "run",
    "sigma",
    "target",
    "validate",
]
