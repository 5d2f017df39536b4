import contextlib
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
from stiefel_torch.validation import cluster as dask_cluster
from stiefel_torch.validation import workers
from stiefel_torch.validation.runner import Runner, Work

SWEEP = {"depth": 10, "factors": 2, "baseline__draws": 10, "sweep__space__depth": list(range(3, 23))}


def results(run):
    return json.loads(Path(run, "metrics.json").read_text())


class Tasks(Work):
    """`function` of the numbers up to `count`, each said to take `cost` seconds."""

    def __init__(self, function, count, cost=60.0):
        self.function, self.count, self.cost = function, count, cost

    def tasks(self):
        return range(self.count)

    def __call__(self, task):
        return self.function(task)

    def title(self, task):
        return "tasks"

    def seconds(self, task):
        return self.cost

    def file(self, task):
        return str(task)


class Kept(dict):
    keep, kept = dict.__setitem__, dict.get


@pytest.fixture
def two_cores(monkeypatch):
    """Workers cannot import this file, so its classes are sent whole."""
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(Tasks, "__module__", "__main__")


def test_work_that_repays_it_goes_to_workers_with_one_thread_each(two_cores):
    def where(task):
        from threadpoolctl import threadpool_info

        return 10 * task, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    done = dict(Runner().run(Tasks(where, 6)))
    assert {task: output[0] for task, output in done.items()} == {task: 10 * task for task in range(6)}
    assert all(pid != os.getpid() and threads == 1 for _, pid, threads in done.values())
    for cost in (0.1, None):
        assert {output[1] for _, output in Runner().run(Tasks(where, 6, cost))} == {os.getpid()}


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_killed_worker_is_a_clear_error_and_the_work_resumes(two_cores):
    def dies_at_the_last(task):
        if task == 11:
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return "before"

    store = Kept()
    with pytest.raises(StiefelError, match="a worker process died"):
        list(Runner(store=store).run(Tasks(dies_at_the_last, 12)))
    finished = set(map(int, store))
    assert finished
    resumed = dict(Runner(store=store).run(Tasks(lambda task: "after", 12, cost=0)))
    assert resumed == {task: "before" if task in finished else "after" for task in range(12)}


def test_a_tasks_own_error_comes_back_from_a_worker(two_cores):
    def fails(task):
        raise StiefelError("too few days")

    with pytest.raises(StiefelError, match="too few days"):
        list(Runner().run(Tasks(fails, 4)))


POOLED = """
import signal, time
from stiefel_torch.validation import workers

signal.signal(signal.SIGINT, signal.SIG_DFL)
workers.cores = lambda: 2
try:
    print("starting", flush=True)
    for task, _ in workers.run(lambda task: time.sleep(60 * task), range(50)):
        print("running", flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to a process group")
@pytest.mark.parametrize("state", ["starting", "running"])
def test_ctrl_c_ends_the_workers_in_silence(state):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", POOLED], start_new_session=True, **pipes) as process:
        while (line := process.stdout.readline()) != f"{state}\n":
            assert line
        for _ in range(50):  # a Ctrl-C in the instant in which the workers are born is ignored, so a user presses again
            time.sleep(0.2)
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)
                break
        output, errors = process.communicate(timeout=30)  # the pipes close with the last worker
    assert (output.splitlines()[-1], errors) == ("interrupted", "")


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
    (address, hosts), run_on_cluster = cluster, dask_cluster.run
    stiefel("sweep", "--data", small_file, "--out", "local", **SWEEP)
    stiefel("sweep", "--data", small_file, "--out", "remote", "--scheduler", address, **SWEEP)
    assert results("remote") == results("local")

    for name, options in (("rank_local", ()), ("rank_remote", ("--scheduler", address))):
        stiefel("rank", "--out", name, *options, methods='["ridge", "stiefel"]', windows__first='"2009_1"')
    for method in ("ridge", "stiefel"):
        local, remote = (Path(name, f"predictions/{method}.csv").read_text() for name in ("rank_local", "rank_remote"))
        assert local == remote

    def with_a_death(*arguments, **options):
        for count, finished in enumerate(run_on_cluster(*arguments, **options)):
            if count == 1:
                hosts[0].kill()
            yield finished

    monkeypatch.setattr(dask_cluster, "run", with_a_death)
    stiefel("sweep", "--data", small_file, "--out", "wounded", "--scheduler", address, **SWEEP)
    assert hosts[0].poll() is not None
    assert results("wounded") == results("local")

    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(dask_cluster, "RESTART_SECONDS", 1)
    running = run_on_cluster(lambda task: time.sleep(0.2), range(100), address)
    next(running)
    hosts[1].kill()
    with pytest.raises(StiefelError, match="lost its last worker"):
        list(running)


def test_an_address_that_does_not_answer(stiefel, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler answers" in stiefel("sweep", "sweep", "--scheduler", address, fails=True)
    assert not Path("runs").exists()
