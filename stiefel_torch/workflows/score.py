"""`stiefel score`: a submission under the challenge's rule."""

import math
from pathlib import Path

import numpy as np
import torch

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.reader import read_panel
from stiefel_torch.data.submission import DEPTH, TOLERANCE, orthonormality_error, read_submission, restacked
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.lags import apply_filter
from stiefel_torch.validation.panels.scoring import Scorer


def score_submission(path: Path, data: Path, settings: DataSettings) -> tuple[float, list[str]]:
    """The official score, and the reasons for it."""
    a, beta = read_submission(path)
    panel = read_panel(data, settings, ["returns"])
    returns = PanelInputs(panel).returns.nan_to_num()
    days, stocks = returns.shape
    if days <= DEPTH:
        raise StiefelError(f"too few days: {data} has {days}, and the first {DEPTH} are only lags")
    scorer = Scorer(panel, range(DEPTH, days), ModelSettings(goal="in_sample", depth=DEPTH), treatments=[AS_READ])

    def cosine(a: np.ndarray) -> float:
        weights = a @ (beta / np.abs(beta).max()) if beta.any() else np.zeros(DEPTH)
        predicted = apply_filter(returns, torch.from_numpy(weights))[:-1]
        if math.isnan(score := scorer.mean_cosine(predicted.numpy())):
            raise StiefelError(f"nothing to score: no day of {data} has two stocks with enough history and a return")
        return score

    error = orthonormality_error(a)
    if error <= TOLERANCE:
        reasons = [
            f"A is {error:.1e} from orthonormal, within the limit of {TOLERANCE:.0e}.",
            f"This is the mean cosine over {days - DEPTH} days of {stocks} stocks. "
            "If the submission was fitted on this file, nothing is held out.",
        ]
        return cosine(a), reasons if beta.any() else ["beta is zero, so nothing is predicted and no cosine is defined."]
    reasons = [f"A is {error:.1e} from orthonormal. Past {TOLERANCE:.0e}, the challenge scores -1."]
    if orthonormality_error(restacked(a)) <= TOLERANCE:
        reasons.append(
            "The file stacks A column by column, as the challenge's text says, but the organisers' code reads it "
            f"row by row. Written with A.ravel(), it would score {cosine(restacked(a)):.10f}."
        )
    return -1.0, reasons
