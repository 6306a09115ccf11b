"""Everything that one or more batches of draws have shown."""

from dataclasses import dataclass, replace

import numpy as np

from truepost.cases.errors import DataError
from truepost.comparisons import copies, defects
from truepost.comparisons.autocorrelation import order_shows
from truepost.comparisons.defects import Finding
from truepost.comparisons.draws import Draws
from truepost.comparisons.far_tails import MIN_TAIL, Visits, far_visits
from truepost.comparisons.scoring import score
from truepost.comparisons.tally import Tally, tally
from truepost.comparisons.yardstick import Yardstick

# ArviZ needs four draws in each half of a chain.
MIN_DRAWS = 16
# Later batches count in the verdict but are not kept once this many values are.
MAX_VALUES_KEPT = 1_000_000
# Rounding is too coarse when it moves a variance by this share of its Monte Carlo error.
TOLERATED_BLUR = 0.25
# The chance that a correct sample holds a draw called impossible, whatever its autocorrelation.
IMPOSSIBLE_LEVEL = 1e-9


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
    may_be_permuted: bool = False

    @property
    def coarse(self) -> bool:
        return _too_coarse(self.blur, self.size)

    def pooled_with(self, other: "Evidence") -> "Evidence":
        """A batch with no tally, being too short or invalid, adds only its defects."""
        if self.tally is None or other.tally is None:
            return replace(self, defects=self.defects + other.defects)
        if self.tally.statistics != other.tally.statistics:
            raise DataError("The sampler gave draws of other parameters when it was called again.")
        size = self.size + other.size
        fits = size * len(self.kept.columns) <= MAX_VALUES_KEPT and self.kept.chains.count == other.kept.chains.count
        return replace(
            self,
            kept=self.kept.followed_by(other.kept) if fits else self.kept,
            size=size,
            defects=self.defects + other.defects,
            tally=self.tally.pooled_with(other.tally),
            blur=(self.size * self.blur + other.size * other.blur) / size,
            divergences=None if self.divergences is None else self.divergences + (other.divergences or 0),
        )


def examine(draws: Draws, yardstick: Yardstick, independent_runs: bool = False) -> Evidence:
    divergences = int(draws.stats["diverging"].sum()) if "diverging" in draws.stats else None
    continuous = [label for label in draws.columns if not yardstick.gauges[label].marginal.discrete]
    found = defects.invalid_values(draws, yardstick)
    # An integer outside its support has no score.
    if any(finding.kind == "invalid" for finding in found) or (found and len(continuous) < len(draws.columns)):
        return Evidence(draws, draws.size, found, divergences=divergences)
    scores = score(draws, yardstick)
    coarse = _too_coarse(scores.blur, draws.size)
    if draws.chains.longest < MIN_DRAWS:
        found = found or _impossible(far_visits(draws, scores, yardstick, np.inf), draws.size, coarse, yardstick)
        return Evidence(draws, draws.size, found, divergences=divergences)
    counted = tally(draws, scores, yardstick, independent_runs)
    found = found or _impossible(counted.visits, draws.size, coarse, yardstick)
    # Coarsely rounded chains meet by chance, so only their longer shared stretches show a copy.
    in_step = [] if coarse or not continuous else copies.chains_in_step(draws.chains.rectangle(scores.smooth))
    stalled = [] if independent_runs else defects.stalls(draws, scores.bins, yardstick, coarse)
    found = (stalled or in_step or copies.shared_stretches(draws, continuous)) + found
    found = found or ([] if independent_runs else defects.atoms(draws, continuous, yardstick))
    # Rounded draws repeat by chance, each about size·√blur times, and runs' errors hold their copies.
    chance = draws.size * np.sqrt(scores.blur) ** min(len(continuous), 2)
    repeats = copies.repetition(draws, continuous) if chance < 0.05 and not independent_runs and not found else 1.0
    return Evidence(
        draws,
        draws.size,
        found,
        counted.inflated(repeats),
        scores.blur,
        scores.blurred_label,
        divergences,
        repeats,
        may_be_permuted=not (draws.chains_known or order_shows(scores.marginal)),
    )


def _impossible(visits: list[Visits], size: int, coarse: bool, yardstick: Yardstick) -> list[Finding]:
    """Draws so far out that no sample of this size would hold one."""
    least = max(IMPOSSIBLE_LEVEL / (2 * size * len(visits)), MIN_TAIL)
    far = [own for own in visits if own.tails.min(initial=1) <= least and not (coarse and own.conditional)]
    return [own.finding(size, yardstick) for own in [own for own in far if not own.conditional] or far[:1]]


def _too_coarse(blur: float, size: int) -> bool:
    return bool(blur > TOLERATED_BLUR * np.sqrt(2 / size))
