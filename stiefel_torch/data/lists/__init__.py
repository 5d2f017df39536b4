"""Small tables about stocks: members, groups and holdings. Start with `listing.py`, which reads them all."""
