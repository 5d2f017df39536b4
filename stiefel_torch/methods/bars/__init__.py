"""The model that learns from whole bars, and its baselines. docs/details/model.md describes it.

Start with `method.py`. `examples.py` and `targets.py` make what it learns from, and `scoring.py` turns a fitted model
into scores on a panel.
"""
