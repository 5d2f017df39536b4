import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stiefel_torch.workflows import parallel
from stiefel_torch.workflows import trials as scoring

SWEEP = {"depth": 10, "factors": 2, "baseline__draws": 10, "sweep__space__depth": list(range(3, 23))}


def results(run):
    return json.loads(Path(run, "metrics.json").read_text())


def test_a_pool_of_processes_runs_each_task_once_on_one_thread(monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    monkeypatch.setattr(parallel, "POOL_FROM_SECONDS", 0)

    def work(shared, task):
        import numpy
        from threadpoolctl import threadpool_info

        return int(numpy.multiply(shared, task)), os.getpid(), max(each["num_threads"] for each in threadpool_info())

    done = dict(parallel.run_tasks(work, 10, range(6)))
    assert {task: result[0] for task, result in done.items()} == {task: 10 * task for task in range(6)}
    assert all(pid != os.getpid() and threads == 1 for _, pid, threads in done.values())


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
    monkeypatch.setattr(scoring, "_VALUES_IN_A_TASK", 1)
    stiefel("sweep", "--data", small_file, "--out", "local", **SWEEP)
    stiefel("sweep", "--data", small_file, "--out", "remote", "--scheduler", address, **SWEEP)
    assert results("remote") == results("local")

    for name, options in (("rank_local", ()), ("rank_remote", ("--scheduler", address))):
        stiefel("rank", "--out", name, *options, methods='["ridge", "stiefel"]')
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


def test_an_address_that_does_not_answer(stiefel, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler answers" in stiefel("sweep", "sweep", "--scheduler", address, fails=True)
    assert not Path("runs").exists()
