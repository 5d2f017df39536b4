"""The arithmetic across stocks, against SciPy and pandas, on arrays and on tensors."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata, zscore

from stiefel_torch.maths import cross_section
from tests import dense

both_libraries = pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
AWKWARD = [
    0.0,
    -0.0,
    5e-324,
    -5e-324,
    0.3,
    0.1 + 0.2,
    -0.3,
    -0.1 - 0.2,
    1.0,
    1 + 2**-50,
    1e300,
    -np.inf,
    np.inf,
    np.nan,
]


@both_libraries
@given(row=st.lists(st.sampled_from(AWKWARD) | st.floats(-1, 1), min_size=2, max_size=40))
def test_ranks_are_scipys_even_where_values_differ_in_their_last_bits(convert, row):
    values = np.array([row, row[::-1]])
    expected = rankdata(values, axis=1, nan_policy="omit") - (np.count_nonzero(~np.isnan(row)) + 1) / 2
    np.testing.assert_array_equal(cross_section.centred_rank(convert(values)), np.nan_to_num(expected))


@both_libraries
@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_z_scores_are_scipys(convert, missing):
    values = 5 + dense.noise(6, 30, missing=missing).numpy()
    expected = np.nan_to_num(zscore(values, axis=1, nan_policy="omit"))
    np.testing.assert_allclose(cross_section.z_score(convert(values)), expected, atol=1e-9)


@both_libraries
def test_stocks_that_are_all_alike_leave_no_rounding_error_to_bet_on(convert):
    assert not cross_section.z_score(convert(np.full((3, 7), 0.1))).any()


@both_libraries
def test_neutralising_leaves_the_residuals_of_a_regression(convert):
    values, betas = dense.noise(4, 20, missing=0.1).numpy(), dense.noise(4, 20, seed=1).numpy()
    groups = np.arange(20) % 3
    residuals = np.asarray(cross_section.neutralise(convert(values), convert(betas), groups))
    for date, known in enumerate(~np.isnan(values)):
        design = np.c_[pd.get_dummies(groups), betas[date]].astype(float)[known]
        expected = values[date, known] - design @ np.linalg.lstsq(design, values[date, known])[0]
        np.testing.assert_allclose(residuals[date, known], expected, atol=1e-12)
        assert np.isnan(residuals[date, ~known]).all()
