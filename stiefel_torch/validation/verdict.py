"""What may be said of a method's scores: short answers, and their grounds in words."""

from collections.abc import Iterable, Mapping, Sequence

from stiefel_torch.validation.result import NO, NOT_SHOWN, NOT_TESTED, YES, Evidence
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


def sign_answer(estimates: Iterable[Estimate], picked_from: int = 1) -> str:
    """`yes` if all the estimates lie above zero, and `no` if all lie below.

    For the best of several methods, a `yes` needs a p-value that many times smaller (Bonferroni's correction).
    """
    known = [(each.mean, 1.0 if each.p is None else each.p) for each in estimates if each.mean is not None]
    if not known:
        return NOT_TESTED
    if all(mean > 0 and p < LEVEL / picked_from for mean, p in known):
        return YES
    return NO if all(mean < 0 and p < LEVEL for mean, p in known) else NOT_SHOWN


def answer(evidence: Evidence | None, model: str, metrics: Sequence[str], picked_from: int = 1) -> str:
    """The answer of the first of `metrics`, under every treatment. A `yes` must hold for the others too."""
    if evidence is None:
        return NOT_TESTED
    first, *others = (sign_answer(evidence.each_way(model, metric).values(), picked_from) for metric in metrics)
    return NOT_SHOWN if first == YES and any(other != YES for other in others) else first


def answers(
    protocols: Mapping[str, Evidence], model: str, metrics: Sequence[str], pays: str, picked_from: int = 1
) -> dict[str, str]:
    """`forecasts`, `transfers` and `pays`."""
    found = {key: answer(protocols.get(name), model, metrics, picked_from) for key, name in QUESTIONS.items()}
    return found | {"pays": pays}


def rivals(evidence: Evidence, model: str, metric: str) -> dict[str, str]:
    """For each other method, whether `model` beats it: `yes`, `no` or `not shown`."""
    others = [method for method in evidence.scores if method != model]
    return {method: sign_answer(evidence.each_way(method, f"{metric}_edge").values()) for method in others}


def verdict(evidence: Evidence, model: str, metrics: Sequence[str], picked_from: int = 1) -> str:
    """In words: whether the model's first metric differs from zero, and from each of the other methods'."""
    metric = metrics[0]
    treatment, score = evidence.leading(model, metric)
    if score.mean is None:
        return f"On {evidence.title}, no period could be scored."
    signs = {each: sign_answer(evidence.each_way(model, each).values(), picked_from) for each in metrics}
    standing = {YES: "above zero", NO: "below zero"}.get(signs[metric], "not distinguishable from zero")
    if signs[metric] == NOT_SHOWN and score.distinguishable and picked_from == 1:
        standing = "not on one side of zero both with and without the doubtful values"
    if picked_from > 1 and signs[metric] == NOT_SHOWN:
        standing += f", allowing for its being the best of {picked_from}"
    if signs[metric] == YES and (failed := [each for each in metrics if signs[each] != YES]):
        standing += f", but {_WHY_IT_MATTERS.get(failed[0], f'its {METRIC_TITLES[failed[0]]} is not')}"
    subject = model if picked_from > 1 else "the model"
    sentences = [f"On {evidence.title}, {subject}'s {METRIC_TITLES[metric]} of {score.mean:.4f} is {standing}."]

    ways = {
        name: f"{each.mean:.4f}" for name, each in evidence.each_way(model, metric).items() if each.mean is not None
    }
    names = {value: name for name, value in ways.items()}  # of two that agree, the later says more
    if others := [f"{value} {name}" for value, name in names.items() if value != ways[treatment]]:
        sentences.append(f"That is {treatment}; it is {' and '.join(others)}.")

    beaten = rivals(evidence, model, metric)
    ahead = "better than" if score.mean > 0 else "less far below zero than"
    sides = {YES: ahead, NOT_SHOWN: "not distinguishable from", NO: "worse than"}
    groups = {words: [method for method in beaten if beaten[method] == side] for side, words in sides.items()}
    if comparisons := "; ".join(f"{words} {', '.join(methods)}" for words, methods in groups.items() if methods):
        sentences.append(f"It is {comparisons}.")
    return " ".join(sentences)
