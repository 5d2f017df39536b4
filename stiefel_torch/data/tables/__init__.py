"""Feature tables: a row for each period and stock, to be ranked."""
