"""The report's section on the filter and the factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from stiefel_torch.engine.model import unit
from stiefel_torch.report import charts
from stiefel_torch.validation.stability import refitted_columns
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import SavedRun


def model_section(run: SavedRun, held_out: Sequence[str]) -> dict[str, Any]:
    """The first horizon's filter beside each protocol's refits, and the columns of A that the data determine."""
    model, saved = (storage.unpack_arrays(run.read(name)) for name in (storage.MODEL, storage.REFITS))
    a, beta = model["A"], model["beta"]
    refits = {name: saved[name] for name in held_out}
    weights = _unit(a @ beta[:, 0])
    filters = {name: _beside_refits(weights, _unit(each[:, 0])) for name, each in refits.items()}
    learnt, factors = np.flatnonzero(model["determined"]), []
    if beta.shape[1] > 1:
        columns = refitted_columns(a, refits[held_out[0]]) if held_out else None
        for column in learnt:
            own = {"beta": beta[column].tolist(), "share": (beta[column] ** 2).sum() / (beta**2).sum()}
            factors.append(own | _beside_refits(a[:, column], None if columns is None else columns[:, column]))
    return {"filters": filters or {"": _beside_refits(weights, None)}, "learnt": len(learnt), "factors": factors}


def _beside_refits(weights: np.ndarray, refits: np.ndarray | None) -> dict[str, Any]:
    cosines = None if refits is None else refits @ weights
    return {
        "chart": charts.lag_weights(weights, refits),
        "agreement": None if cosines is None else {"median": np.median(cosines), "lowest": cosines.min()},
    }


def _unit(values: np.ndarray) -> np.ndarray:
    return unit(torch.tensor(values)).numpy()
