"""A feature table as a dataset. Start with `dataset.py`.

`labels.py` is the only code that hands labels to a method. `windows.py` makes the splits, with the gap that
`overlap.py` finds. `outputs.py`, `wording.py` and `facts.py` are what a result keeps, and `books.py` turns the labels
into a market. `leaks.py` and `timing.py` look for reasons not to trust the scores.
"""
