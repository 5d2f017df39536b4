"""The Result that Python callers get: the same data, with the report's plots as methods."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from stiefel_torch.config.base import flatten
from stiefel_torch.errors import StiefelError, writing
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import IN_SAMPLE
from stiefel_torch.validation.views import learnt, profits, scores
from stiefel_torch.workflows.runs.folder import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stiefel_torch.report.charts import Chart


class ResultWithPlots(Result):
    """A `Result` that can draw itself. It adds no data.

    Each `plot_` method gives a matplotlib Figure, which a notebook shows and `savefig` saves. A `protocol` is
    `later_dates`, `other_stocks` or `in_sample`, and by default the leading one that held something out. A plot whose
    data the result lacks raises `StiefelError`.

    Example:
        >>> result = validate(bars)  # doctest: +SKIP
        >>> result.plot_cumulative("rank_ic").savefig("rank_ic.png")  # doctest: +SKIP
        >>> result.traded_again(book={"holding": 5}).report("weekly.html")  # doctest: +SKIP
    """

    def report(self, path: str | Path) -> Path:
        """Write the page of `stiefel report` to the file `path`, and return that path."""
        from stiefel_torch.report.page import page

        path = Path(path).expanduser()
        if path.is_dir():
            raise StiefelError(f"{path} is a folder: name the page's file, such as {path / 'report.html'}")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, page(self))
        return path

    def traded_again(self, **settings: Any) -> Self:
        """The same predictions under other `report={...}` and `book={...}` settings, with no new fit."""
        return profits.traded_again(self, flatten(settings))

    def plot_scores(self, protocol: str | None = None) -> "Figure":
        """Every method's mean scores, with 95% intervals."""
        return _figure(_plots().mean_scores(self, self._protocol(protocol)))

    def plot_cumulative(self, metric: str | None = None, protocol: str | None = None) -> "Figure":
        """Every method's running sum of `metric`: `cosine`, `ic` or `rank_ic`, or a ranking's `spearman` or `ndcg`."""
        if (metric := metric or self.metric) not in (known := scores.metrics_of(self)):
            raise StiefelError(f"metric cannot be {metric!r}: this result has {', '.join(known)}")
        return _figure(_plots().cumulative(self, self._protocol(protocol), metric))

    def plot_years(self, protocol: str | None = None) -> "Figure":
        """The model's mean scores in each year, or in a shorter unit if the dates are few."""
        return _figure(_plots().by_year(self, self._protocol(protocol)))

    def plot_decay(self) -> "Figure":
        """The mean cosine of the model's predictions for later dates with returns further ahead."""
        return _figure(_plots().decay(self) or _lacking("predictions of returns for later dates"))

    def plot_filter(self, protocol: str | None = None) -> "Figure":
        """The weight of each lag: A·beta over the range of the refits, or the lag shapes of a model of channels."""
        if learnt.is_filter(self):
            chosen = self._protocol(protocol) if protocol else next(iter(scores.held_out(self)), None)
            return _figure(_plots().filter_weights(self, chosen))
        return _figure(*_plots().lag_shapes(self) or _lacking("weights of lags"))

    def plot_factors(self) -> "Figure":
        """Each leading factor's loadings, bend and ICs; for a plain filter, the columns of A that horizons share."""
        plots = _plots()
        if shown := learnt.shown_factors(self):
            return _figure(*(chart for factor in shown for chart in plots.factor_charts(factor)))
        if learnt.is_filter(self):
            draw, factors = plots.lag_factor, learnt.lag_factors(self, next(iter(scores.held_out(self)), None))
        else:
            draw, factors = plots.table_beta, plots.table_factors(self)
        drawn = [draw(number, factor) for number, factor in enumerate(factors, start=1)]
        return _figure(
            *drawn
            or _lacking("factors to draw: they need channels, several horizons or a table, and a run of this release")
        )

    def plot_channels(self) -> "Figure":
        """The mean cosine on later dates that is lost without each channel."""
        return _figure(_plots().channels(self) or _lacking("model of channels that was scored on later dates"))

    def plot_quantiles(self) -> "Figure":
        """Each quantile's return before costs, less the mean of them all."""
        books = self._books(in_money=False)
        return _figure(_plots().quantiles(books), footnote=books.limits if books.in_money else "")

    def plot_profit(self, every_method: bool = False) -> "Figure":
        """The model's summed returns before and after costs, or those of `every_method` after costs."""
        plots, books = _plots(), self._books()
        chart = plots.every_profit(self, books) if every_method else plots.profit(self, books, books.timing)
        return _figure(chart, footnote=f"{books.sentence} {books.limits}")

    def plot_net_value(self) -> "Figure":
        """What the model's book grew to after costs, beside its benchmark."""
        if not (books := self._books()).fund:
            _lacking("book that is long-only, optimal or has a capital")
        return _figure(_plots().net_value(self, books), footnote=f"{books.sentence} {books.limits}")

    def plot_turnover(self) -> "Figure":
        """The mean share of the model's book that is replaced in a period, year by year."""
        return _figure(_plots().turnover(self, self._books()))

    def _protocol(self, name: str | None) -> str:
        scored = [*scores.held_out(self), *(key for key in [IN_SAMPLE] if key in set(self.scores["protocol"]))]
        if name is None and scored:
            return scored[0]
        if name is None or name not in scored:
            raise StiefelError(f"this result has no scores under {name or 'any protocol'}; it has {scored or 'none'}")
        return name

    def _books(self, in_money: bool = True) -> Books:
        books = self.books or Books()
        if not profits.has_positions(books) or (in_money and not books.in_money):
            raise StiefelError(f"there is no profit to draw. {books.sentence}")
        return books


def with_plots(result: Result) -> ResultWithPlots:
    """`result` as Python callers get it. Nothing is copied, and matplotlib waits for the first plot."""
    return ResultWithPlots(**vars(result))


def _plots() -> ModuleType:
    from stiefel_torch.report import plots

    return plots


def _figure(*charts: "Chart", footnote: str = "") -> "Figure":
    from stiefel_torch.report.charts import figure_of

    return figure_of(charts, footnote)


def _lacking(what: str) -> Any:
    raise StiefelError(f"there is nothing to draw: this result has no {what}")
