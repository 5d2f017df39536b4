"""Tasks on a Dask cluster."""

import pickle
import queue
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from threadpoolctl import threadpool_limits

from stiefel_torch.errors import StiefelError

CONNECT_SECONDS = 5
RESTART_SECONDS = 15  # time for a Dask nanny to start its dead worker again

_one_at_a_time = threading.Lock()  # a Dask worker may have several threads, but seeds and thread limits are global


def check(scheduler: str | None) -> None:
    """Fail now, before any work or folder, if the cluster cannot be used."""
    if scheduler is not None:
        with _connect(scheduler):
            pass


def run[Task, Output](
    work: Callable[[Task], Output], tasks: Sequence[Task], scheduler: str
) -> Iterator[tuple[Task, Output]]:
    """Yield each task with `work(task)`, as they end. `work` goes to each worker once."""
    with _connect(scheduler) as client:
        import distributed

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            # Unlike scattered data, a task's result can be rebuilt when the workers that hold it die.
            held_work = client.submit(_hold, _Parcel(work), pure=False)
        futures = {client.submit(_carry_out, held_work, _Parcel(task), pure=False): task for task in tasks}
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
                    yield futures.pop(future), future.result().content
        except (distributed.KilledWorker, distributed.CancelledError, OSError, ImportError) as error:
            raise StiefelError(f"the cluster at {scheduler!r} failed; the same --out resumes: {error}") from None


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
    """A value that travels as it was packed, whatever a worker has since cached in it. Dask does not look inside."""

    def __init__(self, content: Any) -> None:
        import cloudpickle

        self._pickled = cloudpickle.dumps(content)

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self._pickled)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_pickled": self._pickled}


def _hold(parcel: _Parcel) -> _Parcel:
    return parcel


def _carry_out(work: _Parcel, task: _Parcel) -> _Parcel:
    with _one_at_a_time, threadpool_limits(1):
        return _Parcel(work.content(task.content))
