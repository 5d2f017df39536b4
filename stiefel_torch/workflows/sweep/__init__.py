"""`stiefel sweep`: try many settings on part of the data, and score the winner on the rest.

Start with `command.py`. `reserve.py` divides the data, and `trials.py` scores one trial.
"""
