"""Independent tasks on this machine's cores, or on a Dask cluster."""

import itertools
import pickle
import queue
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from stiefel_torch.engine.device import one_thread
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import writing

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Output = TypeVar("Output")

POOL_FROM_SECONDS = 10.0  # a new process spends about five on imports, which two cores win back on ten of work
CONNECT_SECONDS = 5
RESTART_SECONDS = 15  # time for a Dask nanny to start its dead worker again

_one_at_a_time = threading.Lock()  # a Dask worker may have several threads, but seeds and thread limits are global
_received: list[Any] = []


def run_tasks(
    function: Callable[[Shared, Task], Output],
    shared: Shared,
    tasks: Sequence[Task],
    scheduler: str | None = None,
    seconds: float = 0.0,
) -> Iterator[tuple[Task, Output]]:
    """Yield each task with `function(shared, task)`, as they finish. `shared` goes to each worker once.

    Without a `scheduler`, the tasks get a process for each core if `seconds`, the caller's rough estimate of their CPU
    time together, repays starting those. Work for the one GPU leaves it at zero, and so stays in this process.
    A task runs on one thread wherever it runs, so cores are not oversubscribed and results do not depend on the place.
    """
    if scheduler is not None:
        yield from _on_cluster(function, shared, tasks, scheduler)
    elif seconds >= POOL_FROM_SECONDS and (workers := min(_cores(), len(tasks))) > 1:
        yield from _on_cores(function, shared, tasks, workers)
    else:
        for task in tasks:
            yield task, _call(function, shared, task)


def check_scheduler(scheduler: str | None) -> None:
    """Fail now, before any work or folder, if the cluster cannot be used."""
    if scheduler is not None:
        with _connect(scheduler):
            pass


def _call(function: Callable[[Shared, Task], Output], shared: Shared, task: Task) -> Output:
    with _one_at_a_time, one_thread(), threadpool_limits(1):
        return function(shared, task)


def _cores() -> int:
    from joblib import cpu_count

    return cpu_count(only_physical_cores=True)


def _on_cores(
    function: Callable[[Shared, Task], Output], shared: Shared, tasks: Sequence[Task], workers: int
) -> Iterator[tuple[Task, Output]]:
    import cloudpickle
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # Here Ctrl-C must unwind the stack, to end the workers. They are born ignoring it, and so print nothing.
    with _on_interrupt(signal.default_int_handler), tempfile.TemporaryDirectory() as folder:
        parcel = Path(folder, "shared")  # through a file, workers start together; through their pipes, one by one
        with writing(parcel), parcel.open("wb") as file:
            cloudpickle.dump(shared, file)
        # The timeout ends idle workers whose parent was killed.
        pool = ProcessPoolExecutor(workers, initializer=_receive, initargs=(parcel,), env=single, timeout=30)
        try:
            with _on_interrupt(signal.SIG_IGN):
                pool.submit(int)  # the first task starts the workers
            yield from _fed_to(pool, partial(_call_with_received, function), tasks, 2 * workers)
        except BrokenProcessPool:
            raise StiefelError("a worker process died, perhaps for lack of memory; the same --out resumes") from None
        finally:
            pool.shutdown(kill_workers=True)


def _fed_to(
    pool: Any, function: Callable[[Task], Output], tasks: Sequence[Task], at_once: int
) -> Iterator[tuple[Task, Output]]:
    """Submit tasks only as others end: loky's thread fails aloud if it is shut down with more than its queue holds."""
    waiting = iter(tasks)
    running: dict[Any, Task] = {}
    while True:
        for task in itertools.islice(waiting, at_once - len(running)):
            running[pool.submit(function, task)] = task
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


@contextmanager
def _on_interrupt(handler: Any) -> Iterator[None]:
    """Handle Ctrl-C with `handler` for a while, unless it is ignored. Only the main thread gets signals."""
    before = signal.getsignal(signal.SIGINT)
    if before in (signal.SIG_IGN, None) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _receive(parcel: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, a process does not inherit this
    with parcel.open("rb") as file:
        _received.append(pickle.load(file))


def _call_with_received(function: Callable[[Any, Task], Output], task: Task) -> Output:
    return _call(function, _received[0], task)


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
        _wait_for_a_worker(client, CONNECT_SECONDS, f"the scheduler at {scheduler!r} has no workers")
        yield client
    finally:
        client.close()


def _wait_for_a_worker(client: Any, seconds: float, otherwise: str) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        raise StiefelError(f"{otherwise}; start one with dask worker") from None


class _Parcel:
    """Keeps Dask from looking inside a value for keys and nested tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


def _call_with_parcels(function: Callable[[Any, Any], Output], shared: _Parcel, task: _Parcel) -> Output:
    return _call(function, shared.content, task.content)


def _on_cluster(
    function: Callable[[Shared, Task], Output], shared: Shared, tasks: Sequence[Task], scheduler: str
) -> Iterator[tuple[Task, Output]]:
    with _connect(scheduler) as client:
        import distributed

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            # Unlike scattered data, a task's result can be rebuilt when the workers that hold it die.
            data = client.submit(_hold, _Parcel(shared), pure=False)
        call = partial(_call_with_parcels, function)
        futures = {client.submit(call, data, _Parcel(task), pure=False): task for task in tasks}
        finished: queue.Queue[Any] = queue.Queue()
        for future in futures:
            future.add_done_callback(finished.put)
        try:
            while futures:
                try:
                    future = finished.get(timeout=CONNECT_SECONDS)
                except queue.Empty:  # with no worker left, Dask would wait for ever
                    lost = f"the same --out resumes, but the cluster at {scheduler!r} has lost its last worker"
                    _wait_for_a_worker(client, RESTART_SECONDS, lost)
                else:
                    yield futures.pop(future), future.result()
        except (distributed.KilledWorker, distributed.CancelledError, OSError, ImportError) as error:
            raise StiefelError(f"the cluster at {scheduler!r} failed; the same --out resumes: {error}") from None
