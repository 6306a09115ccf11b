"""A case as a target for other people's samplers."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from truepost.cases.validation import Array
from truepost.models.compiled import CompiledModel


class Target:
    """The unnormalised log posterior in unconstrained space, Jacobians included, and the map back.

    Attributes
    ----------
    dimension
        The length of a point.
    start
        A point near the mass, from the data and prior alone.

    Examples
    --------
    >>> target = tp.target("binomial")
    >>> target.gradient([0.0])  # of 8 log p + 5 log(1 − p), in logit p
    array([1.5])
    >>> target.to_parameters([[[0.0]]])["p"]
    array([[0.5]])
    """

    def __init__(self, model: pm.Model) -> None:
        self._compiled = CompiledModel(model)
        self.dimension, self.start = self._compiled.dimension, self._compiled.start()
        point, logp, gradient = self._compiled.density_graph()
        self._function = pm.compile([point], [logp, gradient])

    def log_density_and_gradient(self, point: ArrayLike) -> tuple[float, Array]:
        logp, gradient = self._function(np.asarray(point, dtype=float))
        return (-np.inf if np.isnan(logp) else float(logp)), gradient

    def log_density(self, point: ArrayLike) -> float:
        return self.log_density_and_gradient(point)[0]

    def gradient(self, point: ArrayLike) -> Array:
        return self.log_density_and_gradient(point)[1]

    def to_parameters(self, points: ArrayLike) -> dict[str, Array]:
        """Map points of shape (chain, draw, dimension) to the draws that `truepost.check` takes."""
        return self._compiled.variables(np.asarray(points, dtype=float))
