"""Tasks in a process for each of this machine's cores, by joblib. Each process has one thread."""

import pickle
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stiefel_torch.errors import StiefelError, writing

_IDLE_SECONDS = 10  # after which a worker ends, and frees its copy of the data, even if its parent was killed

_work_of_this_worker: Callable[[Any], Any]  # set only inside a worker process


def cores() -> int:
    from joblib import cpu_count

    return cpu_count(only_physical_cores=True)


def run[Task, Output](work: Callable[[Task], Output], tasks: Sequence[Task]) -> Iterator[tuple[Task, Output]]:
    """Yield each task with `work(task)`, as they end. `work` goes to each worker once."""
    import cloudpickle
    from joblib import Parallel, delayed, parallel_config

    # Here Ctrl-C must unwind the stack, so that joblib ends the workers.
    with _on_interrupt(signal.default_int_handler), tempfile.TemporaryDirectory() as folder:
        # Through a file, the workers get the work together; through their pipes, they would start one by one.
        parcel = Path(folder, "work")
        with writing(parcel), parcel.open("wb") as file:
            cloudpickle.dump(work, file)
        options = {"initializer": _receive, "initargs": (parcel,), "idle_worker_timeout": _IDLE_SECONDS}
        with parallel_config("loky", inner_max_num_threads=1, **options):
            parallel = Parallel(min(cores(), len(tasks)), return_as="generator_unordered", batch_size=1)
        with _on_interrupt(signal.SIG_IGN):  # the workers are born ignoring Ctrl-C, and so print nothing
            outputs = parallel(map(delayed(_carry_out), tasks))
        try:
            for output in outputs:  # noqa: UP028, since `yield from` would close the outputs before the filter is set
                yield output
        except BrokenProcessPool:
            raise StiefelError("a worker process died, perhaps for lack of memory; the same --out resumes") from None
        finally:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # that tasks were cancelled, when the caller has failed
                outputs.close()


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
    global _work_of_this_worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, a process does not inherit this
    with parcel.open("rb") as file:
        _work_of_this_worker = pickle.load(file)


def _carry_out(task: Any) -> tuple[Any, Any]:
    return task, _work_of_this_worker(task)
