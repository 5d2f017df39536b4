"""A small ensemble of factor models with a network head, for the channels of bars and the rows of a table alike.

Start with `fit.py`. Each model holds out one block of the `Examples` (`examples.py`), starts from a ridge regression
(`start.py`), and is judged on its block (`objective.py`). `weighing.py` weighs the network against its linear start,
`models.py` averages, copies and saves the models, and `explaining.py` finds their factors and explains their score.
"""
