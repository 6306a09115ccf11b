"""Marginals of sums of the block's variables: mixtures of normals over the other parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from truepost.analytic.automatic.gaussian.block import Block, Conditional
from truepost.analytic.automatic.gaussian.normal_sum import NormalSum
from truepost.analytic.automatic.guide import first_spans
from truepost.analytic.automatic.lines.adaptive import Integration
from truepost.analytic.automatic.lines.breaks import Samples
from truepost.analytic.automatic.lines.panels import Panels, basis
from truepost.analytic.automatic.marginal import MAX_ERROR, LineMarginal
from truepost.analytic.automatic.nested import radius
from truepost.analytic.automatic.quadrature import Quadrature
from truepost.analytic.automatic.space.layout import batches
from truepost.analytic.core import BOUNDED_QUANTILES
from truepost.cases.errors import AccuracyError
from truepost.cases.validation import Array

# For `Quadrature.rule`. Each rule is the check of the next.
RULES = (
    *(((order, 1),) for order in (14, 18, 24, 32, 42)),
    *(((32, pieces),) for pieces in (2, 4, 8, 20, 50, 150, 500, 1500)),
)
# An effect's sd follows its own scale down toward 0, which takes many nodes along that axis and few along the others.
_LOPSIDED = tuple(((32, pieces), (order, 1)) for pieces, order in ((2, 12), (3, 15), (5, 19), (8, 24), (14, 30)))
# Nodes times outputs, which bounds the memory.
MAX_COMPONENTS = 40_000_000
_TOLERANCE = 3e-8
_GUESSES, _DEGREE = 40, 24
_WHOLE_LINE = -math.inf, math.inf

type Sums = Callable[[Array, Conditional], tuple[Array, Array, Array, Array]]
"""From rows and the block given them: the outputs' means as (row, output), then terms for `Factor.variances`."""


@dataclass(frozen=True)
class _Mixture:
    """Arrays are (output, node)."""

    weights: Array
    means: Array
    precisions: Array
    nodes: Array
    """Which of the rule's nodes these are."""

    @cached_property
    def _sums(self) -> Callable[[int], NormalSum]:
        return cache(lambda own: NormalSum(self.weights, self.means[own], self.precisions[own]))

    def log_density(self, output: Array, x: Array) -> Array:
        found = np.empty(x.shape)
        for own in np.unique(output):
            found[output == own] = self._sums(own)(x[output == own].ravel()).reshape(-1, x.shape[1])
        return found

    def cdf(self, output: int, x: Array) -> Array:
        return np.asarray(
            ndtr(np.subtract.outer(x, self.means[output]) * np.sqrt(self.precisions[output])) @ self.weights
        )

    def moments(self, output: int) -> Array:
        mean = self.means[output] @ self.weights
        return np.array(
            [mean, np.sqrt(((self.means[output] - mean) ** 2 + 1 / self.precisions[output]) @ self.weights)]
        )


def mixture_marginals(
    quadrature: Quadrature, block: Block, sums: Sums, count: int, goal: float = MAX_ERROR
) -> list[LineMarginal]:
    """The rule over the other parameters is refined until every output's marginal stops changing."""
    found: dict[int, LineMarginal] = {}
    for tighter in (False, True):
        own = quadrature.tighter if tighter else quadrature
        refine = partial(_refine, own, block, sums, count, goal, found)
        # With fewer axes, many nodes along all of them are cheap enough.
        axes = np.full(count, -1)
        if len(own.orders) > 2:
            rows, weights = own.rule(RULES[0])
            axes = _steering(_mixture(own, block, sums, rows, weights, count), rows, list(own.orders))
        settled = True
        for column in np.unique(axes):
            wanted = np.flatnonzero(axes == column)
            settled &= (column >= 0 and refine(_LOPSIDED, wanted, int(column))) or refine(RULES, wanted)
        if len(found) == count:
            return [found[at] for at in range(count)]
        if not settled:
            break
    raise _too_fast()


def _steering(mixture: _Mixture, rows: Array, columns: list[int]) -> Array:
    """For each output whose sd reaches toward 0, the column that it follows there. For the others, −1."""
    ranks = np.argsort(np.argsort(rows[mixture.nodes][:, columns], axis=0), axis=0)
    centred = ranks - mixture.weights @ ranks
    weighted = mixture.weights[:, None] * centred
    slopes = np.log(mixture.precisions) @ weighted / np.sqrt((weighted * centred).sum(axis=0))
    sds = mixture.precisions**-0.5
    spiked = (sds < 0.01 * (sds @ mixture.weights)[:, None]) @ mixture.weights > 1e-7
    return np.where(spiked, np.array(columns)[np.argmax(np.abs(slopes), axis=1)], -1)


def column_marginals(
    quadrature: Quadrature, block: Block, columns: Array, goal: float = MAX_ERROR
) -> list[LineMarginal]:
    """Of some of the block's own columns."""
    terms = sparse.coo_array(
        block.filled(np.zeros((1, len(block.layout.labels))), np.eye(block.size)[None])[0][:, columns]
    )

    def sums(rows: Array, given: Conditional) -> tuple[Array, Array, Array, Array]:
        means = block.filled(rows, given.mean.T[:, None])[:, 0, columns]
        return means, terms.row, terms.col, np.repeat(terms.data[:, None], len(rows), axis=1)

    return mixture_marginals(quadrature, block, sums, len(columns), goal)


def _refine(
    quadrature: Quadrature,
    block: Block,
    sums: Sums,
    count: int,
    goal: float,
    found: dict[int, LineMarginal],
    rules: Sequence[tuple[tuple[int, int], ...]],
    wanted: Array,
    leading: int | None = None,
) -> bool:
    """Adds the outputs `wanted` to `found`. False if the rules run out while finer ones might still help."""
    coarse, before = None, math.inf
    for sizes in rules if np.setdiff1d(wanted, list(found)).size else ():
        (rows, weights), pieces = quadrature.rule(sizes, leading), sizes[0][1]
        if len(rows) * (count + 100) > MAX_COMPONENTS:
            break
        fine = _mixture(quadrature, block, sums, rows, weights, count)
        if coarse is not None:
            left, worst = np.setdiff1d(wanted, list(found)), 0.0
            # A few outputs show whether the rule is near enough to be worth trying on all.
            for outputs in filter(len, np.split(left[np.argsort(-_change(fine, coarse, left))], [2])):
                marginals = dict(zip(outputs, _marginals(fine, coarse, outputs, quadrature), strict=True))
                # A moment far out in a heavy tail is given up once rules grow dear.
                lenient = pieces > 30 or (pieces > 3 and len(rows) > 2000)
                good = {
                    at: own for at, own in marginals.items() if own.error_bound <= goal and (lenient or own.has_moments)
                }
                found |= good
                worst = max(worst, *(own.error_bound for own in marginals.values()))
                if not good:
                    break
            # Where finer rules stop helping, the weights' own error is all that is left.
            if found.keys() >= set(wanted) or (goal < worst < 20 * MAX_ERROR and abs(worst / before - 1) < 0.1):
                return True
            before = worst
        coarse = fine
    return found.keys() >= set(wanted)


def _too_fast() -> AccuracyError:
    return AccuracyError("The Gaussian block moves too fast with the other parameters for its marginals to reach 1e-6.")


def _mixture(quadrature: Quadrature, block: Block, sums: Sums, rows: Array, weights: Array, count: int) -> _Mixture:
    means, variances = np.empty((2, len(rows), count))
    quadrature.integrand.work.add(len(rows) * (block.cost + 20 * count))
    for chunk in batches(len(rows), (len(block.pattern.core) + 10) * count // 4 + 1):
        for part, given in block.conditionals(rows[chunk]):
            means[chunk][part], variable, output, terms = sums(rows[chunk][part], given)
            variances[chunk][part] = given.factor.variances(variable, output, terms, count)
    sound = (np.isfinite(means) & (variances > 0) & np.isfinite(variances)).all(axis=1)
    if weights[~sound].sum() > 1e-10:
        raise AccuracyError("The Gaussian block can't be evaluated everywhere that the posterior has mass.")
    return _Mixture(weights[sound] / weights[sound].sum(), means[sound].T.copy(), 1 / variances[sound].T.copy(), sound)


def _change(fine: _Mixture, coarse: _Mixture, outputs: Array) -> Array:
    heaviest = np.argmax(fine.weights)
    x = fine.means[outputs, heaviest, None] + np.array([-3, 0, 3]) / np.sqrt(fine.precisions[outputs, heaviest, None])
    return np.asarray(np.abs(fine.log_density(outputs, x) - coarse.log_density(outputs, x)).max(axis=1))


def _marginals(fine: _Mixture, coarse: _Mixture, outputs: Array, quadrature: Quadrature) -> list[LineMarginal]:
    # A tail of an output may come wholly from a tail of the other parameters, and then has that one's error.
    doubt, scales = quadrature.error, np.sqrt(BOUNDED_QUANTILES * (1 - BOUNDED_QUANTILES))
    shared = max((float((own.tail_errors[1] / scales).max()) for own in quadrature.marginals.values()), default=0)

    def sample(line: Array, u: Array, tolerance: Array, hints: Array) -> Samples:
        return Samples(u, fine.log_density(outputs[line], u), np.full(u.shape, 1e-14), hints)

    # Components at even steps of the weight, heaviest first, show where each mixture has modes.
    by_weight = np.argsort(-fine.weights)
    steps = np.searchsorted(np.cumsum(fine.weights[by_weight]), np.arange(_GUESSES) / _GUESSES)
    shown = partial(np.take, indices=by_weight[np.unique(steps)], axis=1)
    means, sds = shown(fine.means[outputs]), shown(fine.precisions[outputs]) ** -0.5
    centre = np.median(means, axis=1, keepdims=True)
    whole = np.hypot(np.median(sds, axis=1, keepdims=True), np.median(np.abs(means - centre), axis=1, keepdims=True))
    means, sds, tolerance = np.hstack([centre, means]), np.hstack([whole, sds]), np.full(len(outputs), _TOLERANCE)
    line = np.repeat(np.arange(len(outputs)), means.shape[1])
    spans = first_spans(line, means.ravel(), sds.ravel(), radius(tolerance, 0.5))
    solution = Integration(sample, tolerance, _DEGREE, 0.5, keep=True, max_rounds=12).solve(
        *spans, np.empty((len(outputs), 0))
    )
    bounds = np.searchsorted(solution.panels.line, np.arange(len(outputs) + 1))
    found = []
    for output, start, end, beyond in zip(outputs, bounds[:-1], bounds[1:], solution.beyond, strict=True):
        panels = solution.panels[start:end]
        own = LineMarginal(panels, _WHOLE_LINE, beyond, doubt)
        points, moments = own.tail_errors[0], np.array(own.own_moments.values) ** [1, 0.5]
        # Both rules' own sums check the line, as well as each other.
        tails = np.maximum(*(np.abs(rule.cdf(output, points) - BOUNDED_QUANTILES) for rule in (fine, coarse)))
        # Two rules may agree at one point by chance.
        tails = (3 * (tails / scales).max() + shared / 2) * scales
        gaps = np.maximum(*(np.abs(rule.moments(output) - moments) for rule in (fine, coarse))) / moments[1]
        if not gaps.max() < MAX_ERROR:
            # The sums may only lack a heavy tail that the line continues. Then the densities must agree.
            errors = np.abs(
                panels.values - coarse.log_density(panels.line * 0 + output, panels.at(basis(_DEGREE).nodes))
            )
            inherited = panels.inherited + Panels.through(panels.spans, panels.values, errors).inherited
            own, gaps = LineMarginal(replace(panels, inherited=inherited), _WHOLE_LINE, beyond, doubt), 0 * gaps
        own.allow_for(tails, gaps)
        found.append(own)
    return found
