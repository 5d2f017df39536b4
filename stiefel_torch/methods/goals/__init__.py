"""The plain filter: A·beta on past returns, trained for a goal. This is the challenge's model.

Start with `method.py`. It has `preparation.py` clean the returns and hand them to the goal, which makes a
`TrainingSet`: as they are (`training_set.py`), or denoised and with a prior (`transfer.py`, `forecast.py`). The other
files are steps that those two share.
"""
