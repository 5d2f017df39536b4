"""Whether scores pay: every method's book is traded by `portfolio/`, and its profit is given with an interval.

Start with `backtest.py`. It trades a `strategy.py` for each method, and fills the `Books` of `result.py` with the
figures of `performance.py`, the answer and sentence of `verdict.py`, and the breakdown of `attribution.py`.
"""
