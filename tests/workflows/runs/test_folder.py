import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import FORMAT, SavedRun, claim, write_atomically

CONFIG = TrainConfig()


def finished(path):
    with claim(path, "train", CONFIG, "hash") as run:
        run.write("model", b"weights")
        run.finish({"score": 1})
    return run.path


def refused(path, message, config=CONFIG, data="hash"):
    with pytest.raises(StiefelError, match=message), claim(path, "train", config, data):
        pass


def test_a_finished_run_or_a_users_folder_is_never_written_to(tmp_path):
    refused(finished(tmp_path / "run"), "never overwritten")
    assert SavedRun.open(tmp_path / "run").metrics == {"score": 1}
    refused(tmp_path, "not an empty folder")
    refused(tmp_path / "run/model", "not an empty folder")
    assert [each.name for each in tmp_path.iterdir()] == ["run"]


def test_only_the_same_config_and_data_resume(tmp_path):
    with claim(tmp_path, "train", CONFIG, "hash") as run:
        run.keep("parts/0", "done")
        refused(tmp_path, "another run is writing")
    refused(tmp_path, "other settings or data", config=TrainConfig(seed=1))
    refused(tmp_path, "other settings or data", data="other")
    with claim(tmp_path, "train", CONFIG, "hash") as run:
        assert (run.kept("parts/0"), run.kept("parts/1")) == (b"done", None)


@pytest.mark.parametrize("damage", ["changed", "truncated", "no checksum", "swapped"])
def test_a_damaged_part_counts_as_missing(tmp_path, damage):
    with claim(tmp_path, "train", CONFIG, "hash") as run:
        run.keep("0", "first")
        run.keep("1", "second")
        run.keep("2", "third")
    if damage == "no checksum":
        (tmp_path / "0.sha256").unlink()
    elif damage == "swapped":
        for suffix in ("", ".sha256"):
            (tmp_path / f"2{suffix}").replace(tmp_path / f"0{suffix}")
    else:
        (tmp_path / "0").write_text({"changed": "First", "truncated": "fi"}[damage])
    with claim(tmp_path, "train", CONFIG, "hash") as run:
        assert (run.kept("0"), run.kept("1")) == (None, b"second")


def test_runs_started_together_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({finished(None) for _ in range(4)}) == 4


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    write_atomically(tmp_path / "file", "old")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StiefelError, match=f"{tmp_path}.file: No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model", lambda text: text[:3], "model has changed"),
        ("run.json", lambda text: text[:30], "damaged"),
        ("run.json", lambda text: "[]", "damaged"),
        ("run.json", lambda text: json.dumps({"format": FORMAT + 1}), "upgrade"),
    ],
)
def test_damage_and_newer_formats_are_named(tmp_path, name, change, message):
    file = finished(tmp_path) / name
    file.write_text(change(file.read_text()))
    with pytest.raises(StiefelError, match=message):
        SavedRun.open(tmp_path).read("model")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_was_watchable_and_does_not_look_whole(stiefel, small_file, how):
    endless = ["depth=10", "training.steps=1000000", "training.tolerance=0", "training.schedule=constant"]
    command = [sys.executable, "-m", "stiefel_torch", "train", "--data", small_file, "--out", "run"]
    command += [f"--set={each}" for each in endless]

    def interruptible():  # a shell starts background jobs with Ctrl-C ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible)
    try:
        deadline, curves = time.monotonic() + 90, Path("run/tensorboard/training")
        while not any(b"gradient_norm" in each.read_bytes() for each in curves.glob("*")):
            assert time.monotonic() < deadline
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(how)
        assert all(line.endswith(" done)") for line in process.communicate(timeout=60)[1].splitlines())
    finally:
        process.kill()
    assert process.returncode != 0
    assert "unfinished" in stiefel("predict", "run", "--data", small_file, fails=True)
