"""From scores to positions, and what they earn and cost. Arrays in, arrays out.

Start with `positions.py`, the simulator. It asks a policy for an order in each period, and fills it on a market.

- `market.py`: what can be traded in each period, and its returns. It draws on `price_limits.py`, `spreads.py` and
  `failures.py` for what a file of prices shows but does not state.
- `books.py` picks the policy: a simple one of `policy.py`, with its `weights.py`, or `optimal.py`.
- `optimal.py` states a problem for `optimiser.py`. `skill.py` sizes the forecast, and `outlook.py` has what is known of
  the market: its `risk.py`, its `liquidity.py`, and the `replication.py` of an index.
- `accounts.py`: what the positions earn, less the `costs.py` that the optimiser weighed.

`orders.py` asks the same policy about the period after the data.
"""
