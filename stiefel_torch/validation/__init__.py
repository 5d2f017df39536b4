"""From data and methods to a verdict. Start with `experiment.py`, which takes every run through the same steps.

- `dataset.py`: what data must offer, their splits and their scoring. `panels/` and `tables/` each do.
- `runner.py`: carries out the refits, in this process or by `workers.py`, and resumes them.
- `scores.py` and `significance.py`: each period's scores, pooled into means with intervals.
- `books/`: whether the predictions pay. `verdict.py`: the answers. `result.py`: all of that, as data.
- `readings.py`: what an answer must survive. `lasting.py` applies that to forecasts.
- `views/` and `comparison.py`: figures that follow from finished results.
"""
