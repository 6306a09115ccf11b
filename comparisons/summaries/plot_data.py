"""What a page shows of a problem, as plain data, so that a saved run is drawn without solving anything."""

from dataclasses import dataclass, field

type Numbers = list[float]
type Interval = tuple[float, float]


@dataclass(frozen=True)
class Problem:
    name: str
    about: str
    likelihood: str
    prior: list[str]
    data: str
    left_out: int
    method: str
    error_bound: float
    log_evidence: float | None
    hyperparameters: dict[str, tuple[float | None, float]]
    """Before and after the data, where the prior is conjugate."""
    predicted: str


@dataclass(frozen=True)
class Histogram:
    edges: Numbers
    density: Numbers


@dataclass(frozen=True)
class Curve:
    x: Numbers
    y: Numbers


@dataclass(frozen=True)
class Ecdf:
    """The sampled CDF less the exact one, and the band within which that does not fail."""

    probability: Numbers
    difference: Numbers
    lower: Numbers
    upper: Numbers


@dataclass(frozen=True)
class Panel:
    """One parameter, or one entry of a vector."""

    label: str
    name: str
    entry: str | None
    exact: Curve
    prior: Curve | None
    densest: list[Interval]
    """The 95% highest-density region."""
    sampled_densest: Interval | None = None
    histogram: Histogram | None = None
    ecdf: Ecdf | None = None
    logarithmic: bool = False
    """Whether one mode is so narrow that only a logarithmic density shows the rest."""
    discrete: bool = False


@dataclass(frozen=True)
class Joint:
    """Two panels together. `heights` has a row for each y, and is contoured at `levels`."""

    labels: tuple[str, str]
    x: Numbers
    y: Numbers
    heights: list[Numbers]
    levels: Numbers
    smoothed: bool
    """Whether the heights come from exact draws, because other parameters had to be integrated out."""
    draws: Curve | None = None
    divergences: Curve | None = None


@dataclass(frozen=True)
class Predictive:
    title: str
    exact: Curve
    discrete: bool
    histogram: Histogram | None = None


@dataclass(frozen=True)
class Shortcut:
    """A familiar approximation, and the largest error of its 5% and 95% quantiles in posterior sd."""

    title: str
    error: float
    curves: dict[str, Curve]
    bounds: dict[str, Interval] = field(default_factory=dict)
    """Of a grid that the user asked for."""


@dataclass(frozen=True)
class PlotData:
    problem: Problem
    data: Histogram | None = None
    panels: list[Panel] = field(default_factory=list)
    joint: Joint | None = None
    predictives: list[Predictive] = field(default_factory=list)
    shortcuts: list[Shortcut] = field(default_factory=list)


@dataclass(frozen=True)
class Description:
    """A distribution in a few numbers. A moment that does not exist is None."""

    mean: float | None
    sd: float | None
    median: float
    unit: float
    quantiles: dict[str, float]
    interval: Interval
    hdi: Interval
    hdr: list[Interval]


@dataclass(frozen=True)
class GridAnswer:
    size: int
    bounds: dict[str, Interval]
    quantiles: dict[str, Interval]
    """At 5% and 95%."""
    error: float


@dataclass(frozen=True)
class Answer:
    """What `truepost exact` says of one case."""

    case: str
    problem: Problem
    level: float
    parameters: dict[str, Description]
    log_evidence: float | None
    error_bound: float
    predictive: Description | None
    prior_predictive: Description | None
    probabilities: dict[str, float]
    smallest_probability: float
    """Probabilities below this are only known to be below it."""
    log_bayes_factors: dict[str, float | None]
    grid: GridAnswer | None
    notes: list[str]
