"""A panel of prices as a dataset. Start with `dataset.py`.

`protocols.py` makes its splits, and `scoring.py` scores predictions in one. `facts.py` is what a result keeps of it.
`leaks.py`, `overlap.py` and `chosen.py` look for reasons not to trust the scores.
"""
