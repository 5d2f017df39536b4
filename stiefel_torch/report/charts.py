"""Charts as inline SVG. Titles and legends are left to the page, where they can wrap."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from stiefel_torch.report.page import number
from stiefel_torch.validation.significance import Estimate

BLUE, ORANGE, PALE_BLUE, GREY = "#1d5bbf", "#d2691e", "#9dbcea", "#8a93a0"
_OTHERS = (GREY, ORANGE, "#2a9d8f", "#9467bd", "#c9a227", "#d1608f", "#7a5c48", "#56b4e9", "#6b8e23")
_INK = "#39424e"
_LETTERS_ACROSS = 44  # of tick labels and the gaps between them, at a phone's width
_STYLE: Any = {
    "figure.figsize": (400 / 72, 230 / 72),
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#c5cbd3",
    "axes.xmargin": 0.01,
    "grid.color": "#e8ebef",
    "xtick.color": "#c5cbd3",
    "ytick.major.size": 0,
    "lines.solid_capstyle": "round",
}


class Chart(NamedTuple):
    """`legend` gives each series' colour. `table` holds the plotted estimates, by group and then by series."""

    svg: Markup
    legend: Mapping[str, str]
    table: Mapping[str, Sequence[Estimate]] | None = None


def lines(
    series: Mapping[str, np.ndarray], ticks: Mapping[int, str], colours: Sequence[str] = (), percent: bool = False
) -> Chart:
    """Series over the same periods. The first stands out, and `ticks` names some positions."""
    legend = _legend(list(series), colours)
    with _axes(percent) as axes:
        for position, (name, values) in enumerate(series.items()):
            width, marker = 1.0 if position else 1.7, "o" if len(values) < 40 else ""
            axes.plot(values, color=legend[name], lw=width, zorder=2 if position else 3, marker=marker, ms=1.6 * width)
        _name_ticks(axes, ticks)
        return Chart(_svg(axes), legend)


def bars(
    series: Mapping[str, Sequence[Estimate]], groups: Sequence[str], colours: Sequence[str] = (), percent: bool = False
) -> Chart:
    """For each group, a bar for each series' mean, and a whisker for its interval."""
    legend, width = _legend(list(series), colours), 0.76 / len(series)
    with _axes(percent) as axes:
        for position, (name, estimates) in enumerate(series.items()):
            places = np.arange(len(groups)) + (position - (len(series) - 1) / 2) * width
            mean, low, high = np.array([(each.mean, each.low, each.high) for each in estimates], float).T
            # One outline for all the bars, and one broken line for all the whiskers: there can be thousands.
            corners = places[:, None] + 0.46 * width * np.array([-1, -1, 1, 1])
            axes.fill(corners.ravel(), np.outer(np.nan_to_num(mean), [0, 1, 1, 0]).ravel(), color=legend[name], lw=0)
            ends = np.column_stack([low, high, np.full_like(low, np.nan)])
            axes.plot(places.repeat(3), ends.ravel(), color=_INK, lw=0.9 if len(groups) < 15 else 0.5)
        _name_ticks(axes, dict(enumerate(groups)))
        table = {group: [each[position] for each in series.values()] for position, group in enumerate(groups)}
        return Chart(_svg(axes), legend, table)


def lag_weights(weights: np.ndarray, refits: np.ndarray | None) -> Chart:
    """`weights` (depth,) by lag on a logarithmic axis, over the range of `refits` (splits, depth)."""
    legend, edges = {"fitted on all the data": BLUE}, np.arange(len(weights) + 1) + 0.5
    edges[0] = 2 / 3  # so that lag 1 is in the middle of its step
    with _axes() as axes:
        if refits is not None:
            legend[f"lowest to highest of {len(refits)} refits" if len(refits) > 1 else "the one refit"] = PALE_BLUE
            low, high = (np.append(each, each[-1]) for each in (refits.min(0), refits.max(0)))
            axes.fill_between(edges, low, high, step="post", color=PALE_BLUE, lw=0.6, alpha=0.75)
        axes.step(edges, np.append(weights, weights[-1]), where="post", color=BLUE, lw=1.1)
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        lags = [lag for lag in (1, 2, 5, 10, 20, 50, 100, 250, 1000, 2500) if lag <= len(weights)]
        axes.set_xticks(lags, [str(lag) for lag in lags])
        return Chart(_svg(axes), legend)


def _legend(names: Sequence[str], colours: Sequence[str]) -> dict[str, str]:
    colours = colours or (BLUE, *_OTHERS)
    return {name: colours[position % len(colours)] for position, name in enumerate(names)}


def _name_ticks(axes: Axes, ticks: Mapping[int, str]) -> None:
    step = math.ceil(len(ticks) / max(1, _LETTERS_ACROSS // (max(map(len, ticks.values())) + 2)))
    axes.set_xticks(list(ticks)[::step], list(ticks.values())[::step])


@contextmanager
def _axes(percent: bool = False) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]):  # whatever the user's matplotlibrc says
        axes = Figure().add_axes((0.125, 0.1, 0.855, 0.875))
        axes.axhline(0, color=_INK, lw=0.7, zorder=1.5)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        if percent:
            axes.yaxis.set_major_formatter(lambda value, _: number(round(100 * value, 9), ",g") + "%")
        yield axes


def _svg(axes: Axes) -> Markup:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        axes.figure.savefig(  # type: ignore[union-attr]
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    element = "<svg" + text.getvalue().partition("<svg")[2]
    return Markup(re.sub(r'<g id="\w+">', "<g>", element))  # every chart would repeat the same ids
