"""Typed settings. Nothing here imports PyTorch, so a mistake in a config is reported at once.

Start with `model.py`, which has all that decides a fit. `run.py` adds the run around it, `ranking.py` is the config of
a feature table, and `registry.py` turns a name in a config into code.
"""
