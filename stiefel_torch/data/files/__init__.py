"""From bytes to cells: one library call for each format, then headers, numbers and dates.

Start with `load_table` in `formats.py`.
"""
