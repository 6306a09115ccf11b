"""How finely draws were written down: as doubles, as singles, or to so many digits."""

from collections.abc import Callable

import numpy as np

from truepost.cases.arrays import Array

type Spacing = Callable[[Array], Array]
"""The gap between the values that could have been written, near each given one."""

# Beyond this many digits, a double can't show whether it was rounded.
MOST_DIGITS = 14
# The fewest digits that programs print by default; a constant such as 20.0 may have had that many.
FEWEST_PRINTED_DIGITS = 6
_VALUES_INSPECTED = 300


def spacing_of(values: Array) -> Spacing:
    flat = values.ravel()
    sample = np.abs(flat[:: max(1, flat.size // _VALUES_INSPECTED)])
    sample = sample[(sample > 1e-290) & (sample < 1e290)]
    constant = sample.size == 0 or sample.min() == sample.max()
    with np.errstate(over="ignore"):
        single = not constant and bool((sample.astype(np.float32) == sample).all())
    leading = _leading_place(sample)
    scaled = (sample / leading)[:, None] * 10.0 ** np.arange(MOST_DIGITS)
    whole = np.abs(scaled - np.round(scaled)) <= 4 * np.finfo(float).eps * scaled
    relative = absolute = 0.0
    if sample.size and whole.any(axis=1).all():
        last_places = 10.0 ** -whole.argmax(axis=1)
        relative = min(float(last_places.min()), 10.0 ** (1 - FEWEST_PRINTED_DIGITS) if constant else 1)
        absolute = 0.0 if constant else float((last_places * leading).min())

    def spacing(x: Array) -> Array:
        binary = np.spacing(np.abs(x)) * (2.0**29 if single else 1)
        return np.asarray(np.maximum(np.maximum(binary, absolute), relative and relative * _leading_place(x)))

    return spacing


def _leading_place(x: Array) -> Array:
    return np.asarray(10.0 ** np.floor(np.log10(np.maximum(np.abs(x), 1e-300))))
