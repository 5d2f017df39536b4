"""Figures that follow from a Result alone. The report draws them, and does no arithmetic of its own.

Start with `scores.py`. `profits.py` is about the books, `learnt.py` about the model, and `timeline.py` groups dates.
"""
