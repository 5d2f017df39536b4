import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from stiefel_torch import read_returns, simulate_market


@pytest.fixture
def filters(stiefel, small_file):
    changes = {"depth": 10, "factors": 2, "horizons": [1, 4], "validation__folds": 0, "validation__refits": 0}
    stiefel("train", "--data", small_file, "--out", "run", baseline__draws=5, **changes)
    model = load_file("run/model.safetensors")
    return (model["A"] @ model["beta"]).T


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"stock": str}, keep_default_na=False, index_col="stock")


def test_exactly_depth_returns_of_new_stocks_are_enough(stiefel, small_file, filters):
    returns = read_returns(small_file).iloc[-10:, :5].set_axis(["NA", "0700", "=cmd()", "BRK.B", "NEW"], axis=1)
    returns.iloc[:7, 4] = np.nan
    (100 * (1 + returns.fillna(0)).cumprod()).to_csv("short.csv")
    returns.to_csv("new.csv")
    for options, weights in (((), filters[0]), (("--horizon", 4), filters[1])):
        ranking = table(stiefel("predict", "run", "--data", "new.csv", *options))
        expected = (weights[::-1] @ returns.iloc[:, :4]).rename({"=cmd()": "'=cmd()"}).sort_values(ascending=False)
        assert ranking.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(ranking["score"], expected)
        assert ranking["rank"].tolist() == [1, 2, 3, 4]
        assert "Left out, with under 50% of their recent returns: NEW" in stiefel.errors
    assert "have 9 returns" in stiefel("predict", "run", "--data", "short.csv", fails=True)
    assert "no horizon 2" in stiefel("predict", "run", "--data", "new.csv", "--horizon", 2, fails=True)


def test_history_is_dated_when_it_was_known(stiefel, small_file, filters):
    stiefel("predict", "run", "--data", small_file, "--history", "history.csv")
    history = pd.read_csv("history.csv", parse_dates=["date"], index_col=["date", "asset"])["factor"]
    earlier = read_returns(small_file)[:100]
    earlier.to_csv("earlier.csv")
    ranking = table(stiefel("predict", "run", "--data", "earlier.csv", "--history", "history.csv"))
    np.testing.assert_allclose(history[earlier.index[-1]][ranking.index], ranking["score"], atol=1e-12)


def test_history_overwrites_nothing_else(stiefel, small_file, filters):
    Path("mine.csv").write_text("precious")
    assert "not an earlier history" in stiefel(
        "predict", "run", "--data", small_file, "--history", "mine.csv", fails=True
    )
    assert Path("mine.csv").read_text() == "precious"


def test_a_delisted_stock_is_not_ranked_and_a_wild_score_is_named(stiefel, small_file):
    stiefel("train", "--data", small_file, "--out", "run", depth=40, baseline__draws=5, validation__refits=0)
    returns = read_returns(small_file)
    returns.iloc[-12:, 0], returns.iloc[-1, 1] = np.nan, -0.4
    returns.to_csv("new.csv")
    Path("run/config.toml").write_text("the user's own copy")
    ranking = table(stiefel("predict", "run", "--data", "new.csv"))
    assert "SIM0000" not in ranking.index
    assert "having stopped trading: SIM0000" in stiefel.errors
    assert "bad tick: SIM0001\n" in stiefel.errors


def test_a_crash_counts_and_is_named(stiefel, small_file, filters):
    returns = read_returns(small_file).iloc[-30:].copy()
    returns.iloc[-1, 3] = -0.8
    returns.to_csv("new.csv")
    ranking = table(stiefel("predict", "run", "--data", "new.csv"))
    assert ranking["score"]["SIM0003"] == pytest.approx(filters[0][::-1] @ returns.iloc[-10:, 3])
    assert "Ranked on a doubtful move: SIM0003 (-80% on 2010-12-31" in stiefel.errors
    assert list(ranking) == ["score", "rank", "as_of"]
    assert set(ranking["as_of"]) == {"2010-12-31"}


@pytest.mark.parametrize("updated", [3, 12])
@pytest.mark.parametrize("padded", [False, True])
def test_a_partly_updated_file_is_not_ranked_as_yesterdays(stiefel, filters, updated, padded):
    prices = 100 * (1 + simulate_market(40, 60)).cumprod()
    prices.iloc[-1, updated:] = np.nan
    (prices.ffill() if padded else prices).to_csv("new.csv")
    message = stiefel("predict", "run", "--data", "new.csv", fails=True)
    assert str(prices.index[-1].date()) in message
    assert "data.holidays=keep" in message
    assert len(table(stiefel("predict", "run", "--data", "new.csv", data__holidays="keep"))) == 40
    assert f"and {32 - updated} more" in stiefel.errors


def test_only_members_are_ranked(stiefel, small_file, filters):
    spells = pd.DataFrame({"stock": ["SIM0001", "SIM0002", "SIM0005"], "start": "2010-01-01", "end": "2011-01-01"})
    spells.to_csv("members.csv", index=False)
    assert set(table(stiefel("predict", "run", "--data", small_file, data__universe="members.csv")).index) == set(
        spells["stock"]
    )
    spells.assign(end="2010-06-01").to_csv("members.csv", index=False)
    assert "no member on 2010-12-31" in stiefel(
        "predict", "run", "--data", small_file, data__universe="members.csv", fails=True
    )
