"""A small clean market, and the checks that a file in another form gives the same returns."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.reader import read_panel, read_returns
from stiefel_torch.errors import StiefelError

TICKERS = ["0700", "AAA", "BRK.B", "NA", "TRUE"]


def prices(days=30, tickers=TICKERS, seed=0):
    """Prices from about 3 to 3,000, to two decimals, on weekdays from 2 January 2024."""
    steps = np.random.default_rng(seed).normal(0, 0.02, (days, len(tickers)))
    levels = np.geomspace(3000, 3, len(tickers)) * np.exp(steps.cumsum(axis=0))
    dates = pd.bdate_range("2024-01-02", periods=days, name="Date").as_unit("us")
    return pd.DataFrame(levels.round(2), dates, tickers)


def returns_of(frame):
    return (frame / frame.shift() - 1).iloc[1:]


def long(frame, value="Close"):
    return frame.reset_index().melt(frame.index.name, var_name="Ticker", value_name=value)


def save(folder, content, name="market.csv"):
    path = folder / name
    text = content.to_csv(lineterminator="\n") if isinstance(content, pd.DataFrame) else content
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def panel(path, **settings):
    return read_panel(path, DataSettings(**settings))


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    assert list(found.index) == list(expected.index)
    assert set(found.dtypes) == {np.dtype(np.float64)}
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=0, atol=1e-12)


def refusal(path, **settings):
    with pytest.raises(StiefelError) as error:
        read_returns(path, **settings)
    assert "\n" not in str(error.value)
    return str(error.value)
