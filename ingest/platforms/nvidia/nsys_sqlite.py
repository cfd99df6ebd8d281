"""The SQLite export of Nsight Systems. Which tables and columns it has varies with the capture."""

import math
import sqlite3
from collections.abc import Hashable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from ....basics.errors import InputError
from ....texts import text
from ...exports.export import Export, Task, known
from ...exports.ranges import Place, Range, marks_a_step, places_of
from ...idle import HostSpan
from . import activity_of, kind_of_kernel

_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
_WHERE = "start end deviceId globalPid correlationId"
_COPIES = {
    1: "Host-to-Device",
    2: "Device-to-Host",
    3: "Host-to-Array",
    4: "Array-to-Host",
    5: "Array-to-Array",
    6: "Array-to-Device",
    7: "Device-to-Array",
    8: "Device-to-Device",
    9: "Host-to-Host",
    10: "Peer-to-Peer",
    11: "Unified Host-to-Device",
    12: "Unified Device-to-Host",
    13: "Unified Device-to-Device",
}
_PAGEABLE, _NOWHERE = 0, Place()
_ID_BITS = 24
"""A global id is a virtual machine, a process and a thread, the last two in this many bits each."""


def read_sqlite(path: Path) -> Export:
    try:
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            return _Database(connection).read()
    except (sqlite3.Error, TypeError) as error:
        raise InputError(f"{path}: damaged or cut off ({error}); export it again") from None


def _activity_of_call(name: str) -> str | None:
    if not name.startswith("cu"):
        return None
    return "transfer" if "Memcpy" in name else "launch" if "Launch" in name else activity_of(name)


class _Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._export = connection, Export("gpu")
        self._strings: dict[int, str] = dict(self._rows("StringIds", "id value"))
        devices = self._rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")
        self._gpus = {(process, index): gpu for process, index, gpu in devices}
        self._places = self._read_ranges()

    def _rows(self, table: str, columns: str) -> Iterable[Any]:
        """No rows for a table that is absent, and NULL for such a column."""
        present = {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}
        listed = ", ".join(f'"{name}"' if name in present else "NULL" for name in columns.split())
        return self._connection.execute(f"SELECT {listed} FROM {table}") if present else ()

    def _read_ranges(self) -> dict[Hashable, Place]:
        marked = self._rows("NVTX_EVENTS", "globalTid start end text textId")
        ranges = [
            Range(thread, start, end, name or self._strings.get(name_id, ""))
            for thread, start, end, name, name_id in marked
            if end is not None and (name or name_id)
        ]
        self._export.host_spans += [
            HostSpan(start, end, name.partition(", ")[0], activity_of(name) or "other")
            for _, start, end, name in ranges
            if not marks_a_step(name)
        ]
        calls = self._rows(f"{_ACTIVITY}RUNTIME", "globalTid start correlationId") if ranges else ()
        return places_of(
            ranges, ((t, start, ((t or 0) >> _ID_BITS, call)) for t, start, call in calls)
        )

    def _locate(
        self, index: int | None, process: int | None, call: int | None
    ) -> tuple[str, Place]:
        """Each process numbers the devices that it can see from 0."""
        process = (process or 0) >> _ID_BITS
        gpu = self._gpus.get((process % (1 << _ID_BITS), index))
        return str((index or 0) if gpu is None else gpu), self._places.get(
            (process, call), _NOWHERE
        )

    def read(self) -> Export:
        self._read_kernels()
        self._read_copies()
        self._read_graphs()
        self._read_devices()
        device = next(iter(self._export.devices), "0")
        activities = {key: _activity_of_call(name) for key, name in self._strings.items()}
        calls: dict[int, list[int]] = {}
        for name_id, start, end in self._rows(f"{_ACTIVITY}RUNTIME", "nameId start end"):
            calls.setdefault(name_id, []).append(end - start)
            if activity := activities.get(name_id):
                self._export.host_spans.append(
                    HostSpan(start, end, self._strings[name_id], activity)
                )
        for name_id, durations_ns in calls.items():
            task = self._export.task(self._strings.get(name_id, "?"), device, "host")
            task.launch(sum(durations_ns), count=len(durations_ns))
        return self._export

    def _read_kernels(self) -> None:
        columns = (
            f"{_WHERE} demangledName shortName registersPerThread staticSharedMemory"
            " dynamicSharedMemory localMemoryPerThread gridX gridY gridZ blockX blockY blockZ"
        )
        tasks: dict[tuple[Any, ...], Task] = {}  # millions of launches are of a few kernels
        for row in self._rows(f"{_ACTIVITY}KERNEL", columns):
            device, place = self._locate(*row[2:5])
            key = device, place.scope, row[5:]
            task = tasks.get(key) or tasks.setdefault(key, self._kernel(*key))
            task.launch(row[1] - row[0], start_ns=row[0], step=place.step, launched_by=row[3:5])

    def _kernel(self, device: str, scope: str, launch: tuple[Any, ...]) -> Task:
        long_name, short_name, registers, static, dynamic, local, *sizes = launch
        name = self._strings.get(long_name) or self._strings.get(short_name, "?")
        shape = "{}×{}×{} / {}×{}×{}".format(*sizes) if all(sizes) else ""
        task = self._export.task(name, device, kind_of_kernel(name), shape=shape, scope=scope)
        task.measure(
            {
                "grid_blocks": math.prod(sizes[:3]) if shape else None,
                "block_threads": math.prod(sizes[3:]) if shape else None,
                "registers_per_thread": registers,
                "shared_bytes": None if static is None else static + (dynamic or 0),
                "spill_bytes": local,
            }
        )
        return task

    def _read_copies(self) -> None:
        for table in ("MEMCPY", "MEMSET"):
            rows = self._rows(_ACTIVITY + table, f"{_WHERE} bytes copyKind srcKind dstKind")
            for start, end, index, process, call, size_bytes, kind, *memories in rows:
                device, place = self._locate(index, process, call)
                way = _COPIES.get(kind, "other")
                name = "[CUDA memset]" if table == "MEMSET" else f"[CUDA memcpy {way}]"
                metrics = {
                    "crosses_host": "Host" in way,
                    "pageable": _PAGEABLE in memories,
                    "moved_bytes": size_bytes,
                }
                task = self._export.task(name, device, "transfer", scope=place.scope)
                task.launch(end - start, metrics, start_ns=start, step=place.step)

    def _read_graphs(self) -> None:
        graphs = list(self._rows(f"{_ACTIVITY}GRAPH_TRACE", f"{_WHERE} graphId"))
        for start, end, index, process, call, graph in graphs:
            device, place = self._locate(index, process, call)
            task = self._export.task(f"[CUDA graph {graph}]", device, scope=place.scope)
            task.launch(end - start, start_ns=start, step=place.step)
        if graphs:
            self._export.warnings.append(text("nvidia.graphs", count=len(graphs)))

    def _read_devices(self) -> None:
        columns = "id name smCount maxWarpsPerSm maxBlocksPerSm maxShmemPerSm memoryBandwidth"
        names = (
            "sm_count",
            "sm_warps",
            "blocks_by_sm",
            "sm_shared_bytes",
            "stated_dram_bytes_per_s",
        )
        for gpu, chip, *figures in self._rows("TARGET_INFO_GPU", columns):
            if device := self._export.devices.get(str(gpu)):
                device.chip, device.metrics = chip, known(dict(zip(names, figures, strict=True)))
