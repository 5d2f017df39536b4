"""The one runner of independent tasks: refits, and a sweep's trials. It chooses where they run, and resumes them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from threadpoolctl import ThreadpoolController

from stiefel_torch.validation import cluster, workers

Reporter = Callable[[str, int, int], None]  # is told a stage's name, how much of it is done, and how much there is

POOL_FROM_SECONDS = 10.0  # a new process spends about five on imports, which two cores win back on ten of work


class Work[Task, Output](ABC):
    """Tasks whose outputs do not depend on one another, nor on their order. It is sent to each worker once."""

    @abstractmethod
    def tasks(self) -> Sequence[Task]:
        """All of them, in the order in which they should start."""

    @abstractmethod
    def __call__(self, task: Task) -> Output:
        """Carry out one. The output is made of JSON's types and NumPy arrays."""

    @abstractmethod
    def title(self, task: Task) -> str:
        """What the progress line calls it."""

    @abstractmethod
    def seconds(self, task: Task) -> float | None:
        """Its rough CPU time; None if it must stay in this process, as for the one GPU."""

    @abstractmethod
    def file(self, task: Task) -> str | None:
        """Where its output is kept for a resumed run; None if it is not."""

    def restored(self, stored: Any) -> Output:
        """An output from its stored form, in which tuples have become lists."""
        return stored


class Store(Protocol):
    """Where finished tasks are kept, such as a run's folder."""

    def keep(self, name: str, content: bytes) -> None: ...

    def kept(self, name: str) -> bytes | None: ...


def silent(stage: str, done: int, total: int) -> None:
    """A reporter that shows nothing."""


@dataclass(frozen=True)
class Runner:
    """Carries out work.

    Attributes:
        scheduler: The address of a Dask cluster to send all tasks to.
        store: Keeps each output as it ends, and gives back those of an interrupted run.
        report: Is told of the progress.
        uses_cores: Whether work that repays it may go to a process for each core.
    """

    scheduler: str | None = None
    store: Store | None = None
    report: Reporter = silent
    uses_cores: bool = True

    def run[Task, Output](self, work: Work[Task, Output]) -> Iterator[tuple[Task, Output]]:
        """Yield each task with its output: first those that were kept, and then the others as they end."""
        tasks, waiting = work.tasks(), []
        for task in tasks:
            file = work.file(task)
            if self.store is not None and file and (content := self.store.kept(file)):
                yield task, work.restored(_unpacked(content))
            else:
                waiting.append(task)

        done = len(tasks) - len(waiting)
        here, elsewhere = self.placed(work, waiting)
        threads = ThreadpoolController()
        for task in here:
            self.report(work.title(task), done, len(tasks))
            with threads.limit(limits=1, user_api="blas"):  # NumPy's idle threads would spin on the cores of torch's
                output = work(task)
            yield task, self._kept(work, task, output)
            done += 1
        if elsewhere:
            self.report(work.title(elsewhere[0]), done, len(tasks))
            outputs = cluster.run(work, elsewhere, self.scheduler) if self.scheduler else workers.run(work, elsewhere)
            for task, output in outputs:
                yield task, self._kept(work, task, output)
                done += 1
                self.report(work.title(task), done, len(tasks))

    def placed[Task](self, work: Work[Task, Any], tasks: list[Task]) -> tuple[list[Task], list[Task]]:
        """The tasks to run in this process, and those for the cluster or for worker processes."""
        if self.scheduler:
            return [], tasks
        seconds = {task: work.seconds(task) for task in tasks}
        movable = {task: cost for task, cost in seconds.items() if cost is not None}
        if not self.uses_cores or sum(movable.values()) < POOL_FROM_SECONDS or min(workers.cores(), len(movable)) < 2:
            return tasks, []
        return [task for task in tasks if task not in movable], list(movable)

    def _kept[Task, Output](self, work: Work[Task, Output], task: Task, output: Output) -> Output:
        if self.store is not None and (file := work.file(task)):
            self.store.keep(file, _packed(output))
        return output


def _packed(output: Any) -> bytes:
    """A safetensors file, which holds no code: the output's arrays, and a JSON text that names each in its place."""
    arrays: dict[str, np.ndarray] = {}

    def named(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(array)
        return {"__array__": name}

    text = json.dumps(output, default=named)
    return safetensors.numpy.save(arrays | {"json": np.frombuffer(text.encode(), np.uint8)})


def _unpacked(content: bytes) -> Any:
    arrays = safetensors.numpy.load(content)
    return json.loads(arrays["json"].tobytes(), object_hook=lambda table: arrays.get(table.get("__array__", ""), table))
