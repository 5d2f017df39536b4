"""Risk figures and their intervals, against markets whose true figures are known."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.validation.books.performance import performance


@pytest.mark.parametrize(("span", "per_year", "periods"), [(21, 252, 2000), (6, 12, 300)])
@pytest.mark.parametrize("book", ["steady", "new each period"])
def test_labels_that_span_periods_hide_no_risk(span, per_year, periods, book):
    """A steady book's labels are a moving average of its returns. Independent books' labels need no correction."""
    generator, found, true = np.random.default_rng(0), [], []
    for _ in range(100):
        returns = pd.Series(generator.normal(0.11 / per_year, 0.1 / per_year**0.5, periods))
        labels = returns.rolling(span).mean().dropna() if book == "steady" else returns
        found.append(performance(labels.to_numpy(), per_year, span, span))
        true.append(performance(returns.to_numpy(), per_year, 1))
    found, true = pd.DataFrame(found), pd.DataFrame(true)
    for figure in ("sharpe", "volatility", "drawdown"):
        assert found[figure].mean() == pytest.approx(true[figure].mean(), rel=0.08)
    assert ((found["sharpe_low"] < 1.1) & (found["sharpe_high"] > 1.1)).mean() >= 0.9


@pytest.mark.parametrize("sharpe", [0, 3])
def test_the_sharpe_ratio_s_interval_covers_it(sharpe):
    months = np.random.default_rng(0).standard_t(6, (600, 120)) / 1.5**0.5 + sharpe / 12**0.5
    found = pd.DataFrame([performance(0.02 * returns, 12, 1) for returns in months])
    assert 0.93 <= ((found["sharpe_low"] < sharpe) & (sharpe < found["sharpe_high"])).mean() <= 0.99


def test_the_sharpe_ratio_s_interval_is_lo_s_for_normal_returns():
    periods = 20_000
    found = performance(np.random.default_rng(0).normal(1, 1, periods), 1, 1)
    assert found["sharpe_high"] - found["sharpe"] == pytest.approx(1.96 * ((1 + 1 / 2) / periods) ** 0.5, rel=0.06)
