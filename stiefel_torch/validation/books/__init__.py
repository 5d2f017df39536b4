"""Whether scores pay: every method's book is traded by `portfolio/`, and its profit is given with an interval.

Start with `backtest.py`. It fills the `Books` of `result.py`, with the answer and sentence of `verdict.py`, and the
breakdown of `attribution.py`.
"""
