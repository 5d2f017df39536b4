"""The pretended GPU refuses what CUDA refuses, and allows what CUDA allows."""

import copy

import numpy as np
import pytest
import torch

from tests.gpu.pretended import DeviceError, pretended_gpu


def gradient(x):
    x.requires_grad_().sum().backward()
    return x.grad


FAULTS = {
    "a constant made on the CPU": lambda x: x @ torch.eye(3),
    "a view of a result, to NumPy": lambda x: (x + 1)[0].numpy(),
    "NumPy's own conversion": np.asarray,
    "a CPU generator": lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    "a GPU generator on the CPU": lambda x: torch.randperm(3, generator=torch.Generator(x.device)),
    "a module left behind": lambda x: torch.nn.Linear(3, 1)(x),
    "a GPU mask on a CPU tensor": lambda x: torch.ones(3, 3)[x > 0],
    "a list of both": lambda x: torch.cat([x, x.cpu()]),
    "CPU values put by index": lambda x: x.__setitem__(torch.tensor([0]), torch.ones(1, 3)),
    "a gradient": lambda x: gradient(x) + torch.ones(3),
    "a deep copy": lambda x: copy.deepcopy(x).numpy(),
    "a global seed": lambda x: torch.manual_seed(0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault):
    with pretended_gpu(), pytest.raises(DeviceError):
        FAULTS[fault](torch.ones(3, 3).to("cuda"))


def test_correct_code_runs_and_only_its_reads_are_waits():
    with pretended_gpu() as gpu:
        source = torch.ones(4, 3)
        x, model = torch.as_tensor(source, device="cuda"), torch.nn.Linear(3, 1).to("cuda")
        optimizer = torch.optim.Adam(model.parameters())
        x[0] = torch.zeros(3)
        loss = model(x[torch.tensor([0, 1])] * torch.tensor(2.0)).square().mean()
        loss.backward()
        optimizer.step()
        assert (x.device.type, source.device.type, model.weight.grad.is_cuda) == ("cuda", "cpu", True)
        assert gpu.waits.total() == 0
        assert (x.cpu().numpy().sum(), source.sum().item()) == (9, 12)
        assert loss.item() >= 0
        assert len(x[x > 0]) == 9
    assert gpu.waits.total() == 3
