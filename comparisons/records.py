"""What a comparison found, as plain data. These records are the format of `results.json`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

AUDIT = "audit"
"""What the records of an audit have in place of a sampler."""
LOW_ERROR = 0.01
"""Of a squared standardised error, as in sampler-benchmarks. 100 independent draws make that much."""
CHECKS = ("density", "logcdf", "icdf", "truncated", "censored", "gradient", "draws", "transform", "mcmc")


class Verdict(StrEnum):
    """ "pass", "inconclusive", "error" or "fail": from best to worst.

    Examples
    --------
    >>> tp.Verdict.FAIL == "fail", tp.Verdict.FAIL.exit_code
    (True, 1)
    """

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Verdict).index(self)

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3, "error": 4}[self]

    def __repr__(self) -> str:
        return repr(self.value)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.severity, default=Verdict.PASS)


def finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity; a number that does not exist is null."""
    return float(value) if value is not None and math.isfinite(value) else None


@dataclass(frozen=True)
class Estimate:
    """One statistic of one parameter. `error` is sampled less exact, in posterior sd."""

    exact: float | None
    sampled: float | None
    mcse: float | None
    error: float | None


@dataclass(frozen=True)
class ParameterSummary:
    unit: float
    """The posterior sd or, where there is none, half the range from 16% to 84%."""
    estimates: dict[str, Estimate]
    r_hat: float | None
    """Nested, if the chains came in superchains."""
    ess_bulk: float | None
    ess_tail: float | None


@dataclass(frozen=True)
class Resolution:
    """The smallest faults that would have been caught at least 9 times in 10."""

    shift: float
    """In posterior sd."""
    spread: float
    """As a fraction of the spread."""

    @property
    def coarsest(self) -> float:
        return max(self.shift, self.spread)


@dataclass(frozen=True)
class DensityCheck:
    """PyMC's log density less the exact one, which is constant if the model is right."""

    agrees: bool | None
    """None where the check can't be made."""
    explanation: str
    variation: float | None = None
    tolerance: float | None = None
    log_normaliser: float | None = None
    """That constant: the log evidence of the model as it is written."""


@dataclass(frozen=True)
class EvidenceCheck:
    exact: float
    estimate: float
    mcse: float
    agrees: bool


@dataclass(frozen=True)
class Efficiency:
    ess: float
    """ArviZ's bulk ESS of the saved draws, for the worst parameter. Where it has none, our own."""
    saved_draws: int
    real_ess: float
    """How many independent draws would have erred as much, against the exact answer, as the saved ones."""
    ess_per_draw: list[float]
    """For each chain by itself, so that their spread shows the noise."""
    gradients: float | None = None
    """Spent on the saved draws, without tuning."""
    gradients_to_low_error: float | None = None
    """How many one chain takes until `errors` stay under `LOW_ERROR`."""
    lengths: list[int] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    """The typical chain's largest squared standardised error, after each of `lengths` draws."""

    @property
    def real_ess_per_gradient(self) -> float | None:
        return self.real_ess / self.gradients if self.gradients else None


@dataclass(frozen=True)
class Check:
    """One of `CHECKS`, in an audit."""

    verdict: Verdict | None
    """None where it does not apply."""
    detail: str
    """What is wrong, how much was tested, or why it does not apply."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """The result of one case under one sampler, or of one name in an audit."""

    case: str
    sampler: str
    sampler_picked: str | None = None
    """The library that ``pm.sample`` picked: "nutpie", or "pymc" for its own samplers."""
    verdict: Verdict
    reasons: list[str]
    advice: str = ""
    notes: list[str] = field(default_factory=list)
    resolution: Resolution | None = None
    largest_error: float | None = None
    """Of any mean, sd or median, in posterior sd."""
    p_value: float | None = None
    """Of the most doubtful statistic, adjusted for all of them."""
    parameters: dict[str, ParameterSummary] = field(default_factory=dict)
    density: DensityCheck | None = None
    evidence: EvidenceCheck | None = None
    efficiency: Efficiency | None = None
    chains: int = 0
    total_draws: int = 0
    divergences: int | None = None
    superchains: int | None = None
    pareto_k: float | None = None
    """Of the weights, if the draws have any."""
    stages: int = 1
    approximate: bool = False
    seed: int | None = None
    seconds: float = 0.0
    sampling_seconds: float | None = None
    """Spent on the saved draws, with tuning and any compilation."""
    fingerprint: str = ""
    """Of the data and prior, to tell whether two runs solved the same problem."""
    checks: dict[str, Check] = field(default_factory=dict)

    @property
    def largest_r_hat(self) -> float | None:
        return max((p.r_hat for p in self.parameters.values() if p.r_hat is not None), default=None)

    @property
    def smallest_ess(self) -> float | None:
        sizes = (size for p in self.parameters.values() for size in (p.ess_bulk, p.ess_tail))
        return min((size for size in sizes if size is not None), default=None)

    @property
    def diagnostics_warn(self) -> bool:
        """Whether an R-hat that is above 1.01 or undefined, or an ESS below 400, would have raised a doubt."""
        undefined = self.chains > 1 and any(parameter.r_hat is None for parameter in self.parameters.values())
        return undefined or (self.largest_r_hat or 0) > 1.01 or (self.smallest_ess or math.inf) < 400


@dataclass(frozen=True)
class RankCheck:
    """Where one parameter's true values fell among the draws, over many data sets."""

    verdict: Verdict
    finding: str
    p_value: float
    ranks: list[float]
    band: float
    """The ranks' ECDF fails where it is further than this from the diagonal."""


@dataclass(frozen=True)
class Calibration:
    case: str
    sampler: str
    verdict: Verdict
    rank_verdict: Verdict
    fits: dict[Verdict, int]
    ranks: dict[str, RankCheck]
    not_passed: dict[int, tuple[Verdict, str]]
    """By the number of the data set."""
    worst_dataset: int
