"""Whether refits find the same columns of A."""

import numpy as np
import torch

from stiefel_torch.engine.canonical import canonical_form


def refitted_columns(a: np.ndarray, refits: np.ndarray) -> np.ndarray:
    """Each refit's own version of the columns of `a` (depth, factors), as (splits, factors, depth).

    `refits` holds filters (splits, horizons, depth). Columns are paired by their order of contribution, and signed to
    agree with `a`. One that a refit does not determine is zero.
    """
    forms = [canonical_form(torch.tensor(filters), a.shape[1]) for filters in refits]
    columns = np.stack([(form.a * form.determined).T.numpy() for form in forms])
    return columns * np.where((columns * a.T).sum(-1, keepdims=True) < 0, -1, 1)
