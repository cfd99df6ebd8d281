"""Writes small synthetic exports in each vendor's format."""

import csv
import io
import json

import yaml
from samples import SHARED

VENDORS = SHARED / "vendors"
_ELAPSED, _ACTIVE = ".avg.pct_of_peak_sustained_elapsed", ".avg.pct_of_peak_sustained_active"
NCU_METRICS = {
    "time_us": ("gpu__time_duration.sum", "us", 1000),
    "sm": (f"sm__throughput{_ELAPSED}", "%", 75),
    "memory": (f"gpu__compute_memory_throughput{_ELAPSED}", "%", None),
    "dram": (f"gpu__dram_throughput{_ELAPSED}", "%", 30),
    "dram_mb": ("dram__bytes.sum", "Mbyte", None),
    "hits": ("lts__t_sector_hit_rate.pct", "%", 80),
    "l1": (f"l1tex__throughput{_ACTIVE}", "%", 60),
    "l2": (f"lts__throughput{_ELAPSED}", "%", 60),
    "active": (f"sm__cycles_active{_ELAPSED}", "%", 98),
    "occupancy": (f"sm__warps_active{_ACTIVE}", "%", 90),
    "theoretical": ("sm__maximum_warps_per_active_cycle_pct", "%", 100),
    "waves": ("launch__waves_per_multiprocessor", "", 20),
    "by_registers": ("launch__occupancy_limit_registers", "block", 8),
    "by_shared": ("launch__occupancy_limit_shared_mem", "block", 8),
    "by_warps": ("launch__occupancy_limit_warps", "block", 8),
    "lanes": ("smsp__thread_inst_executed_per_inst_executed.ratio", "", 32),
    "local": ("smsp__sass_inst_executed_op_local_ld.sum", "inst", 0),
    "loads": ("smsp__sass_inst_executed_op_global_ld.sum", "inst", 1000),
    "sectors": ("memory_l2_theoretical_sectors_global", "sectors", 1000),
    "ideal_sectors": ("memory_l2_theoretical_sectors_global_ideal", "sectors", 1000),
    "conflicts": ("derived__memory_l1_wavefronts_shared_excessive", "", 0),
    "wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", "", 1000),
    "fp64": (f"sm__pipe_fp64_cycles_active{_ACTIVE}", "%", 0),
    "xu": (f"sm__inst_executed_pipe_xu{_ELAPSED}", "%", 0),
    "fp32": (f"sm__pipe_fma_cycles_active{_ELAPSED}", "%", 10),
    "ipc": ("sm__inst_executed.avg.per_cycle_active", "inst/cycle", 0.4),
    "l1_hits": ("l1tex__t_sector_hit_rate.pct", "%", 0),
    "atomics": ("lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed", "%", 0),
    "path": (f"sm__ops_path_tensor_src_fp16_dst_fp32_sparsity_off{_ACTIVE}", "%", None),
    "chip": ("device__attribute_display_name", "", "NVIDIA H100 80GB HBM3"),
}


def as_csv(rows, delimiter=","):
    """From lists, or from dicts with the same keys."""
    if isinstance(rows[0], dict):
        rows = [[*rows[0]], *([*row.values()] for row in rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def save(folder, files):
    """One text, or a dict of them by file name. Returns what to analyse."""
    for name, content in (files if isinstance(files, dict) else {"export": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def ncu(*launches, **one):
    """The wide CSV. With no changes, a healthy compute-bound kernel on an H100."""
    names, units, _ = zip(*NCU_METRICS.values(), strict=True)
    rows = [
        ["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", *names],
        [""] * 5 + [*units],
    ]
    for number, changes in enumerate(launches or [one]):
        values = [changes.get(key, default) for key, (_, _, default) in NCU_METRICS.items()]
        rows.append(
            [number, 1, changes.get("name", "work"), "(256, 1, 1)", "(4096, 1, 1)", *values]
        )
    return as_csv(rows)


def nsys(*launches):
    """cuda_gpu_trace, from (name, start, duration) in µs. A name in brackets is a copy."""
    sizes = ("GrdX", "GrdY", "GrdZ", "BlkX", "BlkY", "BlkZ")
    return as_csv(
        [
            {"Start (ns)": round(start * 1000), "Duration (ns)": round(duration * 1000)}
            | dict(zip(sizes, [""] * 6 if name[0] == "[" else [4096, 1, 1, 256, 1, 1], strict=True))
            | {
                "SrcMemKd": "Pageable" * (name[0] == "["),
                "Device": "NVIDIA H100 80GB HBM3 (0)",
                "Name": name,
            }
            for name, start, duration in launches
        ]
    )


def vtune(unit="XVE", **changes):
    figures = {
        "active": 90,
        "stalled": 8,
        "idle": 2,
        "occupancy": 95,
        "misses": 10,
        "spill": 0,
    } | changes
    columns = {
        "Computing Task": "stencil",
        "Computing Task:Total Time": 0.5,
        "Computing Task:Instance Count": 10,
        "Computing Task:Spill Memory Size": figures["spill"],
        **{
            f"{unit} Array:{state.title()}(%)": figures[state]
            for state in ("active", "stalled", "idle")
        },
        f"{unit} Threads Occupancy(%)": figures["occupancy"],
        "GPU L3:Miss Ratio(%)": figures["misses"],
        "GPU Memory Bandwidth, GB/sec:Read": figures.get("read", 300),
    }
    return as_csv([columns], "\t")


def tt_metal(*ops, **one):
    """With no changes, a 2048³ HiFi2 matmul in L1 at half of the peak of Wormhole's 64 cores."""
    rows = []
    for changes in ops or [one]:
        op = {
            "name": "Matmul",
            "us": 261,
            "gap_us": 1,
            "cores": 64,
            "m": 2048,
            "memory": "L1",
        } | changes
        row = {
            "OP CODE": op["name"],
            "OP TYPE": op.get("type", "tt_dnn_device"),
            "DEVICE ID": 0,
            "DEVICE ARCH": "wormhole_b0",
            "MATH FIDELITY": "HiFi2",
            "CORE COUNT": op["cores"],
            "HOST DURATION [ns]": 5000,
            "OP TO OP LATENCY [ns]": op["gap_us"] * 1000,
            "DEVICE KERNEL DURATION [ns]": op["us"] * 1000,
        }
        for tensor, rows_count in (("INPUT_0", op["m"]), ("INPUT_1", 2048), ("OUTPUT_0", op["m"])):
            row |= dict(
                zip((f"{tensor}_{axis}" for axis in "WZYX"), (1, 1, rows_count, 2048), strict=True)
            )
            row |= {
                f"{tensor}_DATATYPE": "BFLOAT16",
                f"{tensor}_MEMORY": f"DEV_0_{op['memory']}_INTERLEAVED",
            }
        rows.append(row)
    return as_csv(rows)


def msprof(*ops, **one):
    """With no changes, a tuned GEMM."""
    rows, now_us = [], 1_700_000_000_000_000
    for changes in ops or [one]:
        op = {
            "name": "gemm",
            "us": 1000,
            "mac": 0.87,
            "mte1": 0.68,
            "mte2": 0.9,
            "scalar": 0.3,
        } | changes
        now_us += op.get("gap_us", 0)
        rows.append(
            {"Op Name": op["name"], "OP Type": op["name"], "Task Start Time(us)": f"{now_us}\t"}
            | {
                "Task Duration(us)": op["us"],
                "Block Dim": 24,
                "Input Shapes": f'"{op.get("m", 64)},64"',
            }
            | {f"aic_{pipe}_ratio": op[pipe] for pipe in ("mac", "mte1", "mte2", "scalar")}
        )
        now_us += op["us"]
    return as_csv(rows)


def ascend_blocks(*times_us):
    return as_csv(
        [
            {
                "block_id": block,
                "sub_block_id": "cube0",
                "aic_time(us)": us,
                "aic_cube_ratio": 0.87,
                "aic_mte2_ratio": 0.9,
            }
            for block, us in enumerate(times_us)
        ]
    )


def xcode(*encoders, **one):
    columns = {
        "occupancy": ("Kernel Occupancy", 60),
        "threads": ("Kernel Invocations", 1e6),
        "alu": ("F32 Limiter", 30),
        "cache": ("Last Level Cache Limiter", 20),
        "threadgroup": ("Threadgroup Load Limiter", 5),
        "control": ("Control Flow Limiter", 5),
        "atomics": ("Device Atomic Bytes Written", 0),
        "written": ("Bytes Written To Device Memory", 1e7),
        "spilled": ("Spilled Bytes", 0),
    }
    return as_csv(
        [
            {"Index": number, "Encoder Label": "Compute Encoder"}
            | {title: changes.get(key, default) for key, (title, default) in columns.items()}
            for number, changes in enumerate(encoders or [one])
        ]
    )


def xctrace(*intervals):
    """From (process, start, duration) in µs. A process is written once, and then referred to."""
    columns = "".join(
        f"<col><mnemonic>{name}</mnemonic></col>"
        for name in ("start", "duration", "frame", "process")
    )
    rows, seen = "", []
    for process, start, duration in intervals:
        cell = (
            f'<process ref="{process}"/>'
            if process in seen
            else f'<process id="{process}" fmt="{process} (7)"/>'
        )
        seen.append(process)
        times = f"<start-time>{round(start * 1000)}</start-time>"
        times += f"<duration>{round(duration * 1000)}</duration>"
        rows += f"<row>{times}<sentinel/>{cell}</row>"
    table = f'<schema name="metal-gpu-intervals">{columns}</schema>{rows}'
    return f'<?xml version="1.0"?>\n<trace-query-result><node>{table}</node></trace-query-result>'


def buda(ops, waits, *, queue=None, binary_wait=0, host_rate=None, rate_gb_s=1.0):
    """A run of two epochs, as tt-budabackend's perf_lib writes it. The slower takes 64 ms.

    `ops` gives each op's inputs, or its whole entry in the netlist. `waits` gives "starved" or
    "blocked" for the ops that wait, or is None where no waits are recorded.
    """
    blocks = {"grid_size": [2, 1], "mblock": [3, 8], "ublock": [2, 4]}
    entries = {
        name: {"type": "add", "out_df": "Bfp8_b", "buf_size_mb": 2, **blocks}
        | (op if isinstance(op, dict) else {"inputs": op})
        for name, op in ops.items()
    }
    held = {"type": "queue", "entries": 128, "loc": "dram", **blocks}
    netlist = {
        "devices": {"arch": "grayskull"},
        "queues": {
            "act": held | {"input": "HOST", "dram": [[0, 0x3000_0000]]} | (queue or {}),
            "out": held | {"input": [*ops][-1], "dram": [[1, 0x1000_0000]]},
        },
        "graphs": {"fwd_1": {"target_device": 0, "input_count": 64, **entries}},
    }
    table = {"per-epoch-events": {"AICLK": 1000, "device-id": 0, "graph-name": "fwd_1"}}
    for column, name in enumerate(ops):
        starved, blocked = (
            "N/A" if waits is None else 600_000 * (waits.get(name) == state)
            for state in ("starved", "blocked")
        )
        table[f"{column}-1-{name}"] = {
            "input-63": {
                "first-unpack-to-last-pack": 1_000_000,
                "math-utilization-first-unpack-to-last-pack": 42.0,
                "total-unpack-wait-for-tile-after-first-unpack": starved,
                "total-wait-for-free-tile-after-first-unpack": blocked,
            },
            "trisc-bw-operand-input-0": rate_gb_s,
            "trisc-bw-operand-output-0": rate_gb_s,
        }
    epochs = [
        {
            "program-name": "run",
            "graph-name": graph,
            "aiclk": 1000,
            "device-id": 0,
            "input-count": 64,
        }
        | {"num-cycles-per-tensor-all-inputs": cycles, "num-cycles-all-inputs": 64 * cycles}
        | {"largest-wait-for-epoch-binary": binary_wait}
        for graph, cycles in (("fwd_0", 250_000), ("fwd_1", 1_000_000))
    ]
    files = {
        "netlist.yaml": yaml.safe_dump(netlist, sort_keys=False),
        "perf_results/perf_info_all_epochs.csv": as_csv(epochs),
        "perf_results/device/0000_run/0001_fwd_1/runtime_table.json": json.dumps(table, indent=4),
    }
    summary = {
        "perf_results/host/host_summary_report.json": json.dumps({"samples-per-second": host_rate})
    }
    return files | (summary if host_rate else {})


def pipegen(tiles):
    """The pipe from `a` to `b`."""
    buffers = [
        f"buffer_{uid}:\n  md_op_name: {op}\n  id: 0\n  uniqid: {uid}\n"
        f"  scatter_gather_num_tiles: {tiles}\n"
        for uid, op in ((100, "a"), (200, "b"))
    ]
    pipe = "pipe_300:\n  input_list: [100, 104]\n  output_list: [200]\n"
    return {"overlay/pipegen.yaml": "---\n".join(["graph_name: fwd_1\n", *buffers, pipe])}
