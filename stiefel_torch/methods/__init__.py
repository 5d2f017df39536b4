"""All that has `fit` and `predict`. Start with `base.py`, the contract.

On a panel of prices (`panel.py`):

- `goals/`: the plain filter A·beta of past returns, which is the challenge's model. `filters.py` applies a filter.
- `bars/`: the model of channels, and its two baselines. `trade.py` blends its horizons for `portfolio/`.
- `baselines/`: the random search and the classic filters. To add one, see `baselines/__init__.py`.
- `user.py`: a user's own Python model, checked for look-ahead. `memory.py` looks for what it has already learnt.
- `ready.py`: scores that were made elsewhere.

On a feature table: `tables/`. Bars and tables both train their network in `ensemble/`, and `factors.py`
finds the factors that a researcher reads.
"""
