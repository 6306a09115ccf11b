"""A mean on the grid. Its coordinate is logarithmic in the distance from the data and from the prior."""

import math

import numpy as np

from truepost.analytic.distributions.priors import Density
from truepost.analytic.quadrature.scale_axis import highest_moment
from truepost.analytic.quadrature.survey import edges_at
from truepost.cases.validation import Array

# The first edges, in v from a centre. Doubling spans any reach in a few panels, which the grid refines as needed.
_STEPS = np.array([0.0, 2, 4, 8, 16, 32, 64, 128])
# A power tail is followed until it has fallen by this many log units: e⁻³⁸ is below a double's relative precision.
_TAIL_DROP = 38


class MeanAxis:
    """μ = centre + unit·sinh(v − v₀) around one centre, or around each of two that meet half way.

    Offsets are computed from the nearer centre, so that a narrow peak at either keeps its digits.

    Parameters
    ----------
    centres
        One or two values near which the density may be sharp.
    unit
        The finest detail expected.
    reach
        How far from the centres the mass may lie.
    """

    def __init__(self, prior: Density, centres: list[float], unit: float, reach: float) -> None:
        self.support, self.unit, self._prior_origin = prior.support, unit, prior.origin
        self.left, self.right = min(centres), max(centres)
        self.origin = centres[0]
        self._middle = math.asinh((self.right - self.left) / 2 / unit)
        far = self._middle + math.asinh(reach / unit)
        bounds = self._coordinate(np.array(self.support), 0.0)
        low, high = max(-far, bounds[0]), min(far, bounds[1])
        self.ends = (low if low > bounds[0] else -math.inf, high if high < bounds[1] else math.inf)
        around = np.concatenate([self._middle + _STEPS, self._middle - _STEPS[self._middle > _STEPS + 1]])
        marks = self._coordinate(np.array(prior.landmarks), 0.0)
        edges = np.unique(np.clip(np.concatenate([[0.0, low, high], around, -around, marks]), low, high))
        # A bound or landmark at a centre meets the centre's own edge, but for rounding.
        distinct = np.diff(edges, prepend=-np.inf) > 1e-12 * (1 + self._middle)
        self.edges = np.append(edges[distinct][:-1], high)
        self.resolution = self._resolution if prior.surveyed else None
        if prior.surveyed:
            within = (marks > low) & (marks < high)
            marks, heights = marks[within], prior.at(np.array(prior.landmarks)[within])
            cuts = edges_at(
                marks, self._resolution, heights, lambda v: prior.log_density(self.distance(v, prior.origin))
            )
            self.edges = np.union1d(self.edges, np.clip(cuts, low, high))

    def _resolution(self, v: Array) -> Array:
        sizes = np.abs(self.distance(v, 0)) + np.abs(self.distance(v, self._prior_origin))
        # Half an ulp of each number on the way from v to μ, in units of v.
        return np.asarray(np.finfo(float).eps / 2 * (1 + np.abs(v) + self._middle + sizes / self.slope(v)))

    def distance(self, v: Array, point: float) -> Array:
        """μ − point."""
        side = np.where(v < 0, self.left - point, self.right - point)
        return np.asarray(side + self.unit * np.sinh(self._local(v)))

    def offset(self, u: Array) -> Array:
        return self.distance(u, self.origin)

    def slope(self, u: Array) -> Array:
        return np.asarray(self.unit * np.cosh(self._local(u)))

    def coordinate(self, offset: Array) -> Array:
        return self._coordinate(offset, self.origin)

    def _coordinate(self, offset: Array, origin: float) -> Array:
        left, right = self.left - origin, self.right - origin
        return np.where(
            offset < (left + right) / 2,
            np.arcsinh((offset - left) / self.unit) - self._middle,
            np.arcsinh((offset - right) / self.unit) + self._middle,
        )

    def settle_origin(self, v: Array, density: Array) -> None:
        """Measure offsets from the centre that the peak is nearer to."""
        self.origin = self.left if v[np.argmax(density)] < 0 else self.right

    def emphasis(self, v: Array, peak: float, order: int) -> Array:
        at_peak = np.array(peak)
        nearer = self.left if peak < 0 else self.right
        steps = (self.distance(v, nearer) - self.distance(at_peak, nearer)) / self.slope(at_peak)
        # The cap keeps a square within a double.
        return np.asarray(1 + np.minimum(np.abs(steps), 1e150) ** order)

    def _local(self, v: Array) -> Array:
        return np.where(v < 0, v + self._middle, v - self._middle)


def centres_of(prior: Density, data_mean: float | None, prior_width: float) -> list[float]:
    """The data's mean, and the prior's centre too where that is a separate place."""
    low, high = prior.support
    prior_centre = float(np.clip(prior.origin, low, high))
    if data_mean is None:
        return [prior_centre]
    data_centre = float(np.clip(data_mean, low, high))
    # Within 3 widths, one centre's panels cover both. A second centre would double their number.
    apart = prior.proper and abs(prior_centre - data_centre) > 3 * prior_width
    flat = math.isfinite(high - low) and prior.width >= high - low
    return [data_centre, prior_centre] if apart and not flat else [data_centre]


def prior_reach(prior: Density) -> float:
    """How far from its centre a prior's mass, and those of its moments that exist, may lie."""
    rate = prior.tail_index - highest_moment(prior.tail_index)
    # The caps keep the powers of the distance within a double; the lower is for priors that have moments.
    reach = prior.width * math.exp(min(max(_TAIL_DROP / rate, _TAIL_DROP), 300 if prior.tail_index <= 1 else 130))
    # A registered prior may have mass at any landmark. The margin is cheap on a logarithmic axis.
    return max([reach, *(1e3 * abs(mark - prior.origin) for mark in prior.landmarks)])
