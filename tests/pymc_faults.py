"""Faults of kinds that have shipped in probabilistic programming libraries, to plant in the installed PyMC.

Each takes pytest's `monkeypatch`, and its key says which name and check of the audit must fail.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import RaveledVars
from pymc.distributions import transforms
from pymc.logprob.transforms import CircularTransform, LogTransform
from pytensor.tensor.type_other import NoneTypeT

FAULTS = {}


def fault(name, check):
    return lambda plant: FAULTS.setdefault((plant.__name__, name, check), plant)


def changed(monkeypatch, method, operation, change):
    """`change` takes PyMC's own graph and the value, for variables whose Op has that word in its class's name."""
    original = getattr(pm, method)

    def wrong(variable, value):
        found = original(variable, value)
        return change(found, value) if operation in type(variable.owner.op).__name__ else found

    monkeypatch.setattr(pm, method, wrong)


@fault("ZeroSumNormal", "density")
def density_scaled_by_a_share(monkeypatch):
    changed(monkeypatch, "logp", "ZeroSum", lambda logp, x: logp * 2 / 3)


@fault("Gumbel", "density")
def constant_left_out(monkeypatch):
    changed(monkeypatch, "logp", "Gumbel", lambda logp, x: logp + 1e-3)


@fault("Gumbel", "density")
def constant_counted_once_for_all_the_data(monkeypatch):
    changed(monkeypatch, "logp", "Gumbel", lambda logp, x: logp + 0.1 - 0.1 / x.size)


@fault("Exponential", "density")
def support_not_checked(monkeypatch):
    changed(monkeypatch, "logp", "Exponential", lambda logp, x: pt.switch(x < 0, -1.0, logp))


@fault("Laplace", "density")
def tail_clipped(monkeypatch):
    changed(monkeypatch, "logp", "Laplace", lambda logp, x: pt.maximum(logp, -25))


@fault("Laplace", "logcdf")
def wrong_cdf(monkeypatch):
    changed(monkeypatch, "logcdf", "Laplace", lambda logcdf, x: 1.001 * logcdf)


@fault("Geometric", "icdf")
def quantile_off_by_one(monkeypatch):
    changed(monkeypatch, "icdf", "Geometric", lambda value, q: value - 1)


@fault("Logistic", "gradient")
def wrong_gradient(monkeypatch):
    from pytensor.gradient import grad_scale

    changed(monkeypatch, "logp", "Logistic", lambda logp, x: grad_scale(logp, 1.01))


@fault("Gamma", "truncated")
def rate_taken_for_scale_when_truncated(monkeypatch):
    original = pm.Truncated.dist

    def wrong(whole, **rest):
        shape, scale = whole.owner.op.dist_params(whole.owner)
        return original(pm.Gamma.dist(shape, scale), **rest)

    monkeypatch.setattr(pm.Truncated, "dist", wrong)


@fault("Weibull", "draws")
def one_value_drawn_and_broadcast(monkeypatch):
    kind = pm.Weibull.rv_type

    def wrong(alpha, beta, *, rng=None, size=None):
        inputs, sized = (
            kind.rv_op(alpha, beta, rng=rng, size=size).owner.inputs,
            size is not None and not isinstance(getattr(size, "type", None), NoneTypeT),
        )
        rng, size, alpha, beta = (own.type() for own in inputs)
        after, raw = pt.random.weibull(alpha, size=size if sized else None, rng=rng, return_next_rng=True)
        return kind(inputs=[rng, size, alpha, beta], outputs=[after, beta * raw])(*inputs)

    monkeypatch.setattr(pm.Weibull, "rv_op", staticmethod(wrong))


@fault("Normal", "draws")
def draws_a_little_too_wide(monkeypatch):
    original = pm.Normal.dist
    monkeypatch.setattr(
        pm.Normal, "dist", lambda **own: original(**own) if "size" not in own else _wider(original(**own))
    )


def _wider(variable):
    mu, sigma = variable.owner.op.dist_params(variable.owner)
    return pt.random.normal(mu, 1.05 * sigma, size=variable.shape)


@fault("ordered", "transform")
def jacobian_counted_for_each_element(monkeypatch):
    monkeypatch.setattr(
        transforms.Ordered, "log_jac_det", lambda self, value, *inputs: value.shape[-1] * value[..., 1:].sum(axis=-1)
    )


@fault("log", "mcmc")
def jacobian_missing(monkeypatch):
    monkeypatch.setattr(LogTransform, "log_jac_det", lambda self, value, *inputs: 0 * value)


@fault("circular", "mcmc")
def seam_not_crossed(monkeypatch):
    monkeypatch.setattr(CircularTransform, "backward", lambda self, value, *inputs: value)


@fault("Metropolis", "mcmc")
def elementwise_metropolis_with_a_stale_state(monkeypatch):
    original = pm.Metropolis.astep

    def stale(self, q0):
        if not self.elemwise_update:
            return original(self, q0)
        honest, self.delta_logp = self.delta_logp, lambda q, _: honest(q, q0.data.astype(q.dtype))
        try:
            return original(self, q0)
        finally:
            self.delta_logp = honest

    monkeypatch.setattr(pm.Metropolis, "astep", stale)


@fault("BinaryGibbsMetropolis", "mcmc")
def coins_in_lockstep(monkeypatch):
    original = pm.BinaryGibbsMetropolis.__init__
    monkeypatch.setattr(
        pm.BinaryGibbsMetropolis, "__init__", lambda self, *given, **own: original(self, *given, **own, transit_p=1.0)
    )


@fault("Slice", "mcmc")
def stale_value_after_a_bound_moves(monkeypatch):
    """The bound is updated as if the value under it did not depend on it."""
    original = pm.Slice.astep

    def forgetful(self, point):
        found, stats = original(self, point)
        if point.point_map_info[0][0].startswith("bound"):
            share = 1 / (1 + np.exp(-found.data))
            # Without the factor 1/x of the other's density, accepted in proportion to x.
            keep = self.rng.random() > (0.1 + 9.9 * share) / (0.1 + 9.9 / (1 + np.exp(-point.data)))
            return RaveledVars(np.where(keep, point.data, found.data), point.point_map_info), stats
        return found, stats

    monkeypatch.setattr(pm.Slice, "astep", forgetful)


@fault("DiscreteUniform", "mcmc")
def index_taken_for_the_value(monkeypatch):
    original = pm.sample

    def wrong(*given, **own):
        fit = original(*given, **own)
        fit["posterior"] = fit["posterior"].to_dataset().map(lambda values: values - values.min())
        return fit

    monkeypatch.setattr(pm, "sample", wrong)
