"""How figures look, and how they become pictures on a page.

A figure is a row of equal tiles. The page gets each tile as its own picture, so that on a phone
they stack and stay legible.
"""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

TILE_WIDTH, TILE_HEIGHT, DOTS_PER_INCH = 4.4, 3.0, 140
# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY = "#1a1a1a", "#777777"
COLOURS = [BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, GREY, INK]
DASHES = ["-", "--", "-.", ":"]
_STYLE: dict[Any, Any] = {
    # Names come from users' files, and "$" in one must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10.5,
    "axes.titlesize": 11,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-2, 5),
    "axes.formatter.offset_threshold": 3,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "figure.constrained_layout.use": False,
}
_MAX_LABEL = 34


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


def short(label: str) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= _MAX_LABEL else label[: _MAX_LABEL - 1] + "…"


def tiles(count: int) -> tuple[Figure, list[Any]]:
    figure = Figure()
    axes = [figure.add_subplot(1, count, at + 1) for at in range(count)]
    lay_out(figure, axes)
    return figure, axes


def lay_out(figure: Figure, axes: Sequence[Any]) -> None:
    """Fixed places are several times quicker than a layout engine, and keep each tile's labels inside it."""
    figure.set_layout_engine("none")
    figure.set_size_inches(TILE_WIDTH * len(axes), TILE_HEIGHT)
    for at, own in enumerate(axes):
        own.set_position(((at + 0.17) / len(axes), 0.19, 0.79 / len(axes), 0.69))
        own.yaxis.set_label_coords(-0.16, 0.5)
        own.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        if len(own.get_yticks()):
            own.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))


def pictures(figure: Figure) -> list[str]:
    """Each tile as a PNG data address."""
    figure.set_dpi(DOTS_PER_INCH)
    canvas: Any = FigureCanvasAgg(figure)
    with styled():
        canvas.draw()
    whole = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBA", 0, 1).convert(
        "RGB"
    )
    count = round(figure.get_figwidth() / TILE_WIDTH)
    width, addresses = whole.width // count, []
    for at in range(count):
        tile = whole.crop((at * width, 0, (at + 1) * width, whole.height))
        palette = tile.quantize(128, Image.Quantize.FASTOCTREE)
        # Quantising averages the background with its neighbours; a page wants it white.
        colours = palette.getpalette() or []
        background = 3 * int(palette.getpixel((0, 0)))  # type: ignore[arg-type]
        palette.putpalette([*colours[:background], 255, 255, 255, *colours[background + 3 :]])
        palette.save(buffer := io.BytesIO(), "png", compress_level=3)
        addresses.append("data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode())
    return addresses
