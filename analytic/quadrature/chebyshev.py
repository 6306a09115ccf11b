"""Polynomials on panels: the arithmetic under the adaptive grid.

An axis is cut at `edges`. Each panel holds a function's values at DEGREE + 1 Chebyshev points,
ends included, so neighbours share a point and none can hide what the other sees at their border.
"""

import numpy as np
from numpy.polynomial import chebyshev, legendre

from truepost.cases.validation import Array

# A higher degree needs fewer panels where the density is smooth, and wastes more points at each kink or spike.
DEGREE = 20
_POINTS = -np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, DEGREE)).T
"""values @ TO_SERIES gives the Chebyshev coefficients on [−1, 1]."""
TO_INTEGRAL = chebyshev.chebint(TO_SERIES, lbnd=-1, axis=1)
"""values @ TO_INTEGRAL gives the coefficients of the integral from −1."""
_WEIGHTS_AND_LAST_TERMS = np.column_stack([TO_INTEGRAL.sum(axis=1), TO_SERIES[:, -3:]])
# Exact to degree 31, which covers a panel's polynomial times a weight of degree 11.
_GAUSS_POINTS, _GAUSS_WEIGHTS = legendre.leggauss(16)
# Only speed depends on this: with fewer places, the cost of each NumPy call outweighs that of the cosines.
_MANY_PLACES = 256


def nodes(edges: Array) -> Array:
    """All points of an axis, in order, each shared one once."""
    inner = edges[:-1, None] + np.diff(edges)[:, None] * ((_POINTS[:-1] + 1) / 2)
    return np.append(inner, edges[-1])


def by_panel(values: Array) -> Array:
    """Values at `nodes` along the last axis, regrouped as (..., panel, point)."""
    starts = np.arange(0, values.shape[-1] - 1, DEGREE)
    return values[..., starts[:, None] + np.arange(DEGREE + 1)]


def integrals_and_errors(values: Array, edges: Array) -> tuple[Array, Array]:
    """Each panel's integral along the last axis, and a bound on the error of any part of it.

    The bound is the size of the last three terms of the series; one alone may vanish by symmetry. Over any
    part of [−1, 1], Tₙ integrates to at most about 2/n, so a quarter of each coefficient is a safe bound.
    """
    terms = by_panel(values) @ _WEIGHTS_AND_LAST_TERMS
    half_widths = np.diff(edges) / 2
    sizes = np.abs(terms[..., 1]) + np.abs(terms[..., 2]) + np.abs(terms[..., 3])
    return terms[..., 0] * half_widths, sizes * (half_widths / 4)


def locate(edges: Array, u: Array) -> tuple[Array, Array]:
    """The panel of each coordinate, and its place there from −1 to 1."""
    panel = np.clip(np.searchsorted(edges, u, side="right") - 1, 0, len(edges) - 2)
    return panel, np.clip(2 * (u - edges[panel]) / (edges[panel + 1] - edges[panel]) - 1, -1, 1)


def evaluate(series: Array, panel: Array, place: Array) -> Array:
    """The value of each panel's series at a place in it."""
    if len(place) < _MANY_PLACES:
        return np.asarray((series[panel] * basis(place, series.shape[1])).sum(axis=1))
    # Clenshaw's recurrence takes more calls, but no cosines and no array of points by terms.
    latest, before, twice = np.zeros_like(place), np.zeros_like(place), 2 * place
    for coefficients in series.T[:0:-1]:
        latest, before = coefficients.take(panel) + twice * latest - before, latest
    return np.asarray(series[:, 0].take(panel) + place * latest - before)


def basis(place: Array, terms: int) -> Array:
    """Chebyshev polynomials at places, as (place, term)."""
    if len(place) < _MANY_PLACES:
        return np.asarray(np.cos(np.arccos(place)[:, None] * np.arange(terms)))
    return np.asarray(chebyshev.chebvander(place, terms - 1))


def subdivide(edges: Array, pieces: Array) -> Array:
    """Cut each panel into its number of equal pieces."""
    whole = pieces.astype(int)
    within = np.arange(whole.sum()) - np.repeat(np.cumsum(whole) - whole, whole)
    cuts = np.repeat(edges[:-1], whole) + within * np.repeat(np.diff(edges) / whole, whole)
    return np.unique(np.append(cuts, edges[-1]))


def gauss_rule(edges: Array) -> tuple[Array, Array]:
    """Gauss–Legendre points and weights over the panels along the last axis of `edges`."""
    half = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], half.shape[-2] * len(_GAUSS_POINTS))
    points = edges[..., :-1, None] + half * (_GAUSS_POINTS + 1)
    return points.reshape(shape), (half * _GAUSS_WEIGHTS).reshape(shape)
