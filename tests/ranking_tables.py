"""Small ranking tables, and backtests of them that are quick for every method."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.validation.tables.labels import predicted_period, training_data, training_rows

METHODS = load(RankConfig, "rank_all").methods
QUICK = {"trees": {"count": 10}, "neural": {"epochs": 1, "seeds": 1, "folds": 2, "dropout": 0.3, "weight_decay": 0.1}}
TARGET = "Norm_Ret_F6M"


def small_table(periods=8, stocks=60, seed=0):
    return simulated_table(periods, stocks, 3, signal=3, seed=seed)


def planted_table(periods=7, stocks=200):
    """Returns rise with the first variable's mean and fall with the second's; the third is noise."""
    frame = simulated_table(periods, stocks, 3, signal=0)
    signal = frame.filter(like="X1_").mean(axis=1) - frame.filter(like="X2_").mean(axis=1)
    return frame.assign(**{TARGET: signal + 0.5 * frame[TARGET]})


def scrambled(frame, rows):
    """`frame` with new returns and ranks in the labelled ones of `rows`."""
    frame, rows = frame.copy(), rows & frame[TARGET].notna()
    frame.loc[rows, [TARGET, "Rank_F6M"]] = 5 * np.random.default_rng(1).standard_normal((rows.sum(), 2))
    return frame


def posed(frame, position=-2, **settings):
    """What a method may see in order to predict one period; that period's stocks; and the config."""
    config = RankConfig.parse({**QUICK, **settings})
    table = read_ranking_table(frame, config.table, config.data)
    position %= len(table.periods)
    earlier, period = table.periods[: position - (config.windows.gap or 0)], table.periods[position]
    past = training_data([training_rows(period) for period in earlier], config.windows)
    return replace(past, guide=predicted_period(period, table.has_split, config).guide), period.stocks, config


def fair_game(periods=48, stocks=60, span=1, seed=0, linked=True):
    """Monthly noise under the challenge's column names: features that stay put, and labels over `span` months."""
    random = np.random.default_rng(seed)
    returns = pd.DataFrame(random.standard_normal((periods + span - 1, stocks))).rolling(span).sum()[span - 1 :]
    features = random.standard_normal((stocks, 8)) + 0.1 * random.standard_normal((periods, stocks, 8))
    labels = {
        "time_period": np.repeat([f"{2000 + month // 12}_{month % 12 + 1}" for month in range(periods)], stocks),
        "index": np.arange(periods * stocks) % stocks if linked else np.arange(periods * stocks),
        TARGET: returns.to_numpy().ravel(),
    }
    return pd.DataFrame(labels).join(pd.DataFrame(features.reshape(-1, 8), columns=[f"X{n + 1}_1" for n in range(8)]))


def long_table(quarters=12, stocks=40):
    """An ordinary table: dates, tickers and raw features, with a second forward return that is no predictor."""
    random = np.random.default_rng(0)
    starts = np.repeat(pd.date_range("2010-01-01", periods=quarters, freq="QS"), stocks)
    value = random.standard_normal(len(starts))
    forward = 10 * value + 5 * random.standard_normal(len(starts)) - 40
    return pd.DataFrame(
        {
            "date": (starts + pd.to_timedelta(random.integers(80, size=len(starts)), "D")).astype(str),
            "ticker": [f"T{stock}" for stock in range(stocks)] * quarters,
            "forward": forward,
            "forward excess": forward - 3,
            "value": value,
            "size": 1e9 * random.lognormal(size=len(starts)),
        }
    )


LONG_COLUMNS = {
    "period": "date",
    "id": "ticker",
    "target": "forward",
    "features": ["value", "size"],
    "every": "quarter",
}
