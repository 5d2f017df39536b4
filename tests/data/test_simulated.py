"""The simulated bars hang together, and each effect is where it was planted."""

import numpy as np
import pytest

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.simulated import simulate_bars, simulated_panel

EFFECTS = ("volume", "overnight", "interaction")


def test_bars_are_consistent():
    bars = simulated_panel(DataSettings(simulated="bars", universe=20))
    opening, high, low, close, volume = bars.fields.values()
    assert ((low <= np.minimum(opening, close)) & (high >= np.maximum(opening, close)) & (volume > 0)).all(axis=None)
    np.testing.assert_allclose(close.pct_change()[1:], bars.returns[1:], atol=1e-6)
    assert (bars.members[1:].sum(axis=1) == 20).all()


@pytest.mark.parametrize("planted", [None, *EFFECTS])
def test_each_effect_is_found_a_day_late_and_no_other(planted):
    bars = simulate_bars(100, 800, **{name: 0.1 * (name == planted) for name in EFFECTS})
    opening, _, _, close, volume = bars.fields.values()
    surprise = np.log(volume) - np.log(volume).mean()
    signals = {
        "volume": surprise,
        "overnight": opening / close.shift() - close / opening,
        "interaction": surprise * bars.returns,
        "closes alone": bars.returns,
    }
    for name, signal in signals.items():
        daily = signal.shift(2).corrwith(bars.returns, axis=1).dropna()
        t_value = daily.mean() / daily.sem()
        assert t_value > 5 if name == planted else abs(t_value) < 3.3, name
