import numpy as np
import pandas as pd
import pytest

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.validation.panels.decay import decay
from tests import dense


@pytest.mark.parametrize("centred", [True, False])
def test_decay_matches_pandas(centred):
    """With enough stocks that the days are taken in several blocks."""
    generator = np.random.default_rng(0)
    predicted, returns = (
        pd.DataFrame(generator.normal(0.3, 1, (60, 2500))).mask(generator.random((60, 2500)) < 0.1) for _ in range(2)
    )

    def mean_cosine(target):
        ours, theirs = predicted.where(target.notna()), target.where(predicted.notna())
        if centred:
            return ours.corrwith(theirs, axis=1).mean()
        return ((ours * theirs).sum(axis=1) / ((ours**2).sum(axis=1) * (theirs**2).sum(axis=1)) ** 0.5).mean()

    settings = ModelSettings(market="mean" if centred else "none")
    found = decay(predicted, dense.panel(returns.to_numpy().T), settings, [1, 3])
    for horizon, alone, summed in zip([1, 3], *found, strict=True):
        assert alone.mean == pytest.approx(mean_cosine(returns.shift(1 - horizon)))
        assert summed.mean == pytest.approx(mean_cosine(returns.rolling(horizon).sum().shift(1 - horizon)))


def test_a_prediction_of_the_third_period_ahead_shows_there_alone():
    market = dense.panel(dense.noise(200, 50))
    found = decay(market.returns.shift(-2).fillna(0)[10:], market, ModelSettings(), [1, 2, 3, 4])
    assert [each.mean for each in found.alone] == pytest.approx([0, 0, 1, 0], abs=0.04)
    assert [each.mean for each in found.summed] == pytest.approx([0, 0, 3**-0.5, 4**-0.5], abs=0.04)
