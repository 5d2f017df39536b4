"""Small tables about stocks: members, groups, holdings and an index's weights. `listing.py` reads them all."""
