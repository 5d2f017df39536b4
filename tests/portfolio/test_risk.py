import numpy as np
import pandas as pd

from stiefel_torch.data.frames import as_panel
from stiefel_torch.portfolio.risk import RiskModel


def two_sectors(rows=700, stocks=60):
    """Returns, and their true covariance."""
    draw = np.random.default_rng(0)
    sector, volatility = np.resize([1.0, -1.0], stocks), np.linspace(0.01, 0.02, stocks)
    returns = (draw.normal(size=(rows, 1)) * sector * 0.7 + draw.normal(size=(rows, stocks))) * volatility
    return returns, np.outer(volatility, volatility) * (0.49 * np.outer(sector, sector) + np.eye(stocks)), volatility


def test_the_best_book_is_near_that_of_the_true_covariance():
    returns, covariance, volatility = two_sectors()
    signal = np.random.default_rng(1).normal(size=60) + np.resize([1, -1], 60)
    expected = volatility * signal
    book = RiskModel(as_panel(pd.DataFrame(returns))).best_book(signal[None].astype(np.float32))[0]

    def sharpe(weights):
        return weights @ expected / (weights @ covariance @ weights) ** 0.5

    best = sharpe(np.linalg.solve(covariance, expected))
    assert sharpe(signal) < 0.4 * best
    assert sharpe(book) > 0.9 * best


def test_a_wrong_price_hardly_moves_the_other_stocks_weights():
    returns, _, _ = two_sectors()
    spiked = returns.copy()
    spiked[600:602, 0] = 99, -0.99
    signal = np.random.default_rng(1).normal(size=(1, 60)).astype(np.float32)
    clean, wrong = (RiskModel(as_panel(pd.DataFrame(each))).best_book(signal)[0, 1:] for each in (returns, spiked))
    assert np.corrcoef(clean, wrong)[0, 1] > 0.995
