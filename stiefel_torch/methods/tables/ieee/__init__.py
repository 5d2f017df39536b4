"""The six winning methods of the 2018 IEEE Investment Ranking Challenge, a file for each section of its paper.

S. S. Mondal et al., "Investment Ranking Challenge: Identifying the best performing stocks based on their semi-annual
returns". Start with `stepwise_ridge.py`, the shortest. `search.py` and `neural.py` hold what several share.
"""
