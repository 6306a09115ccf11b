"""The posterior that the solver gives."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truepost.analytic.automatic.deterministics import Derived
from truepost.analytic.automatic.marginal import MAX_ERROR
from truepost.analytic.automatic.missed_mass import unexplained
from truepost.analytic.automatic.scores import Scores
from truepost.analytic.automatic.solve import solve
from truepost.analytic.automatic.space.layout import Layout
from truepost.analytic.distributions.base import Marginal
from truepost.analytic.posterior import Posterior
from truepost.cases.errors import AccuracyError, InputError, listed
from truepost.cases.joint import JointDensity
from truepost.cases.parameters import Domain
from truepost.cases.progress import report
from truepost.cases.validation import Array, Point

# A deterministic with more entries than this and than twice the parameters', such as a mean for each row of the
# data, has its marginals worked out only on demand.
MAX_SMALL_DETERMINISTIC = 20
_MAX_EXTRA_STARTS = 150


class AutomaticPosterior(Posterior):
    """Found from the log density alone. The search also starts from the rows `extra`."""

    _corrected: "AutomaticPosterior | None" = None

    def __init__(self, joint: JointDensity, extra: Array | None = None) -> None:
        self._joint, self._layout, self.parameters = joint, Layout(joint), tuple(joint.parameters)
        with _unwarned():
            self._solved = solve(self._layout, np.empty((0, len(self._layout.labels))) if extra is None else extra)
            quadrature, block = self._solved.quadrature, self._solved.block
            quadrature.integrand.work.limit = math.inf
            self._scores = Scores(quadrature, self._solved.box, block)
            self._marginals |= {self._layout.labels[at]: own for at, own in self._solved.marginals.items()}
            self._add_deterministics()
        self._log_total, self.numerical_error = quadrature.log_evidence, quadrature.error
        self.log_evidence = quadrature.log_evidence if joint.normalised else None
        self.walled = quadrature.rough
        self.method = self._described()
        scales = (at for at in quadrature.marginals if self._layout.low[at] == 0 and at not in self._layout.groups)
        self.scale = next((self._layout.labels[at] for at in scales if self._layout.high[at] != 1), None)
        if not self.error_bound <= MAX_ERROR:
            raise AccuracyError(f"The posterior can be found only to {self.error_bound:.2g} sd, and not to 1e-6.")

    def _described(self) -> str:
        layout, block, chart = self._layout, self._solved.block, self._solved.quadrature.integrand.chart
        parts = [f"a sum over {len(self._solved.box.states):,} states"] if layout.integer.any() else []
        parts += [f"quadrature over {listed(layout.names(sorted(chart.columns)))}"] if chart.columns else []
        parts += [f"the Gaussian integral over {listed(layout.names(block.columns))}"] if block else []
        return "; ".join(parts)

    def _add_deterministics(self) -> None:
        """Those that are small, and have a marginal for every entry, are judged with the parameters."""
        self.variables, derived = {own.name: own for own in self.parameters}, {}
        self._on_demand: dict[str, tuple[Derived, int]] = {}
        self.implied = {own.variable.name: own.compute for own in self._joint.deterministics}
        for done, own in enumerate(self._joint.deterministics):
            report("Deterministics", done, len(self._joint.deterministics))
            source = Derived(own, self._solved.quadrature, self._solved.block, self._spanning, self._solved.marginals)
            labels = list(own.variable.every_entry)
            self._on_demand |= {label: (source, at) for at, label in enumerate(labels)}
            if len(labels) > max(MAX_SMALL_DETERMINISTIC, 2 * len(self._layout.labels)):
                continue
            found = source.marginals(list(range(len(labels))))
            self._marginals |= {labels[at]: marginal for at, marginal in found.items()}
            if len(found) == len(labels) and len({marginal.discrete for marginal in found.values()}) == 1:
                domain = Domain.INTEGER if found[0].discrete else Domain.REAL
                self.variables[own.variable.name] = replace(own.variable, domain=domain)
                derived[own.variable.name] = self.implied.pop(own.variable.name)
        self.derived = derived

    @cached_property
    def _spanning(self) -> Array:
        """Rows from all over the posterior, of which nothing more is asked."""
        rng, marginals = np.random.default_rng(0), self._solved.marginals
        scores = rng.permuted(np.tile(np.linspace(-5, 5, 24), (len(marginals), 1)), axis=1)
        return np.column_stack([marginals[at].from_score(scores[at]) for at in range(len(marginals))])

    @property
    def spanning(self) -> Point:
        return self._layout.point(self._spanning)

    def __getitem__(self, label: str) -> Marginal:
        if label not in self._marginals and label in self._on_demand:
            source, entry = self._on_demand[label]
            with _unwarned():
                found = source.marginals([entry])
            if not found:
                raise InputError(
                    f"{label} has no exact marginal: only a deterministic that is linear in a Gaussian block, or "
                    "smooth and monotone in one parameter, or a whole number that one integer fixes, has one. Compute "
                    "it from posterior.sample()."
                )
            self._marginals[label] = found[entry]
        return super().__getitem__(label)

    def marginal(self, name: str, index: Any = None) -> Marginal:
        at = () if index is None else tuple(np.atleast_1d(index))
        return self[next(label for label, place in self.variables[name].entries.items() if place == at)]

    def _log_bayes_factor(self, label: str, value: float) -> float:
        if self.prior is None and self.log_evidence is not None:
            raise InputError("For a Bayes factor, write the null as a model too, and subtract the log evidences.")
        return super()._log_bayes_factor(label, value)

    def reconsidered(self, columns: Mapping[str, Array]) -> "AutomaticPosterior":
        with _unwarned():
            if not len(rows := unexplained(self._solved, self._scores, columns)):
                return self
        if len(self._solved.starts) >= _MAX_EXTRA_STARTS:
            raise AccuracyError(
                "The draws keep finding mass that the search misses, so no exact posterior can be trusted."
            )
        again = type(self)(self._joint, np.vstack([self._solved.starts, rows]))
        if again._log_total - self._log_total > self.numerical_error + again.numerical_error:
            self._corrected = again
        return self.latest

    @property
    def latest(self) -> "AutomaticPosterior":
        """This, or the one that has taken its place since draws showed it to be wrong."""
        return self._corrected.latest if self._corrected else self

    def _flat(self, point: Point, compute: Callable[[Array], Array]) -> Array:
        rows = self._layout.rows(point)
        with _unwarned():
            found = compute(rows.reshape(-1, rows.shape[-1]))
        return found.reshape(rows.shape[:-1] + found.shape[1:])

    def logpdf(self, point: Point) -> Array:
        return self._flat(point, self._log_density)

    def _log_density(self, rows: Array) -> Array:
        found, inside = np.full(len(rows), -np.inf), self._layout.inside(rows)
        found[inside] = self._layout.log_density(rows[inside]) - self._log_total
        return found

    def to_scores(self, point: Point) -> Array:
        return self._flat(point, lambda rows: self._scores.to_scores(rows).scores[:, self._layout.free])

    def normal_scores(self, point: Point, rng: np.random.Generator) -> Array:
        return self._flat(point, lambda rows: self._scores.normal_scores(rows, rng)[:, self._layout.free])

    def from_scores(self, scores: Array) -> Point:
        full = np.zeros((math.prod(scores.shape[:-1]), len(self._layout.labels)))
        full[:, self._layout.free] = scores.reshape(len(full), scores.shape[-1])
        with _unwarned():
            return self._point(self._scores.from_scores(full).rows, scores.shape[:-1])

    def sample(self, size: int | tuple[int, ...] = 1000, seed: Any = None) -> Point:
        shape = (size,) if isinstance(size, int) else size
        with _unwarned():
            return self._point(self._scores.sample(math.prod(shape), np.random.default_rng(seed)), shape)

    def _point(self, rows: Array, shape: tuple[int, ...]) -> Point:
        point = self._layout.point(rows.reshape(*shape, rows.shape[1]))
        return point | {
            own.name: point[own.name].astype(int) for own in self.parameters if own.domain is Domain.INTEGER
        }

    @cached_property
    def error_bound(self) -> float:
        """Of the log evidence too. It covers the entries that are judged; other deterministics keep to 1e-6."""
        own = (getattr(self[label], "error_bound", 0.0) for label in self.entries)
        return max(self.numerical_error + 4 * math.ulp(self._log_total), *own)


@contextmanager
def _unwarned() -> Iterator[None]:
    """Infinite and undefined values are part of the method."""
    with np.errstate(all="ignore"):
        yield
