"""The Python interface: arguments in, results out. Start with `factors.py`, the estimator on prices.

`ranker.py` is the estimator on feature tables. `validation.py` and `backtest.py` run an experiment on each.
"""
