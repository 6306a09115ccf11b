"""The figures by name, with what to look for in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truepost.cases.errors import InputError, unknown
from truepost.comparisons.summaries.plot_data import PlotData
from truepost.reports.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class FigureType:
    title: str
    caption: str
    caption_without_draws: str = ""
    from_arviz: bool = False


@dataclass(frozen=True)
class Picture:
    """A figure, ready for the page."""

    name: str
    title: str
    caption: str
    tiles: list[tuple[str, str]]
    """Each tile's data address and alternative text."""


FIGURES = {
    "marginals": FigureType(
        "Exact density and draws",
        "Good: the bars follow the solid curve. Bad: they sit to one side, are wider or narrower, or leave part of it"
        " empty. A small fault shows better in the ECDF.",
        "The solid curve is the posterior, and the dashed one the prior where that is proper. The flatter the prior"
        " looks here, the more the data decided.",
    ),
    "ecdf": FigureType(
        "Sampled less exact CDF",
        "Good: the line stays in the band, which allows for autocorrelation and is part of the verdict's own test. Bad:"
        " crosses mark where it leaves. An arch is a shift, and a wave is a wrong spread. The other tests can fail"
        " draws that stay inside.",
    ),
    "joint": FigureType(
        "Joint posterior",
        "The contours hold 50%, 90% and 99% of the exact mass. Good: the dots fill them evenly. Bad: they lean another"
        " way or avoid a corner, often one where divergences gather.",
        "The contours hold 50%, 90% and 99% of the mass. An egg or a funnel means that one parameter's spread depends"
        " on the other.",
    ),
    "data": FigureType(
        "The data",
        "Good: a shape that the model could have made. Bad: strong skew or stray values. The verdict is about the"
        " sampling, and does not say that the model fits.",
    ),
    "predictive": FigureType(
        "Predictive distributions",
        "Good: PyMC's draws, where there are any, follow the exact curve, and the prior's covers plausible values. Bad:"
        " bars that miss the curve by more than their own raggedness, or a prior that expects the impossible.",
        "Good: the prior predictive covers plausible values, and the posterior predictive looks like the data. Bad: a"
        " prior that expects the impossible.",
    ),
    "shortcuts": FigureType(
        "Familiar approximations",
        "Good: an approximation lies on the exact curve. Bad: coarse steps, or tails that are too thin. The verdict"
        " uses none of them.",
    ),
    "trace": FigureType(
        "Trace",
        "Thinned for the picture. Good: the chains overlap as one even band. Bad: drift, flat stretches or separate"
        " bands. Chains can look perfect and still be wrong.",
        from_arviz=True,
    ),
    "rank": FigureType(
        "Ranks by chain",
        "Thinned for the picture. Good: each chain's line wanders near zero. Bad: one bows far away from the others."
        " This compares the chains with each other, not with the truth.",
        from_arviz=True,
    ),
    "autocorrelation": FigureType(
        "Autocorrelation",
        "Of each chain's first 1,000 draws. Good: it falls to zero within a few lags. Bad: a slow decay, which costs"
        " draws but is not itself a wrong answer.",
        from_arviz=True,
    ),
    "ess": FigureType(
        "Effective sample size",
        "Of each chain's first 1,000 draws, by region. Good: about level. Bad: a dip toward zero in a tail, where the"
        " sampler struggles.",
        from_arviz=True,
    ),
    "energy": FigureType(
        "Energy",
        "Good: the two curves are about as wide. Bad: a much narrower transition curve, which means that the sampler is"
        " slow to reach the tails.",
        from_arviz=True,
    ),
}
KEY_FIGURE = "marginals"


def draw(name: str, plot_data: PlotData, draws: Any = None) -> "Figure | None":
    """One figure, or None where this result has nothing to show in it."""
    from truepost.reports.figures import canvas
    from truepost.reports.figures import exact as exact_plots

    if name not in FIGURES:
        raise InputError(unknown("figure", name, FIGURES))
    with canvas.styled():
        if not FIGURES[name].from_arviz:
            return getattr(exact_plots, name)(plot_data)  # type: ignore[no-any-return]
        # ArviZ knows nothing of weights.
        if draws is None or "log_weight" in draws.children.get("sample_stats", ()):
            return None
        from truepost.reports.figures import diagnostics

        return getattr(diagnostics, name)(plot_data, draws)  # type: ignore[no-any-return]


def save(figure: "Figure", path: Path) -> None:
    from truepost.reports.figures import canvas

    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A figure is saved as .png, .svg or .pdf, not as {path.name}.")
    with writing(path), canvas.styled():
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=200)


def render(plot_data: PlotData, draws: Any = None, *, everything: bool = True) -> list[Picture]:
    pictures = []
    for name, kind in FIGURES.items():
        try:
            figure = draw(name, plot_data, draws) if everything or name == KEY_FIGURE else None
        except Exception as problem:
            # A verdict must outlive a plot, above all when an upgrade of ArviZ is what is being tested.
            if not kind.from_arviz:
                raise
            pictures.append(Picture(name, kind.title, f"ArviZ could not draw this: {problem!r}", []))
            continue
        if figure:
            sampled = any(panel.histogram for panel in plot_data.panels)
            caption = kind.caption if sampled else kind.caption_without_draws or kind.caption
            title = kind.title if sampled else kind.title.removesuffix(" and draws")
            subjects = [axes.get_title() or axes.get_xlabel() for axes in figure.axes]
            if name == "joint" and plot_data.joint:
                subjects = [" and ".join(plot_data.joint.labels)]
                caption += " They are smoothed from 40,000 exact draws." if plot_data.joint.smoothed else ""
            pictures.append(picture(name, title, caption, figure, subjects, plot_data.problem.name))
    return pictures


def picture(name: str, title: str, caption: str, figure: "Figure", subjects: Sequence[str], case: str) -> Picture:
    from truepost.reports.figures.canvas import pictures

    texts = (f"{title}: {subject}, in {case}" for subject in subjects)
    return Picture(name, title, caption, list(zip(pictures(figure), texts, strict=True)))
