"""A user's module as data, so that a run can save it and still hold no code.

What the module does to a batch of rows is recorded as a list of PyTorch's core operators, which only do arithmetic on
tensors. Playing that list back needs neither the module's class nor pickle.
"""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from stiefel_torch.errors import StiefelError

_ROWS = 4096  # a recording is for one size of batch
_GRAPH = "graph"
_NAMED = (torch.dtype, torch.layout, torch.memory_format)  # arguments that are known by a name in `torch`


def record(module: nn.Module, factors: int) -> dict[str, np.ndarray]:
    """A float32 module's weights, and its operators as the bytes of a JSON text. Empty if it cannot be recorded."""
    from torch._decomp import core_aten_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    rows, other_rows = torch.randn(2, _ROWS, factors, generator=torch.Generator().manual_seed(0)).unbind()
    try:
        with torch.no_grad():
            pure = torch.func.functionalize(lambda rows: module(rows.clone()))
            traced = make_fx(pure, dict(core_aten_decompositions().items()))(rows)
            traced.graph.eliminate_dead_code()
            steps = [[node.name, node.op, _name(node.target), node.args, node.kwargs] for node in traced.graph.nodes]
            arrays = {
                node.name: operator.attrgetter(node.target)(traced).detach().numpy()
                for node in traced.graph.find_nodes(op="get_attr")
            }
            arrays[_GRAPH] = np.frombuffer(json.dumps(steps, default=_as_json).encode(), np.uint8)
            is_faithful = torch.allclose(Recorded(arrays)(other_rows), module(other_rows), rtol=1e-4, atol=1e-4)
    except (RuntimeError, TypeError, StiefelError):  # as when it branches on its input's values
        return {}
    return arrays if is_faithful else {}


class Recorded(nn.Module):
    """Plays back what `record` gave, on the CPU: from (rows, factors) to (rows, outputs)."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self._steps = json.loads(arrays[_GRAPH].tobytes())
        self._weights = {name: torch.tensor(values) for name, values in arrays.items() if name != _GRAPH}

    def forward(self, rows: Tensor) -> Tensor:
        batches = pad(rows, (0, 0, 0, -len(rows) % _ROWS)).split(_ROWS)
        return torch.cat([self._play(batch) for batch in batches])[: len(rows)]

    def _play(self, rows: Tensor) -> Tensor:
        values: dict[str, Any] = {}
        for name, kind, target, arguments, keywords in self._steps:
            arguments = _from_json(arguments, values)
            if kind == "output":
                return arguments[0]
            if kind == "call_function":
                keywords = {key: _from_json(value, values) for key, value in keywords.items()}
                values[name] = _operator(target)(*arguments, **keywords)
            else:
                values[name] = rows if kind == "placeholder" else self._weights[name]
        raise StiefelError("the saved head has no output")


def _name(target: Any) -> str:
    return "getitem" if target is operator.getitem else str(target)


def _operator(name: str) -> Callable[..., Any]:
    """A core or pointwise operator, such as `aten.addmm.default`. Others may read files, so no other is run."""
    if name == "getitem":
        return operator.getitem
    library, _, overload = name.partition(".")
    try:
        function = operator.attrgetter(overload)(torch.ops.aten) if library == "aten" else None
    except AttributeError:
        function = None
    tags = set(function.tags) if isinstance(function, torch._ops.OpOverload) else set()
    if function is None or not (
        tags & {torch.Tag.core, torch.Tag.pointwise} or overload == "native_batch_norm.default"
    ):
        raise StiefelError(f"the saved head uses {name!r}, which is none of PyTorch's core operators")
    return function


def _as_json(argument: Any) -> dict[str, str]:
    if isinstance(argument, torch.fx.Node):
        return {"value": argument.name}
    if isinstance(argument, torch.device):
        return {"device": "cpu"}
    if isinstance(argument, _NAMED):
        return {"named": str(argument).removeprefix("torch.")}
    raise TypeError(argument)


def _from_json(argument: Any, values: Mapping[str, Any]) -> Any:
    match argument:
        case list():
            return [_from_json(item, values) for item in argument]
        case {"value": name}:
            return values[name]
        case {"device": _}:
            return torch.device("cpu")
        case {"named": name} if isinstance(named := vars(torch).get(name), _NAMED):
            return named
    return argument
