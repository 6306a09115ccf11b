"""The log density of a mixture of very many normals, whose sds may span many decades."""

import math

import numpy as np
from numpy.polynomial import Chebyshev

from truepost.cases.validation import Array

# Each ring around the narrowest normal is this much smaller than the last.
_SHRINK = 4.0
# Over one sd, this degree holds the sum of normal curves to rounding, even 8 sd out.
_DEGREE = 20
_VALUES_AT_ONCE = 2**17


class NormalSum:
    """Where a scale can be 0, the density has a spike that takes thousands of points to resolve.

    Near it, the wide normals, which are most of them, add up to a smooth curve. That is interpolated once for each
    ring around the spike, and only the narrow ones are summed at each point.
    """

    def __init__(self, weights: Array, means: Array, precisions: Array) -> None:
        self._terms = weights, means, precisions
        self._centre, self._outermost = float(means[np.argmax(precisions)]), float(weights @ precisions**-0.5) / 16
        self._rings: list[tuple[Chebyshev, Array]] = []

    def __call__(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            depth = np.log(self._outermost / np.abs(x - self._centre)) / math.log(_SHRINK)
        # Rings end with the narrowest normal, so a mixture with no spike has none.
        deepest = math.log(self._outermost * math.sqrt(self._terms[2].max())) / math.log(_SHRINK)
        ring, found = np.floor(np.maximum(np.fmin(depth, deepest), -1)).astype(int), np.empty(len(x))
        for at in np.unique(ring):
            own = x[ring == at]
            if at < 0:
                found[ring == at] = self._direct(own, slice(None))
            else:
                wide, narrow = self._ring(at)
                found[ring == at] = np.logaddexp(wide(own - self._centre), self._direct(own, narrow))
        return found

    def _ring(self, at: int) -> tuple[Chebyshev, Array]:
        """The wide normals' log density by the offset from the centre, and the numbers of the others."""
        while len(self._rings) <= at:
            radius = self._outermost / _SHRINK ** len(self._rings)
            before, left = self._rings[-1] if self._rings else (None, np.arange(len(self._terms[0])))
            wide = self._terms[2][left] * radius**2 < 1 / 64

            def total(offsets: Array, before: Chebyshev | None = before, joining: Array = left[wide]) -> Array:
                return np.logaddexp(self._direct(self._centre + offsets, joining), before(offsets) if before else -1e9)

            self._rings.append((Chebyshev.interpolate(total, _DEGREE, [-radius, radius]), left[~wide]))
        return self._rings[at]

    def _direct(self, x: Array, chosen: Array | slice) -> Array:
        weights, means, precisions = (own[chosen] for own in self._terms)
        found, scales = np.full(len(x), -np.inf), np.log(weights * np.sqrt(precisions / math.tau))
        step = max(1, _VALUES_AT_ONCE // (len(weights) or 1))
        for start in range(0, len(x) if len(weights) else 0, step):
            z = np.subtract.outer(x[start : start + step], means)
            z *= z
            z *= -precisions / 2
            z += scales
            top = z.max(axis=-1)
            z -= top[:, None]
            # Underflow is slow.
            found[start : start + step] = top + np.log(np.exp(np.maximum(z, -60, out=z), out=z).sum(axis=-1))
        return found
