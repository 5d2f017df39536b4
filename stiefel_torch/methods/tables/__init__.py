"""Methods that rank the stocks of a feature table's period. Start with `base.py`, which says what they may see.

- `stiefel.py`: ours. `heads.py` blends `linear_head.py` and `network_head.py`, and `guidance.py` can correct them.
- `ridge.py`, `forest.py`: the two baselines. `regressor.py` makes a method of any scikit-learn regressor.
- `ieee/`: the six winners of the IEEE challenge, whose scores are in `metrics.py`.

To add one, subclass `RankingMethod`, and give it a line in `METHODS` of config/ranking.py.
"""
