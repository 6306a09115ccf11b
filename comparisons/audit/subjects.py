"""What is audited: one parameterisation, with its exact twin, its PyMC variable and the settings to try."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from truepost.analytic.twins.composite import Censored, Truncated
from truepost.analytic.twins.joint import Joint, as_joint
from truepost.analytic.twins.table import TWINS, Form, Setting
from truepost.analytic.twins.targets import in_order
from truepost.cases.validation import Array, shortest
from truepost.comparisons.audit.points import Points, levels_of, points_of
from truepost.models.audited.distributions import Build, bounded, built
from truepost.models.audited.targets import TRANSFORM_USES, Use

ORDINARY_SETTINGS = 3
BOUNDED = {"Truncated": Truncated, "Censored": Censored}
# The probabilities below a pair of bounds: in the bulk, then far out in each tail, and around everything.
_BULK, _FAR = (0.15, 0.8), ((1e-9, 1e-6), (1 - 1e-6, 1 - 1e-9), (1e-11, 1 - 1e-11))


@dataclass(frozen=True)
class Trial:
    """One setting of a subject's arguments."""

    subject: "Subject"
    setting: Setting
    extreme: bool = False

    @cached_property
    def exact(self) -> Joint:
        return self.subject.exact(self.setting)

    @cached_property
    def levels(self) -> Array:
        return levels_of(self.extreme, self.subject.least_tail)

    @cached_property
    def points(self) -> Points:
        return points_of(self.exact, self.levels, self.subject.least_tail)

    @property
    def title(self) -> str:
        return self.subject.title(self.setting)


@dataclass(frozen=True)
class Subject:
    title: Callable[[Setting], str]
    build: Build
    exact: Callable[[Setting], Joint]
    ordinary: list[Setting]
    extreme: list[Setting] = field(default_factory=list)
    normalised: bool = True
    batched: bool = True
    least_tail: float = 0.0
    """Where the twin's own digits end, if that is before `LEAST_TAIL`."""
    transform: Callable[[], Any] = lambda: None
    """In place of the default one."""

    @cached_property
    def trials(self) -> list[Trial]:
        """The ordinary ones come first. Extremes that contradict each other are left out."""
        extreme = (Trial(self, setting, True) for setting in self.extreme)
        return [*(Trial(self, setting) for setting in self.ordinary), *filter(_valid, extreme)]

    @property
    def ordinary_trials(self) -> list[Trial]:
        return self.trials[: len(self.ordinary)]


def _valid(trial: Trial) -> bool:
    try:
        middle = trial.exact.from_scores(np.zeros((1, trial.exact.size)))
    except (ArithmeticError, ValueError):
        return False
    return bool(np.isfinite(trial.exact.logpdf(middle)[0]))


def text(value: Any) -> str:
    """As Python reads it back."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"[{', '.join(map(text, value))}]"
    return shortest(float(value)) if isinstance(value, float | np.ndarray | np.integer) else repr(value)


def call_text(name: str, *mappings: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={text(value)}' for own in mappings for key, value in own.items())})"


def subjects_of(name: str) -> list[Subject]:
    """None for a distribution with no twin."""
    if name in BOUNDED:
        sides = [("from", "to"), ("from",), ("to",)]
        wholes = [subjects_of(own)[0] for own in ("Gamma", "Normal", "Poisson")]
        return [with_bounds(name, whole, own) for whole in wholes for own in sides[: 1 if whole is wholes[1] else 3]]
    forms = TWINS.get(name, [])
    return [_subject(name, form, {} if form is forms[0] else forms[0].arguments) for form in forms]


def _subject(name: str, form: Form, known: Mapping[str, Any]) -> Subject:
    # The settings are the same in every run, so that two versions of PyMC are asked the same questions.
    rng = np.random.default_rng(zlib.crc32(call_text(name, dict.fromkeys(form.defaults, 0)).encode()))
    return Subject(
        lambda setting: call_text(name, setting, form.constants),
        partial(built, name, form.constants),
        form.exact,
        [form.ordinary(rng) for _ in range(ORDINARY_SETTINGS if form.arguments else 1)],
        list(form.extremes(rng, known)),
        form.normalised,
        form.batched,
    )


def with_bounds(kind: str, whole: Subject, sides: Iterable[str] = ("from", "to")) -> Subject:
    """`kind` is "Truncated" or "Censored"."""

    def own(setting: Setting) -> Setting:
        return {name: value for name, value in setting.items() if name not in ("from", "to")}

    def bounds(setting: Setting) -> dict[str, Any]:
        return {name: setting[side] for side, name in (("from", "lower"), ("to", "upper")) if side in setting}

    def cut(trials: Iterable[Trial], levels: tuple[float, float]) -> list[Setting]:
        found = []
        for trial in trials:
            one = trial.exact.univariate
            (low, high), ends = one.support(), one.from_score(ndtri(levels))
            if one.integer:
                # A bound at an end of the support does nothing.
                ends = np.maximum(np.minimum(ends, high - 1), low + 1)
            elif one.mass(ends[0]):
                ends[0] = one.ppf((one.cdf(ends[0]) + levels[1]) / 2)
            # Bounds that doubles can't tell from an end would test only the rounding.
            resolved = one.integer or (np.minimum(ends - low, high - ends) > 1e-9 * np.abs(ends) + 1e-100).all()
            if low < ends[0] < ends[1] < high and resolved:
                pair = dict(zip(("from", "to"), ends.astype(int) if one.integer else ends, strict=True))
                found.append(trial.setting | {side: pair[side] for side in sides})
        return found

    ordinary = whole.ordinary_trials
    far = [own for levels in _FAR if levels[0] >= whole.least_tail for own in cut(ordinary[:1], levels)]
    return replace(
        whole,
        title=lambda setting: call_text(kind, bounds(setting)).replace("(", f"({whole.title(own(setting))}, ", 1),
        build=partial(bounded, kind, whole.build),
        exact=lambda setting: as_joint(BOUNDED[kind](whole.exact(own(setting)).scalar, **bounds(setting))),
        ordinary=cut(ordinary, _BULK) or cut(ordinary, (1e-3, 1 - 1e-3)),
        extreme=far + cut(whole.trials[len(ordinary) :], _BULK),
        # A window's own tails are differences of the whole's.
        least_tail=max(whole.least_tail, 1e-4 if kind == "Truncated" else 0),
    )


def uses_of(transform: str) -> list[Subject]:
    return [_use(transform, use) for use in TRANSFORM_USES.get(transform, [])]


def _use(name: str, use: Use) -> Subject:
    whole = subjects_of(use.distribution)[0]
    found = replace(whole, title=lambda own: f"{name} on {whole.title(own)}", transform=use.transform, extreme=[])
    found = replace(found, ordinary=[own | dict(use.fixed) for own in whole.ordinary])
    if not use.order:
        return found

    def exact(setting: Setting) -> Joint:
        one = whole.exact(setting).univariate
        return in_order(one, 3, use.order < 0)

    return replace(found, build=lambda arguments, size=(): whole.build(arguments, size=(*size, 3)), exact=exact)
