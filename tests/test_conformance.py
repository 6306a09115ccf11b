"""One test for every registered distribution and every family, the examples' included."""

import runpy
from importlib.util import find_spec

import domains
import numpy as np
import pytest
from scipy import special, stats
from support import EXAMPLES, density_of

import truepost as tp
from truepost.analytic.automatic.posterior import AutomaticPosterior
from truepost.cases.family import FAMILIES
from truepost.cases.priors.distributions import KINDS, RESERVED
from truepost.catalogue import ENTRIES

DATA = tp.Summary(6, 3.0, 1.5)
# Arguments by name, so that a new distribution needs no entry here.
ARGUMENTS = {"lower": 0.5, "upper": 9.0, "nu": 5.0, "mu": 0.7, "v0": 5.0, "m0": 1.0, "c": 0.6, "q": 0.3}
ARGUMENTS |= {"w": [0.4, 0.6], "dist": tp.Beta(2, 3), "comp_dists": [tp.Beta(2, 3), tp.Kumaraswamy(4, 2)]}
ARGUMENTS |= {"x_points": [0.1, 0.3, 0.9], "pdf_points": [1, 3, 2]}
# As priors of a mean, these take the route of any twin.
FOR_SCALES = (
    "HalfNormal",
    "HalfCauchy",
    "HalfStudentT",
    "Exponential",
    "LogNormal",
    "Gamma",
    "InverseGamma",
    "HalfFlat",
)


def declared(kind, form):
    given = {name: ARGUMENTS.get(name, 1.3 + 0.9 * at) for at, name in enumerate(form)}
    return kind(**given | ({"sigma": 0.2} if kind.name == "Beta" and "sigma" in given else {}))


def cases_of(kind, form):
    prior = declared(kind, form)
    if "mean" in kind.roles:
        yield "mu", tp.Case(DATA, {"mu": prior, "sigma": tp.HalfNormal(3)})
        yield "mu-known-sigma", tp.Case(DATA, {"mu": prior, "sigma": 2})
    if kind.spread in form:
        scaled = kind(**{**prior.arguments, kind.spread: 0.8 * tp.sigma})
        yield "mu-per-sigma", tp.Case(DATA, {"mu": scaled, "sigma": tp.Exponential(1)})
    if "scale" in kind.roles:
        for scale in ("sigma", "sigma2", "phi"):
            yield scale, tp.Case(DATA, {"mu": tp.Normal(1, 2), scale: prior})
        yield "rate", tp.Case(tp.Poisson(4, 2.5), {"rate": prior})
        estimates = tp.Estimates([1, 4, 9, -3], [1, 1, 2, 1])
        # Jeffreys's prior leaves tau with infinite mass at 0, which the test below expects.
        yield "tau", tp.Case(estimates, {"mu": tp.Normal(0, 5), "tau": prior})
        for scale in ("tau2", "phi"):
            yield f"hierarchy-{scale}", tp.Case(estimates, {"mu": tp.Normal(0, 5), scale: prior})
    if "joint" in kind.roles:
        regression = tp.Regression([0, 1, 2, 3, 4, 5], [1, 2, 2, 5, 4, 7])
        yield "joint", tp.Case(regression if kind.vectors else DATA, prior)
    if "probability" in kind.roles:
        within = {
            name: value
            for name, value in {"lower": 0.1, "upper": 0.8, "loc": 0.1, "scale": 0.5}.items()
            if name in form
        }
        if kind.exact is None and kind.name not in ("Pareto", "Wald"):
            yield "p", tp.Case(tp.Binomial(3, 10), {"p": kind(**{**prior.arguments, **within})})
    if "known" in kind.roles:
        yield "known", tp.Case(DATA, {"mu": tp.Normal(1, 2), "sigma2": prior})


def all_cases():
    kinds, families = dict(KINDS), dict(FAMILIES)
    runpy.run_path(str(EXAMPLES / "weibull_prior.py"))
    waiting = runpy.run_path(str(EXAMPLES / "waiting_times.py"))["WaitingTimes"]
    found = {
        f"{name}-{role}{f'-form{at}' * bool(at)}": case
        for name, kind in KINDS.items()
        for at, form in enumerate(kind.forms)
        for role, case in cases_of(kind, form)
    }
    assert {name.split("-")[0] for name in found} == set(KINDS)
    found |= {name: tp.load_case(name) for name in ENTRIES}
    groups, rows = tp.load_case("two-groups-small").data, tp.load_case("regression-reference").data
    found["groups-jzs"] = tp.Case(groups, "JZS(m0=4)")
    found["groups-known"] = tp.Case(groups, "mu ~ Laplace(4, 1); sigma = 2")
    found["groups-registered"] = tp.Case(groups, "mu ~ InverseWeibull(5, 4); phi ~ InverseWeibull(5, 1)")
    found["rows-known"] = tp.Case(rows, "beta ~ Normal(0, 2); beta[x2] ~ InverseWeibull(5, 1); sigma2 = 2")
    found["rows-per-sigma"] = tp.Case(rows, "beta ~ Normal(0, 2 * sigma); beta[x1] ~ Cauchy(0, 1); phi ~ Gamma(2, 2)")
    found["waiting"] = tp.Case(waiting([3.0, 1.2, 8.0]), "rate ~ Gamma(2, 10)")
    assert {case.data.family for case in found.values()} == {
        name for name, own in FAMILIES.items() if own.data.written_twice
    }
    for registry, entries in ((KINDS, kinds), (FAMILIES, families)):
        registry.clear()
        registry.update(entries)
    return found | domains.CASES


CASES = all_cases()
IMPROPER = [
    CASES.pop(name)
    for name in ("Jeffreys-tau", "Jeffreys-hierarchy-tau2", "Jeffreys-hierarchy-phi", "HalfFlat-hierarchy-phi")
]


@pytest.mark.parametrize("case", IMPROPER, ids=lambda case: str(case.prior))
def test_infinite_mass_at_no_spread_is_refused(case):
    with pytest.raises(tp.ImproperPosteriorError):
        tp.exact(case)


def marked(name):
    kind, _, role = name.partition("-")
    new_role = (kind in FOR_SCALES and role.startswith("mu")) or (kind == "Beta" and role != "p")
    slow = (kind in KINDS and kind not in RESERVED) or "-form" in name or new_role
    absent = pytest.mark.skipif(kind == "PolyaGamma" and not find_spec("polyagamma"), reason="PyMC needs polyagamma")
    return pytest.param(name, marks=[absent, *[pytest.mark.slow] * slow])


@pytest.mark.parametrize("name", list(map(marked, CASES)))
def test_conformance(name):
    case = CASES[name]
    posterior, rng = tp.exact(case), np.random.default_rng(1)
    slack = 1e-8 + 100 * posterior.error_bound
    for label in list(posterior.entries)[:3] + list(posterior.entries)[-1:]:
        marginal, p = posterior[label], np.array([0.001, 0.2, 0.5, 0.9, 0.999])
        if marginal.discrete:
            values = np.arange(marginal.support()[0], marginal.isf(1e-12) + 1)
            np.testing.assert_allclose(marginal.pdf(values).cumsum(), marginal.cdf(values), atol=slack)
            np.testing.assert_array_equal(marginal.ppf(p), values[np.searchsorted(marginal.cdf(values), p)])
            continue
        np.testing.assert_allclose(marginal.cdf(marginal.ppf(p)), p, atol=slack)
        np.testing.assert_allclose(marginal.sf(marginal.isf(p)), p, atol=slack)
        # The density integrates to the mass between quantiles. Its peak may be a kink or a pole.
        edges = marginal.from_score(np.linspace(-4, 4, 201))
        edges = np.union1d(edges, np.linspace(edges[0], edges[-1], 200))
        peak = np.argmax(marginal.pdf(edges))
        edges = np.union1d(edges, np.linspace(edges[max(peak - 1, 0)], edges[min(peak + 1, len(edges) - 1)], 200))
        nodes, weights = special.roots_legendre(10)
        half = np.diff(edges)[:, None] / 2
        total = (marginal.pdf(edges[:-1, None] + half * (nodes + 1)) * half * weights).sum()
        assert total == pytest.approx(1 - 2 * stats.norm.sf(4), abs=1e-5 + slack)

    # An integer's score is anywhere within its step, so it is the values that come back.
    smooth = np.array([not posterior[label].discrete for label in posterior.labels])
    scores = rng.standard_normal((300, len(smooth)))
    point = posterior.from_scores(scores)
    # The solver's map is from tables, and `normal_scores` makes up for their error by replacing a few draws.
    tabulated = isinstance(posterior, AutomaticPosterior)
    found = posterior.to_scores(point) if tabulated else posterior.normal_scores(point, rng)
    np.testing.assert_allclose(found[:, smooth], scores[:, smooth], atol=1e-6 + 1000 * posterior.error_bound)
    for own in posterior.parameters:
        assert point[own.name].shape == (300, *own.shape)
        assert own.violation(point[own.name]).max() < 1e-12
        if own.domain == "integer":
            np.testing.assert_array_equal(posterior.from_scores(found - 1e-9 * tabulated)[own.name], point[own.name])

    # The joint density is normalised if it is the normal density of the scores times the map's Jacobian.
    step, some, labels = 1e-3, scores if tabulated else scores[:5], np.array(posterior.labels)
    axes = np.eye(len(smooth))[smooth]
    moved = [posterior.by_label(posterior.from_scores(some[:, None] + h * axes)) for h in (step, -step)]
    jacobians = np.array([(moved[0][label] - moved[1][label]) / (2 * step) for label in labels[smooth]])
    jacobians = jacobians.reshape(len(axes), len(some), len(axes)).swapaxes(0, 1)
    expected = stats.norm.logpdf(some[:, smooth]).sum(axis=1) - np.linalg.slogdet(jacobians)[1]
    expected += sum(posterior[label].logpdf(point[label][: len(some)]) for label in labels[~smooth])
    gaps = posterior.logpdf(posterior.from_scores(some)) - expected
    if tabulated:
        # These are importance weights, whose mean is the density's integral.
        assert np.exp(gaps).mean() == pytest.approx(1, abs=2e-3 + 4 * stats.sem(np.exp(gaps)))
        assert np.median(np.abs(gaps)) < 0.05
        assert posterior.error_bound <= 1e-6
    else:
        np.testing.assert_allclose(gaps, 0, atol=2e-3)

    density = density_of(case, posterior=posterior)
    assert density.agrees, density.explanation


@pytest.mark.parametrize(
    "name", [marked(name) for name, case in CASES.items() if case.data is DATA and "-mu" in name][::2]
)
def test_evidence_is_the_constant_between_pymc_and_the_exact_density(name):
    KINDS[CASES[name].prior["mu"].name] = CASES[name].prior["mu"].kind
    case = CASES[name].with_data([1.0, 2.5, 4.0, 3.5])
    posterior = tp.exact(case)
    constant = density_of(case, posterior=posterior).log_normaliser
    if case.prior["mu"].name in ("Flat", "HalfFlat"):
        assert posterior.log_evidence is None
    else:
        assert posterior.log_evidence == pytest.approx(constant, abs=1e-7)
