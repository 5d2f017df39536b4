import io
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from stiefel_torch.report import charts
from stiefel_torch.validation.significance import Estimate


def elements(chart, tag):
    return list(ElementTree.fromstring(chart.svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def points(chart, colour):
    """The corners of the one path in `colour`, with y upwards."""
    (path,) = (each for each in elements(chart, "path") if colour in each.get("style", ""))
    return np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 2) * [1, -1]


@pytest.mark.parametrize("label", [r"$\frac{x$", "$x^2$", "</svg><script>", '<g id="a">', "腾讯 & co"])
@pytest.mark.parametrize("draw", [charts.bars, charts.dots])
def test_a_label_stays_text(draw, label, recwarn):
    chart = draw("", {"score": {label: Estimate(0.1)}})
    assert label in [each.text for each in elements(chart, "text")]
    assert not recwarn


def test_a_figure_s_legend_keeps_any_name():
    names = ["_mine", r"$\frac{x$"]
    figure = charts.figure_of([charts.lines("", pd.DataFrame(np.eye(2), columns=names), {0: names[1]})])
    figure.savefig(io.BytesIO())
    assert [each.get_text() for each in figure.axes[0].get_legend().get_texts()] == names


def test_bars_are_as_high_as_their_means():
    chart = charts.bars("", {"score": dict(enumerate(map(Estimate, [0.1, -0.2, None, 0.3])))})
    corners = points(chart, charts.BLUE)
    heights = corners[1::4, 1] - corners[0, 1]
    assert heights[0] > 0
    assert heights / heights[0] == pytest.approx([1, -2, 0, 3], abs=1e-4)


def test_the_band_runs_from_the_lowest_refit_to_the_highest():
    chart = charts.lag_weights("", np.array([0.0, 1.0]), np.array([[-1.0, 1.0], [0.5, 3.0]]))
    zero, one = np.unique(points(chart, charts.BLUE)[:, 1])
    band = np.unique(points(chart, charts.PALE_BLUE)[:, 1])
    assert (band - band[0]) / (one - zero) == pytest.approx([0, 1.5, 2, 4], abs=1e-4)


def test_a_chart_is_the_same_every_time_whatever_the_user_s_style():
    def draw():
        return charts.lines("", pd.DataFrame({"score": np.arange(5.0)}), {0: "start"}).svg

    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        styled = draw()
    assert styled == draw()
