"""Everything that one or more batches of draws have shown."""

from dataclasses import dataclass, replace

import numpy as np

from truepost.comparisons import copies, defects
from truepost.comparisons.defects import Finding
from truepost.comparisons.draws import Draws
from truepost.comparisons.scoring import score
from truepost.comparisons.tally import Tally, tally
from truepost.comparisons.yardstick import Yardstick

# ArviZ needs four draws in each half of a chain.
FEWEST_DRAWS = 16
# Later batches count in the verdict but are not kept once this many values are.
MOST_VALUES_KEPT = 1_000_000
# Rounding is too coarse when it moves a variance by this share of its Monte Carlo error.
TOLERATED_BLUR = 0.25


@dataclass(frozen=True)
class Evidence:
    kept: Draws
    size: int
    defects: list[Finding]
    tally: Tally | None = None
    blur: float = 0.0
    blurred_label: str = ""
    divergences: int | None = None
    repeats: float = 1.0

    @property
    def coarse(self) -> bool:
        return _too_coarse(self.blur, self.size)

    def pooled_with(self, other: "Evidence") -> "Evidence":
        if self.tally is None or other.tally is None or self.tally.statistics != other.tally.statistics:
            return other
        size = self.size + other.size
        fits = size * len(self.kept.columns) <= MOST_VALUES_KEPT and self.kept.shape[0] == other.kept.shape[0]
        return replace(
            self,
            kept=self.kept.followed_by(other.kept) if fits else self.kept,
            size=size,
            defects=self.defects + other.defects,
            tally=self.tally.pooled_with(other.tally),
            blur=max(self.blur, other.blur),
            divergences=None if self.divergences is None else self.divergences + (other.divergences or 0),
        )


def examine(draws: Draws, yardstick: Yardstick, independent_runs: bool = False) -> Evidence:
    divergences = int(draws.stats["diverging"].sum()) if "diverging" in draws.stats else None
    found = defects.invalid_values(draws, yardstick)
    if any(finding.kind == "invalid" for finding in found):
        return Evidence(draws, draws.size, found, divergences=divergences)
    found = found or defects.impossible_values(draws, yardstick)
    if draws.shape[1] < FEWEST_DRAWS:
        return Evidence(draws, draws.size, found, divergences=divergences)
    scores = score(draws, yardstick)
    coarse = _too_coarse(scores.blur, draws.size)
    # Coarsely rounded chains meet by chance, so only their longer shared stretches show a copy.
    copied = ([] if coarse else copies.chains_in_step(scores.smooth)) or copies.shared_stretches(draws)
    found = (defects.frozen_chains(draws, coarse) or copied) + found
    # Rounded draws repeat by chance, each about size·√blur times, and runs' errors hold their copies.
    chance = draws.size * np.sqrt(scores.blur) ** min(len(draws.columns), 2)
    repeats = copies.repetition(draws) if chance < 0.05 and not independent_runs and not found else 1.0
    counted = tally(draws, scores, yardstick, independent_runs, repeats)
    return Evidence(draws, draws.size, found, counted, scores.blur, scores.blurred_label, divergences, repeats)


def _too_coarse(blur: float, size: int) -> bool:
    return bool(blur > TOLERATED_BLUR * np.sqrt(2 / size))
