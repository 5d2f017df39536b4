"""`predict --holdings` against the backtest of the same model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import load_run, read_bars, simulate_bars

MODEL = {"depth": 20, "factors": 3, "head": "linear", "delay": 1, "baseline__draws": 2}
FUND = {"goal": "trade", "book__long_only": True, "book__max_weight": 0.1}
TESTED = 398  # the first tested row: a Monday


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "bars.parquet"
    fields = simulate_bars(30, TESTED + 12, volume=0.15, overnight=0.15).fields
    pd.DataFrame({name: values.stack() for name, values in fields.items()}).to_parquet(path)
    return path


@pytest.fixture
def desk(stiefel, file):
    """Trains up to the tested rows. The result's calls give the output at the close of a row."""
    dates = read_bars(file).returns.index.astype(str)

    def train(**settings):
        stiefel("train", "--data", file, "--out", "run", data__end=dates[TESTED - 1], validation__refits=0, **settings)

        def predict(*options, row=TESTED - 1, **changes):
            text = stiefel("predict", "run", "--data", file, *options, data__end=dates[row], **changes)
            return pd.read_csv(io.StringIO(text), index_col="stock")

        return predict

    return train


@pytest.mark.parametrize(
    ("book", "tolerance"),
    [
        ({"goal": "trade"}, 1e-3),
        (FUND | {"book__tracking_error": 0.04, "book__sale_tax_bps": 10}, 1e-3),
        (FUND | {"book__capital": 1e9, "book__max_participation": 0.1}, 1e-3),
        (FUND | {"book__rebalance": "weekly"}, 1e-3),
        ({"goal": "trade", "book__kind": "top", "book__top": 8, "book__replace": 1}, 1e-6),
        ({"book__kind": "top", "book__top": 8, "book__replace": 2}, 1e-6),
        ({"book__kind": "proportional"}, 1e-4),
        ({}, 1e-6),
        ({"book__holding": 3}, 0.06),  # its older tranches move with one more day's prices before the trade
    ],
)
def test_replaying_the_output_day_by_day_gives_the_backtest(stiefel, file, desk, book, tolerance):
    returns = read_bars(file).returns
    tested = {"validation__test_from": returns.index[TESTED].date(), "validation__refits": 1}
    stiefel("train", "--data", file, "--out", "backtest", **tested, **MODEL, **book)
    positions, predict = load_run("backtest").books.positions, desk(**MODEL, **book)

    start = pd.Series(book.get("book__long_only", 0) / 30, returns.columns.rename("stock"), name="weight")
    start.to_csv("held.csv")
    for row in range(TESTED, len(returns) - 1):
        output = predict("--holdings", "held.csv", row=row - 1)
        output.to_csv("held.csv")
        weights, moves = output["weight"].reindex(returns.columns, fill_value=0), returns.iloc[row]
        if "goal" in book and "book__kind" not in book:  # orders in shares move with prices until they are filled
            weights = weights * (1 + moves) / (1 + weights @ moves)
        if row >= TESTED + book.get("book__holding", 0):
            assert (weights - positions.iloc[row + 1 - TESTED]).abs().sum() < tolerance
    assert positions.diff()[2:].abs().sum().sum() > 0.1


def test_orders_come_in_whole_lots_with_their_cost(stiefel, file, desk):
    predict, bars = desk(**MODEL, **FUND, book__capital=5e7, book__lot=100, book__sale_tax_bps=10), read_bars(file)
    close = bars.fields["close"].iloc[TESTED - 1]
    shares = (6e4 / close).round(-2)
    pd.concat([shares, pd.Series({"CASH": 2e6 - shares @ close})]).rename_axis("stock").to_csv(
        "held.csv", header=["shares"]
    )
    orders = predict("--holdings", "held.csv")
    assert orders.columns.tolist() == ["weight", "rank", "held", "trade", "side", "shares", "value", "cost", "as_of"]

    signed = orders["shares"] * orders["side"].map({"buy": 1, "sell": -1}).fillna(0)
    assert "own worth, 2,000,000" in stiefel.errors
    assert {*orders["side"].dropna()} == {"buy", "sell"}
    assert not (signed % 100).any()
    assert (shares + signed).min() >= 0
    assert_allclose(orders["value"], (signed * close).abs()[orders.index], rtol=1e-5)
    assert_allclose(orders["weight"], ((shares + signed) * close / 2e6)[orders.index], atol=1e-6)
    assert orders["weight"].max() <= 0.1
    assert 0.995 < orders["weight"].sum() <= 1 + 1e-6

    recent = slice(TESTED - 21, TESTED)
    volume = (bars.fields["close"] * bars.fields["volume"])[recent].mean()
    impact = bars.returns[recent].std() * np.sqrt(orders["value"] / volume)
    expected = orders["value"] * (10e-4 + 10e-4 * (signed < 0) + impact)
    assert_allclose(orders["cost"], expected[orders.index], rtol=1e-3, atol=0.01)


def test_a_stock_that_the_data_lack_is_closed_and_named(stiefel, desk):
    predict = desk(**MODEL, goal="trade", cost_bps=7)
    wanted = predict()
    best = wanted.index[0]
    pd.Series({best: -1.0, "GONE": 0.2}, name="weight").rename_axis("stock").to_csv("other.csv")
    orders = predict("--holdings", "other.csv")
    assert orders.columns.tolist() == ["weight", "rank", "held", "trade", "as_of"]
    assert orders.loc["GONE", "trade"] == -0.2
    assert orders.loc[best, "trade"] > 0.9
    assert "absent from the data: GONE" in stiefel.errors

    wanted.to_csv("same.csv")
    assert predict("--holdings", "same.csv")["trade"].abs().sum() < 1e-3
