"""Runs pure tasks side by side, against a deadline."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = TypeVar("Task", bound=Callable[[], Any])

_CHECK_EVERY = 2.0


class Deadline:
    """A moment by which work must end. `cancel` brings it, and those made from it, to now."""

    def __init__(self, seconds: float = math.inf, cancelled: threading.Event | None = None) -> None:
        self.started = time.monotonic()
        self.seconds = seconds
        self.cancelled = cancelled or threading.Event()

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return 0.0 if self.cancelled.is_set() else max(0.0, self.seconds - self.spent)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.left), self.cancelled)

    def lasting(self, seconds: float) -> "Deadline":
        """That long from this one's start."""
        later = Deadline(seconds, self.cancelled)
        later.started = self.started
        return later

    def cancel(self) -> None:
        self.cancelled.set()

    def __getstate__(self) -> tuple[float, float]:
        return self.spent, self.left  # Another host has another clock.

    def __setstate__(self, state: tuple[float, float]) -> None:
        self.started, self.seconds = time.monotonic() - state[0], sum(state)
        self.cancelled = threading.Event()


def thread_count(asked: int | None) -> int:
    """Every core by default. Negative numbers count back from that, as in scikit-learn."""
    if asked and asked > 0:
        return asked
    import polars  # Its count allows for affinity and container quotas.

    return max(1, polars.thread_pool_size() + 1 + (asked or -1))


class Cluster(Protocol):
    """Workers in other processes, which run `slots` tasks at once."""

    slots: int

    def executor(self) -> Executor: ...

    def require_alive(self) -> None: ...


Workers = int | Cluster
"""A number of threads, or a cluster."""


def slots_of(workers: Workers) -> int:
    return workers if isinstance(workers, int) else workers.slots


def as_finished(
    tasks: Iterable[Task | None], workers: Workers
) -> Iterator[tuple[Task, Future[Any]]]:
    """Run tasks, yielding each as it ends.

    A task is drawn only when a worker is free and earlier results have been handled, so a
    generator can decide what to run next from what has happened so far. It yields None to wait
    for a running task.
    """
    waiting = iter(tasks)
    running: dict[Future[Any], Task] = {}
    pool = ThreadPoolExecutor(workers) if isinstance(workers, int) else workers.executor()
    try:
        while True:
            while len(running) < slots_of(workers) and (task := next(waiting, None)) is not None:
                running[pool.submit(task)] = task
            if not running:
                return
            done = wait(running, _CHECK_EVERY, FIRST_COMPLETED).done
            if not (done or isinstance(workers, int)):
                workers.require_alive()
            for future in done:
                yield running.pop(future), future
    finally:
        pool.shutdown(wait=False)


def results(tasks: Sequence[Callable[[], Result]], workers: Workers) -> list[Result]:
    """What each task returns, in order. If one fails, those that are running end first."""
    found, stopped = dict[int, Result](), list[BaseException]()
    finished = as_finished(itertools.takewhile(lambda _: not stopped, tasks), workers)
    for task, future in finished:
        if error := future.exception():
            stopped.append(error)
        else:
            found[id(task)] = future.result()
    if stopped:
        raise stopped[0]
    return [found[id(task)] for task in tasks]


def each(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`function` of every item, in order, computed side by side."""
    items = list(items)
    if len(items) < 2 or threads == 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(thread_count(threads))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Holds BLAS to one thread, while our own threads run side by side."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
