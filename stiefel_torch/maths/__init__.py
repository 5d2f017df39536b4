"""Arithmetic that several folders share, each piece written once. Arrays in, arrays out.

Throughout the package, dates come before stocks, and stocks are the last axis: (..., dates, stocks).

- `cross_section.py`: across one date's stocks. Demean, rank, z-score, cosine, neutralise. Start here.
- `time_series.py`: down one stock's dates. Trailing and forward sums, and past betas.
- `lags.py`: a filter of past returns, and its transpose.
- `ridge.py`: ridge regression.
- `components.py`: principal components above the noise.
"""
