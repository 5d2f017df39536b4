"""Faster forms of the plain loss and loop, for a linear model: one whose score is A·beta times its inputs.

They reach the optimum of the plain form, in far less time and memory. Start with `objective.py`.

- `cosine.py`: the mean cosine and its gradient, from two inner products for each period.
- `lags.py`: those products for lagged returns, by FFT, with no tensor of lags.
- `any_loss.py`: another loss on the same FFTs.
- `adaptive.py`: the default schedule, which takes tens of steps where a fixed rate takes hundreds.
"""
