import numpy as np
import pytest

from stiefel_torch import StiefelFactors, simulate_market
from stiefel_torch.engine import blocks


@pytest.mark.parametrize("goal", ["in_sample", "transfer", "forecast"])
def test_the_size_of_a_block_changes_no_fit_or_score(goal, monkeypatch):
    returns = simulate_market(23, 200)
    returns.iloc[:60, :3] = np.nan
    whole = StiefelFactors(goal, depth=12, dtype="float64").fit(returns)
    score = whole.score(returns)
    monkeypatch.setattr(blocks, "working_set", lambda device: 1000)
    parts = StiefelFactors(goal, depth=12, dtype="float64").fit(returns)
    np.testing.assert_allclose(parts.A_ @ parts.beta_, whole.A_ @ whole.beta_, atol=1e-10)
    assert parts.score(returns) == pytest.approx(score, abs=1e-10)
