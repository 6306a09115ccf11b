"""Each sampler's error against what it had spent by then."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from truepost.comparisons.records import LOW_ERROR, Record
from truepost.reports.cost_tables import compared
from truepost.reports.figures.canvas import COLOURS, DASHES, GREY, short, styled, tiles

MAX_CASES = 12
CAPTION = (
    "The largest squared standardised error of a typical chain, as it runs. Good: a line that keeps falling, past the "
    "dotted mark of low error; further left is cheaper. Bad: one that levels off, from bias or a missed region."
)


def figures(records: Sequence[Record]) -> dict[str, Figure]:
    """By the unit of cost, with a tile for each case."""
    costed, found = compared(records), {}
    samplers = list(dict.fromkeys(record.sampler for record, _ in costed))
    for unit in ("gradients", "seconds"):
        lines = defaultdict(list)
        for record, own in costed:
            if own.lengths and (total := own.gradients if unit == "gradients" else record.sampling_seconds):
                lines[record.case].append(
                    (record.sampler, np.multiply(own.lengths, total / own.saved_draws), own.errors)
                )
        if not lines:
            continue
        with styled():
            found[unit], row = tiles(min(len(lines), MAX_CASES))
            for axes, case in zip(row, lines, strict=False):
                for sampler, cost, errors in lines[case]:
                    at = samplers.index(sampler)
                    style = {"color": COLOURS[at % len(COLOURS)], "linestyle": DASHES[at % 3]}
                    axes.loglog(cost, errors, label=short(sampler).lstrip("_"), **style)
                axes.axhline(LOW_ERROR, color=GREY, linestyle=":")
                axes.set(title=short(case), xlabel=f"{unit} in one chain", ylabel="squared error")
                for axis in (axes.xaxis, axes.yaxis):
                    # The usual labels are formulas, which the style turns off.
                    axis.set(major_locator=LogLocator(numticks=5), minor_formatter=NullFormatter())
                    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                # Room for the last tick's label, and for the legend.
                axes.margins(x=0.09)
                axes.set_ylim(top=axes.get_ylim()[1] * 2 ** len(lines[case]))
                axes.legend(loc="upper right")
    return found
