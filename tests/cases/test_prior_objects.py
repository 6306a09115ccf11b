"""Distributions of SciPy, PyMC and PreliZ as priors."""

import pickle
from itertools import pairwise

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import integrate, stats
from support import density_of

import truepost as tp
from truepost.cases.digests import deep_digest
from truepost.cases.priors import objects
from truepost.comparisons.phrases import SHARED_PRIOR
from truepost.comparisons.running.task import fingerprint

DATA, SIGMA = tp.Summary(6, 3.0, 1.5), 4.0
slow = pytest.mark.slow


def case_of(prior):
    return tp.Case(DATA, {"mu": prior, "sigma": SIGMA})


def assert_posterior_of(prior, pdf, cuts):
    """Against SciPy's quadrature of the density that the object itself gives."""

    def moment(power):
        def integrand(mu):
            return mu**power * float(pdf(mu)) * np.exp(-6 * (mu - 3) ** 2 / (2 * SIGMA**2))

        return sum(integrate.quad(integrand, *ends, epsabs=1e-13)[0] for ends in pairwise(cuts))

    posterior, mass = tp.exact(case_of(prior)), moment(0)
    constant = -6 * np.log(SIGMA * np.sqrt(2 * np.pi)) - 5 * 1.5**2 / (2 * SIGMA**2)
    assert posterior["mu"].mean() == pytest.approx(moment(1) / mass, abs=1e-8)
    assert posterior.log_evidence == pytest.approx(np.log(mass) + constant, abs=1e-8)


@pytest.mark.parametrize("name", [pytest.param(own, marks=[slow] * (own != "gamma")) for own in objects._SCIPY])
def test_scipys_frozen_distributions(name):
    generator = getattr(stats, name)
    frozen = generator(*([0.3] if name == "triang" else [2.2, 3.1][: generator.numargs]), loc=0.4, scale=1.7)
    assert_posterior_of(frozen, frozen.pdf, np.union1d(np.clip(frozen.support(), -30, 30), [0.4, 0.91, 3]))
    assert density_of(case_of(frozen)).agrees


def new_style():
    normal, gamma = stats.Normal(mu=1, sigma=2), stats.make_distribution(stats.gamma)(a=2)
    return {
        "Normal(-1, 4)": 1 - 2 * normal,
        "Shifted(Gamma(2, 1), 1, 3)": 3 * gamma + 1,
        "Truncated(Gamma(2, 1), 1, inf)": stats.truncate(gamma, 1),
        "Mixture([0.3, 0.7], [Normal(1, 2), Gamma(2, 1)])": stats.Mixture([normal, gamma], weights=[0.3, 0.7]),
        "exp(Normal(mu=1.0, sigma=2.0)) #": stats.exp(normal),
        "1/(Gamma(a=2.0)) #": 1 / gamma,
    }


@slow
def test_scipys_new_distributions():
    for text, own in new_style().items():
        assert str(case_of(own).prior["mu"]).startswith(text)
        assert_posterior_of(own, own.pdf, [-30, 0, 1e-3, 1, 30])


@slow
def test_preliz():
    import preliz as pz

    for text, own in {
        "Gamma(mu=2, sigma=1)": pz.Gamma(mu=2, sigma=1),
        "SkewNormal(3, 1, 2)": pz.SkewNormal(1, 2, 3),
        "Triangular(0, 4, 1)": pz.Triangular(0, 1, 4),
        "TruncatedNormal(0, 1, 0, 4)": pz.Truncated(pz.Normal(0, 1), 0, 4),
        "Mixture([0.3, 0.7], [Normal(0, 1), Normal(2, 1)])": pz.Mixture([pz.Normal(0, 1), pz.Normal(2, 1)], [0.3, 0.7]),
        "LogLogistic(alpha=2, beta=3) #": pz.LogLogistic(2, 3),
    }.items():
        assert str(case_of(own).prior["mu"]).startswith(text)
        assert_posterior_of(own, own.pdf, [-30, 0, 1, 4, 30])
    for own, message in ((pz.Normal(), "no values"), (pz.Poisson(2), "discrete")):
        with pytest.raises(tp.PriorError, match=message):
            case_of(own)


def test_a_slip_in_a_translation_is_refused(monkeypatch):
    monkeypatch.setitem(objects._SCIPY, "gamma", lambda a, loc, scale: tp.Gamma(a, scale))
    with pytest.raises(tp.PriorError, match="another density"):
        tp.exact(case_of(stats.gamma(2, scale=3)))


def test_scipys_objects_keep_the_closed_forms():
    assert tp.exact(tp.Case(tp.Binomial(3, 9), {"p": stats.beta(0.5, 2)})).hyperparameters == {"alpha": 3.5, "beta": 8}


def test_one_that_pymc_lacks_is_solved_and_checked_but_not_sampled():
    histogram = stats.rv_histogram(([1, 3, 2], [0, 1, 2, 5]), density=False)
    assert_posterior_of(histogram, histogram.pdf, [0, 1, 2, 5])
    case = pickle.loads(cloudpickle.dumps(case_of(histogram)))
    assert tp.check(tp.exact(case).sample((4, 2000), 1), case).verdict == "pass"
    with pytest.raises(tp.PriorError, match="PyMC has no counterpart of the prior rv_histogram #"):
        tp.validate(case)


@pytest.mark.parametrize(
    ("dist", "text"),
    [
        (lambda: pm.Gamma.dist(2, 49), "Gamma(2, 49)"),
        (lambda: pm.Triangular.dist(0, 5, 1), "Triangular(0, 5, 1)"),
        (lambda: pm.Truncated.dist(pm.Cauchy.dist(2, 3), lower=1), "Truncated(Cauchy(2, 3), 1, inf)"),
        (lambda: pm.NormalMixture.dist([0.3, 0.7], [0, 1], 2), "Mixture([0.3, 0.7], [Normal(0, 2), Normal(1, 2)])"),
        (
            lambda: pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(), pm.Weibull.dist(2, 3)]),
            "Mixture([0.3, 0.7], [Normal(0, 1), Weibull(2, 3)])",
        ),
    ],
)
def test_pymcs_distributions_are_read(dist, text):
    assert str(case_of(dist()).prior["mu"]) == text


@slow
def test_one_with_no_twin_is_solved_from_its_own_density_and_says_so():
    def quartic(weight):
        return pm.CustomDist.dist(weight, logp=lambda x, weight: -weight * x**4)

    mass = integrate.quad(lambda x: np.exp(-0.5 * x**4), -9, 9)[0]
    assert_posterior_of(quartic(0.5), lambda x: np.exp(-0.5 * x**4) / mass, [-9, 9])
    assert len({fingerprint(case_of(quartic(weight))) for weight in (0.5, 0.5, 0.6)}) == 2
    log_logistic = pm.math.exp(pm.Logistic.dist(1, 0.3))
    case = pickle.loads(cloudpickle.dumps(tp.Case(DATA, {"mu": "Normal(0, 5)", "sigma": log_logistic})))
    twin = tp.Case(DATA, {"mu": "Normal(0, 5)", "sigma": stats.fisk(1 / 0.3, scale=np.e)})
    assert tp.exact(case)["sigma"].mean() == pytest.approx(tp.exact(twin)["sigma"].mean(), abs=1e-8)
    result = tp.validate(case, "nutpie", seed=1)
    assert (result.verdict, SHARED_PRIOR in result.notes) == ("pass", True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: stats.poisson(3), "discrete"),
        (lambda: stats.Binomial(n=3, p=0.2), "discrete"),
        (lambda: pm.Poisson.dist(2), "discrete"),
        (lambda: stats.norm([0, 1]), "one number"),
        (lambda: stats.multivariate_normal([0, 0]), "one number"),
        (lambda: pm.Dirichlet.dist([1, 1]), "one number"),
        (lambda: stats.gamma, "no values"),
        (lambda: stats.norm(0, -1), "does not accept"),
        (lambda: pm.Censored.dist(pm.Normal.dist(), 0, 1), "point mass"),
        (lambda: pm.Normal.dist(pm.Normal.dist()), "numbers for arguments"),
    ],
)
def test_objects_that_are_no_prior(given, message):
    with pytest.raises(tp.PriorError, match=message):
        case_of(given())


def test_hashes_go_by_content():
    def made(rate):
        class Own(stats.rv_continuous):
            def _pdf(self, x):
                # It differs only where no quantile that is looked at shows it.
                return np.where(x < 1e-9, rate, 1.0)

            def _ppf(self, p):
                return p

            def _shape_info(self):
                return []

        return Own(a=0, b=1)

    def makers():
        normal = stats.Normal(mu=1, sigma=2)
        yield from (stats.fisk(3), stats.fisk(3 + 1e-13), stats.exp(normal), 2**normal, made(1), made(2))
        yield from (stats.make_distribution(made(rate))() for rate in (1, 2))
        yield from (stats.rv_histogram(([1, count], [0, 1, 2]), density=False) for count in (2, 3))

    first, second = ([case_of(own) for own in makers()] for _ in range(2))
    for hashed in (fingerprint, lambda case: deep_digest(case.prior)):
        assert list(map(hashed, first)) == list(map(hashed, second))
        assert len(set(map(hashed, first))) == len(first)
    used = stats.exp(stats.Normal(mu=1, sigma=2))
    used.mean()
    assert fingerprint(case_of(used)) == fingerprint(first[2])


def test_a_tail_that_underflows_is_refused():
    """Its logpdf ends at 38.6 sd. The posterior's main mode is at 40, and a lesser one has sigma near 40."""

    class Naive(stats.rv_continuous):
        _pdf, _ppf = staticmethod(stats.norm.pdf), staticmethod(stats.norm.ppf)
        _parse_args = stats.norm._parse_args

    case = tp.Case(tp.Summary(100, 40, 0.001), {"mu": Naive(shapes=""), "sigma": "HalfCauchy(1)"})
    assert tp.exact(tp.Case(case.data, "mu ~ Normal; sigma ~ HalfCauchy(1)"))["mu"].median() > 39
    with pytest.raises(tp.AccuracyError, match="too small for double precision"):
        tp.exact(case)


@slow
def test_workers_and_resume(tmp_path):
    def cases():
        y = [41.0, 52.5, 47.1, 55.9, 44.3]
        own = pm.CustomDist.dist(2.0, dist=lambda mu, size: pm.math.exp(pm.Logistic.dist(mu, 0.3, size=size)))
        return [
            tp.Case(y, {"mu": stats.skewnorm(4, 40, 10), "sigma": pm.Weibull.dist(2, 10)}, name="objects"),
            tp.Case(y, {"mu": tp.Normal(50, 20), "sigma": tp.HalfNormal(0.2 * tp.mu)}, name="joint"),
            tp.Case(y, {"mu": stats.gamma(3, 30, 5), "sigma": own}, name="own"),
        ]

    first = tp.run(cases(), out=tmp_path, seed=1)
    assert [own.verdict for own in first] == ["pass"] * 3
    assert "SkewNormal(4, 40, 10)" in (tmp_path / "report.html").read_text()
    again = tp.run(cases(), out=tmp_path, seed=1, resume=True)
    assert [own.seconds for own in again] == [own.seconds for own in first]


def mean_under(prior, shift=0.0):
    rows = np.array([4.2, 5.1, 3.9, 6.0, 5.5, 2.8, 7.1, 4.4]) + shift
    return tp.exact(tp.Case(rows, {"mu": prior, "sigma": 2}))["mu"].mean()


@pytest.mark.parametrize("atoms", [lambda x: pt.clip(x, 5, np.inf), pt.round], ids=["clipped", "rounded"])
def test_a_prior_whose_draws_show_a_point_mass_is_refused(atoms):
    with pytest.raises(tp.PriorError, match="point mass"):
        mean_under(atoms(pm.Normal.dist(5, 1)))


@pytest.mark.slow
def test_black_box_priors_are_told_apart():
    def prior(centre):
        op = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(stats.norm.logpdf(x, centre)))
        return pm.CustomDist.dist(logp=lambda x: op(x))

    # The data's mean is 4.875, with a precision of 2.
    assert [mean_under(prior(centre)) for centre in (4, 6)] == pytest.approx([13.75 / 3, 15.75 / 3], abs=1e-6)
    assert str(tp.Case([1], {"mu": prior(4), "sigma": 1}).prior) != str(
        tp.Case([1], {"mu": prior(6), "sigma": 1}).prior
    )


def test_a_narrow_prior_far_from_zero_is_found_from_its_draws():
    prior = pm.CustomDist.dist(dist=lambda size: -101 + 0.5 * pm.Uniform.dist(0, 1, size=size))
    exact = stats.truncnorm(*(np.array([-101, -100.5]) + 100.125) * 2**0.5, -100.125, 0.5**0.5).mean()
    assert mean_under(prior, -105) == pytest.approx(exact, abs=1e-6)


def test_mass_that_the_search_lacks_is_not_normalised_away():
    half = pm.CustomDist.dist(logp=lambda x: pm.logp(pm.Normal.dist(5, 2), x) - np.log(2))
    with pytest.raises(tp.PriorError, match=r"Only 0\.5 of the mass"):
        mean_under(half)
