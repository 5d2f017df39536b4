"""Train for the Sharpe ratio instead of the mean cosine, with a penalty that keeps the filter smooth."""

from stiefel_torch import StiefelFactors, simulate_market, validate


def negative_sharpe(prediction, target, mask):
    """Each argument is (periods, stocks). The book is the prediction, scaled to one unit of capital."""
    book = prediction * mask
    profit = (book * target).sum(1) / book.abs().sum(1).clamp_min(1e-12)
    return -profit.mean() / profit.std()


def roughness(a, beta):
    """The squared steps from each lag's weight to the next, for a filter of length one."""
    weights = a @ beta
    return 0.05 * weights.diff(dim=0).square().sum() / weights.square().sum()


returns = simulate_market(stocks=80, days=1000)  # or read_returns("prices.csv")
models = {
    "sharpe": StiefelFactors(depth=30, loss=negative_sharpe, penalty=roughness),
    "cosine": StiefelFactors(depth=30),
}
result = validate(returns, models, baselines=False, validation={"folds": 0, "refits": 3})
print(result)
