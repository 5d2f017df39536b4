"""Where the arithmetic runs, and how much of it to do at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from stiefel_torch.errors import StiefelError

CUDA_FROM = 1_000_000  # values in a step; an estimate of where a GPU's launch overhead starts to pay
BYTES_FOR_BARS = 750  # for each stock and date: a model of channels needs about 11 GB for 3,000 x 5,000 bars
_BYTES_FOR_A_VALUE = 64  # with its gradients, its transforms and their copies


def choose_device(name: str, values: int, bytes_each: int = _BYTES_FOR_A_VALUE) -> torch.device:
    """The device for the setting `name`, given how many values one step works on, and the memory that each needs.

    The number of steps or draws plays no part: each is launched by itself, so many small ones never fill a GPU.
    """
    if name == "auto":
        is_worth_it = values >= CUDA_FROM and torch.cuda.is_available()
        return torch.device("cuda" if is_worth_it and values * bytes_each < _free_memory() else "cpu")
    if not _is_present(name):
        found = f"only {torch.cuda.device_count()}, counted from 0" if torch.cuda.is_available() else "no GPU here"
        raise StiefelError(f"device is {name!r}, but PyTorch finds {found}; use 'cpu' or 'auto'")
    return torch.device(name)


def device_to_predict(name: str, values: int, bytes_each: int = _BYTES_FOR_A_VALUE) -> torch.device:
    """The same, but a model that was fitted on a GPU also predicts where there is none."""
    return choose_device(name if name == "auto" or _is_present(name) else "cpu", values, bytes_each)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, and put them back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def working_set(device: torch.device) -> int:
    """How many values one operation should take: about a CPU's cache, or enough to fill a GPU."""
    return 2**26 if device.type == "cuda" else 2**19


def _is_present(name: str) -> bool:
    _, _, number = name.partition(":")
    return name == "cpu" or (torch.cuda.is_available() and (not number or int(number) < torch.cuda.device_count()))


def _free_memory() -> int:
    """What the card has free, and what PyTorch holds there but is not using."""
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
