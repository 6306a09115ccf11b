"""What transforms and step methods are tried on. `models/audited/targets.py` has the same in PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from truepost.analytic.twins.composite import Masses
from truepost.analytic.twins.formulas import von_mises
from truepost.analytic.twins.joint import Conditionals, Joint, in_turn
from truepost.analytic.twins.univariate import Formula, Univariate
from truepost.cases.validation import Array


def in_order(one: Univariate, size: int, descending: bool) -> Joint:
    """Independent values, sorted. Each is the most extreme of those left, which all lie past the one before."""

    def conditional(past: list[Array]) -> Univariate:
        count, room = size - len(past), one.tail(past[-1], not descending) if past else 1.0

        def onward(x: Array) -> Array:
            return np.asarray(np.minimum(one.tail(x, not descending) / room, 1))

        low, high = one.support()
        return Formula(
            ((low, past[-1]) if descending else (past[-1], high)) if past else (low, high),
            lambda x: one.logpdf(x) + np.log(count / room) + (count - 1) * np.log(onward(x)),
            lambda x, upper: 1 - onward(x) ** count if upper == descending else onward(x) ** count,
            lambda p, upper: one.quantile(room * (1 - p if upper == descending else p) ** (1 / count), not descending),
        )

    return in_turn(size, conditional)


def _continuous() -> Conditionals:
    first = yield stats.norm(1, 2)
    second = yield stats.norm(0.4 * first, 1)
    bound = yield stats.uniform(0.1, 9.9)
    return np.stack([first, second, bound, (yield stats.uniform(0, bound)), (yield von_mises(3.1, 20))], axis=-1)


def _coins() -> Conditionals:
    fair = [(yield stats.bernoulli(0.5)), (yield stats.bernoulli(0.5)), (yield stats.bernoulli(0.5))]
    return np.stack([*fair, (yield stats.bernoulli(0.2 + 0.5 * fair[0]))], axis=-1)


def _counts() -> Conditionals:
    counts = [(yield stats.poisson(1.5)), (yield stats.poisson(4)), (yield stats.poisson(9))]
    return np.stack([*counts, (yield stats.randint(1, 3))], axis=-1)


def _categories() -> Conditionals:
    first, second = (yield Masses(np.log([2, 5, 3]))), (yield Masses(np.log([6, 1, 3])))
    return np.stack([first, second, (yield Masses(np.log(1 + 3 * (first[:, None] == np.arange(4)))))], axis=-1)


def _mixed() -> Conditionals:
    coin = yield stats.bernoulli(0.3)
    count, category = (yield stats.poisson(2 + coin)), (yield Masses(np.log([2, 5, 3])))
    return np.stack([coin, count, category, (yield stats.norm(coin + 0.3 * count - 0.5 * category, 1.5))], axis=-1)


_CHAINS: dict[str, tuple[Callable[[], Any], int]] = {
    "continuous": (_continuous, 5),
    "coins": (_coins, 4),
    "counts": (_counts, 4),
    "categories": (_categories, 3),
    "mixed": (_mixed, 4),
}
STEP_TARGETS = {name: Joint(*own) for name, own in _CHAINS.items()}
