"""What one run of a fit may use, and how it reports."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from oddsmith.errors import OddsmithError
from oddsmith.execution import Cluster, Deadline, Workers, slots_of, thread_count


@dataclass(frozen=True)
class Run:
    """Finished work is kept in the folder `checkpoint`. `notes` are for the user."""

    most_threads: int | None = None
    cluster: Cluster | None = None
    progress: Callable[[str], None] = lambda _: None
    checkpoint: Path | None = None
    deadline: Deadline = field(default_factory=Deadline)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.most_threads == 0:
            raise OddsmithError("Threads cannot be 0. Give 1 or more, or -1 for every core.")

    @property
    def threads(self) -> int:
        return thread_count(self.most_threads)

    @property
    def workers(self) -> Workers:
        return self.cluster or self.threads

    @property
    def slots(self) -> int:
        """Tasks that run at once."""
        return slots_of(self.workers)

    def within(self, seconds: float) -> Self:
        return replace(self, deadline=self.deadline.within(seconds))
