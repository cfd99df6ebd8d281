"""Runs errands on the workers of a Dask scheduler."""

# pyright: reportMissingTypeStubs=false

import pickle
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from ...basics.errors import InputError
from ...basics.progress import report_progress
from ...store import scratch_connection
from ..workers import Share, Workers
from . import describe_failure, missing_extra
from .errands import FileTask, Outcome, run_errand
from .parquet import Parcel, pack, unpack

CONNECT_WAIT_S = 10.0
WORKER_WAIT_S = 120.0
"""An adaptive cluster starts its first worker only when there is work."""
_POLL_S = 0.5
_SAME_SOFTWARE = "The workers need the same tpuperf-gap and Dask as this machine"


def _on_worker(errand: FileTask, driver_version: str) -> Parcel | str:
    """A refusal is returned as text: Dask would log a traceback for it."""
    from distributed import get_worker

    worker = get_worker()
    if (own := version("tpuperf-gap")) != driver_version:
        return f"the worker {worker.address} has tpuperf-gap {own}. {_SAME_SOFTWARE}"
    try:
        with Workers(1) as workers:  # Dask gives each task one thread
            return pack(run_errand(errand, workers, Path(worker.local_directory), Share(1)))
    except InputError as error:
        return (
            f"the worker {worker.address} cannot read {error}. Every worker must see the profile"
            " at the same path or URL: use a shared disk or a bucket"
        )


class _Sealed:
    """Runs an errand as it is unpickled, which makes importing us a part of the task.

    A worker that cannot import what a task refers to shuts down, and Dask then tries the next one.
    """

    def __init__(self, errand: FileTask) -> None:
        self._errand = errand

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self._errand, version("tpuperf-gap"))


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._name = client, f"scheduler {address}"

    def run(self, errands: list[FileTask]) -> Generator[Outcome]:
        """In order. Dask gives the errands of a worker that dies to another."""
        futures = deque(
            self._client.submit(pickle.loads, pickle.dumps(_Sealed(errand)), key=f"gap-{uuid4()}")
            for errand in errands
        )
        with TemporaryDirectory(prefix="tpuperf-gap-") as scratch, scratch_connection() as duck:
            for errand in errands:
                parcel = self._result(futures.popleft(), errand)
                if isinstance(parcel, str):
                    raise InputError(f"{self._name}: {parcel}")
                report_progress(done_bytes=errand.size_bytes if errand.read_as else 0)
                yield unpack(parcel, duck, Path(scratch))

    def _result(self, future: Any, errand: FileTask) -> Parcel | str:
        from distributed import KilledWorker, wait

        last_worker_s = time.monotonic()
        try:
            while not future.done():
                with suppress(TimeoutError):
                    wait([future], timeout=_POLL_S)
                if future.done() or self._client.nthreads():
                    last_worker_s = time.monotonic()
                elif time.monotonic() - last_worker_s > WORKER_WAIT_S:
                    return f"it has had no workers for {WORKER_WAIT_S:g} s; start some"
            return future.result()
        except KilledWorker:
            return (
                f"every worker that read {errand.name} died, probably for lack of memory;"
                " give each thread 1 GB, or far more with --db"
            )
        except (CancelledError, OSError) as error:
            return f"the work was cancelled, or the connection lost ({describe_failure(error)})"
        except Exception as error:
            return f"{errand.name} failed there ({describe_failure(error)}). {_SAME_SOFTWARE}"


@contextmanager
def connected(address: str) -> Generator[Cluster]:
    """On the way out, the scheduler forgets the errands that are left, and all results."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("a scheduler", "Dask") from None
    try:
        client = Client(address, timeout=CONNECT_WAIT_S, set_as_default=False)
    except OSError:
        raise InputError(
            f"scheduler {address}: no answer within {CONNECT_WAIT_S:g} s; is `dask scheduler`"
            " running at that address?"
        ) from None
    except Exception as error:
        raise InputError(
            f"scheduler {address}: cannot connect ({describe_failure(error)}); expected an address"
            " such as tcp://HOST:8786"
        ) from None
    try:
        with client.as_current():
            yield Cluster(client, address)
    finally:
        with suppress(TimeoutError, OSError):
            client.close(timeout=_POLL_S)
