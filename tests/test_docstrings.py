"""Every example in a docstring runs, and everything public has one."""

import ast
import doctest
import inspect
import pkgutil
from importlib import import_module
from itertools import pairwise

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import truepost as tp
from truepost.cases.priors import distributions
from truepost.models.target import Target
from truepost.testing import assert_posterior

# Importing __main__ would run the command line.
MODULES = [tp] + [
    import_module(found.name)
    for found in pkgutil.walk_packages(tp.__path__, "truepost.")
    if not found.name.endswith(".__main__")
]
EXAMPLES = [found for module in MODULES for found in doctest.DocTestFinder().find(module) if found.examples]
PUBLIC = {name: getattr(tp, name) for name in tp.__all__} | {"Target": Target, "assert_posterior": assert_posterior}
DEFINED = {name: item for name, item in PUBLIC.items() if inspect.isfunction(item) or inspect.isclass(item)}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Without its module's own names, an example works as a user would paste it.
    example.globs = {"tp": tp, "np": np, "pm": pm, "stats": stats}
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not failed, "".join(report)
    assert attempted == len(example.examples)
    assert not any(line.options.get(doctest.SKIP) for line in example.examples)


def test_public_functions_and_classes_have_examples_that_are_run():
    run = {example.name for example in EXAMPLES}
    errors = {name for name, item in DEFINED.items() if inspect.isclass(item) and issubclass(item, Exception)}
    assert {name for name, item in DEFINED.items() if f"{item.__module__}.{name}" not in run} <= errors
    assert all(DEFINED[name].__doc__ for name in errors)


def test_each_prior_has_a_docstring_under_its_declaration():
    described = {
        ast.unparse(statement.targets[0])
        for statement, following in pairwise(ast.parse(inspect.getsource(distributions)).body)
        if isinstance(statement, ast.Assign) and isinstance(following, ast.Expr)
    }
    assert PUBLIC.keys() - DEFINED.keys() <= described


def test_figures_in_the_example_of_posterior_agree_with_scipy():
    n, mean, sd = 28, 55.52392857142857, 23.253986092278765
    m0, n0, s2_0, v0 = 35, 25, 156.25, 24
    squares = v0 * s2_0 + (n - 1) * sd**2 + n0 * n / (n0 + n) * (mean - m0) ** 2
    median = stats.invgamma((v0 + n) / 2, scale=squares / 2).median() ** 0.5

    def evidence(variance_of_mean):
        def joint(sigma2):
            prior = stats.invgamma.pdf(sigma2, v0 / 2, scale=v0 * s2_0 / 2)
            spread = stats.gamma.pdf(sd**2, (n - 1) / 2, scale=2 * sigma2 / (n - 1))
            return prior * spread * stats.norm.pdf(mean, m0, np.sqrt(sigma2 * variance_of_mean))

        return integrate.quad(joint, 50, 5000, epsabs=0)[0]

    log_bayes_factor = np.log(evidence(1 / n + 1 / n0) / evidence(1 / n))
    assert f"({median:.2f}, {log_bayes_factor:.2f})" in tp.Posterior.__doc__
