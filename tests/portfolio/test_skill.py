import numpy as np
import pytest
from numpy.testing import assert_allclose

from stiefel_torch.portfolio.skill import skill_so_far


def planted(gains, rows=2000, stocks=200):
    """Scores, and moves in which a score of one earns `gains` in the rows from the one that it aims at."""
    scores, moves = np.random.default_rng(0).normal(size=(2, rows, stocks))
    for lag, gain in enumerate(gains, start=1):
        moves[lag:] += gain * scores[:-lag]
    return scores, moves


@pytest.mark.parametrize("gains", [[0.1], [0.05] * 4])
def test_the_size_and_the_duration_are_recovered(gains):
    lasting = sum(gain * 0.95**lag for lag, gain in enumerate(gains))
    size, periods = skill_so_far(*planted(gains), delay=1)[-1]
    assert size == pytest.approx(0.4 * lasting, rel=0.1)
    assert periods == pytest.approx(lasting / gains[0], rel=0.1)


@pytest.mark.parametrize(("gains", "delay"), [([], 1), ([-0.1], 1), ([0.1], 2)])
def test_noise_a_wrong_sign_and_a_gain_that_is_over_are_worth_nearly_nothing(gains, delay):
    assert 0 <= skill_so_far(*planted(gains), delay)[-1, 0] < 0.004


def test_a_row_reads_only_earlier_ones():
    scores, moves = planted([0.1], rows=200)
    assert_allclose(skill_so_far(scores[:100], moves[:100], 1), skill_so_far(scores, moves, 1)[:101])
