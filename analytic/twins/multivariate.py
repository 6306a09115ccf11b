"""The twins of PyMC's multivariate distributions and time series, laid out as in `scalars`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import stats

from truepost.analytic.twins.arguments import (
    DEGREES,
    LOCATION,
    LOGIT,
    PRECISION,
    SCALE,
    SHAPE,
    between,
    covariance,
    simplex,
    whole,
)
from truepost.analytic.twins.composite import Masses
from truepost.analytic.twins.joint import Conditionals, Joint, flattened, in_turn
from truepost.analytic.twins.scalars import CUTPOINTS, Forms, ordinal_log_masses
from truepost.cases.validation import Array


def _elliptical(mean: Array, cov: Array, nu: float = math.inf) -> Conditionals:
    """A normal or a Student t, whose later entries have more degrees of freedom, and a scale from the earlier."""
    root, shocks, entries = np.linalg.cholesky(cov), list[Array](), []
    for at, row in enumerate(root):
        centre = mean[..., at] + sum(weight * shock for weight, shock in zip(row, shocks, strict=False))
        if math.isinf(nu):
            entries.append((yield stats.norm(centre, row[at])))
        else:
            widening = np.sqrt((nu + sum(shock**2 for shock in shocks)) / (nu + at))
            entries.append((yield stats.t(nu + at, centre, row[at] * widening)))
        shocks.append((entries[-1] - centre) / row[at])
    return np.stack(entries, axis=-1)


def elliptical(mean: Array, cov: Array, nu: float = math.inf) -> Joint:
    """`cov` is of the flattened entries."""

    def conditionals() -> Conditionals:
        return (yield from _elliptical(mean.ravel(), cov, nu)).reshape(-1, *mean.shape)

    return Joint(conditionals, mean.size)


def zero_sum_normal(sigma: float, shape: Sequence[int]) -> Joint:
    """The density is for the area of the plane on which every axis sums to zero."""
    cov: Any = np.ones((1, 1))
    for size in shape:
        cov = np.kron(cov, (np.eye(size) - 1 / size)[:-1, :-1])

    def conditionals() -> Conditionals:
        values = yield from _elliptical(np.zeros(len(cov)), sigma**2 * cov)
        values = values.reshape(-1, *np.subtract(shape, 1))
        for axis in range(1, values.ndim):
            values = np.concatenate([values, -values.sum(axis=axis, keepdims=True)], axis=axis)
        return values

    free = (slice(None), *[slice(-1)] * len(shape))
    return Joint(conditionals, len(cov), lambda x: flattened(x[free]), lambda x: np.linalg.slogdet(cov)[1] / 2)


def _shared_out(total: float, size: int, part: Callable[[int, Any], Any]) -> Joint:
    """Each entry but the last takes a `part` of what is left of the total."""

    def conditionals() -> Conditionals:
        entries, left = [], np.array(float(total))
        for at in range(size - 1):
            entries.append((yield part(at, left)))
            left = left - entries[-1]
        return np.stack([*entries, left], axis=-1)

    return Joint(conditionals, size - 1, lambda values: values[:, :-1])


def dirichlet(a: Array) -> Joint:
    return _shared_out(1, len(a), lambda at, left: stats.beta(a[at], a[at + 1 :].sum(), scale=left))


def _multinomial(n: int, p: Array) -> Joint:
    return _shared_out(n, len(p), lambda at, left: stats.binom(left, p[at] / p[at:].sum()))


def _dirichlet_multinomial(n: int, a: Array) -> Joint:
    def part(at: int, left: Array) -> Masses:
        return Masses(stats.betabinom.logpmf(np.arange(n + 1), left[..., None], a[at], a[at + 1 :].sum()))

    return _shared_out(n, len(a), part)


def _lower(matrices: Array, gap: int = 0) -> Array:
    return matrices[:, *np.tril_indices(matrices.shape[-1], -gap)]


def _from_rows(rows: Sequence[Any]) -> Array:
    """Lower triangular matrices."""
    entries = np.broadcast_arrays(*(entry for row in rows for entry in (*row, *[0.0] * (len(rows) - len(row)))))
    return np.stack(entries, axis=-1).reshape(-1, len(rows), len(rows))


def wishart(nu: float, scale: Array) -> Joint:
    """Bartlett's decomposition: X = LAAᵀLᵀ, where the triangle A has normal entries, and χ ones on its diagonal."""
    root, size = np.linalg.cholesky(scale), len(scale)

    def conditionals() -> Conditionals:
        rows: list[list[Array]] = []
        for row in range(size):
            rows.append([])
            for column in range(row + 1):
                rows[-1].append((yield stats.chi(nu - row) if row == column else stats.norm()))
        factor = root @ _from_rows(rows)
        return np.asarray(factor @ factor.mT)

    def triangle(values: Array) -> Array:
        definite = np.linalg.eigvalsh(values)[:, :1, None] > 1e-15 * np.abs(values).max(axis=(1, 2), keepdims=True)
        factor = np.linalg.cholesky(np.where(definite, values, np.eye(size)))
        return np.where(definite, np.linalg.solve(root, factor), np.nan)

    def log_slope(values: Array) -> Array:
        logs = np.log(np.diagonal(triangle(values), axis1=1, axis2=2))
        return np.asarray(
            -logs @ np.arange(size, 0, -1) - size * math.log(2) - (size + 1) * np.log(np.diag(root)).sum()
        )

    return Joint(conditionals, size * (size + 1) // 2, lambda values: _lower(triangle(values)), log_slope)


def _correlation_factor(n: int, eta: float) -> Conditionals:
    """Lewandowski, Kurowicka and Joe (2009): the partial correlations of a C-vine are independent betas."""
    rows: list[list[Any]] = []
    for row in range(n):
        entries, left = [], np.array(1.0)
        for column in range(row):
            shape = eta + (n - 2 - column) / 2
            entries.append((yield stats.beta(shape, shape, -np.sqrt(left), 2 * np.sqrt(left))))
            left = left - entries[-1] ** 2
        rows.append([*entries, np.sqrt(left)])
    return _from_rows(rows)


def _lkj(n: int, eta: float) -> Joint:
    return Joint(lambda: _correlation_factor(n, eta), n * (n - 1) // 2, lambda values: _lower(values, 1))


def _lkj_covariance(n: int, eta: float, sd: Any) -> Joint:
    """The packed Cholesky factor, each of whose rows is an sd times a row of the correlations' factor."""

    def conditionals() -> Conditionals:
        sds = []
        for _ in range(n):
            sds.append((yield sd))
        return _lower(np.stack(sds, axis=-1)[..., None] * (yield from _correlation_factor(n, eta)))

    def parts(packed: Array) -> tuple[Array, Array]:
        factor = _from_rows(np.split(packed.T, np.arange(1, n).cumsum()))
        return (sds := np.linalg.norm(factor, axis=2)), factor / sds[..., None]

    def log_slope(packed: Array) -> Array:
        sds, factor = parts(packed)
        return np.asarray(np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1) - np.log(sds) @ np.arange(n))

    return Joint(conditionals, n * (n + 1) // 2, lambda x: np.hstack([parts(x)[0], _lower(parts(x)[1], 1)]), log_slope)


def _kronecker(mu: Array, left: Array, right: Array, sigma: float = 0.0) -> Joint:
    return elliptical(mu, np.kron(left, right) + sigma**2 * np.eye(mu.size))


def _car(mu: Array, graph: Array, alpha: float, tau: float) -> Joint:
    return elliptical(mu, np.linalg.inv(tau * (np.diag(graph.sum(axis=1)) - alpha * graph)))


def _icar(graph: Array, sigma: float, sum_sd: float) -> Joint:
    """Neighbours' differences have the scale σ, and the sum is normal with an sd of `sum_sd` for each node."""
    differences = sigma**2 * np.linalg.pinv(np.diag(graph.sum(axis=1)) - graph, hermitian=True, rtol=1e-9)
    return elliptical(np.zeros(len(graph)), differences + sum_sd**2)


def _start() -> Any:
    """Of every series. The PyMC side has the same."""
    return stats.norm(0.5, 2)


def _walk(steps: int, step: Callable[[Array], Any]) -> Joint:
    return in_turn(steps + 1, lambda past: step(past[-1]) if past else _start())


def _vector_walk(steps: int, mu: Array, cov: Array, nu: float = math.inf) -> Joint:
    def conditionals() -> Conditionals:
        places = [(yield from _elliptical(np.full(len(mu), _start().mean()), _start().var() * np.eye(len(mu))))]
        for _ in range(steps):
            places.append((yield from _elliptical(places[-1] + mu, cov, nu)))
        return np.stack(places, axis=1)

    return Joint(conditionals, (steps + 1) * len(mu))


def _autoregression(steps: int, rho: Array, sigma: float, constant: bool) -> Joint:
    level, lags = (rho[0], rho[1:]) if constant else (0, rho)

    def conditional(past: list[Array]) -> Any:
        centre = level + sum(weight * value for weight, value in zip(lags, reversed(past), strict=False))
        return stats.norm(centre, sigma) if len(past) >= len(lags) else _start()

    return in_turn(len(lags) + steps, conditional)


def _garch(steps: int, omega: float, alpha: float, beta: float, first_sd: float) -> Joint:
    def conditional(past: list[Array]) -> Any:
        return stats.norm(0, np.sqrt(reduce(lambda before, y: omega + alpha * y**2 + beta * before, past, first_sd**2)))

    return in_turn(steps + 1, conditional)


def _square(root: Array) -> Array:
    return np.asarray(root @ root.T)


_inverse = np.linalg.inv
_MEAN_2, _MEAN_3, _MEAN_4 = (between(-3, 3, 1e3, size=size) for size in (2, 3, 4))
_MEAN_3X2 = between(-3, 3, size=6).mapped(lambda entries: entries.reshape(3, 2))
_COV_2, _COV_3 = covariance(2), covariance(3)
_ROOT_2, _ROOT_3 = (own.mapped(np.linalg.cholesky) for own in (_COV_2, _COV_3))
_UPPER_3, _MILD_2 = _ROOT_3.mapped(np.transpose), replace(_COV_2, extremes=())
_COUNTS, _SHARES, _DRAWN = between(1.5, 5, 0.05, 1, 2e3, size=3), simplex(3), whole(6, 12, 1, 1000)
_WISHART, _ETA, _NUGGET = between(5, 9, 2.5, 1e4), between(1.5, 4, 0.3, 1, 1e3), between(0.4, 1, 1e-4, 1e3)
_GRAPH = np.array([[0, 1, 0, 0], [1, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])
_SPATIAL, _ICAR_SD = between(0.3, 0.8, -0.99, 0.9999), between(0.6, 2, 1e-2, 1e2)
_RHO, _RHO_3 = between(-0.45, 0.45, -1.5, 0.999, size=2), between(-0.45, 0.45, 100, size=3)
_ARCH, _GARCH, _PULL = between(0.1, 0.3, 0, 0.6), between(0.15, 0.35, 0, 0.65), between(0.5, 2, 0, 100)

# fmt: off
MULTIVARIATE: dict[str, Forms] = {
    "Dirichlet": [lambda a=_COUNTS: dirichlet(a)],
    "DirichletMultinomial": [lambda n=_DRAWN, a=_COUNTS: _dirichlet_multinomial(n, a)],
    "Multinomial": [lambda n=_DRAWN, p=_SHARES: _multinomial(n, p)],
    "MvNormal": [
        lambda mu=_MEAN_3, cov=_COV_3: elliptical(mu, cov),
        lambda mu=_MEAN_3, tau=_COV_3: elliptical(mu, _inverse(tau)),
        lambda mu=_MEAN_3, chol=_ROOT_3: elliptical(mu, _square(chol)),
        lambda mu=_MEAN_3, chol=_UPPER_3, lower=False: elliptical(mu, _square(chol.T)),
    ],
    "MvStudentT": [
        lambda nu=DEGREES, mu=_MEAN_3, scale=_COV_3: elliptical(mu, scale, nu),
        lambda nu=DEGREES, mu=_MEAN_3, tau=_COV_3: elliptical(mu, _inverse(tau), nu),
        lambda nu=DEGREES, mu=_MEAN_3, chol=_ROOT_3: elliptical(mu, _square(chol), nu),
    ],
    "OrderedMultinomial": [
        lambda eta=LOGIT, cutpoints=CUTPOINTS, n=_DRAWN: _multinomial(
            n, np.exp(ordinal_log_masses(stats.logistic(eta), cutpoints))
        )
    ],
    "StickBreakingWeights": [
        lambda alpha=SHAPE, K=3: _shared_out(1, K + 1, lambda at, left: stats.beta(1, alpha, scale=left))
    ],
    "Wishart": [
        lambda nu=_WISHART, V=_COV_3: wishart(nu, V),
        lambda nu=_WISHART, scale_chol=_ROOT_2: wishart(nu, _square(scale_chol)),
    ],
    "AR": [
        lambda rho=_RHO, sigma=SCALE, steps=2: _autoregression(steps, rho, sigma, False),
        lambda rho=_RHO_3, tau=PRECISION, steps=2, constant=True: _autoregression(steps, rho, tau**-0.5, constant),
    ],
    "EulerMaruyama": [
        lambda pull=_PULL, noise=SCALE, steps=3, dt=0.3: _walk(
            steps, lambda x: stats.norm(x - pull * np.tanh(x) * dt, noise * math.sqrt(dt))
        )
    ],
    "GARCH11": [
        lambda omega=SCALE, alpha_1=_ARCH, beta_1=_GARCH, initial_vol=SCALE, steps=3: _garch(
            steps, omega, alpha_1, beta_1, initial_vol
        )
    ],
    "GaussianRandomWalk": [lambda mu=LOCATION, sigma=SCALE, steps=3: _walk(steps, lambda x: stats.norm(x + mu, sigma))],
    "MvGaussianRandomWalk": [
        lambda mu=_MEAN_2, cov=_COV_2, steps=2: _vector_walk(steps, mu, cov),
        lambda mu=_MEAN_2, tau=_COV_2, steps=2: _vector_walk(steps, mu, _inverse(tau)),
        lambda mu=_MEAN_2, chol=_ROOT_2, steps=2: _vector_walk(steps, mu, _square(chol)),
    ],
    "MvStudentTRandomWalk": [
        lambda nu=DEGREES, mu=_MEAN_2, scale=_COV_2, steps=2: _vector_walk(steps, mu, scale, nu),
        lambda nu=DEGREES, mu=_MEAN_2, tau=_COV_2, steps=2: _vector_walk(steps, mu, _inverse(tau), nu),
        lambda nu=DEGREES, mu=_MEAN_2, chol=_ROOT_2, steps=2: _vector_walk(steps, mu, _square(chol), nu),
    ],
    "RandomWalk": [lambda mu=LOCATION, s=SCALE, steps=3: _walk(steps, lambda x: stats.logistic(x + mu, s))],
}

# PyMC documents no vector of settings for these.
UNBATCHED: dict[str, Forms] = {
    "CAR": [lambda mu=_MEAN_4, W=_GRAPH, alpha=_SPATIAL, tau=PRECISION: _car(mu, W, alpha, tau)],
    "ICAR": [lambda W=_GRAPH, sigma=_ICAR_SD, zero_sum_stdev=0.3: _icar(W, sigma, zero_sum_stdev)],
    "KroneckerNormal": [
        lambda mu=_MEAN_4, left=_COV_2, right=_MILD_2, by="covs": _kronecker(mu, left, right),
        lambda mu=_MEAN_4, left=_COV_2, right=_MILD_2, sigma=_NUGGET, by="covs": _kronecker(mu, left, right, sigma),
        lambda mu=_MEAN_4, left=_COV_2, right=_MILD_2, sigma=_NUGGET, by="chols": _kronecker(mu, left, right, sigma),
        lambda mu=_MEAN_4, left=_COV_2, right=_MILD_2, sigma=_NUGGET, by="evds": _kronecker(mu, left, right, sigma),
    ],
    "LKJCholeskyCov": [
        lambda n=3, eta=_ETA, alpha=SHAPE, beta=SCALE: _lkj_covariance(n, eta, stats.gamma(alpha, scale=1 / beta))
    ],
    "LKJCorr": [lambda n=3, eta=_ETA: _lkj(n, eta), lambda n=4, eta=_ETA: _lkj(n, eta)],
    "MatrixNormal": [
        lambda mu=_MEAN_3X2, rowcov=_COV_3, colcov=_COV_2: _kronecker(mu, rowcov, colcov),
        lambda mu=_MEAN_3X2, rowchol=_ROOT_3, colchol=_ROOT_2: _kronecker(mu, _square(rowchol), _square(colchol)),
    ],
    "ZeroSumNormal": [
        lambda sigma=SCALE, support_shape=(3,): zero_sum_normal(sigma, support_shape),
        lambda sigma=SCALE, support_shape=(2, 3), n_zerosum_axes=2: zero_sum_normal(sigma, support_shape),
    ],
}
# fmt: on
