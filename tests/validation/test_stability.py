import numpy as np
from numpy.testing import assert_allclose

from stiefel_torch.validation.views.learnt import refitted_columns


def test_columns_are_paired_in_order_and_signed_to_agree():
    a = -np.eye(4, 2)
    same, turned, rank_one = np.zeros((3, 2, 4))
    same[0, 0], same[1, 1] = 2, 1
    turned[0, 0], turned[1, 1:3] = 2, (0.6, 0.8)
    rank_one[:, 0] = 1
    columns = refitted_columns(a, np.stack([same, turned, rank_one]))
    assert_allclose((columns * a.T).sum(-1), [[1, 1], [1, 0.6], [1, 0]], atol=1e-12)
    assert not columns[2, 1].any()
