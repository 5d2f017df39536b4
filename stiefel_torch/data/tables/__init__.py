"""Feature tables: a row for each period and stock, to be ranked. Start with `table.py`, and then `reading.py`."""
