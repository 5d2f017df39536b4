import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows import parallel
from stiefel_torch.workflows import trials as scoring

SWEEP = {"depth": 10, "factors": 2, "baseline__draws": 10, "sweep__space__depth": list(range(3, 23))}


def results(run):
    return json.loads(Path(run, "metrics.json").read_text())


def test_a_pool_of_processes_runs_each_task_once_on_one_thread(monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: 2)

    def work(shared, task):
        import numpy
        from threadpoolctl import threadpool_info

        return int(numpy.multiply(shared, task)), os.getpid(), max(each["num_threads"] for each in threadpool_info())

    done = dict(parallel.run_tasks(work, 10, range(6), seconds=60))
    assert {task: result[0] for task, result in done.items()} == {task: 10 * task for task in range(6)}
    assert all(pid != os.getpid() and threads == 1 for _, pid, threads in done.values())
    assert {result[1:] for _, result in parallel.run_tasks(work, 10, range(6), seconds=1)} == {(os.getpid(), 1)}


POOLED = """
import signal, time
from stiefel_torch.workflows import parallel

signal.signal(signal.SIGINT, signal.SIG_DFL)
parallel._cores = lambda: 2
parallel.wait = lambda *_, **__: print("waiting", flush=True) or time.sleep(60)
try:
    list(parallel.run_tasks(lambda shared, task: time.sleep(60), None, range(50), seconds=60))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to a process group")
def test_ctrl_c_ends_a_starting_pool_in_silence():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", POOLED], start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "waiting\n"
        time.sleep(0.5)  # the workers are importing
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.communicate(timeout=30) == ("interrupted\n", "")  # the pipes close with the last worker


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, each in a folder of its own."""
    distributed = pytest.importorskip("distributed")
    file, processes = tmp_path_factory.mktemp("scheduler") / "address.json", []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, "--host", "127.0.0.1"]
        local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes.append(
            subprocess.Popen(command + local, cwd=tmp_path_factory.mktemp("host"), stderr=subprocess.DEVNULL)
        )

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        deadline = time.monotonic() + 60
        while not file.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert file.exists()
        with distributed.Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_result_even_when_a_worker_is_killed(stiefel, small_file, cluster, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr(scoring, "_VALUES_IN_A_CHUNK", 1)
    stiefel("sweep", "--data", small_file, "--out", "local", **SWEEP)
    stiefel("sweep", "--data", small_file, "--out", "remote", "--scheduler", address, **SWEEP)
    assert results("remote") == results("local")

    for name, options in (("rank_local", ()), ("rank_remote", ("--scheduler", address))):
        stiefel("rank", "--out", name, *options, methods='["ridge", "stiefel"]', windows__first='"2009_1"')
    for method in ("ridge", "stiefel"):
        local, remote = (Path(name, f"predictions/{method}.csv").read_text() for name in ("rank_local", "rank_remote"))
        assert local == remote

    def with_a_death(*arguments, **options):
        for count, finished in enumerate(parallel.run_tasks(*arguments, **options)):
            if count == 1:
                workers[0].kill()
            yield finished

    monkeypatch.setattr(scoring, "run_tasks", with_a_death)
    stiefel("sweep", "--data", small_file, "--out", "wounded", "--scheduler", address, **SWEEP)
    assert workers[0].poll() is not None
    assert results("wounded") == results("local")

    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(parallel, "RESTART_SECONDS", 1)
    running = parallel.run_tasks(lambda _, task: time.sleep(0.2), None, range(100), address)
    next(running)
    workers[1].kill()
    with pytest.raises(StiefelError, match="lost its last worker"):
        list(running)


def test_an_address_that_does_not_answer(stiefel, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler answers" in stiefel("sweep", "sweep", "--scheduler", address, fails=True)
    assert not Path("runs").exists()
