import io
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

from stiefel_torch.cli.main import main

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
SMALL = {"depth": 10, "factors": 2, "baseline__draws": 10, "validation__folds": 0, "validation__refits": 1}


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("arguments", ["--help", "train --set dept=5", "rank --set x=1", "sweep"])
def test_help_and_settings_errors_import_nothing_heavy(arguments):
    code = "import atexit, sys, stiefel_torch.__main__ as m; atexit.register(lambda: print(*sys.modules)); m.start()"
    modules = set(python(code, *arguments.split()).stdout.splitlines()[-1].split())
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "torch"}


@posix
@pytest.mark.parametrize("module", ["typer", "pydantic", "numpy"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    code = f"""
import signal, sys
from stiefel_torch.__main__ import start
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, what: event == "import" and what[0] == "{module}" and signal.raise_signal(signal.SIGINT))
start()
"""
    ended = python(code, "train", "demo")
    assert (ended.returncode, ended.stderr) == (-signal.SIGINT, "")


def test_japanese_tickers_survive_a_western_code_page(stiefel, small_file, monkeypatch):
    returns = pd.read_csv(small_file, index_col=0).add_prefix("トヨタ")
    returns.to_csv("japan.csv")
    stiefel("train", "--data", "japan.csv", "--out", "run", **SMALL)

    def output(*arguments):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        monkeypatch.setattr(sys, "argv", ["stiefel", *arguments])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        return sys.stdout.buffer.getvalue()

    assert rb"\u30c8" in output("inspect", "japan.csv")
    ranking = pd.read_csv(io.BytesIO(output("predict", "run", "--data", "japan.csv")))
    assert set(ranking["stock"]) == set(returns.columns)


@posix
def test_a_disk_that_fills_under_tensorboard_is_named_in_one_line(tmp_path):
    code = """
import pathlib, resource, sys
from stiefel_torch.cli import main
from stiefel_torch.workflows.runs.board import Board

def draw(**_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    with Board(pathlib.Path(sys.argv[1])) as board:
        for step in range(1000):
            board.scalar("loss", 1.0, step, "training")

main.app = draw
main.main()
"""
    assert python(code, tmp_path).stderr == f"error: cannot write {tmp_path}/tensorboard/training: File too large\n"
