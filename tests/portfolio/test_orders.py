from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch.config.book import BookSettings
from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.lists.holdings import read_holdings
from stiefel_torch.data.panel import panel_from_returns
from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.books import Terms
from stiefel_torch.portfolio.orders import HALTED, UNKNOWN, UNSCORED, orders, policy_through_next_period

STOCKS = pd.Index(["000001", "NA", "c", "halted", "leaver"])
SCORES = np.array([[2, 1, -3, np.nan, 5]])
BOOK = {"000001": 2 / 3, "NA": 1 / 3, "c": -1}
PANEL = replace(
    panel_from_returns(pd.DataFrame([[0.01, 0.01, 0.01, np.nan, 0.01]], columns=STOCKS), "a test", "frame"),
    members=np.array([[True, True, True, True, False]]),
)


def orders_from(holdings):
    policy = policy_through_next_period(SCORES, PANEL, BookSettings(kind="proportional"), Terms(5, 1, 0, 1))
    return orders(policy, holdings, SCORES[-1])


def test_trades_respect_halts_and_the_universe():
    found = orders_from(pd.Series({"000001": 0.8, "c": -0.5, "halted": 0.2, "leaver": -0.1, "typo": 0.3}))
    expected = {"000001": 2 / 3 - 0.8, "NA": 1 / 3, "c": -0.5, "halted": 0, "leaver": 0.1, "typo": -0.3}
    assert found["trade"].to_dict() == pytest.approx(expected)
    assert_allclose(found["held"] + found["trade"], found["weight"])
    assert found.loc[["leaver", "halted", "typo"], "note"].tolist() == [UNSCORED, HALTED, UNKNOWN]


@pytest.mark.parametrize(
    "text",
    [
        "stock,weight\n000001,0.25\nNA,-0.5\nzz,0.1\n",
        "Ticker;Name;Position\n1;Ping An;25%\nNA;National;-50%\nzz;Z;10%\n",
        "rank,stock,weight,date\n1,000001,0.25,2024-01-31\n2,NA,-0.5,2024-01-31\n3,zz,0.1,2024-01-31\n",
    ],
)
def test_holdings_are_read_as_people_save_them(tmp_path, text):
    (path := tmp_path / "held.csv").write_text(text)
    assert read_holdings(path, PANEL, DataSettings())[0].to_dict() == {"000001": 0.25, "NA": -0.5, "zz": 0.1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stock,shares\nc,1200\n", "no price for 'c'"),
        ("stock,weight\nNA,0.1\nc,n/a\nhalted,0.1\n", "no weight for 'c'"),
        ("stock,long,short\nc,0.1,0\n", "amounts in 'long' are not understood"),
        ("stock,weight\nx,0.1\n", "none of its tickers"),
    ],
)
def test_holdings_that_cannot_be_weights_are_refused(tmp_path, text, cause):
    (path := tmp_path / "held.csv").write_text(text)
    with pytest.raises(StiefelError, match=cause):
        orders_from(read_holdings(path, PANEL, DataSettings())[0])


@pytest.mark.parametrize("text", ["stock,weight", "stock,weight,rank\r\n,,\r\n\r\n", "My book\n\nTicker;Position\n"])
def test_a_header_alone_means_no_holdings(tmp_path, text):
    (path := tmp_path / "held.csv").write_text(text)
    found = orders_from(read_holdings(path, PANEL, DataSettings())[0])
    assert found["trade"].to_dict() == pytest.approx(BOOK)


def test_a_frame_sheet_or_parquet_file_without_rows_means_no_holdings(tmp_path):
    frame = pd.DataFrame(columns=["stock", "weight"])
    frame.to_excel(tmp_path / "held.xlsx", index=False)
    frame.to_parquet(tmp_path / "held.parquet")
    for source in (frame, *tmp_path.iterdir()):
        assert read_holdings(source, PANEL, DataSettings())[0].empty


@pytest.mark.parametrize("text", ["", "c,10 shares\n", "stock,weight\nc,\n", "stock weight\n"])
def test_a_file_that_is_not_understood_does_not_mean_no_holdings(tmp_path, text):
    (path := tmp_path / "held.csv").write_text(text)
    with pytest.raises(StiefelError, match="the holdings"):
        read_holdings(path, PANEL, DataSettings())[0]
