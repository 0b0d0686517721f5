"""How much memory a job may use."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, TypeAdapter

from oddsmith.errors import OddsmithError


def memory_limit() -> int:
    """Bytes: the least of the machine's memory, its container's limit and `ODDSMITH_MEMORY`."""
    import psutil

    limits = [psutil.virtual_memory().total, *_container_limits()]
    if asked := os.environ.get("ODDSMITH_MEMORY"):
        try:
            limits.append(TypeAdapter(Annotated[ByteSize, Field(ge=10**6)]).validate_python(asked))
        except ValueError:
            raise OddsmithError(
                f"ODDSMITH_MEMORY is {asked!r}. Write it like 8GB or 500MB."
            ) from None
    return min(limits)


def _container_limits(root: Path = Path("/")) -> list[int]:
    """Of this process's control group and each one above it, in either version's layout."""
    groups, limits = [], []
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in groups):
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # No such controller, or no limit.
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                )
    return limits
