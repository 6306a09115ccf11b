"""Faults that really shipped in public samplers and models, planted so that truepost can show that it catches them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from truepost.api import exact
from truepost.cases.case import Case
from truepost.cases.families.normal import Summary
from truepost.cases.priors import distributions
from truepost.cases.priors.prior import PriorLike
from truepost.cases.validation import Array, Point
from truepost.catalogue import load_case
from truepost.comparisons.compare import compare
from truepost.comparisons.records import Record, Verdict
from truepost.comparisons.running.sampling import quietly
from truepost.comparisons.running.sequential import Plan
from truepost.models.build import prepare
from truepost.models.samplers.registry import SAMPLERS
from truepost.models.samplers.request import Request

CHAINS, DRAWS = 4, 1000

type DrawFunction = Callable[[int, int], Point]

TAPWATER, HEIGHTS, HIDDEN_MODE, FIFTY = map(load_case, ("tapwater", "heights", "hidden-mode", "regression-50"))
HEAVY_TAILS = Case(Summary(5, 0, 1), "Reference", name="five rows, reference prior")
# A large sample would hide a wrong prior.
SMALL = Case(Summary(5, 55.5, 23.3), "NormalGamma(m0=35, n0=4, s2_0=156.25, v0=4)", name="tapwater, 5 rows")


@dataclass(frozen=True)
class Fault:
    name: str
    case: Case
    sample: DrawFunction
    expected: Verdict = Verdict.FAIL
    resolution: float | None = None


def nutpie(case: Case, prior: PriorLike | None = None, data: Summary | None = None) -> DrawFunction:
    """Real draws of the case, or of the model with a wrong prior or wrong data."""

    def sample(draws: int, seed: int) -> Point:
        request = Request(draws=draws, tune=500, chains=CHAINS, target_accept=0.9, seed=seed, cores=2)
        with prepare(Case(data or case.data, prior or case.prior)) as compiled:
            fit = SAMPLERS["nutpie"].run(compiled, request)
        return {name: fit.posterior[name].values for name in ("mu", "sigma")}

    return sample


def _independent(case: Case, *, from_prior: bool = False) -> DrawFunction:
    posterior = exact(case)
    return lambda draws, seed: ((posterior.prior if from_prior else None) or posterior).sample((CHAINS, draws), seed)


def _then(
    sample: DrawFunction, change: Callable[[Array], Array], names: tuple[str, ...] = ("mu", "sigma")
) -> DrawFunction:
    return lambda draws, seed: {name: change(x) if name in names else x for name, x in sample(draws, seed).items()}


def _stretched(factor: float) -> Callable[[Array], Array]:
    return lambda x: x.mean() + factor * (x - x.mean())


def _metropolis(case: Case, *, corrected: bool, start: float = 0.0) -> DrawFunction:
    """A random walk in μ and log σ, begun `start` sd away, with or without the Hastings ratio."""
    posterior = exact(case)
    mu_unit, log_unit = posterior["mu"].unit, posterior["sigma"].unit / posterior["sigma"].median()
    steps_between = 1 if start else 6

    def sample(draws: int, seed: int) -> Point:
        rng = np.random.default_rng(seed)
        first = posterior.sample(CHAINS, rng)
        now, kept = np.array([first["mu"] + start * mu_unit, first["sigma"]]), []
        height = posterior.logpdf({"mu": now[0], "sigma": now[1]})
        for _ in range(draws * steps_between):
            step = 1.5 * rng.standard_normal((2, CHAINS))
            new = np.array([now[0] + mu_unit * step[0], now[1] * np.exp(log_unit * step[1])])
            new_height = posterior.logpdf({"mu": new[0], "sigma": new[1]})
            accepted = np.log(rng.random(CHAINS)) < new_height - height + corrected * np.log(new[1] / now[1])
            now, height = np.where(accepted, new, now), np.where(accepted, new_height, height)
            kept.append(now)
        mu, sigma = np.transpose(kept[::steps_between], (1, 2, 0))
        return {"mu": mu, "sigma": sigma}

    return sample


def _with_warm_up(draws: int, seed: int) -> Point:
    warm_up, rest = _metropolis(HEIGHTS, corrected=True, start=57)(300, seed), nutpie(HEIGHTS)(draws, seed)
    return {name: np.hstack([warm_up[name], rest[name]]) for name in rest}


def _without_lowest_sigmas(draws: int, seed: int) -> Point:
    point = nutpie(TAPWATER)(draws, seed)
    kept = point["sigma"] > np.quantile(point["sigma"], 0.02)
    length = kept.sum(axis=1).min()
    return {name: np.array([row[own][:length] for row, own in zip(x, kept, strict=True)]) for name, x in point.items()}


def _in_scores(
    case: Case, change: Callable[[Array, np.random.Generator], object], chains: int = CHAINS
) -> DrawFunction:
    """Exact draws, changed in place as (chain, draw, score)."""
    posterior = exact(case)

    def sample(draws: int, seed: int) -> Point:
        rng = np.random.default_rng(seed)
        change(scores := rng.standard_normal((chains, draws, len(posterior.labels))), rng)
        return posterior.from_scores(scores)

    return sample


def _wild(values: Array) -> Array:
    wild = values.copy()
    wild[:, 700::1000] = 500 * values.std()
    return wild


def _drifting(values: Array) -> Array:
    return np.asarray(values + values.std() * (np.arange(values.shape[1]) >= 0.9 * values.shape[1]))


def _on_a_shell(scores: Array, _: object) -> None:
    scores *= np.sqrt(scores.shape[-1] / (scores**2).sum(axis=-1, keepdims=True))


def _x_shape(scores: Array, rng: np.random.Generator) -> None:
    scores[..., 1] = scores[..., 0] * rng.choice([-1, 1], scores.shape[:2])


def _resonating(draws: int, seed: int) -> Point:
    """HMC whose path is nearly half an orbit, so that each draw mirrors the last. Its draws are right, and useless."""
    noise = np.random.default_rng(seed).standard_normal((CHAINS, draws, 2))
    noise[:, 1:] *= np.sqrt(1 - 0.97**2)
    return exact(TAPWATER).from_scores(lfilter([1], [1, 0.97], noise, axis=1))


def _with_wrong_variance(draws: int, seed: int) -> Point:
    point = nutpie(TAPWATER)(draws, seed)
    return {**point, "sigma2": 2 * point["sigma"]}


def _small_prior(m0: float = 35, n0: float = 4, v0: float = 4, squares: float = 625) -> PriorLike:
    return distributions.NormalGamma(m0=m0, n0=n0, s2_0=squares / v0, v0=v0)


def faults() -> list[Fault]:
    right = nutpie(TAPWATER)
    # Doubling the log density of (μ, φ) doubles n0, the sums of squares and the rows, and turns v0 into 2·v0 − 1.
    doubled = nutpie(SMALL, _small_prior(n0=8, v0=7, squares=1250), Summary(10, 55.5, 23.3 * (8 / 9) ** 0.5))
    return [
        Fault("No fault", TAPWATER, right, Verdict.PASS),
        # Independent draws, because nutpie takes a minute to give the millions that this needs.
        Fault(
            "Variance 0.4% too large",
            TAPWATER,
            _then(_independent(TAPWATER), _stretched(1.002)),
            resolution=0.0015,
        ),
        Fault("SD 5% too small", TAPWATER, _then(right, _stretched(0.95)), resolution=0.025),
        Fault("Only the scale wrong", TAPWATER, _then(right, lambda x: 1.02 * x, ("sigma",))),
        Fault("Log density doubled", SMALL, doubled),
        # A factor σ in the density is one degree of freedom less.
        Fault("Jacobian missing", SMALL, nutpie(SMALL, _small_prior(v0=5))),
        Fault("Jacobian counted twice", SMALL, nutpie(SMALL, _small_prior(v0=3))),
        Fault("Wrong Hastings ratio", SMALL, _metropolis(SMALL, corrected=False)),
        Fault("Data ignored", TAPWATER, _independent(TAPWATER, from_prior=True)),
        Fault(
            "A parameter never updated",
            TAPWATER,
            _then(right, lambda x: np.full_like(x, x[0, 0]), ("sigma",)),
        ),
        Fault("Chains share a seed", TAPWATER, _then(right, lambda x: x[[0] * CHAINS])),
        Fault(
            "Chains merge after a few steps",
            TAPWATER,
            _then(right, lambda x: np.hstack([x[:, :10], x[[0] * CHAINS, 10:]])),
        ),
        Fault("Warm-up left in", HEIGHTS, _with_warm_up),
        Fault(
            "Variance's prior put on the sd",
            SMALL,
            nutpie(SMALL, "mu ~ Normal(35, sigma / 2); sigma ~ InverseGamma(2, 312.5)"),
        ),
        Fault("Prior's location ignored", SMALL, nutpie(SMALL, _small_prior(m0=0))),
        Fault("Rate taken for scale", SMALL, nutpie(SMALL, _small_prior(squares=4 / 625))),
        Fault(
            "SD taken for precision",
            HEIGHTS,
            nutpie(HEIGHTS, "mu ~ Normal(178, 1 / sqrt(20)); sigma ~ Uniform(0, 50)"),
        ),
        Fault("Right marginals, wrong dependence", TAPWATER, _then(right, lambda x: x[::-1, ::-1], ("sigma",))),
        Fault("A tail never visited", TAPWATER, _without_lowest_sigmas),
        Fault("A few wild draws", HEAVY_TAILS, _then(_independent(HEAVY_TAILS), _wild, ("mu",))),
        Fault("One chain of 16 off", TAPWATER, _in_scores(TAPWATER, lambda z, _: np.add(z[0], [1, 0], z[0]), 16)),
        Fault("One chain of 64 stalls", TAPWATER, _in_scores(TAPWATER, lambda z, _: np.copyto(z[0, 3:], z[0, 2]), 64)),
        Fault("The last tenth drifts", TAPWATER, _then(right, _drifting, ("mu",))),
        Fault("51 spreads 2% too narrow", FIFTY, _in_scores(FIFTY, lambda z, _: np.multiply(z, 0.98, z))),
        Fault("Draws on a shell", FIFTY, _in_scores(FIFTY, _on_a_shell)),
        Fault("An X shape", TAPWATER, _in_scores(TAPWATER, _x_shape)),
        Fault("Resonating HMC", TAPWATER, _resonating, Verdict.INCONCLUSIVE),
        Fault("A variance that is not the sd squared", TAPWATER, _with_wrong_variance),
        # NUTS that starts in the small mode stays there; this bound only makes sure of it.
        Fault(
            "A mode never visited",
            HIDDEN_MODE,
            nutpie(HIDDEN_MODE, "mu ~ Normal(178, 4.2); sigma ~ Uniform(5, 50)"),
        ),
    ]


def run_fault(fault: Fault, seed: int) -> Record:
    with quietly():
        judgement = compare(fault.case, fault.sample, Plan(DRAWS, seed, fault.resolution))
    return judgement.amended(sampler=fault.name, seed=seed).record
