"""Registers the built-in families, as any other is registered. Neither witness is imported until it is needed."""

from functools import partial
from importlib import import_module
from typing import Any

from truepost.cases.families.counts import Binomial, Poisson
from truepost.cases.families.hierarchical import Estimates
from truepost.cases.families.normal import Summary
from truepost.cases.families.own import Density, OwnModel
from truepost.cases.families.regression import Regression
from truepost.cases.families.targets import TargetDensity
from truepost.cases.families.textbook import Textbook
from truepost.cases.families.two_groups import TwoGroups
from truepost.cases.family import register_family
from truepost.cases.priors.prior import READERS
from truepost.solving import read_pymc_prior, solve_density, solve_model


def _call(package: str, address: str, *arguments: Any, **named: Any) -> Any:
    module, name = address.split(":")
    return getattr(import_module(f"truepost.{package}.{module}"), name)(*arguments, **named)


_in_pymc = partial(_call, "models.families")

for _data, _exact, _model in (
    (Summary, "normal.routes:normal_posterior", "normal:template"),
    (Binomial, "counts:binomial_posterior", "counts:binomial"),
    (Poisson, "counts:poisson_posterior", "counts:poisson"),
    (TwoGroups, "two_groups:two_groups_posterior", "two_groups:template"),
    (Regression, "regression:regression_posterior", "regression:template"),
    (Estimates, "hierarchical:hierarchical_posterior", "hierarchical:template"),
    (Textbook, "textbook:posterior", "textbook:template"),
):
    register_family(_data, exact=partial(_call, "analytic.families", _exact), model=partial(_in_pymc, _model))
register_family(
    TargetDensity,
    exact=partial(_call, "analytic.targets", "routes:posterior"),
    model=partial(_in_pymc, "targets:model"),
)
register_family(OwnModel, exact=solve_model)
register_family(Density, exact=solve_density)
READERS.append(read_pymc_prior)
