import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from stiefel_torch.portfolio.smoothing import IdealBook, best_half_life, follow


def aim_at(book, groups=None):
    book = np.asarray(book, np.float32)
    groups = np.ones((book.shape[1], 1)) if groups is None else groups
    return IdealBook(book, np.ones_like(book), np.ones(book.shape, bool), groups.astype(np.float32))


def weights(aim, half_life):
    return np.array([step.weights[0] for step in follow(aim, np.array([half_life]))])


def test_the_fastest_pace_holds_the_best_book_itself():
    assert_allclose(
        weights(aim_at([[7, 4, 1, 0], [0, 0, 1, 3]]), 0), [[0.8, 0.2, -0.4, -0.6], [-0.5, -0.5, 0, 1]], atol=1e-6
    )


def test_a_position_is_left_alone_inside_its_band():
    """The first aim is ±4/3 and ±2/3 mean positions, and the band reaches 0.8 from it."""
    held = weights(aim_at([[2, 1, -1, -2], [2, 1.2, -1.2, -2], [-6, 1, -1, 6]]), 0.5)
    assert_allclose(held, [[1, 0, 0, -1], [1, 0, 0, -1], [-1, 0, 0, 1]], atol=1e-6)


def test_each_group_is_neutral():
    groups = np.eye(3)[np.arange(12) % 3]
    held = weights(aim_at(np.random.default_rng(0).normal(size=(20, 12)) + groups[:, 0], groups), 2)
    assert_allclose(held @ groups, 0, atol=1e-6)
    assert_allclose(np.abs(held).sum(1), 2, rtol=1e-5)


def planted(persistence):
    """A noisy view of an expected return that fades by `persistence` a period, and the returns."""
    draw = np.random.default_rng(0)
    expected = lfilter([(1 - persistence**2) ** 0.5], [1, -persistence], draw.normal(size=(400, 100)), axis=0)
    return aim_at(expected + draw.normal(size=expected.shape)), 0.001 * expected + draw.normal(0, 0.02, expected.shape)


def test_higher_costs_give_lower_turnover():
    aim, earned = planted(0.8)
    paces = [best_half_life(aim, earned, bps / 1e4) for bps in (0, 5, 10, 20, 50)]
    turnover = [np.abs(np.diff(weights(aim, pace), axis=0)).sum() for pace in paces]
    assert (np.diff(turnover) < 0).all()
    assert turnover[0] > 3 * turnover[-1]


def test_a_lasting_signal_is_traded_more_slowly_than_a_fleeting_one():
    assert best_half_life(*planted(0.98), 1e-4) > 5 * best_half_life(*planted(0.0), 1e-4)
