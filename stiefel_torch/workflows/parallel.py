"""Independent tasks on this machine's cores, or on a Dask cluster."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from stiefel_torch.engine.device import one_thread
from stiefel_torch.errors import StiefelError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

POOL_FROM_SECONDS = 15.0  # of work left; each new process spends seconds on imports
CONNECT_SECONDS = 5
_MOST_THREADS = 4  # more would mostly wait for the interpreter lock

_one_at_a_time = threading.Lock()  # a Dask worker may have several threads, but seeds and thread limits are global
_received: list[Any] = []


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    scheduler: str | None = None,
    in_process: bool = False,
    thread_safe: bool = False,
) -> Iterator[tuple[Task, Result]]:
    """Yield each task with `function(shared, task)`, as they finish. `shared` goes to each worker once.

    A task runs on one thread wherever it runs, so cores are not oversubscribed and results do not depend on the place.
    `in_process` keeps local work in this process, which suits one GPU. A `thread_safe` function starts on
    several threads of this process, which cost nothing to start.
    """
    if scheduler is not None:
        yield from _on_cluster(function, shared, tasks, scheduler)
        return
    from joblib import cpu_count

    cores = cpu_count(only_physical_cores=True)
    waves: list[float] = []
    width = min(cores, _MOST_THREADS) if thread_safe else 1
    for done in range(0, len(tasks), width):
        workers = min(cores, len(tasks) - done)
        # The first wave also pays for imports, so it counts only if it is long by itself.
        timed = waves[1:] or [seconds for seconds in waves if seconds >= POOL_FROM_SECONDS / 2] or [0.0]
        left = sum(timed) / len(timed) * (len(tasks) - done) / width
        if not in_process and workers > width and left >= POOL_FROM_SECONDS:
            yield from _on_cores(function, shared, tasks[done:], workers)
            return
        wave, began = tasks[done : done + width], time.monotonic()
        with _one_thread_each(), ThreadPoolExecutor(width) as threads:
            results = list((threads.map if len(wave) > 1 else map)(partial(function, shared), wave))
        waves.append(time.monotonic() - began)
        yield from zip(wave, results, strict=True)


def check_scheduler(scheduler: str | None) -> None:
    """Fail now, before any work or folder, if the cluster cannot be used."""
    if scheduler is not None:
        with _connect(scheduler):
            pass


@contextmanager
def _one_thread_each() -> Iterator[None]:
    with _one_at_a_time, one_thread(), threadpool_limits(1):
        yield


def _call(function: Callable[[Shared, Task], Result], shared: Shared, task: Task) -> Result:
    with _one_thread_each():
        return function(shared, task)


def _receive(shared: Any) -> None:
    _received.append(shared)


def _call_with_received(function: Callable[[Any, Task], Result], task: Task) -> Result:
    return _call(function, _received[0], task)


def _on_cores(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], workers: int
) -> Iterator[tuple[Task, Result]]:
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # The timeout ends idle workers whose parent was killed.
    pool = ProcessPoolExecutor(workers, initializer=_receive, initargs=(shared,), env=single, timeout=30)
    try:
        futures = {pool.submit(_call_with_received, function, task): task for task in tasks}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenProcessPool:
        raise StiefelError("a worker process died, perhaps for lack of memory; the same --out resumes") from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise StiefelError("--scheduler needs Dask: in the checkout, run pip install '.[cluster]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise StiefelError(f"no Dask scheduler answers at {scheduler!r}: {error}") from None
    try:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise StiefelError(f"the scheduler at {scheduler!r} has no workers; start one with dask worker") from None
        yield client
    finally:
        client.close()


class _Parcel:
    """Keeps Dask from looking inside a value for keys and nested tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


def _call_with_parcels(function: Callable[[Any, Any], Result], shared: _Parcel, task: _Parcel) -> Result:
    return _call(function, shared.content, task.content)


def _on_cluster(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], scheduler: str
) -> Iterator[tuple[Task, Result]]:
    with _connect(scheduler) as client:
        import distributed

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            # Unlike scattered data, a task's result can be rebuilt when the workers that hold it die.
            data = client.submit(_hold, _Parcel(shared), pure=False)
        call = partial(_call_with_parcels, function)
        futures = {client.submit(call, data, _Parcel(task), pure=False): task for task in tasks}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, OSError, ImportError) as error:
                raise StiefelError(f"the cluster at {scheduler!r} failed; the same --out resumes: {error}") from None
            yield futures[future], result
