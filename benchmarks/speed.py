"""Times every command and estimator beside the alternatives, with peak memory. For docs/evidence.md.

    python benchmarks/speed.py [python] [commands] [scaling] [real] [universe]

With no argument, all of them. Each case runs in a process of its own, on a seeded simulated market; `real` reads
STIEFEL_DATA. It needs Linux or macOS, 16 GB of memory, and an otherwise idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

SMALL = (50, 754)
SIZES = SMALL, (500, 2520), (2500, 5040)
CASES = Path(__file__).with_name("cases.py")
GOALS = ("in_sample", "transfer", "forecast")
IMPORTS = (
    "import torch, geoopt, pandas, torch.utils.tensorboard;"
    "geoopt.optim.RiemannianAdam([torch.zeros(1, requires_grad=True)])"
)

# Our case, then each alternative with the sizes at which it fits in memory and ends within minutes.
PYTHON = {
    "fit in_sample": {
        "peer_optimum": SIZES[:2],
        "pymanopt_fit": SIZES[:2],
        "dense_geoopt": SIZES[:1],
        "bare_ffts": SIZES,
    },
    "fit transfer": {"peer": SIZES[:2]},
    "fit forecast": {"peer": SIZES[:2]},
    "predict": {"scipy_convolve": SIZES},
    "score": {"scipy_convolve": SIZES},
    "random_search": {"search_loop": SIZES[:1]},
    "ridge": {"sklearn_ridge": SIZES[:2]},
    "ranker": {"sklearn_ranked_ridge": SIZES},
    "read_returns": {"read_csv": SIZES},
    "read_bars": {"pandas_pivot": SIZES},
    "bars linear": {},
    "bars network": {},
    "bars trade": {},
    "bars predict": {},
    "bars explain": {},
    "bars transform": {},
    "validate": {},
}


def process(*arguments: object) -> tuple[str, float, float]:
    """Run Python, and return its output, its wall time in seconds and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{arguments} failed: {errors.read()}")
        return output.read(), seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


@cache
def folder(size: tuple[int, int]) -> Path:
    path = Path(SCRATCH.name, f"{size[0]}x{size[1]}")
    path.mkdir()
    process(CASES, "simulate", *size, path)
    return path


@cache
def case(name: str, size: tuple[int, int]) -> tuple[float, float]:
    output, _, peak = process(CASES, name, *size, folder(size))
    return float(output), peak


@cache
def imports() -> float:
    return min(process("-c", IMPORTS)[1] for _ in range(3))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def label(size: tuple[int, int]) -> str:
    return f"{size[0]:,} x {size[1]:,}"


def python() -> None:
    header("Work", "Size", "ms", "Peak MB", "The alternative's time over ours (its peak MB)")
    for name, others in PYTHON.items():
        for size in SIZES:
            case("write", size)
            case("write_bars", size)
            seconds, peak = case(name, size)
            theirs = {other: case(other, size) for other, sizes in others.items() if size in sizes}
            ratios = [f"{other} {own / seconds:.3g}x ({memory:,.0f})" for other, (own, memory) in theirs.items()]
            row(name, label(size), f"{1000 * seconds:,.1f}", f"{peak:,.0f}", ", ".join(ratios) or "not run")


def command(*arguments: object) -> str:
    _, seconds, peak = process("-m", "stiefel_torch", *arguments)
    return f"{seconds:.1f} s, {seconds / imports():.1f}x, {peak:,.0f} MB"


def commands() -> None:
    columns = {}
    for size in SIZES:
        case("write", size)
        case("write_table", size)
        case("write_bars", size)
        home = folder(size)
        data, bars = ("--data", home / "prices.csv"), ("--data", home / "bars.parquet")
        columns[label(size)] = {
            "inspect": command("inspect", data[1]),
            "train": command("train", *data, "--out", home / "train"),
            "train, on bars": command("train", *bars, "--out", home / "bars", "--set", "delay=1"),
            "predict, on bars": command("predict", home / "bars", *bars),
            "predict --explain": command("predict", home / "bars", *bars, "--explain"),
            "baseline": command("baseline", *data, "--out", home / "baseline", "--set", "goal=transfer"),
            "sweep sweep": command("sweep", "sweep", *data, "--out", home / "sweep"),
            "predict": command("predict", home / "train", *data),
            "score": command("score", home / "baseline/submission.csv", *data),
            "report": command("report", home / "train"),
            "rank, stiefel and ridge": command(
                "rank", "--data", home / "table.parquet", "--out", home / "rank", "--set=methods=['stiefel', 'ridge']"
            ),
            "compare": command("compare", home / "train", home / "baseline"),
        }
    header(f"Command; x is over the bare imports' {imports():.1f} s", *columns)
    for name in columns[label(SMALL)]:
        row(name, *(column[name] for column in columns.values()))


def real() -> None:
    if not (data := os.environ.get("STIEFEL_DATA")):
        print("\nSet STIEFEL_DATA to time the runs on real data.")
        return
    runs = {
        "challenge/X_train.csv": ("train", "challenge"),
        "markets/nyse_1993_2007.parquet": ("train",),
        "bars/csi300_2010_2020/bars.parquet": ("train", "--set=delay=1", "--set=data.universe={}/universe.csv"),
        "ranking/nyse_half_years.csv.gz": ("rank",),
    }
    header("Command", "File", f"Time; x is over the bare imports' {imports():.1f} s")
    for file, words in runs.items():
        path, filled = Path(data, file), (word.format(Path(data, file).parent) for word in words)
        row(" ".join(words), file, command(*filled, "--data", path, "--out", Path(SCRATCH.name, file)))


def universe() -> None:
    size = 7200, 2520
    home = Path(SCRATCH.name, "qlib")
    process(Path(__file__).with_name("qlib_folders.py"), *size, home)
    header("`train` on a qlib folder, with a universe of 300", "Time")
    for name in ("members", "all"):
        settings = "--set=delay=1", "--set=data.universe=index"
        row(name, command("train", "--data", home / name, *settings, "--out", home / f"run of {name}"))


def scaling() -> None:
    header("Fit", "10x the stocks of 300 x 5,000", "10x the days of 300 x 5,000", "Peak MB at 3,000 x 5,000")
    for goal in GOALS:
        base, wide, long = (case(f"fit {goal}", size) for size in ((300, 5000), (3000, 5000), (300, 50_000)))
        growth = [f"{own[0] / base[0]:.1f}x time, {own[1] / base[1]:.1f}x memory" for own in (wide, long)]
        row(goal, *growth, f"{wide[1]:,.0f}")


if __name__ == "__main__":
    SECTIONS = {section.__name__: section for section in (python, commands, real, universe, scaling)}
    chosen = sys.argv[1:] or list(SECTIONS)
    if not set(chosen) <= set(SECTIONS):
        raise SystemExit(__doc__)
    SCRATCH = tempfile.TemporaryDirectory()
    with SCRATCH:
        for section in chosen:
            SECTIONS[section]()
