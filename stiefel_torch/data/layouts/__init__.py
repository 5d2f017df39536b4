"""From cells to fields: which cell is which stock's price on which date. Start with `arrange.py`."""
