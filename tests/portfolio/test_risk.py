import numpy as np
import pytest

from stiefel_torch.portfolio.risk import RiskModel


def two_sectors(rows=700, stocks=60):
    """Returns, and their true covariance."""
    draw = np.random.default_rng(0)
    sector, volatility = np.resize([1.0, -1.0], stocks), np.linspace(0.01, 0.02, stocks)
    returns = (draw.normal(size=(rows, 1)) * sector * 0.7 + draw.normal(size=(rows, stocks))) * volatility
    return returns, np.outer(volatility, volatility) * (0.49 * np.outer(sector, sector) + np.eye(stocks)), volatility


def estimated(returns):
    last = len(returns) - 1
    risk = RiskModel(returns.astype(np.float32), np.ones(returns.shape, bool)).at(last, last, np.arange(60))
    return risk.loadings.T @ risk.loadings + np.diag(risk.specific)


def test_the_best_book_is_near_that_of_the_true_covariance():
    returns, covariance, volatility = two_sectors()
    signal = np.random.default_rng(1).normal(size=60) + np.resize([1, -1], 60)
    expected = volatility * signal
    book = np.linalg.solve(estimated(returns), expected)

    def sharpe(weights):
        return weights @ expected / (weights @ covariance @ weights) ** 0.5

    best = sharpe(np.linalg.solve(covariance, expected))
    assert sharpe(signal) < 0.4 * best
    assert sharpe(book) > 0.9 * best
    assert signal @ estimated(returns) @ signal == pytest.approx(signal @ covariance @ signal, rel=0.4)


def test_a_wrong_price_hardly_moves_the_other_stocks_weights():
    returns, _, _ = two_sectors()
    spiked = returns.copy()
    spiked[600:602, 0] = 1, -0.99
    signal = np.random.default_rng(1).normal(size=60)
    clean, wrong = (np.linalg.solve(estimated(each), signal)[1:] for each in (returns, spiked))
    assert np.corrcoef(clean, wrong)[0, 1] > 0.995
