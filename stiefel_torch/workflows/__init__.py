"""What each command does. Start with `train.py`, and follow it into `validation/experiment.py`.

`train.py`, `rank.py` and `sweep/` each read their data, make an `Experiment`, and hand it to `recording.py`, which runs
it in a run folder (`runs/`). `predict/` and `score.py` use what was saved.
"""
