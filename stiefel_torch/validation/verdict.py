"""What may be said of a method's scores: short answers, and their grounds in words."""

from collections.abc import Iterable, Mapping, Sequence

from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.readings import NO, NOT_SHOWN, NOT_TESTED, YES
from stiefel_torch.validation.significance import LEVEL, Estimate
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS

QUESTIONS = {"forecasts": LATER_DATES, "transfers": OTHER_STOCKS}
METRIC_TITLES = {
    "cosine": "mean cosine",
    "ic": "IC",
    "rank_ic": "rank IC",
    "factor_return": "factor return",
    "spearman": "mean Spearman",
    "ndcg": "NDCG",
}
_WHY_IT_MATTERS = {
    "ic": "its IC, which earns nothing from the market's direction, is not",
    "factor_return": "its factor return, which counts large moves in full, is not",
}


def answers(
    protocols: Mapping[str, ProtocolScores], model: str, metrics: Sequence[str], pays: str, picked_from: int = 1
) -> dict[str, str]:
    """`forecasts`, `transfers` and `pays`. The model was picked by these scores from `picked_from` methods."""
    by_question = {
        question: answer(protocols[name], model, metrics, picked_from) if name in protocols else NOT_TESTED
        for question, name in QUESTIONS.items()
    }
    return by_question | {"pays": pays}


def answer(protocol: ProtocolScores, model: str, metrics: Sequence[str], picked_from: int = 1) -> str:
    """The answer of the first of `metrics`, under every treatment. A `yes` must hold for the others too."""
    first, *others = (sign_answer(protocol.each_way(model, metric).values(), picked_from) for metric in metrics)
    return NOT_SHOWN if first == YES and any(other != YES for other in others) else first


def sign_answer(estimates: Iterable[Estimate], picked_from: int = 1) -> str:
    """`yes` if all the estimates lie above zero, and `no` if all lie below.

    For the best of several methods, a `yes` needs a p-value that many times smaller (Bonferroni's correction).
    """
    known = [(score.mean, 1.0 if score.p is None else score.p) for score in estimates if score.mean is not None]
    if not known:
        return NOT_TESTED
    if all(mean > 0 and p < LEVEL / picked_from for mean, p in known):
        return YES
    return NO if all(mean < 0 and p < LEVEL for mean, p in known) else NOT_SHOWN


def rivals(protocol: ProtocolScores, model: str, metric: str) -> dict[str, str]:
    """For each other method, whether `model` beats it: `yes`, `no` or `not shown`."""
    others = [method for method in protocol.scores if method != model]
    return {method: sign_answer(protocol.each_way(method, f"{metric}_edge").values()) for method in others}


def verdict(protocol: ProtocolScores, model: str, metrics: Sequence[str], picked_from: int = 1) -> str:
    """In words: whether the model's first metric differs from zero, and from each of the other methods'."""
    metric = metrics[0]
    treatment, score = protocol.leading(model, metric)
    if score.mean is None:
        return f"On {protocol.title}, no period could be scored."
    subject = model if picked_from > 1 else "the model"
    standing = _against_zero(protocol, model, metrics, picked_from)
    sentences = [
        f"On {protocol.title}, {subject}'s {METRIC_TITLES[metric]} of {score.mean:.4f} is {standing}.",
        _other_treatments(protocol.each_way(model, metric), treatment),
        _against_rivals(rivals(protocol, model, metric), is_positive=score.mean > 0),
    ]
    return " ".join(filter(None, sentences))


def _against_zero(protocol: ProtocolScores, model: str, metrics: Sequence[str], picked_from: int) -> str:
    signs = {metric: sign_answer(protocol.each_way(model, metric).values(), picked_from) for metric in metrics}
    if signs[metrics[0]] == NO:
        return "below zero"
    if signs[metrics[0]] == YES:
        failed = [metric for metric in metrics if signs[metric] != YES]
        return f"above zero, but {_WHY_IT_MATTERS[failed[0]]}" if failed else "above zero"
    if picked_from > 1:
        return f"not distinguishable from zero, allowing for its being the best of {picked_from}"
    if protocol.leading(model, metrics[0])[1].distinguishable:
        return "not on one side of zero both with and without the doubtful values"
    return "not distinguishable from zero"


def _other_treatments(ways: Mapping[str, Estimate], leading: str) -> str:
    shown = {treatment: f"{score.mean:.4f}" for treatment, score in ways.items() if score.mean is not None}
    names = {value: treatment for treatment, value in shown.items()}  # of two that agree, the later says more
    others = [f"{value} {treatment}" for value, treatment in names.items() if value != shown[leading]]
    return f"That is {leading}; it is {' and '.join(others)}." if others else ""


def _against_rivals(beaten: Mapping[str, str], is_positive: bool) -> str:
    ahead = "better than" if is_positive else "less far below zero than"
    comparisons = []
    for side, words in {YES: ahead, NOT_SHOWN: "not distinguishable from", NO: "worse than"}.items():
        if methods := [method for method in beaten if beaten[method] == side]:
            comparisons.append(f"{words} {', '.join(methods)}")
    return f"It is {'; '.join(comparisons)}." if comparisons else ""
