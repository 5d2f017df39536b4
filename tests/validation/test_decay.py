import numpy as np
import pandas as pd
import pytest
import torch

from stiefel_torch.validation.decay import decay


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

    found = decay(torch.tensor(predicted.to_numpy().T), torch.tensor(returns.to_numpy().T), [1, 3], centred)
    for horizon, alone, summed in zip([1, 3], *found, strict=True):
        assert alone.mean == pytest.approx(mean_cosine(returns.shift(1 - horizon)))
        assert summed.mean == pytest.approx(mean_cosine(returns.rolling(horizon).sum().shift(1 - horizon)))


def test_a_prediction_of_the_third_period_ahead_shows_there_alone():
    returns = torch.randn(200, 50, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    found = decay(returns.roll(-2, 1), returns, [1, 2, 3, 4], centred=True)
    assert [each.mean for each in found.alone] == pytest.approx([0, 0, 1, 0], abs=0.04)
    assert [each.mean for each in found.summed] == pytest.approx([0, 0, 3**-0.5, 4**-0.5], abs=0.04)
