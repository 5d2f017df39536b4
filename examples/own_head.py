"""Put a network of your own on the factors, and read what it learnt."""

from torch import nn

from stiefel_torch import StiefelFactors, simulate_bars, validate


def two_layers(factors, outputs):
    """Any module from (rows, factors) to (rows, outputs). Each model of the ensemble gets a new one."""
    return nn.Sequential(nn.Linear(factors, 16), nn.GELU(), nn.Linear(16, 8), nn.GELU(), nn.Linear(8, outputs))


bars = simulate_bars(stocks=60, days=700)  # or read_bars("prices.csv")
model = StiefelFactors(depth=64, delay=1, head=two_layers, steps=150)

# With out="runs/mine", `stiefel predict runs/mine` works too.
result = validate(bars, model, baselines=["channel ridge"], validation={"refits": 1})
print(result)

model.fit(bars)
print(model.factors_.head(3))
print(model.loadings_["factor 1"].sort_values(key=abs).tail(5))
print(model.explain(bars).iloc[0].sort_values(key=abs).tail(5))  # why the first stock has its score
