"""Checks a transform's inverse, and the Jacobian that a model adds for it, against differences of the map itself."""

import numpy as np

from truepost.analytic.twins.joint import Joint
from truepost.cases.validation import Array
from truepost.comparisons.audit.findings import Findings
from truepost.comparisons.audit.points import BULK_ERROR
from truepost.comparisons.audit.subjects import Subject, text
from truepost.models.audited.functions import Transformed

# A five-point difference at this step errs by about 1e-12, beside a rounding error of 1e-13.
_STEP, _OFFSETS, _WEIGHTS = 1e-3, np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_POINTS, _LEAST_TAIL = 8, 1e-4


def check_transform(subject: Subject, findings: Findings) -> None:
    """Of two variables at once where that is possible, since a Jacobian may be broadcast wrongly."""
    trials, copies, first = subject.ordinary_trials, 2 if subject.batched else 1, None
    with findings.attempt(f"The transform of {trials[0].title}"), np.errstate(all="ignore"):
        size = {"size": (copies,)} if subject.batched else {}
        used = Transformed(subject.build, trials[0].setting, subject.transform(), **size)
        for trial in trials:
            used.load(trial.setting)
            points = trial.points
            values = points.values[points.tails >= _LEAST_TAIL]
            if trial.exact.scalar:
                values = values[trial.exact.scalar.mass(values) == 0]
            for at in np.linspace(0, len(values) - 1, _POINTS).astype(int):
                pair = values[[at, at - 1][:copies]]
                free = used.forward(value := pair if subject.batched else pair[0])
                back, title = used.backward(free), f"For {trial.title} at {text(value)}, {used.name}"
                if not np.allclose(back, value, rtol=0, atol=1e-9 * (1 + np.abs(value).max())):
                    return findings.fail(f"{title} gives back {text(back)}.")
                claimed, right = used.log_jacobian(free), _log_determinant(used, free, trial.exact, pair)
                # A constant changes no posterior.
                first = first or (claimed - right,)
                if not abs(claimed - right - first[0]) < BULK_ERROR:
                    return findings.fail(
                        f"{title} adds {claimed:.6g} to the log density, and its Jacobian calls for "
                        f"{right + first[0]:.6g}, given the constant that it has elsewhere."
                    )
                findings.tested += 1
    return None


def _log_determinant(used: Transformed, free: Array, exact: Joint, values: Array) -> float:
    # Steps are shortened where a transform leaves the ends of the support within reach.
    for step in _STEP * 10.0 ** -np.arange(4):
        moved = free.ravel() + step * _OFFSETS[:, None, None] * np.eye(free.size)
        images = np.array([used.backward(own.reshape(free.shape)) for own in moved.reshape(-1, free.size)])
        images = images.reshape(-1, *values.shape[1:])
        if np.isfinite(exact.logpdf(images)).all() and np.ptp(images.reshape(-1, values.size), axis=0).max() < 1:
            break
    slopes = np.tensordot(_WEIGHTS / step, exact.coordinates(images).reshape(len(_OFFSETS), free.size, -1), 1)
    return float(np.linalg.slogdet(slopes)[1] - np.sum(exact.log_slope(values)))
