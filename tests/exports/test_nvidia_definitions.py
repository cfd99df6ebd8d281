"""Against NVIDIA's own definitions: Nsight Compute's section files, and Nsight Systems' enums."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from export_samples import VENDORS, as_csv, save
from samples import needs_shared
from tpuperf_gap import api
from tpuperf_gap.ingest import read_profile

INSTRUCTION = "smsp__sass_thread_inst_executed_op_{}_pred_on"


def kernel_with(folder, metrics):
    """It runs for 1,000 cycles."""
    metrics = {
        "gpu__time_duration.sum [us]": 1,
        "smsp__cycles_elapsed.avg.per_second [Ghz]": 1,
        **metrics,
    }
    return api.analyze(save(folder, as_csv([{"Process ID": 1, "Kernel Name": "k", **metrics}])))


@pytest.mark.parametrize(
    ("metric", "flops"),
    [
        # The factors are those of the derived metrics in SpeedOfLight_*RooflineChart.section.
        (INSTRUCTION.format("ffma") + ".sum", 2 * 8),
        (INSTRUCTION.format("hfma") + ".sum", 4 * 8),
        (INSTRUCTION.format("hadd") + ".sum.per_cycle_elapsed", 2 * 8 * 1000),
        (INSTRUCTION.format("ffma2") + ".sum.per_cycle_elapsed", 4 * 8 * 1000),
        ("derived__" + INSTRUCTION.format("hfma") + "_x4", 8 * 1000),
        ("derived__" + INSTRUCTION.format("dfma") + "_x2", 8 * 1000),
    ],
)
def test_the_flops_of_an_instruction(tmp_path, metric, flops):
    assert kernel_with(tmp_path, {metric: 8}).kernels[0].metrics["flops"] == flops


def test_bank_conflicts_from_the_source_counters_alone(tmp_path):
    metrics = {
        "memory_l1_wavefronts_shared": 3200,
        "derived__memory_l1_wavefronts_shared_excessive": 3100,
    }
    assert "bank-conflicts" in [found.rule for found in kernel_with(tmp_path, metrics).findings]


@needs_shared
def test_each_kind_of_copy_has_the_name_that_nsys_gives_it(tmp_path):
    path = tmp_path / "copies.sqlite"
    shutil.copyfile(VENDORS / "nvidia" / "nsys_2026_h100_2gpu.sqlite", path)
    with closing(sqlite3.connect(path)) as export:
        export.executescript(
            """
            DROP TABLE IF EXISTS CUPTI_ACTIVITY_KIND_MEMCPY;
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY AS
            SELECT id AS start, id + 1 AS "end", id AS copyKind FROM ENUM_CUDA_MEMCPY_OPER WHERE id
            """
        )
        labels = export.execute("SELECT label FROM ENUM_CUDA_MEMCPY_OPER WHERE id").fetchall()
    (ops,) = (rows for table, rows, _ in read_profile(path).batches if table == "ops")
    names = {op["name"] for op in ops if "memcpy" in op["name"]}
    assert names == {f"[CUDA memcpy {label}]" for (label,) in labels}
