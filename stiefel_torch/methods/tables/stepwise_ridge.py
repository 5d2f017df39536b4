"""Section IV of the paper (Lance Rane): a ridge on features chosen stepwise."""

from collections.abc import Sequence

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import centred_ranks, months_and_averages
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.moments import Moments
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, mean_spearman, stacked
from stiefel_torch.methods.tables.search import toggle_search

ALPHA, POWER = 850.0, 2


def predict(problem: Problem, config: RankConfig) -> Prediction:
    chosen = choose_features(*problem.selection(config.windows.validation))
    scores = months_and_averages(problem.stocks)[:, chosen] @ _weights(_moments(problem.history), chosen)
    return Prediction(scores, f"{chosen.sum()} of {len(chosen)} features")


def time_weighted_ranks(samples: Sequence[Sample]) -> np.ndarray:
    """Normalised returns times (the period's number)², ranked across all the periods and centred."""
    return centred_ranks(np.concatenate([each.normalised * number**POWER for number, each in enumerate(samples, 1)]))


def choose_features(fit: Sequence[Sample], checks: Sequence[Sample]) -> np.ndarray:
    """Add or remove one feature at a time, the most correlated first, while the Spearman on `checks` rises."""
    moments, inputs = _moments(fit), [check.take(months_and_averages).astype(float) for check in checks]
    sums = sum(_sums(sample)[1] for sample in fit)
    spread = np.sqrt(np.maximum(moments.gram.diagonal() - sums**2 / moments.rows, 1e-12))

    def score(chosen: np.ndarray) -> float:
        weights = _weights(moments, chosen)
        return float(mean_spearman(checks, [each[:, chosen] @ weights for each in inputs]))

    order = np.argsort(-np.abs(moments.cross) / spread, kind="stable")
    return toggle_search(np.zeros(len(order), bool), order, score)


def _weights(moments: Moments, chosen: np.ndarray) -> np.ndarray:
    return Moments(moments.gram[np.ix_(chosen, chosen)], moments.cross[chosen], moments.rows).ridge(ALPHA)


def _moments(samples: Sequence[Sample]) -> Moments:
    """Not centred, since the model has no intercept."""
    target = time_weighted_ranks(samples)
    gram = np.sum([_sums(sample)[0] for sample in samples], axis=0)
    return Moments(gram, target @ stacked(samples, months_and_averages), len(target))


@remembered
def _sums(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    inputs = sample.take(months_and_averages).astype(float)
    return inputs.T @ inputs, inputs.sum(0)
