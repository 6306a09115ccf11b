"""How finely draws were written down: to so many bits, to so many digits, or on a lattice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from truepost.cases.validation import Array

# Beyond this many digits, a double can't show whether it was rounded.
MAX_DIGITS = 14
# The fewest digits that programs print by default; a constant such as 20.0 may have had that many.
MIN_PRINTED_DIGITS = 6
# The significant bits of bfloat16, float16, float32 and float64, and the size below which each may give 0.
_FLOATS = {8: 2.0**-126, 11: 2.0**-24, 24: 2.0**-126, 53: 2.0**-1022}
_VALUES_INSPECTED, PARTS_INSPECTED = 300, 16
# Fewer different values than this can be evenly spaced, or fit a short float, without having been rounded.
_MIN_DISTINCT = 8


@dataclass(frozen=True)
class Spacing:
    """The gap between the values that could have been written, near each given one."""

    bits: int = 53
    relative: float = 0.0
    """The last printed place of a number from 1 to 10."""
    absolute: float = 0.0
    power: float = 1.0
    """What was written is the parameter to this power."""

    def coarser(self, other: "Spacing") -> "Spacing":
        relative, absolute = max(self.relative, other.relative), max(self.absolute, other.absolute)
        return replace(self, bits=min(self.bits, other.bits), relative=relative, absolute=absolute)

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            written = np.abs(x) ** self.power
            gap = np.maximum(np.spacing(written) * 2.0 ** (53 - self.bits), self.absolute)
            if self.relative:
                gap = np.maximum(gap, self.relative * _leading_place(written))
            if self.power == 1:
                return np.asarray(gap)
            # As a difference of roots, which stays right for a variance that was rounded to 0.
            ends = np.maximum(written - gap / 2, gap / 4) ** (1 / self.power), (written + gap / 2) ** (1 / self.power)
            return np.asarray(np.fmax(np.nan_to_num(np.abs(ends[1] - ends[0])), np.spacing(np.abs(x))))


def spacing_of(values: Array, power: float = 1.0, parts: Sequence[Array] = ()) -> Spacing:
    """`values` are as they were written: the parameter to this `power`. Its `parts` may differ in that."""
    signed = np.unique([*values[:: max(1, values.size // _VALUES_INSPECTED)], values.min(), values.max()])
    signed = signed[np.abs(signed) < 1e290]
    if not (sample := np.abs(signed[np.abs(signed) > 1e-290])).size:
        return Spacing(power=power)
    constant, varied = signed.size == 1, signed.size >= _MIN_DISTINCT
    mantissas, exponents = np.frexp(sample)
    single = mantissas * 2.0**24 % 1 == 0
    leading = _leading_place(sample)
    scaled = (sample / leading)[:, None] * 10.0 ** np.arange(MAX_DIGITS)
    # Printed digits that were then read into a float32 are as near as that can get.
    error = np.where(single.all() & (np.arange(MAX_DIGITS) < MIN_PRINTED_DIGITS), 2.0**-24, 2.0**-50)
    whole = np.abs(scaled - np.round(scaled)) <= error * scaled
    relative, absolute, printing = 0.0, 0.0 if constant else _lattice_step(signed), 0 * sample
    if whole.any(axis=1).all():
        last_places = 10.0 ** -whole.argmax(axis=1)
        printing = last_places * leading
        relative = min(float(last_places.min()), 10.0 ** (1 - MIN_PRINTED_DIGITS) if constant else 1)
        absolute = 0.0 if constant else max(absolute, float(printing.min()))

    def fits(bits: int) -> bool:
        steps = mantissas * 2.0**bits
        # A float32 in a text file is the short decimal nearest to it.
        slack = np.ldexp(printing / 2, bits - exponents) if bits == 24 else 0
        return bool((np.abs(steps - np.round(steps)) <= slack).all())

    # Whole numbers and halves fit a short float too, but only a float's gaps grow with its size.
    short = varied and not absolute > 2.0 ** (exponents.max() - 9)
    bits = next(filter(fits, list(_FLOATS)[0 if short else 3 if constant else 2 :]))
    spacing = Spacing(bits, relative, max(absolute, _FLOATS[bits] * (values.min() == 0)), power)
    if len(parts) > 1 and (whole[:, :-2].any(axis=1) | single).mean() > 0.02:
        return reduce(Spacing.coarser, (spacing_of(part, power) for part in parts), spacing)
    return spacing


def cell_of_constant(value: float) -> Spacing:
    """The coarsest rounding, to whole numbers at most, that could have left only this value."""
    decimals = next((at for at in range(MAX_DIGITS) if round(value, at) == value), MAX_DIGITS)
    return Spacing(absolute=10.0**-decimals)


def _lattice_step(distinct: Array) -> float:
    """The step of values that were rounded to a multiple of anything, or rescaled after rounding; else 0."""
    gaps = np.diff(distinct)
    # Arithmetic on rounded values leaves some that differ only in their last bits.
    gaps = np.sort(gaps[gaps > 1e-6 * gaps.max()])[:100]
    multiples = (gaps if len(gaps) >= _MIN_DISTINCT - 1 else distinct) / gaps[0]
    return float(gaps[0]) if (np.abs(multiples - np.round(multiples)) < 1e-3).all() else 0.0


def _leading_place(x: Array) -> Array:
    return np.asarray(10.0 ** np.floor(np.log10(np.maximum(np.abs(x), 1e-300))))
