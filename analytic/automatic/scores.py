"""Rows to normal scores and back: the integers first, then the coordinates, then the Gaussian block."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from truepost.analytic.automatic.gaussian.block import Block
from truepost.analytic.automatic.quadrature import Quadrature
from truepost.analytic.automatic.space.states import Box
from truepost.analytic.automatic.transport import SCORES, STRIDES, Transport
from truepost.analytic.core import score_between
from truepost.analytic.distributions.base import MAX_SCORE
from truepost.cases.progress import report
from truepost.cases.validation import Array

# Tables are refined until they misplace this little of the mass, or would cost too much.
_WANTED_MISS, _MAX_TABLE_WORK, _MAX_LINES = 0.005, 1e8, 40_000
_TEST_DRAWS = 300
# A draw whose density is this far below all the test draws', in the logarithm, is left as extreme as it is.
_FAR_BELOW = 12
# Each step leaves about the tables' miss, or less, of the error before it.
_METROPOLIS_STEPS = 3
_MAX_RESIDUAL_ROUNDS = 10


class Mapped(NamedTuple):
    rows: Array
    scores: Array
    log_density: Array
    """Of the state and coordinates under the posterior p, normalised."""
    log_ratio: Array
    """That less the same under the tables' density q."""


class Scores:
    """Arrays of scores have a column for each column of the rows. Those of entries that are not free stay 0."""

    def __init__(self, quadrature: Quadrature, box: Box, block: Block | None) -> None:
        self._quadrature, self._box, self._block = quadrature, box, block
        self._integrand = quadrature.nested.integrand if quadrature.marginals else quadrature.integrand
        self._layout, chart = self._integrand.layout, self._integrand.chart
        free = np.array([at for at in sorted(chart.columns) if self._layout.free[at]], int)
        self._columns = free[np.argsort(np.argsort(chart.free)).astype(int)]
        self._integers = np.flatnonzero(self._layout.integer)
        self._log_states = quadrature.log_masses - quadrature.log_evidence
        self._steps = _steps(np.exp(self._log_states).reshape(box.shape))
        # One coordinate's marginal is its whole transform.
        alone = chart.dimension == 1 and len(self._log_states) == 1
        self._marginal = quadrature.marginals[chart.free[0]] if alone else None
        self.exact = alone or not chart.dimension

    @cached_property
    def _tables(self) -> tuple[Transport, float, float]:
        """With the share of the mass that they misplace, and the least log density of the test draws."""
        quadrature, work, size = self._quadrature, self._integrand.work, self._integrand.chart.dimension
        states = quadrature.states[self._log_states[quadrature.states] > -25]
        rng, work.limit = np.random.default_rng(0), np.inf
        scores = rng.standard_normal((_TEST_DRAWS, len(self._layout.labels)))
        for stride, finer in zip(STRIDES, (*STRIDES[1:], 0), strict=True):
            report("Tabulating the conditionals")
            before, transport = work.done, Transport(quadrature.nested, states, stride)
            growth, spent = (stride / finer) ** (size - 1) if finer else 1, work.done - before
            test = self._from_scores(scores, transport)
            miss = float(np.mean(1 - np.exp(np.minimum(test.log_ratio, 0))))
            lines = len(states) * len(SCORES[::stride]) ** (size - 1)
            if miss < _WANTED_MISS or growth == 1 or growth * lines > _MAX_LINES:
                break
            if growth * spent > _MAX_TABLE_WORK * miss / _WANTED_MISS:
                break
        return transport, miss, float(test.log_density[np.isfinite(test.log_density)].min())

    @property
    def miss(self) -> float:
        """The total variation between p and q, as measured."""
        return 0.0 if self.exact else self._tables[1]

    def from_scores(self, scores: Array, *, weighed: bool = False) -> Mapped:
        """Unless `weighed`, the densities are not worked out."""
        found = self._from_scores(scores, None if self.exact else self._tables[0], weighed)
        self._fill_block(found.rows, scores)
        return found

    def _from_scores(self, scores: Array, transport: Transport | None, weighed: bool = True) -> Mapped:
        state = np.zeros(len(scores), int)
        for column, steps in zip(self._integers, self._steps, strict=True):
            # Offsets put every conditional's steps in one increasing list.
            offsets = 4 * MAX_SCORE * np.arange(len(steps))
            z = np.clip(scores[:, column], -8, 8) + offsets[state]
            state = np.searchsorted((steps[:, 1:] + offsets[:, None]).ravel(), z)
        u, log_q = scores[:, self._columns], np.zeros(len(scores))
        if transport:
            u, log_q = transport.mapped(state, u, to_scores=False)
        rows = self._integrand.rows(state, u)[0]
        if self._marginal:
            rows[:, self._integrand.chart.free[0]] = self._marginal.from_score(u[:, 0])
            rows = self._integrand.rows(state, u := self._integrand.chart.coordinates(rows))[0]
        if not weighed:
            return Mapped(rows, scores, log_q, log_q)
        log_p = self._integrand(state, u)[0] - self._quadrature.log_evidence
        return Mapped(rows, scores, log_p, log_p - log_q - self._log_states[state] if transport else 0 * log_q)

    def _fill_block(self, rows: Array, scores: Array) -> None:
        if block := self._block:
            for part, given in block.conditionals(rows):
                values = given.mean + given.factor.from_scores(scores[part, block.variables].T)
                rows[part] = block.filled(rows[part], values.T[:, None])[:, 0]

    def to_scores(self, rows: Array, rng: np.random.Generator | None = None) -> Mapped:
        """With `rng`, an integer's score is drawn from within its step, and the densities are worked out."""
        integrand, block, scores = self._integrand, self._block, np.zeros(rows.shape)
        state, u = self._box.state_of(rows), np.nan_to_num(integrand.chart.coordinates(rows), posinf=1e3, neginf=-1e3)
        for axis, (column, steps) in enumerate(zip(self._integers, self._steps, strict=True)):
            given, value = np.divmod(
                np.maximum(state, 0) // int(np.prod(self._box.shape[axis + 1 :])), steps.shape[1] - 1
            )
            low, high = steps[given, value], steps[given, value + 1]
            scores[:, column] = np.where(state < 0, MAX_SCORE, score_between(low, high, rng) if rng else high)
        log_p = log_ratio = np.zeros(len(rows))
        if self._marginal:
            scores[:, self._columns[0]] = self._marginal.to_score(rows[:, integrand.chart.free[0]])
        if block:
            log_p = np.empty(len(rows))
            for part, own in block.conditionals(rows):
                z = own.factor.to_scores(rows[part, block.variables].T - own.mean)
                # So far out that the block can't be evaluated, the other scores say all that there is to say.
                scores[part, block.variables] = np.where(own.error < 1e-2, z, np.nan).T
                log_p[part] = own.log_mass + integrand.rows(state[part], u[part])[1]
        if not self.exact:
            scores[:, self._columns], log_q = self._tables[0].mapped(state, u, to_scores=True)
            if rng:
                log_p = (log_p if block else integrand(state, u)[0]) - self._quadrature.log_evidence
                log_ratio = np.where(self._tables[0].covers(state), log_p - log_q - self._log_states[state], 0)
        return Mapped(rows, scores, log_p, log_ratio)

    def excess(self, rows: Array) -> tuple[Array, Array]:
        """How far the log density is above the solution's, and above that of the least of many exact draws."""
        if not self._marginal:
            _, _, log_p, log_ratio = self.to_scores(rows, np.random.default_rng(0))
            return np.where(self._tables[0].covers(self._box.state_of(rows)), log_ratio, np.inf), log_p - self._tables[
                2
            ]
        least = self._from_scores(np.repeat([[-3.0], [3.0]], rows.shape[1], axis=1), None).log_density.min()
        state, u = np.zeros(len(rows), int), self._integrand.chart.coordinates(rows)
        log_p = self._integrand(state, u)[0] - self._quadrature.log_evidence
        solution = self._marginal.logpdf(rows[:, self._integrand.chart.free[0]]) + self._integrand.rows(state, u)[1]
        return log_p - solution, log_p - least

    def normal_scores(self, rows: Array, rng: np.random.Generator) -> Array:
        """Exactly normal for draws of p, however rough the tables are.

        A draw is kept with probability min(1, q/p). The rest are replaced by draws from where q exceeds p,
        so that all are draws of q: the maximal coupling (Thorisson, 2000). Rough tables cost only power.
        """
        _, scores, log_p, log_ratio = self.to_scores(rows, rng)
        unknown = np.isnan(scores)
        scores[unknown] = rng.spawn(1)[0].standard_normal(np.count_nonzero(unknown))
        if self.exact:
            return scores
        replaced = np.flatnonzero(
            (rng.exponential(size=len(rows)) < log_ratio) & (log_p > self._tables[2] - _FAR_BELOW)
        )
        if replaced.size:
            columns = np.append(self._integers, self._columns)
            offered, places = self._residual(len(rows), len(replaced), rng)
            # Each takes an offer of its own, the next free one after its place, so that one more moves few others.
            rank = np.arange(len(replaced))
            taken = np.maximum.accumulate(np.searchsorted(places, replaced / len(rows)) - rank)
            scores[np.ix_(replaced, columns)] = offered[np.minimum(taken, len(places) - len(rank)) + rank]
        return scores

    def _residual(self, count: int, wanted: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Scores of at least `wanted` draws from the excess of q over p, with a random place from 0 to 1 for each."""
        columns, found = np.append(self._integers, self._columns), list[Array]()
        scores = np.zeros((count + 1000, len(self._layout.labels)))
        for turn in range(_MAX_RESIDUAL_ROUNDS):
            scores[:, columns] = rng.standard_normal((len(scores), len(columns)))
            taken = -rng.exponential(size=len(scores)) > self._from_scores(scores, self._tables[0]).log_ratio
            # In the end, the excess is too slight for its shape to matter.
            taken[: wanted * (turn == _MAX_RESIDUAL_ROUNDS - 1)] = True
            found.append(np.column_stack([scores[:, columns], rng.random(len(scores))])[taken])
            if turn > 0 and sum(map(len, found)) >= wanted:
                break
        offers = np.vstack(found)
        offers = offers[np.argsort(offers[:, -1])]
        return offers[:, :-1], offers[:, -1]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of q, each moved to p by steps of the independence Metropolis sampler."""
        shape, transport = (count, len(self._layout.labels)), None if self.exact else self._tables[0]
        rows, scores, _, log_ratio = self._from_scores(rng.standard_normal(shape), transport, not self.exact)
        steps = 0 if self.exact else _METROPOLIS_STEPS + int(200 * self.miss)
        columns, going = np.append(self._integers, self._columns), np.arange(count)
        for step in range(steps + 100 * bool(steps)):
            # A draw that is still past an end of the support goes on until it is inside.
            if step >= steps and not (going := np.flatnonzero(log_ratio == -np.inf)).size:
                break
            fresh = np.zeros((len(going), shape[1]))
            fresh[:, columns] = rng.standard_normal((len(going), len(columns)))
            offer = self._from_scores(fresh, transport)
            taken = log_ratio[going] - offer.log_ratio < rng.exponential(size=len(going))
            rows[going[taken]], log_ratio[going[taken]] = offer.rows[taken], offer.log_ratio[taken]
        self._fill_block(rows, scores)
        return rows


def _steps(mass: Array) -> list[Array]:
    """For each integer, the scores at which its CDF steps, with a row for each value of those before it."""
    found = []
    for axis, size in enumerate(mass.shape):
        own = mass.sum(axis=tuple(range(axis + 1, mass.ndim))).reshape(-1, size) + 1e-300
        own /= own.sum(axis=1, keepdims=True)
        below, above = (
            np.pad(own.cumsum(1), ((0, 0), (1, 0))),
            np.pad(own[:, ::-1].cumsum(1), ((0, 0), (1, 0)))[:, ::-1],
        )
        found.append(np.clip(np.where(below < above, 1, -1) * ndtri(np.minimum(below, above)), -MAX_SCORE, MAX_SCORE))
    return found
