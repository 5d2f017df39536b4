"""Validate a model of your own beside StiefelFactors and the baselines. It needs only `fit` and `predict`."""

from stiefel_torch import StiefelFactors, simulate_market, validate


class SmoothedReversal:
    """Bets against a stock's smoothed return, with the half-life that did best on the training data."""

    def fit(self, returns):
        def mean_ic(half_life):
            return self.signal(returns, half_life).corrwith(returns, axis=1).mean()

        self.half_life = max([1, 5, 20], key=mean_ic)
        return self

    def predict(self, returns):
        return self.signal(returns, self.half_life)

    @staticmethod
    def signal(returns, half_life):
        # Row t must be made from earlier rows. Without the shift, `validate` refuses the model.
        return -returns.ewm(halflife=half_life).mean().shift(1)


returns = simulate_market(stocks=200, days=1000)  # or read_returns("prices.csv")
models = {"mine": SmoothedReversal(), "stiefel": StiefelFactors(depth=30)}  # the answers are about the first
result = validate(returns, models, validation={"folds": 0, "refits": 3})  # out="runs/idea" saves it as a run
print(result)
