"""The same tasks on dask.distributed."""

import io
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import OddsmithError, from_extra
from oddsmith.execution import Cluster, one_thread_each

_WAIT = 5  # Seconds for the scheduler, and then for a first worker.
_GRACE = 30  # Seconds for a worker to come back when there is none.
_SHARED_BYTES = 2**12


@contextmanager
def connected(cluster: Any) -> Iterator[Cluster | None]:
    """From a scheduler's address or a Dask client. A client that was given is left open."""
    if cluster is None:
        yield None
        return
    distributed = from_extra("distributed", "dask", "--cluster")
    if not isinstance(cluster, str):
        yield DaskCluster(cluster)
        return
    try:
        with warnings.catch_warnings(action="ignore"):  # Versions are checked below.
            client = distributed.Client(cluster, timeout=_WAIT, set_as_default=False)
    except (OSError, ValueError, ImportError) as error:
        raise OddsmithError(
            f"Cannot reach a Dask scheduler at {cluster} ({error}). Start one with dask scheduler, "
            "and give the address that it prints."
        ) from None
    with client:
        yield DaskCluster(client)


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self._client, self._last_seen = client, time.monotonic()
        try:
            client.wait_for_workers(1, timeout=_WAIT)
        except TimeoutError:
            raise OddsmithError(
                "The Dask cluster has no workers. Start some with dask worker ADDRESS."
            ) from None

        def versions() -> str:  # Defined here so that it is sent whole, and needs no oddsmith.
            try:
                import polars

                import oddsmith
            except ImportError:
                return "no oddsmith"
            return f"oddsmith {oddsmith.__version__} with Polars {polars.__version__}"

        for worker, theirs in client.run(versions).items():
            if theirs != versions():
                raise OddsmithError(
                    f"The worker {worker} has {theirs}, and this is {versions()}. "
                    "Install the same versions everywhere."
                )
        self.slots = int(sum(client.nthreads().values()))

    def executor(self) -> Executor:
        return _Sharing(self._client)

    def require_alive(self) -> None:
        if self._client.status == "running" and self._client.nthreads():
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _GRACE or self._client.status != "running":
            raise OddsmithError("The Dask cluster has lost its workers. Restart them, and rerun.")


@dataclass
class _Bundle:
    arrays: list[Any]


class _Sharing(Executor):
    """Sends each array once, however many tasks hold it.

    Arrays go as the results of tasks, not scattered, so the scheduler can restore them when a
    worker dies.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._inner = client, client.get_executor(pure=False)
        self._known: dict[Any, tuple[int, int]] = {}
        self._bundles: list[tuple[_Bundle, Any]] = []  # Held, so that no address is used again.

    def submit(self, task: Callable[[], Any], /) -> Future[Any]:  # type: ignore[override]
        import cloudpickle

        new, needed = _Bundle([]), set[int]()

        def place_of(_: object, value: Any) -> tuple[int, int] | None:
            if type(value) is not np.ndarray or value.nbytes < _SHARED_BYTES:
                return None
            view = value.ctypes.data, value.shape, value.strides, value.dtype.str
            if view not in self._known:
                self._known[view] = len(self._bundles), len(new.arrays)
                new.arrays.append(value)
            needed.add(self._known[view][0])
            return self._known[view]

        payload = io.BytesIO()
        type("Pickler", (cloudpickle.Pickler,), {"persistent_id": place_of})(payload).dump(task)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if new.arrays:
                self._bundles.append((new, self._client.submit(_held, new, pure=False)))
            bundles = [self._bundles[number][1] for number in needed]
            return self._inner.submit(_run, payload.getvalue(), list(needed), *bundles)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._client.status == "running":
            self._inner.shutdown(wait=wait)
        self._bundles.clear()


def _held(bundle: _Bundle) -> _Bundle:
    return bundle


def _run(payload: bytes, numbers: list[int], *bundles: _Bundle) -> Any:
    by_number = dict(zip(numbers, bundles, strict=True))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: tuple[int, int]) -> Any:
            return by_number[place[0]].arrays[place[1]]

    task = Unpickler(io.BytesIO(payload)).load()
    with one_thread_each():
        return task()
