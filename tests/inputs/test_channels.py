from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch import StiefelError, read_bars
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.inputs.channels import selection
from stiefel_torch.inputs.channels.selection import BARS, Selection
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.time_series import Trailing
from tests import dense


@pytest.fixture(scope="module")
def long():
    """Bars with a further column, missing days, a day with no volume, a bad tick and an unadjusted split."""
    frame = pd.DataFrame({name: values.stack() for name, values in simulate_bars(20, 460).fields.items()}).astype(float)
    generator, prices = np.random.default_rng(0), list(BARS)[:4]
    frame["pe"] = generator.lognormal(3, 1, len(frame))
    frame.iloc[4003, :4] *= 10
    frame.iloc[6005::20, :4] /= 2
    frame.iloc[777, 4] = 0
    frame.iloc[888, [0, 1, 5]] = np.nan
    assert list(frame.columns[:4]) == prices
    return frame[generator.random(len(frame)) > 0.02].reset_index()


def panel_of(long):
    return read_bars(long, inputs=["bars", "pe"])


def inputs_of(panel, depth=250, inputs=("bars", "pe")):
    chosen = Selection.of(panel.fields, inputs, depth)
    values = torch.cat([block.clone() for _, block in chosen.blocks(PanelInputs(panel))], -1).numpy()
    names = [(name, window) for name, windows in chosen.windows.items() for window in windows]
    return dict(zip(names, values, strict=True))


@given(st.integers(1, 40), st.integers(1, 70), st.sampled_from(["sum", "max"]))
def test_trailing_windows_agree_with_pandas(rows, window, how):
    values = np.random.default_rng(rows).standard_normal((rows, 2))
    ours = Trailing(torch.tensor(values), {"sum": torch.add, "max": torch.maximum}[how]).over(window)
    np.testing.assert_allclose(ours, pd.DataFrame(values).rolling(window, min_periods=1).agg(how), atol=1e-12)


def test_channels_agree_with_their_definitions_in_pandas():
    panel = simulate_bars(20, 330)
    opening, high, low, close, volume = (np.log(panel.fields[name].astype(float)) for name in BARS)
    returns = close.diff()
    market, top, bottom = returns.mean(axis=1), high.rolling(16).max(), low.rolling(16).min()
    expected = {
        ("return", 250): close.diff(250),
        ("overnight return", 4): (opening - close.shift()).rolling(4).sum(),
        ("volume", 2): (volume - volume.rolling(250).mean()).rolling(2).sum(),
        ("place in the range", 16): (close - (top + bottom) / 2) / (top - bottom + 1e-3),
        ("place in the band", 8): (close - close.rolling(8).mean()) / (close.rolling(8).var(ddof=0) + 1e-6) ** 0.5,
        ("beta", 250): returns.mul(market, axis=0).rolling(250).sum().div((market**2).rolling(250).sum(), axis=0) - 1,
    }
    found = inputs_of(panel, inputs=None)
    for key, values in expected.items():
        np.testing.assert_allclose(found[key][260:], values[260:], atol=5e-4, err_msg=str(key))


def test_the_peers_of_a_stock_are_those_that_it_moved_with_and_never_itself():
    generator = np.random.default_rng(0)
    sectors = generator.standard_normal((300, 2)).repeat(10, axis=1)
    returns = 0.01 * (sectors + generator.standard_normal((300, 20)))
    returns[-1] = 0.0
    returns[-1, [0, 10]] = 0.02, -0.02
    peers = inputs_of(dense.panel(returns.T), inputs=None)["peers' return", 1][-1]
    assert peers[1:10].min() > 0.5
    assert peers[11:].max() < -0.5
    assert 0 < peers[0] < 0.75 * peers[1:10].mean()  # the other sector's fall alone speaks for it


@pytest.mark.parametrize("field", [*BARS, "pe"])
def test_a_field_changed_from_a_date_on_moves_no_earlier_input(long, field):
    before, changed = panel_of(long), long.copy()
    later = changed["date"] >= before.returns.index[300]
    changed.loc[later, field] *= np.random.default_rng(1).uniform(0.97, 1.03, later.sum())
    old, new = (np.stack(list(inputs_of(each).values())) for each in (before, panel_of(changed)))
    assert np.isfinite(old).all()
    np.testing.assert_array_equal(old[:, :300], new[:, :300])
    assert not np.array_equal(old[:, 300], new[:, 300])


@pytest.mark.parametrize("depth", [1, 12, 250])
def test_no_input_reaches_further_back_than_the_lookback(long, depth):
    panel = panel_of(long)
    lookback = selection.lookback(depth)
    whole, cut = inputs_of(panel, depth), inputs_of(panel.cut(range(60, 460)), depth)
    for key, values in whole.items():
        np.testing.assert_allclose(cut[key][lookback - 1 :], values[59 + lookback :], atol=3e-4, err_msg=str(key))


def test_the_units_of_a_stocks_prices_and_volumes_do_not_matter(long):
    panel = panel_of(long)
    units = 2.0 ** np.arange(-10, 10, dtype=np.float32)
    fields = {name: values * (1000 if name == "pe" else units) for name, values in panel.fields.items()}
    old, new = inputs_of(panel), inputs_of(replace(panel, fields=fields))
    for key, values in old.items():
        np.testing.assert_allclose(new[key], values, atol=1e-3, err_msg=str(key))


def test_a_bad_tick_and_a_split_are_only_large_moves(long):
    panel = panel_of(long)
    assert panel.returns.max().max() > 5
    assert np.abs(inputs_of(panel)["return", 1]).max() == 0.25


@pytest.mark.parametrize(
    ("present", "inputs", "used", "unused"),
    [
        ((), None, "return", "volume"),
        (("close", "volume", "pe"), None, "volume", "column pe"),
        (BARS, ["returns", "volume"], "return x volume", "overnight return"),
        (BARS, ["open"], "overnight return", "high over close"),
        ((*BARS, "pe"), ["bars", "pe"], "column pe", "column close"),
    ],
)
def test_channels_follow_the_fields_that_are_asked_for(present, inputs, used, unused):
    channels = Selection.of(present, inputs, 250).channels
    assert used in channels
    assert unused not in channels


def test_a_channel_that_is_gone_is_named():
    with pytest.raises(StiefelError, match="'moon'"):
        next(Selection([], 5, {"moon": [1]}).blocks(PanelInputs(simulate_bars(5, 30))))
