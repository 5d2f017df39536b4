import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from stiefel_torch.maths.cross_section import centred_rank, places
from stiefel_torch.methods.tables.metrics import final_scores, ndcg, spearman


def plain_ndcg(scores, returns):
    def gain(ranks):
        cut, last = np.percentile(ranks, 20), max(ranks)
        return sum(value * last / (last + rank) for rank, value in zip(ranks, returns, strict=True) if rank <= cut)

    predicted = pd.Series(scores).rank(ascending=False, method="first")
    return gain(predicted.tolist()) / gain(pd.Series(returns).rank(ascending=False).tolist())


def test_the_highest_score_is_first_and_ties_go_in_row_order():
    assert places(np.array([0.0, 2.0, 0.0, 3.0])).tolist() == [3, 2, 4, 1]


def test_ndcg_by_hand():
    returns = np.array([3.0, 2, 1, 0, 0, 0, -1, -1, -2, -3])
    best = 3 * 10 / 11 + 2 * 10 / 12
    assert ndcg(np.arange(1, 11), returns) == pytest.approx(1)
    assert ndcg(np.array([2, 3, 1, *range(4, 11)]), returns) == pytest.approx((1 * 10 / 11 + 3 * 10 / 12) / best)
    assert ndcg(np.arange(10, 0, -1), returns) == pytest.approx((-3 * 10 / 11 - 2 * 10 / 12) / best)


@given(st.integers(5, 80), st.integers(0, 999))
def test_both_metrics_match_references_with_ties(stocks, seed):
    random = np.random.default_rng(seed)
    returns, scores = random.standard_normal(stocks).round(1), random.standard_normal((stocks, 3)).round(1)
    returns[0] = 9
    ranks = places(scores.T)
    expected = [spearmanr(-order, returns)[0] for order in ranks]
    assert spearman(ranks, centred_rank(returns)) == pytest.approx(expected, abs=1e-12)
    assert ndcg(ranks, returns) == pytest.approx([plain_ndcg(each, returns) for each in scores.T], abs=1e-12)


def test_the_final_score_is_the_mean_of_four_ranks():
    scores = pd.DataFrame(
        {
            "method": list("aaabbb"),
            "period": ["p9", "p10", "p11"] * 2,
            "spearman": [0.5, 0.1, 0.0, 0.2, 0.2, 0.9],
            "ndcg": [0.3, 0.3, 0.4, 0.1, 0.1, 0.1],
        }
    )
    assert final_scores(scores).to_dict() == {"a": 1.25, "b": 1.75}
