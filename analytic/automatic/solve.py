"""Finds a model's structure, and integrates it."""

from dataclasses import dataclass, replace

import numpy as np

from truepost.analytic.automatic.gaussian.block import MAX_BLOCK, Block
from truepost.analytic.automatic.gaussian.detection import find_block
from truepost.analytic.automatic.gaussian.mixtures import RULES, column_marginals
from truepost.analytic.automatic.gaussian.proof import NotGaussianError, prove
from truepost.analytic.automatic.lines.panels import sum_by_line
from truepost.analytic.automatic.quadrature import Quadrature
from truepost.analytic.automatic.search.modes import Modes, climb
from truepost.analytic.automatic.search.scan import find_modes
from truepost.analytic.automatic.search.soundness import noise_of, refuse_improper
from truepost.analytic.automatic.search.starts import count_for, starting_rows, with_density
from truepost.analytic.automatic.space.charts import Chart
from truepost.analytic.automatic.space.integrand import Integrand
from truepost.analytic.automatic.space.layout import Layout
from truepost.analytic.automatic.space.states import MAX_MASS_AT_AN_END, Box
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.distributions.discrete import Finite
from truepost.cases.errors import AccuracyError, ImproperPosteriorError, InputError, ReachError, listed
from truepost.cases.progress import report
from truepost.cases.validation import Array

MAX_CONTINUOUS, MAX_BESIDE_A_BLOCK = 4, 3
# More climbs where values are cheap.
MIN_CLIMBS, MAX_CLIMBS, _CLIMB_WORK = 8, 64, 5e4


@dataclass(frozen=True)
class Solved:
    quadrature: Quadrature
    box: Box
    block: Block | None
    marginals: dict[int, Marginal]
    """By column."""
    starts: Array
    """The rows beyond the usual ones that the search took."""


class _SingularError(ImproperPosteriorError):
    """A block with no curvature in some direction. Only walls, which quadrature finds, could make that proper."""


def solve(layout: Layout, extra: Array) -> Solved:
    """The search also starts from every row of `extra`."""
    report("Finding the model's structure")
    rng, count = np.random.default_rng(0), np.count_nonzero(layout.free & ~layout.integer)
    if count > MAX_BLOCK + MAX_BESIDE_A_BLOCK:
        raise ReachError(f"the model has {count:,} continuous parameters, and a Gaussian block at most {MAX_BLOCK:,}")
    rows = np.vstack([extra, starting_rows(layout, rng)])
    box = Box.around(layout, rows)
    problem: InputError | None = None
    usable = probes = with_density(layout, rows[: len(extra) + 200]) if count else rows[:0]
    if count > MAX_CONTINUOUS and len(usable) < 2:
        usable = probes = _inside_the_support(layout, rows, box, rng)
    outside = np.flatnonzero(layout.free & ~layout.integer)
    # A block that fails its proof leaves rows from the bulk, which tell its variables apart better than the starts.
    # A bare function of a few parameters goes to quadrature, which sees narrower features than a proof does.
    for _ in range(2 if len(usable) > 1 and (count > 3 or layout.joint.curved or layout.joint.gradient) else 0):
        columns = find_block(layout, probes, MAX_BESIDE_A_BLOCK, bounded=False)
        if count > MAX_CONTINUOUS and len(np.setdiff1d(outside, columns)) > MAX_BESIDE_A_BLOCK:
            columns = find_block(layout, probes, MAX_BESIDE_A_BLOCK, bounded=True)
        if not columns.size or len(others := np.setdiff1d(outside, columns)) > MAX_BESIDE_A_BLOCK:
            problem = problem or _out_of_reach(layout, columns)
            break
        if count - len(others) > MAX_BLOCK:
            raise ReachError(
                f"the Gaussian block has {count - len(others):,} variables, and the limit is {MAX_BLOCK:,}"
            )
        try:
            return _solved(layout, Block(layout, columns, usable), rows, box, extra, rng)
        except NotGaussianError as found:
            problem, probes = found, np.vstack([with_density(layout, found.rows), usable[:2]])
        except (AccuracyError, _SingularError) as found:
            problem = found
            break
    if count > MAX_CONTINUOUS:
        assert problem is not None
        raise problem
    try:
        return _solved(layout, None, rows, box, extra, rng)
    except AccuracyError as found:
        raise (problem if isinstance(problem, _SingularError) else found) from None


def _inside_the_support(layout: Layout, rows: Array, box: Box, rng: np.random.Generator) -> Array:
    rows = rows.copy()
    rows[:, layout.integer] = rng.integers(box.low, box.high + 1, (len(rows), len(box.low)))
    if len(usable := with_density(layout, rows)) < 2:
        raise _no_density()
    return usable


def _no_density() -> InputError:
    return AccuracyError(
        "The log density is −inf or NaN at every point tried: draws of the prior, and others on all scales. Check the "
        "data against the likelihood's support, or give the model a start that has a density (initval=)."
    )


def _out_of_reach(layout: Layout, block: Array) -> ReachError:
    continuous = np.flatnonzero(layout.free & ~layout.integer)
    others = np.setdiff1d(continuous, block)
    gaussian = (
        f"{listed(layout.names(block))} may be Gaussian, but only given {len(others)} others "
        f"({listed(layout.names(others))}), and the limit is {MAX_BESIDE_A_BLOCK}"
        if block.size
        else f"no block of them is Gaussian given {MAX_BESIDE_A_BLOCK} others or fewer"
    )
    return ReachError(
        f"the model has {len(continuous)} continuous parameters, and quadrature takes {MAX_CONTINUOUS}; {gaussian}"
    )


def _solved(
    layout: Layout, block: Block | None, rows: Array, box: Box, extra: Array, rng: np.random.Generator
) -> Solved:
    chart = Chart(layout, np.setdiff1d(np.flatnonzero(~layout.integer), block.columns if block else []).tolist())
    density = block.log_mass if block else lambda own: (layout.log_density(own), np.zeros(len(own)))
    integrand = Integrand(layout, chart, box.states, density, block.cost if block else layout.joint.cost)
    integrand, box, modes = _searched(integrand, box, rows, extra, rng)
    if not len(modes):
        if block and with_density(layout, rows[:200]).size:
            raise _unidentified(block)
        raise _no_density()
    bulk = _around(integrand, modes, rng)
    try:
        refuse_improper(integrand, modes, rng)
    except ImproperPosteriorError:
        # The search has run away, so the block is proved at the starts.
        if block:
            prove(block, with_density(layout, rows[:200])[:32], rows, rng)
        raise
    if block and len(extra):
        prove(block, bulk, extra, rng)
        prove(block, extra, extra, rng)
    gap = (prove(block, bulk, rows, rng) if block else 0.0) + noise_of(integrand, modes, rng)
    quadrature = Quadrature(replace(integrand, noise=gap), modes)
    marginals: dict[int, Marginal] = dict(quadrature.marginals)
    mass = np.exp(quadrature.log_masses - quadrature.log_evidence).reshape(box.shape)
    for axis, column in enumerate(np.flatnonzero(layout.integer).tolist()):
        own = mass.sum(axis=tuple(np.delete(np.arange(mass.ndim), axis)))
        marginals[column] = Finite(own, box.low[axis] + np.arange(len(own)), (layout.low[column], layout.high[column]))
    if block:
        report("Mixing the Gaussian block's marginals")
        nodes, weights = quadrature.rule(RULES[0])
        prove(block, nodes[rng.choice(len(nodes), 64, p=weights**0.25 / (weights**0.25).sum())], rows, rng)
        mixtures = column_marginals(quadrature, block, block.columns)
        for column, mixture in zip(block.columns, mixtures, strict=True):
            if mixture.cdf(layout.low[column]) + mixture.sf(layout.high[column]) > 1e-10:
                raise ReachError(f"{layout.labels[column]} would be Gaussian, but its bounds cut into its posterior")
            marginals[column] = mixture
    return Solved(quadrature, box, block, marginals, extra)


def _searched(
    integrand: Integrand, box: Box, rows: Array, extra: Array, rng: np.random.Generator
) -> tuple[Integrand, Box, Modes]:
    """The modes of every state, in a box that has grown to hold the integers' mass."""
    report("Searching for modes")
    while True:
        states, size = len(integrand.states), integrand.chart.dimension
        u = integrand.chart.coordinates(rows[len(extra) :][: count_for(integrand.cost, 60) if size else 1])
        climbs = np.clip(size * _CLIMB_WORK / integrand.cost, MIN_CLIMBS, MAX_CLIMBS) / np.sqrt(states)
        modes = find_modes(integrand, u[np.isfinite(u).all(axis=1)], max(int(climbs), 1), rng)
        if len(extra) and size:
            state, u = box.state_of(extra), integrand.chart.coordinates(extra)
            # A mode may be far narrower than a first step, so each climb is also made with tiny ones.
            tiny = np.tile(1e-6 * np.eye(size), (len(u), 1, 1))
            modes = Modes.joined([modes, climb(integrand, state, u), climb(integrand, state, u, tiny)]).distinct()
        if not box.shape:
            return integrand, box, modes
        grown = box.grown(sum_by_line(modes.state, modes.log_mass, states)) or _with_far_states(integrand, box, modes)
        if grown is None:
            return integrand, box, modes
        integrand, box = replace(integrand, states=grown.states), grown


def _with_far_states(integrand: Integrand, box: Box, modes: Modes) -> Box | None:
    """A larger box, if an integer has mass again beyond a valley."""
    if not len(modes):
        return None
    top = modes[[np.argmax(modes.log_mass)]]
    states = box.outside(int(top.state[0]), count_for(integrand.cost) // 4)
    values = replace(integrand, states=states)(np.arange(len(states)), np.repeat(top.u, len(states), axis=0))[0]
    heavy = values > top.value + np.log(MAX_MASS_AT_AN_END) + 3
    return box.holding(states[heavy]) if heavy.any() else None


def _around(integrand: Integrand, modes: Modes, rng: np.random.Generator) -> Array:
    weights = np.exp(modes.log_mass - modes.log_mass.max())
    modes = modes[rng.choice(len(modes), 32, p=weights / weights.sum())]
    u = modes.u + (modes.axes @ rng.standard_normal((*modes.u.shape, 1)))[..., 0]
    return integrand.rows(modes.state, u)[0]


def _unidentified(block: Block) -> InputError:
    return _SingularError(
        f"The posterior is improper: neither the data nor the prior fix every combination of "
        f"{listed(block.layout.names(block.columns))}. Give them proper priors."
    )
