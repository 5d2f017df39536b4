"""Each of the report's plots, from a Result. The page and the result's `plot_` methods both draw these."""

from stiefel_torch.report import charts
from stiefel_torch.report.charts import BLUE, GREY, ORANGE, PALE_BLUE, Chart
from stiefel_torch.text import delay_text
from stiefel_torch.validation.books.result import Books, estimate_in
from stiefel_torch.validation.result import BETAS, LAG_SHAPES, LOADINGS, Result
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS
from stiefel_torch.validation.views import learnt, profits, scores

METRIC_NAMES = {"cosine": "cosine", "ic": "IC", "rank_ic": "rank IC", "spearman": "Spearman", "ndcg": "NDCG"}
_METRIC_COLOURS = (BLUE, PALE_BLUE, GREY)
_LOADINGS_SHOWN = 8
_REFITS = {LATER_DATES: ", across walk-forward refits", OTHER_STOCKS: ", across folds of stocks"}


def mean_scores(result: Result, protocol: str) -> Chart:
    estimates = result.protocols[protocol]
    series = {
        METRIC_NAMES[metric]: {method: by_metric[metric] for method, by_metric in estimates.scores.items()}
        for metric in scores.metrics_of(result)
    }
    return charts.dots(f"Scores, {estimates.title}", series, "Mean, with its 95% interval", _METRIC_COLOURS)


def each_period(result: Result, protocol: str, metric: str) -> Chart:
    series = scores.each_period(result, protocol, metric)
    title = f"Each period's {METRIC_NAMES[metric]}, {result.protocols[protocol].title}"
    return charts.lines(title, series, result.facts.timeline(series.index).ticks)


def cumulative(result: Result, protocol: str, metric: str) -> Chart:
    sums = scores.cumulative(result, protocol, metric)
    title = f"Cumulative {METRIC_NAMES[metric]}, {result.protocols[protocol].title}"
    return charts.lines(title, sums, result.facts.timeline(sums.index).ticks)


def by_year(result: Result, protocol: str) -> Chart:
    unit, means = scores.by_year(result, protocol)
    series = {METRIC_NAMES[metric]: by_unit for metric, by_unit in means.items()}
    return charts.bars(f"By {unit}, {result.protocols[protocol].title}", series, colours=_METRIC_COLOURS)


def decay(result: Result) -> Chart | None:
    if (by_horizon := scores.decay_by_horizon(result)) is None:
        return None
    series = dict(zip(("that period alone", "all periods up to it"), by_horizon, strict=True))
    return charts.bars("Decay by horizon", series, "Periods ahead", (BLUE, PALE_BLUE))


def filter_weights(result: Result, protocol: str | None) -> Chart:
    lags = learnt.filter_weights(result, protocol)
    return charts.lag_weights("The filter" + ("" if lags.refits is None else _REFITS[protocol or ""]), *lags)


def lag_factor(number: int, factor: learnt.LagFactor) -> Chart:
    return charts.lag_weights(f"Factor {number}", *factor.lags)


def lag_shapes(result: Result) -> list[Chart]:
    """Small charts, since there is one for each channel."""
    shapes = result.tables.get(LAG_SHAPES, {})
    return [charts.lag_weights(name, weights.to_numpy(), small=True) for name, weights in shapes.items()]


def channels(result: Result) -> Chart | None:
    estimates = result.protocols.get(LATER_DATES)
    if estimates is None or not estimates.by_channel:
        return None
    lost = dict(sorted(estimates.by_channel.items(), key=lambda pair: -(pair[1].mean or 0.0)))
    return charts.dots("What each channel adds", {"mean cosine lost": lost}, "Mean cosine lost without it, later dates")


def factor_charts(factor: learnt.ShownFactor) -> list[Chart]:
    """What it loads on and, on held-out data, how the score bends with it and its ICs."""
    largest = {name: Estimate(value) for name, value in factor.loadings[:_LOADINGS_SHOWN].items()}
    drawn = [charts.dots(f"{factor.title}: largest loadings", {"loading": largest})]
    views = {
        "how the score bends with it": ("mean z-score", factor.bend, "Tenth of the stocks, by the factor"),
        "IC by horizon": ("IC", factor.by_horizon, "Periods ahead"),
        f"IC by {factor.unit}": ("IC", factor.by_time, ""),
    }
    for title, (name, figures, axis) in views.items():
        if figures:
            drawn.append(charts.bars(f"{factor.title}: {title}", {name: figures}, axis))
    return drawn


def table_factors(result: Result) -> list[learnt.TableFactor]:
    """The factors of `stiefel` in a ranking run, if it ran."""
    if LOADINGS not in result.tables:
        return []
    features = result.details["data"]["features"]  # as they were read, and not as a CSV file makes them safe
    loadings = result.tables[LOADINGS].drop(columns="feature").set_axis(features)
    return learnt.table_factors(loadings, result.tables[BETAS].set_index("period"))


def table_beta(number: int, factor: learnt.TableFactor) -> Chart:
    return charts.bars(f"Column {number}'s β through time", {"β": factor.beta}, f"β in each past {factor.unit}")


def timings(books: Books) -> dict[str, str]:
    """Each timing in the words of the books' sentence, such as "1 period late"."""
    delays = {timing: row["delay"] for timing, row in profits.rows(books, "timing").items()}
    return {timing: delay_text(delay) for timing, delay in delays.items()}


def quantiles(books: Books) -> Chart:
    series: dict[str, dict] = {}
    names = timings(books)
    for row in books.quantiles[books.quantiles["timing"].isin(names)].to_dict("records"):
        series.setdefault(names[row["timing"]], {})[row["quantile"]] = estimate_in(row, "excess_return")
    title = "Yearly return by quantile, before costs" if books.in_money else "Label by quantile"
    return charts.bars(title, series, "Quantile, from the lowest scores to the highest", (BLUE, ORANGE), books.in_money)


def profit(result: Result, books: Books, timing: str) -> Chart:
    sums = profits.curves(books, timing).set_axis([f"after {books.cost_bps:g} bp", "before costs"], axis=1)
    title = f"The model's book, traded {timings(books)[timing]}"
    return charts.lines(title, sums, result.facts.timeline(sums.index).ticks, percent=True)


def net_value(result: Result, books: Books) -> Chart:
    """As gains, since the axis is drawn through zero."""
    gains = (
        books.net_value.drop(columns="date").set_axis(
            profits.curves(books, books.timing).index[-len(books.net_value) :]
        )
        - 1
    )
    gains = gains[["fund"]] if books.fund["benchmark"] == "cash" else gains
    title = f"Net value beside {books.fund['benchmark']}"
    return charts.lines(title, gains, result.facts.timeline(gains.index).ticks, percent=True)


def capacity(books: Books) -> Chart:
    by_size = {
        f"{row['capital'] / 1e6:,.6g}": estimate_in(row, "excess_return") for row in books.capacity.to_dict("records")
    }
    return charts.bars("Capacity", {"excess return": by_size}, "Capital, in millions", percent=True)


def every_profit(result: Result, books: Books) -> Chart:
    sums = profits.net_curves(books)
    title = f"Every method's book, traded {timings(books)[books.timing]}, after {books.cost_bps:g} bp"
    return charts.lines(title, sums, result.facts.timeline(sums.index).ticks, percent=True)


def turnover(result: Result, books: Books) -> Chart:
    traded = profits.series(books, books.model, books.timing)["turnover"]
    time = result.facts.timeline(traded.index)
    series = {"turnover": time.estimates(traded.to_numpy())}
    return charts.bars(f"Turnover by {time.unit}", series, colours=(PALE_BLUE,), percent=True)
