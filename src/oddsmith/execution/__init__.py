"""Runs pure tasks side by side, against a deadline."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = TypeVar("Task", bound=Callable[[], Any])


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

    def cancel(self) -> None:
        self.cancelled.set()


def thread_count(asked: int | None) -> int:
    """Every core by default. Negative numbers count back from that, as in scikit-learn."""
    if asked and asked > 0:
        return asked
    import polars  # Its count allows for affinity and container quotas.

    return max(1, polars.thread_pool_size() + 1 + (asked or -1))


def as_finished(tasks: Iterable[Task | None], threads: int) -> Iterator[tuple[Task, Future[Any]]]:
    """Run tasks, yielding each as it ends.

    A task is drawn only when a thread is free and earlier results have been handled, so a
    generator can decide what to run next from what has happened so far. It yields None to wait
    for a running task.
    """
    waiting = iter(tasks)
    running: dict[Future[Any], Task] = {}
    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            while len(running) < threads and (task := next(waiting, None)) is not None:
                running[pool.submit(task)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        pool.shutdown(wait=False)


def each(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`function` of every item, in order, computed side by side."""
    items = list(items)
    if len(items) < 2 or threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count(threads)) as pool:
        return list(pool.map(function, items))


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Holds BLAS to one thread, while our own threads run side by side."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
