"""A second device that exists only in the bookkeeping, so that the CUDA path can be checked without a GPU.

Tensors sent to "cuda" stay in ordinary memory, and their storage is marked. Whatever CUDA would refuse raises
`DeviceError`, and each time that the host would wait for a result is counted. It cannot see missing kernels, their
rounding or their memory, nor what happens inside a backward pass.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda", 0)
FREE_MEMORY = 8 * 2**30
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
CHECKED_ON_HOST = {f"linalg_{name}" for name in ("cholesky", "solve", "inv", "pinv", "eigh", "eigvalsh", "svd")}
TAKE_BOTH_DEVICES = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type", "data"}
MOVES = {"to", "cuda", "cpu", "type_as"}


class DeviceError(BaseException):
    """What CUDA would refuse. It is no `Exception`, so that no handler in the code under test can swallow it."""


class Generator(torch.Generator):
    """A CPU generator that remembers which device it was asked for."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = is_cuda(device)
        return generator

    def __init__(self, device="cpu"):
        pass


def is_cuda(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [each for part in value for each in tensors_in(part)] if isinstance(value, list | tuple) else []


class PretendedGPU(TorchFunctionMode):
    """`operations` counts what ran on the device, and `waits` the host's waits by the line that caused them."""

    def __init__(self):
        super().__init__()
        self.operations, self.waits = 0, Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__self__.__name__ if function.__name__ in ("__get__", "__set__") else function.__name__
        inputs = tensors_in([args, list(kwargs.values())])
        marked = any(map(on_gpu, inputs))
        if marked and name in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        if name == "_parse_to":  # how Module.to reads its arguments
            device, *rest = function(*args, **kwargs)
            return CUDA if marked else device, *rest
        if name in MOVES:
            return self._move(name, args[0], args[1:], kwargs)
        to_gpu = marked
        if kwargs.get("device") is not None:
            to_gpu, kwargs["device"] = is_cuda(kwargs["device"]), "cpu"
        if kwargs.get("generator") is not None and getattr(kwargs["generator"], "on_gpu", False) != to_gpu:
            raise DeviceError(f"{name}: the generator is on another device")
        if marked:
            self._check(name, args, inputs)
        result = function(*args, **kwargs)
        if name in ("as_tensor", "asarray") and to_gpu != marked:
            result = result.clone()
        return self._mark(result, inputs) if to_gpu else result

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise DeviceError("a tensor on the GPU cannot become a NumPy array")
        if name in ("__getitem__", "__setitem__"):
            indices = tensors_in(args[1])
            if not on_gpu(args[0]) and any(on_gpu(index) and index.dim() for index in indices):
                raise DeviceError("a tensor on the CPU cannot be indexed from the GPU")
            if any(index.dtype == torch.bool for index in indices) and (len(args) == 2 or tensors_in(args[2])):
                self._wait()
            inputs = tensors_in([args[0], args[2:]]) if indices else []  # assigning to a slice is a copy
        elif name in READS | SIZED_BY_VALUES | CHECKED_ON_HOST or (name == "copy_" and not on_gpu(args[0])):
            self._wait()
        on_cpu = [each for each in inputs if not on_gpu(each) and each.dim()]  # a scalar goes anywhere
        if on_cpu and any(map(on_gpu, inputs)) and name not in TAKE_BOTH_DEVICES:
            raise DeviceError(f"{name}: expected all tensors on the same device")

    def _move(self, name, tensor, args, kwargs):
        to_gpu = {"cuda": True, "cpu": False}.get(name, on_gpu(tensor))
        dtype = kwargs.get("dtype", tensor.dtype)
        for target in (*args, kwargs.get("device")):
            if isinstance(target, Tensor):
                to_gpu, dtype = on_gpu(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_gpu = is_cuda(target)
        if on_gpu(tensor) and not to_gpu:
            self._wait()
        result = tensor.to(dtype or tensor.dtype, copy=kwargs.get("copy", False) or to_gpu != on_gpu(tensor))
        return self._mark(result, []) if to_gpu else result

    def _mark(self, result, inputs):
        for tensor in tensors_in(result):
            self.operations += 1
            if all(tensor.untyped_storage() is not each.untyped_storage() for each in inputs):
                tensor.untyped_storage().on_gpu = True
        return result

    def _wait(self):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__ or frame.f_globals["__name__"].startswith("torch."):
            frame = frame.f_back
        self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1


def _reseeded(*_):
    raise DeviceError("the user's CUDA generators were reseeded")


@contextmanager
def pretended_gpu():
    """Make PyTorch seem to have a GPU, on this thread."""
    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        # A build for CUDA would go on to ask the driver.
        mock.patch("torch.accelerator.current_accelerator", return_value=None),
        mock.patch("torch.backends.cudnn.is_acceptable", return_value=False),
        mock.patch("torch.cuda.manual_seed_all", _reseeded),
        mock.patch("torch.cuda.device_count", return_value=2),
        mock.patch("torch.cuda.mem_get_info", return_value=(FREE_MEMORY, FREE_MEMORY)),
        # The pretended card has no generator of its own, and draws from the CPU's.
        mock.patch.multiple(
            "torch.cuda", **dict.fromkeys(("device", "manual_seed", "get_rng_state", "set_rng_state"), mock.DEFAULT)
        ),
        mock.patch("torch.Generator", Generator),
        PretendedGPU() as gpu,
    ):
        yield gpu
