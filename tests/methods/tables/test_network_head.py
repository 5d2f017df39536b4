"""The choice of `stiefel`'s head, and what the network head finds."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import spearmanr

from stiefel_torch import StiefelRanker
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Standardised


def rows(periods, stocks, signal, seed=0):
    random = np.random.default_rng(seed)
    values = random.standard_normal((periods * stocks, 8))
    return values, signal(values.T) + random.standard_normal(len(values)), np.repeat(range(periods), stocks)


def interaction(x):
    return 0.5 * x[0] * x[1]


def test_a_short_table_gets_the_network_only_if_it_needs_one():
    assert StiefelRanker().fit(*rows(16, 300, lambda x: 0.2 * x[0])).head_ == "linear"
    model = StiefelRanker(3, training={"steps": 300}).fit(*rows(16, 300, interaction))
    assert model.head_ == "network"
    assert model.score(*rows(4, 300, interaction, seed=1)) > 0.3  # the truth scores 0.39, and a linear head nothing
    np.testing.assert_allclose(model.A_.T @ model.A_, np.eye(3), atol=1e-9)
    assert subspace_angles(model.A_, np.eye(8, 2)).max() < 0.3


def test_a_long_table_of_uneven_periods_gets_the_network_and_guide_rows_add_to_it():
    values, returns, periods = rows(300, 30, interaction)
    returns[np.random.default_rng(0).random(len(returns)) < periods / 600] = np.nan
    model = StiefelRanker(training={"steps": 100}).fit(values, returns, periods)
    assert (model.head_, model.beta_.shape) == ("network", (8, 300))

    values, returns, _ = rows(1, 600, lambda x: interaction(x) + 0.5 * x[5], seed=1)
    guide = np.where(np.arange(600) < 200, returns, np.nan)
    alone, guided = (spearmanr(model.predict(values, guide=each)[200:], returns[200:])[0] for each in (None, guide))
    assert 0.2 < alone < guided - 0.1


@pytest.mark.filterwarnings("error")
def test_standardised_features_keep_their_order_whatever_their_units():
    values = np.random.default_rng(0).standard_normal((500, 1)) * [1, 1e20, 0, np.nan, 0] + [0, 0, 7, 0, 0]
    values[:5, 4] = 1  # a rare flag
    features = Standardised.like([Stocks("1", values)])
    found = features(Stocks("1", values))
    np.testing.assert_allclose(found[:, 0], found[:, 1], atol=1e-5)
    assert not found[:, 2:4].any()
    assert found[:5, 4].min() > 1 > found[5:, 4].max()
    assert spearmanr(features(Stocks("2", values + 10))[:, 0], values[:, 0])[0] > 0.999
