"""The kinds of chart. Each is drawn by one function, as inline SVG for the page or as a Figure for a notebook."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator

from stiefel_torch.report.numbers import number
from stiefel_torch.validation.significance import Estimate

BLUE, ORANGE, PALE_BLUE, GREY = "#1d5bbf", "#d2691e", "#9dbcea", "#8a93a0"
_OTHERS = (GREY, ORANGE, "#2a9d8f", "#9467bd", "#c9a227", "#d1608f", "#7a5c48", "#56b4e9", "#6b8e23")
_INK = "#39424e"
_LETTERS_ACROSS = 44  # of tick labels and the gaps between them, at a phone's width
_POINTS = 72  # in an inch
_SIZE, _SMALL = (400, 230), (200, 105)  # in points; two small charts stand side by side on a phone
_LONGEST_NAME = 35  # letters that fit beside a chart
_LAGS = (1, 2, 5, 10, 20, 50, 100, 250, 1000, 2500)
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#c5cbd3",
    "axes.titlelocation": "left",
    "axes.xmargin": 0.01,
    "xtick.color": "#c5cbd3",
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "ytick.major.size": 0,
    "lines.solid_capstyle": "round",
}

Estimates = Mapping[str, Mapping[Any, Estimate]]  # by series, and then by group


@dataclass(frozen=True)
class Chart:
    """What to draw, and the words around it.

    Attributes:
        title: On the page, the title, the legend and the `axis` are HTML, where they can wrap.
        draw: Draws the marks and the ticks.
        legend: Each series' colour.
        axis: What runs from left to right.
        table: The plotted estimates, if they are few enough to list.
        size: The width and height on the page, in points.
        margin: The room for tick labels on the left, in points.
    """

    title: str
    draw: Callable[[Axes], None]
    legend: Mapping[str, str]
    axis: str = ""
    table: Estimates = field(default_factory=dict)
    size: tuple[float, float] = _SIZE
    margin: float = 50

    @property
    def svg(self) -> Markup:
        (width, height), text = self.size, io.StringIO()
        with _own_style():
            figure = Figure((width / _POINTS, height / _POINTS))
            left, bottom = self.margin / width, 23 / height
            self.draw(figure.add_axes((left, bottom, 0.98 - left, 1 - bottom - 6 / height)))
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text, format="svg", transparent=True, metadata=blank)
        element = "<svg" + text.getvalue().partition("<svg")[2]
        return Markup(re.sub(r'<g id="\w+">', "<g>", element))  # every chart would repeat the same ids


class NotebookFigure(Figure):
    """A Figure that a notebook shows without pyplot, whose state is left to the user."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        with _own_style():
            self.savefig(picture, format="png")
        return picture.getvalue()


def figure_of(charts: Sequence[Chart], footnote: str = "") -> Figure:
    """The charts in a grid, each with its title, axis and legend."""
    columns = min(len(charts), math.ceil(800 / charts[0].size[0]))
    rows, (width, height) = math.ceil(len(charts) / columns), charts[0].size
    with _own_style():
        figure = NotebookFigure((columns * width / 50, rows * (height + 30) / 62), layout="constrained")
        for place, chart in enumerate(charts, start=1):
            axes = figure.add_subplot(rows, columns, place, xlabel=chart.axis)
            chart.draw(axes)
            axes.set_title(chart.title, loc="left", fontsize=12 if columns < 3 else 10)
            if len(chart.legend) > 1:
                keys = [Patch(color=colour) for colour in chart.legend.values()]
                axes.legend(keys, list(chart.legend), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        if footnote:
            figure.supxlabel(textwrap.fill(footnote, 110), fontsize=8, color=_INK)
    return figure


def lines(title: str, series: pd.DataFrame, ticks: Mapping[int, str], percent: bool = False) -> Chart:
    """A line for each column. The first stands out, and `ticks` names some of the rows."""
    legend, marker = _legend(list(series)), "o" if len(series) < 40 else ""

    def draw(axes: Axes) -> None:
        for position, (name, colour) in enumerate(legend.items()):
            width, layer = (1.0, 2) if position else (1.7, 3)
            axes.plot(series[name].to_numpy(), color=colour, lw=width, zorder=layer, marker=marker, ms=1.6 * width)
        _value_axis(axes, "y", percent)
        _name_ticks(axes, ticks)

    return Chart(title, draw, legend)


def bars(title: str, series: Estimates, axis: str = "", colours: Sequence[str] = (), percent: bool = False) -> Chart:
    """For each group, a bar for each series' mean, and a whisker for its interval."""
    legend, groups = _legend(list(series), colours), list(next(iter(series.values())))

    def draw(axes: Axes) -> None:
        width = 0.76 / len(series)
        for name, places, (mean, low, high) in _side_by_side(series, width):
            # One outline for all the bars, and one broken line for all the whiskers: there can be hundreds.
            corners = places[:, None] + 0.46 * width * np.array([-1, -1, 1, 1])
            axes.fill(corners.ravel(), np.outer(np.nan_to_num(mean), [0, 1, 1, 0]).ravel(), color=legend[name], lw=0)
            ends = np.column_stack([low, high, np.full_like(low, np.nan)])
            axes.plot(places.repeat(3), ends.ravel(), color=_INK, lw=0.9 if len(groups) < 15 else 0.5)
        _value_axis(axes, "y", percent)
        _name_ticks(axes, dict(enumerate(map(str, groups))))

    return Chart(title, draw, legend, axis, series)


def dots(title: str, series: Estimates, axis: str = "", colours: Sequence[str] = ()) -> Chart:
    """A row for each group, whose name may be long, with a dot for each series' mean on a line for its interval."""
    legend, groups = _legend(list(series), colours), list(next(iter(series.values())))
    names = [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…" for name in groups]

    def draw(axes: Axes) -> None:
        for name, places, (mean, low, high) in _side_by_side(series, 0.66 / len(series)):
            axes.hlines(places, low, high, color=legend[name], lw=1.4)
            axes.plot(mean, places, "o", color=legend[name], ms=4)
        axes.set_yticks(range(len(groups)), names)
        axes.set(ylim=(len(groups) - 0.5, -0.5), xmargin=0.04)
        _value_axis(axes, "x", most_ticks=4)

    height = 30 + len(groups) * (17 + 4 * len(series))
    return Chart(title, draw, legend, axis, series, (_SIZE[0], height), margin=15 + 6.8 * max(map(len, names)))


def lag_weights(title: str, weights: np.ndarray, refits: np.ndarray | None = None, small: bool = False) -> Chart:
    """`weights` (depth,) by lag on a logarithmic axis, over the range of `refits` (splits, depth)."""
    legend, edges = {"fitted on all the data": BLUE}, np.arange(len(weights) + 1) + 0.5
    edges[0] = 2 / 3  # so that lag 1 is in the middle of its step
    if refits is not None:
        legend[f"lowest to highest of {len(refits)} refits" if len(refits) > 1 else "the one refit"] = PALE_BLUE

    def draw(axes: Axes) -> None:
        if refits is not None:
            low, high = (np.append(bound, bound[-1]) for bound in (refits.min(0), refits.max(0)))
            axes.fill_between(edges, low, high, step="post", color=PALE_BLUE, lw=0.6, alpha=0.75)
        axes.step(edges, np.append(weights, weights[-1]), where="post", color=BLUE, lw=1.1)
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        lags = [lag for lag in _LAGS[:: 2 if small else 1] if lag <= len(weights)]
        axes.set_xticks(lags, [str(lag) for lag in lags])
        _value_axis(axes, "y", most_ticks=3 if small else 6)

    return Chart(title, draw, legend, "Lag, in periods", size=_SMALL if small else _SIZE)


@contextmanager
def _own_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():  # whatever matplotlibrc says
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        yield


def _legend(names: Sequence[str], colours: Sequence[str] = ()) -> dict[str, str]:
    colours = colours or (BLUE, *_OTHERS)
    return {name: colours[position % len(colours)] for position, name in enumerate(names)}


def _side_by_side(series: Estimates, step: float) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each series' name, its places around those of the groups, and its means, lows and highs."""
    for position, (name, by_group) in enumerate(series.items()):
        places = np.arange(len(by_group)) + (position - (len(series) - 1) / 2) * step
        yield name, places, np.array([(score.mean, score.low, score.high) for score in by_group.values()], float).T


def _value_axis(axes: Axes, which: str, percent: bool = False, most_ticks: int = 6) -> None:
    axis, zero = (axes.xaxis, axes.axvline) if which == "x" else (axes.yaxis, axes.axhline)
    zero(0, color=_INK, lw=0.7, zorder=1.5)
    axis.grid(color="#e8ebef")
    axis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))
    if percent:
        axis.set_major_formatter(lambda value, _: number(round(100 * value, 9), ",g") + "%")


def _name_ticks(axes: Axes, ticks: Mapping[int, str]) -> None:
    step = math.ceil(len(ticks) / max(1, _LETTERS_ACROSS // (max(map(len, ticks.values())) + 2)))
    axes.set_xticks(list(ticks)[::step], list(ticks.values())[::step])
