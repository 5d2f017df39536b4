"""Where the arithmetic runs, and how much of it to do at a time."""

import torch

from stiefel_torch.errors import StiefelError

CUDA_FROM = 1_000_000  # values in a step; an estimate of where a GPU's launch overhead starts to pay


def choose_device(name: str, values: int) -> torch.device:
    """The device for the setting `name`, given how many values one step works on.

    The number of steps or draws plays no part: each is launched by itself, so many small ones never fill a GPU.
    """
    if name == "auto":
        name = "cuda" if values >= CUDA_FROM and torch.cuda.is_available() else "cpu"
    elif name == "cuda" and not torch.cuda.is_available():
        raise StiefelError("device is 'cuda', but PyTorch finds no GPU here; use 'cpu' or 'auto'")
    return torch.device(name)


def device_to_predict(name: str, values: int) -> torch.device:
    """The same, but a model that was fitted on a GPU also predicts where there is none."""
    return choose_device("cpu" if name == "cuda" and not torch.cuda.is_available() else name, values)


def working_set(device: torch.device) -> int:
    """How many values one operation should take: about a CPU's cache, or enough to fill a GPU."""
    return 2**26 if device.type == "cuda" else 2**19
