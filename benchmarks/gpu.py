"""The CUDA tests, and every timing beside the CPU's, in under ten minutes: python benchmarks/gpu.py [FILE]

The figures go to FILE, by default gpu.md, as each is made. Timings come first, from the smallest to the largest, so
that the size at which the GPU starts to pay can be read off for `CUDA_FROM` in engine/device.py.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from stiefel_torch import StiefelFactors, StiefelRanker, backtest, simulate_bars, simulate_market
from stiefel_torch.data.ranking_simulated import simulated_table

SIZES = (50, 754), (300, 2500), (1000, 2500), (3000, 5000)
SECONDS_FOR_TIMINGS, SECONDS_IN_ALL = 300, 570
TESTS = Path(__file__).resolve().parents[1] / "tests/gpu"

Work = Callable[[str], object]  # takes the device's name


def fitted(data: object, settings: dict, device: str) -> StiefelFactors:
    return StiefelFactors(device=device, **settings).fit(data)


def predicted(model: StiefelFactors, bars: object, device: str) -> object:
    model.method_.settings = model.settings_.model_copy(update={"device": device})
    return model.predict(bars)


def cases() -> Iterator[tuple[str, Work]]:
    table = simulated_table(40, 900, 16).dropna(subset="Norm_Ret_F6M")
    rows = table.filter(like="X"), table["Norm_Ret_F6M"], table["time_period"]
    yield "ranker's network, 40 x 900 x 96", lambda device: StiefelRanker(head="network", device=device).fit(*rows)
    for method in ("deep_mlp", "cnn_lstm"):
        one_fit = {"windows": {"refit_every": 100}, "neural": {"epochs": 1}}
        yield (
            f"{method}, the same table",
            lambda device, name=method, more=one_fit: backtest(table, name, device=device, **more),
        )
    for stocks, days in SIZES:
        returns, size = simulate_market(stocks, days), f"{stocks:,} x {days:,}"
        for goal in ("in_sample", "transfer", "forecast"):
            yield f"fit {goal}, {size}", partial(fitted, returns, {"goal": goal})
        bars = simulate_bars(stocks, days)
        yield f"fit on bars, {size}", partial(fitted, bars, {"delay": 1})
        model = fitted(simulate_bars(20, 300), {"head": "network", "steps": 5}, "cpu")
        yield f"predict on bars, {size}", partial(predicted, model, bars)


def seconds(work: Work, device: str) -> float:
    """A quick case is run twice, since the first run loads kernels."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 3:
        start = time.perf_counter()
        work(device)
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def main(path: Path) -> None:
    began = time.monotonic()

    def write(line: str) -> None:
        print(line, flush=True)
        with path.open("a", encoding="utf-8") as file:
            print(line, file=file)

    write(f"## {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {torch.get_num_threads()} CPU threads\n")
    write("| Work | CPU, s | GPU, s | Ratio | GPU's peak, GB |\n|---|--:|--:|--:|--:|")
    for name, work in cases():
        if time.monotonic() - began > SECONDS_FOR_TIMINGS:
            write(f"| {name}, and those after it | not run: out of time | | | |")
            break
        torch.cuda.reset_peak_memory_stats()
        try:
            gpu, cpu = seconds(work, "cuda"), seconds(work, "cpu")
        except Exception as error:  # one failure must not cost the other figures
            write(f"| {name} | failed: {error!r:.200} | | | |")
        else:
            write(
                f"| {name} | {cpu:.3f} | {gpu:.3f} | {cpu / gpu:.1f}x | {torch.cuda.max_memory_allocated() / 1e9:.1f} |"
            )

    write("\nThe tests on this GPU:\n")
    command = [sys.executable, "-m", "pytest", TESTS, "-k", "real", "-n", "4", "-q", "--tb=short", "-W", "ignore"]
    with path.open("a", encoding="utf-8") as file:
        try:
            subprocess.run(command, stdout=file, timeout=max(SECONDS_IN_ALL - time.monotonic() + began, 1), check=False)
        except subprocess.TimeoutExpired:
            print("\nStopped: out of time.", file=file)
    print(f"Wrote {path}")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU here")
    main(Path(sys.argv[1] if sys.argv[1:] else "gpu.md"))
