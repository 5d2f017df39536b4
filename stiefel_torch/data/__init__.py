"""From users' files and frames to checked data: a `Panel` of prices, or a `RankingTable` of features.

Start with `reader.py`, which takes a file through `files/`, `layouts/` and `market/` to the `Panel` of `panel.py`.
`frames.py` does the same for a frame, `lists/` reads members, groups and holdings, and `tables/` a feature table.
"""
