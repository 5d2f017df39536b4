"""The rival: a ridge on ranked features, tuned inside the labels that it may see."""

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import ranked
from stiefel_torch.methods.tables.moments import Moments, centred, rank_moments, total
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample

ALPHAS = np.logspace(-3, 2, 11)  # per training row
PAST_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)  # the whole history's weight, as a multiple of the guide rows'
_FOLDS = 12


def predict(problem: Problem, config: RankConfig) -> Prediction:
    parts = [rank_moments(sample, ranked) for sample in problem.history]
    weights, choice = _from_past(parts, problem.gap) if problem.guide is None else _guided(total(parts), problem.guide)
    return Prediction(ranked(problem.stocks) @ weights, choice)


def _from_past(parts: list[Moments], gap: int) -> tuple[np.ndarray, str]:
    """Cross-validate over blocks of periods, and take the largest alpha within a standard error of the best."""
    whole, cosines = total(parts), []
    for block in np.array_split(range(len(parts)), min(_FOLDS, len(parts))):
        left_out = parts[max(0, block[0] - gap) : block[-1] + gap + 1]
        if len(left_out) < len(parts):
            rest = whole - total(left_out)
            weights = rest.ridge_path(ALPHAS * rest.rows)
            for part in parts[block[0] : block[-1] + 1]:
                energy = (weights * (part.gram @ weights)).sum(0) * part.rows
                cosines.append(part.cross @ weights / np.sqrt(np.maximum(energy, 1e-300)))
    alpha = 1.0
    if cosines:
        behind = np.array(cosines)[:, [np.mean(cosines, axis=0).argmax()]] - cosines
        alpha = ALPHAS[behind.mean(0) <= behind.std(0) / np.sqrt(len(behind))].max()
    return whole.ridge(alpha * whole.rows), f"alpha {alpha:.3g} a row"


def _guided(past: Moments, guide: Sample) -> tuple[np.ndarray, str]:
    """Pool the guide rows with the history; the history's weight and alpha minimise the leave-one-out error."""
    inputs, rows = centred(guide.take(ranked)), len(guide.rows)
    own, fits = Moments.of(inputs, guide.ranks), []
    for weight in PAST_WEIGHTS:
        share = weight * rows / past.rows
        variances, axes = np.linalg.eigh(own.gram + share * past.gram)
        inverse, rotated = 1 / (variances[:, None] + ALPHAS * rows), inputs @ axes
        solutions = ((own.cross + share * past.cross) @ axes)[:, None] * inverse
        leverage = rotated**2 @ inverse + 1 / rows
        errors = (((guide.ranks[:, None] - rotated @ solutions) / (1 - leverage)) ** 2).mean(0)
        best = errors.argmin()
        fits.append((errors[best], axes @ solutions[:, best], f"alpha {ALPHAS[best]:.3g} a row, past {weight:g}"))
    return min(fits, key=lambda fit: fit[0])[1:]
