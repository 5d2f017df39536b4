"""`stiefel predict`: the next period's ranking, or book, from a saved run. Start with `command.py`.

A run on prices restores its model (`panel.py`, with the checks of `latest.py`), and a run on a feature table refits its
method on the saved history (`table.py`).
"""
