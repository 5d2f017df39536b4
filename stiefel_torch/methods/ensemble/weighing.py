"""How much of a score comes from a network, and how much from a linear head. Bars and tables both ask here."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from stiefel_torch.maths.cross_section import cosine, demean
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.objective import Candidate

# A network needs a long history. These were chosen on four tables, and on the training years of six panels of bars.
EVEN_ODDS_AT = 64  # periods; each doubling of them counts as one standard error in the network's favour
_MOST_HEAD_START = 1.0  # standard errors
_LEAST_SHARE = 0.05  # a head with less is not worth its time
_FEWEST_SPANS = 12


def network_share(network: Candidate, linear: Candidate, examples: Examples, loss_is_cosine: bool) -> float:
    """The probability that the network is the better head, by its lead in cosine on the blocks that were held out."""
    by_period = (held_out_cosines(network.held_out, examples) - held_out_cosines(linear.held_out, examples)).mean(1)
    lead = linear.loss - network.loss if loss_is_cosine else float(by_period.mean())
    error = standard_error(by_period, examples)
    head_start = min(math.log2(len(examples.inputs) / EVEN_ODDS_AT), _MOST_HEAD_START)
    share = NormalDist().cdf(lead / error + head_start) if error > 0 else 0.0
    return float(round(share)) if min(share, 1 - share) < _LEAST_SHARE else share


def standard_error(by_period: Tensor, examples: Examples) -> float:
    """That of the mean, from spans of periods that are long enough for their targets hardly to overlap."""
    spans = by_period.tensor_split(min(max(len(examples.inputs) // (examples.gap + 1), _FEWEST_SPANS), len(by_period)))
    means = torch.stack([span.mean() for span in spans])
    return float(means.std()) / math.sqrt(len(means)) if len(means) > 1 else math.inf


def held_out_cosines(scores: Tensor, examples: Examples) -> Tensor:
    """(periods, outputs), for `scores` of the judged periods on the CPU."""
    targets, mask = examples.judged_targets()
    return cosine(demean(scores, mask.cpu()), targets.cpu())
