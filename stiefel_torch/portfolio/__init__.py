"""From scores to positions, and what those earn and cost. Arrays are (periods, stocks), in shares of a capital of 1.

A backtest goes through four files in this order. Start with `positions.py`, the simulator.

- `market.py`: what can be traded in each period, and its returns. It draws on `price_limits.py`, `spreads.py` and
  `failures.py` for what a file of prices shows but does not state.
- `weights.py`: the weights that each kind of book wants.
- `positions.py`: the positions that are really held.
- `accounts.py`: their profit, turnover and costs.

The `trade` goal makes its own weights: `risk.py` gives the best book without costs, `smoothing.py` follows it slowly,
and `orders.py` turns its last row into trades from a user's holdings.
"""
