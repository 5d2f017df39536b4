import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

from stiefel_torch import StiefelError, load_run
from stiefel_torch.validation.result import LAG_SHAPES
from tests.report.pages import text


@pytest.fixture(scope="module")
def result(run):
    return load_run(run.path)


def curves(figure):
    """The plotted lines by their names in the legend."""
    (axes,) = figure.axes
    names = [each.get_text() for each in axes.get_legend().get_texts()]
    return {name: line.get_ydata() for name, line in zip(names, axes.lines, strict=False)}


def test_a_plot_shows_in_a_notebook_without_pyplot(result):
    shown, _ = DisplayFormatter().format(result.plot_scores())
    assert shown["image/png"].startswith(b"\x89PNG")


def test_the_cumulative_curves_end_at_the_table_s_means(result):
    means = result.table.query("protocol == 'other_stocks' and metric == 'rank_ic'").set_index("method")["mean"]
    figure = result.plot_cumulative("rank_ic", "other_stocks")
    assert figure.axes[0].get_title("left") == "Cumulative rank IC, other stocks"
    assert {name: each[-1] / len(each) for name, each in curves(figure).items()} == pytest.approx(means.to_dict())


def test_the_profit_curve_ends_at_the_headline_and_carries_its_terms_and_limits(result):
    figure, headline = result.plot_profit(), result.books.headline.loc["stiefel"]
    net = curves(figure)["after 7.5 bp"]
    years = (len(net) - headline["delay"]) / result.details["data"]["periods_per_year"]
    assert net[-1] / years == pytest.approx(headline["yearly_return"], rel=1e-4)
    assert all(words in " ".join(figure.get_supxlabel().split()) for words in ("held for 1 period", "market impact"))


def test_the_filter_is_a_times_beta(result):
    weights = result.arrays["A"] @ result.arrays["beta"][:, 0]
    drawn = result.plot_filter().axes[0].lines[0].get_ydata()[:-1]
    assert drawn == pytest.approx(weights / np.linalg.norm(weights))


def test_each_kind_of_result_draws_what_it_has_and_names_what_it_lacks(result, on_bars, ranking):
    lacking = [(result, {"channels", "factors"}), (on_bars, set())]
    lacking.append((load_run(ranking.path), {"channels", "decay", "filter"}))
    for each, absent in lacking:
        for name in (name for name in dir(each) if name.startswith("plot_")):
            if name.removeprefix("plot_") in absent | {"net_value"}:  # none of them is a fund
                with pytest.raises(StiefelError, match="nothing to draw"):
                    getattr(each, name)()
            else:
                assert all(axes.get_title("left") and axes.has_data() for axes in getattr(each, name)().axes)
    assert [axes.get_title("left") for axes in on_bars.plot_filter().axes] == list(on_bars.tables[LAG_SHAPES])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.plot_cumulative("sharpe"), "cosine, ic, rank_ic"),
        (lambda result: result.plot_scores("later"), "later_dates"),
        (lambda result: result.traded_again(depth=5), "needs a new fit"),
        (lambda result: result.report("."), "is a folder"),
    ],
)
def test_bad_arguments_are_named(result, call, message):
    with pytest.raises(StiefelError, match=message):
        call(result)


def test_a_result_writes_the_page_of_its_run(result, page, tmp_path):
    own = result.report(tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    assert all(text(own, section) == text(page, section) for section in ("verdict", "model", "time", "trading"))
