"""Numbers as words for people, with no more digits than they need."""

import math

from truepost.comparisons.records import Resolution

SHARED_PRIOR = (
    "A prior has no exact twin, so the exact posterior takes its density from PyMC, and can't tell whether that "
    "density is right."
)


def percent(share: float) -> str:
    value = 100 * share
    return f"{value:,.0f}%" if value >= 9.95 and not 99.5 <= value < 100 else f"{value:.{4 if value > 99 else 2}g}%"


def two_digits(value: float) -> str:
    """Without the exponent that "g" gives from 100 on."""
    return f"{value:,.0f}" if 99.5 <= value < 1e6 else f"{value:.2g}"


def to_unit(value: float | None, unit: float, digits: int = 3) -> str:
    """`value`, down to about the `digits`-th significant digit of `unit`."""
    if value is None or not math.isfinite(value):
        return "none"
    if not value or not unit > 0:
        return f"{value:g}"
    if abs(value) < unit * 10.0 ** -(digits + 2):
        return "0"
    wanted = digits + math.floor(math.log10(abs(value))) - math.floor(math.log10(unit))
    decimals = digits - 1 - math.floor(math.log10(unit))
    if 0 <= decimals <= 7 and wanted <= 17:
        return f"{value:.{decimals}f}"
    return f"{value:.{min(max(wanted, 2), 17)}g}"


def told_apart(one: float | None, other: float | None) -> tuple[str, str]:
    """Two numbers, with enough digits to show their difference."""
    gap = abs((one or 0) - (other or 0))
    unit = min(gap, abs(other if other and abs(other) > 1e-9 * gap else gap) / 10)
    return to_unit(one, unit, 2), to_unit(other, unit, 2)


def rounded_up(value: float) -> float:
    """To two significant digits, so that a stated resolution never claims too much."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / step - 1e-9) * step


def resolution_sentence(resolution: Resolution) -> str:
    return (
        f"a shift of {rounded_up(resolution.shift):.2g} sd or a {percent(rounded_up(resolution.spread))} "
        "error in spread would have been caught"
    )
