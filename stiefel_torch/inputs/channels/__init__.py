"""Channels: what the model reads of a stock's bars. Each is a daily series, summed or measured over several windows.

Start with `library.py`, which has their formulas. They are made from a `History` of a few stocks (`history.py`) and
from series of the whole market (`market.py`). `selection.py` says which a model reads, and works them out.
"""
