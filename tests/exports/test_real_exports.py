"""Real exports give the figures that their manifest states."""

import csv
import shutil
from importlib.metadata import entry_points

import pytest
from export_samples import VENDORS
from samples import needs_shared
from tpuperf_gap import api
from tpuperf_gap.compare import analyze
from tpuperf_gap.compare.platform_tables import every_metric
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.ingest.recognize import export_in
from tpuperf_gap.store import Store

pytestmark = needs_shared
ALL = "SELECT sum(occurrences), sum(self_time_ns) FROM ops"
KERNELS = f"{ALL} WHERE category = 'kernel'"
LONGEST = "SELECT max(duration_ns) FROM launches"


def named(part):
    return f"{ALL} WHERE contains(name, '{part}')"


def metrics(part, *names):
    columns = ", ".join(f"metrics['{name}']" for name in names)
    return f"SELECT {columns} FROM tasks WHERE contains(name, '{part}') ORDER BY task_id LIMIT 1"


FIGURES = {
    "tenstorrent/ops_perf_oft_signposts.csv": {
        ALL: (21, 11_398_328),
        named("Permute"): (6, 9_220_820),
        LONGEST: (5_402_936,),
    },
    "tenstorrent/ops_perf_deepseek_8dev.csv": {
        ALL: (208, 79_468_720),
        f"{named('RingJoint')} AND device = '7'": (1, 6_907_398),
    },
    "tenstorrent/ops_perf_dlv3_p100.csv": {
        ALL: (387, 8_697_954),
        named("Conv2dDevice"): (46, 2_576_219),
        LONGEST: (191_201,),
    },
    "tenstorrent/buda_netlist_fork_join.yaml": {
        "SELECT count_if(kind = 'stage'), count_if(kind = 'queue') FROM tasks": (12, 8),
        "SELECT count(*) FROM dataflow WHERE producer = 'matmul0'": (3,),
    },
    "tenstorrent/buda_netlist_dram_matmul.yaml": {
        metrics("matmul0", "grid_rows", "grid_columns", "m_k", "u_kt"): (2, 2, 2, 2),
        "SELECT sum(len(channels)), max(list_max(channels)) FROM dataflow": (12, 0),
    },
    "tenstorrent/buda_pipegen_dram_matmul.yaml": {"SELECT min(transfer_tiles) FROM dataflow": (4,)},
    "ascend/kernel_details_level1_pipe.csv": {
        ALL: (191, 114_865_613),
        named("allReduce__586_0_1"): (1, 79_089_520),
        metrics("Addmm", "load_pct", "matmul_pct"): (98.3, 15.2),
    },
    "ascend/kernel_details_level0.csv": {ALL: (191, 94_344_340), LONGEST: (72_994_438,)},
    "ascend/op_summary_l0_bandwidth.csv": {
        ALL: (21, 37_370_965),
        named("FlashAttentionScore"): (4, 21_114_692),
    },
    "ascend/kernel_details_matmul_fa.csv": {ALL: (29, 10_061_159), LONGEST: (763_215,)},
    "ascend/op_summary_2026_scalar_matmul.csv": {
        ALL: (55, 4_419_269_000),
        metrics("matmul", "scalar_pct", "matmul_pct"): (100, 0),
    },
    "ascend/PipeUtilization_cube_excerpt.csv": {
        metrics("", "slowest_block", "slowest_block_ns", "matmul_pct"): (1, 156_733.337, 13.2889)
    },
    "ascend/OpBasicInfo_cube.csv": {
        ALL: (1, 160_160.004),
        metrics("biu_cube", "blocks", "clock_mhz"): (24, 1800),
    },
    "ascend/pto_gemm_stage_ratios.csv": {
        "SELECT round(metrics['flops'] / total_time_ns / 1e3), metrics['load_pct']"
        " FROM tasks WHERE shape LIKE '7680%'": (
            286,
            98.4,
        )
    },
    "nvidia/nsys_2026_h100_2gpu.sqlite": {
        f"{ALL} WHERE category != 'transfer' AND device = '0'": (1721, 22_385_163),
        f"{KERNELS} GROUP BY name ORDER BY 2 DESC": (248, 31_121_662),
        named("Host-to-Device"): (450, 1_841_630_798),
    },
    "nvidia/nsys_2025_rtx3060_graph.sqlite": {
        named("add_one"): (3, 3840),
        "SELECT peak_hbm_bytes_per_s FROM devices": (360_048_000_000,),
    },
    "nvidia/nsys_2023_v100_cuda_gpu_trace.csv": {
        ALL: (1, 13_935_631),
        metrics("broadcast", "grid_blocks", "block_threads"): (160, 1024),
    },
    "nvidia/nsys_l20_cuda_api_sum.csv": {
        "SELECT count(*), sum(total_time_ns) FROM tasks": (39, 944_382_528)
    },
    "nvidia/nsys_l20_cuda_gpu_kern_sum.csv": {
        "SELECT count(*), sum(self_time_ns), max(self_time_ns) FROM ops": (
            103,
            322_147_523,
            109_193_144,
        )
    },
    "nvidia/nsys_l20_cuda_gpu_trace.csv": {
        ALL: (17_016, 429_446_238),
        KERNELS: (14_961, 322_147_523),
    },
    "nvidia/kineto_alexnet_a100.json.gz": {
        KERNELS: (79, 10_692_000),
        named("Memcpy"): (16, 55_503_000),
    },
    "nvidia/ncu_raw_l20_decode_attention.csv": {
        ALL: (1, 57_984),
        metrics("gqa", "grid_blocks", "waves", "occupancy_pct"): (64, 0.17, 16.65882),
    },
    "nvidia/ncu_raw_l20_rope.csv": {ALL: (1, 18_688)},
    "nvidia/ncu_long_rtx5070_preamble.csv": {
        ALL: (1, 9_589_248),
        metrics("gemm_naive", "compute_pct", "cache_hit_pct"): (97.32, 100.39),
    },
    "nvidia/ncu_details_hopper_rules.csv": {
        ALL: (20, 176_690),
        named("nvjet_tst_112x128_64x7_2x1_v_bz_TNN"): (2, 41_180),
    },
    "nvidia/ncu_summary_per_kernel.csv": {
        named("kernel_B"): (100, 9_318_816),
        named("kernel_A"): (100, 7_695_296),
    },
    "nvidia/ncu_gui_transposed_h800.csv": {
        ALL: (1, 741_860),
        metrics("softmax", "memory_pct", "occupancy_pct", "dram_bytes"): (85.59, 23.87, 2.12e9),
    },
    "nvidia/ncu_text_cc80.txt": {
        "SELECT count(*), max(duration_ns) FROM launches": (17, 14_460),
        metrics("square_kernel", "memory_pct", "compute_pct"): (34.72, 10.24),
    },
    "apple/xctrace_metal_gpu_intervals_trimmed.xml": {
        named("Blit"): (1, 6083),
        metrics("Compute", "start_latency_ns"): (3_129_458,),
    },
    "apple/xcode_counters_m4max_excerpt.csv": {
        metrics("546", "occupancy_pct", "alu_pct", "top_limiter_pct"): (12.9, 1.59, 12.77),
        metrics("546", "dram_bytes_per_s"): (8.6 * 2**30,),  # Xcode shows it as 8.6030 GiB/s
    },
    "apple/xcode_compute_kernel_tab_m4max.tsv": {
        "SELECT count(*) FROM ops": (23,),
        metrics("20919", "cost_pct", "occupancy_pct", "invocations"): (11.487, 43.67, 44_951),
    },
    "intel/vtune_gpu_hotspots_summary_mtl.txt": {
        ALL: (1, 67.423e9),
        metrics("", "stalled_or_idle_pct", "l2_pct", "occupancy_pct"): (83.3, 0.8, 99.7),
    },
    "intel/vtune_gpu_offload_summary_mtl.txt": {
        named("single_workitem"): (1, 65.881e9),
        named("even_more"): (1, 1.481e9),
    },
    "intel/vtune_gpu_hotspots_summary_pvc.html": {
        ALL: (2, 3.923e9),
        named("iso3dfd"): (1, 3.917e9),
        metrics("iso3dfd", "active_pct", "occupancy_pct"): (13, 24.7),
    },
    "intel/vtune_hotspots_computing_task.csv": {
        ALL: (50, 26_427_000),
        metrics("gemm", "occupancy_by_grid_pct"): (40,),
    },
    "intel/advisor_survey_cpu_2016.csv": {
        named("F90:1295"): (1, 0.6199e9),
        metrics("F90:1295", "flops_per_s", "arithmetic_intensity"): (0.844425e9, 0.0724),
    },
}


@pytest.mark.parametrize("name", FIGURES)
def test_the_manifests_figures_under_any_file_name(tmp_path, name):
    shutil.copy(VENDORS / name, tmp_path / "export")
    with Store() as store:
        read_profile(tmp_path).write(store, "run")
        analysis = analyze(store, "run")
        store.rows("SET search_path = '_stored'")
        for query, figures in FIGURES[name].items():
            assert [*store.rows(query)[0].values()] == pytest.approx(figures, rel=1e-6), query
        assert {row["name"] for row in store.rows("FROM counters")} - every_metric() == set()
    ledger_ns = sum(line.time_ns or 0 for line in analysis.ledger)
    assert ledger_ns == pytest.approx(analysis.time_ns or 0)


def test_no_device_work_is_said():
    with pytest.raises(
        api.InputError, match=r"no device work.*displayed-surfaces-interval, of 12 rows"
    ):
        api.analyze(VENDORS / "apple/xctrace_displayed_surfaces_idref.xml")
    assert (
        "no device work" in read_profile(VENDORS / "nvidia/nsys_l20_cuda_api_sum.csv").warnings[0]
    )
    assert export_in(VENDORS.parent / "attention.steps.json") is None


def test_files_of_one_run_are_read_together(tmp_path):
    for name in ("OpBasicInfo_cube.csv", "PipeUtilization_cube_excerpt.csv"):
        shutil.copy(VENDORS / "ascend" / name, tmp_path)
    shutil.copy(VENDORS / "ascend/kernel_details_level0.csv", tmp_path)  # another tool's run
    (kernel,) = api.analyze(tmp_path, run="PipeUtilization_cube_excerpt.csv").kernels
    assert (kernel.name, kernel.time_ns, kernel.limiter) == (
        "biu_cube_matmul_kernel_mix_aic",
        160_160.004,
        "load",
    )


def test_bounds_agree_with_tt_perf_report(tmp_path, monkeypatch):
    (program,) = entry_points(group="console_scripts", name="tt-perf-report")
    path, theirs = VENDORS / "tenstorrent/ops_perf_dlv3_p100.csv", tmp_path / "theirs.csv"
    monkeypatch.setattr("sys.argv", ["", str(path), "--no-summary", "--csv", str(theirs)])
    program.load()()
    with theirs.open() as file:
        bounded = [row for row in csv.DictReader(file) if row["Bound"]]
    ours = [k for k in api.analyze(path).kernels if k.limiter and k.metrics["operand_bytes"]]
    assert sorted(row["Bound"] for row in bounded) == sorted(
        k.limiter for k in ours for _ in range(round(k.occurrences))
    )
    for column, metric in (("FLOPs %", "flop_pct"), ("DRAM %", "dram_pct")):
        mean = sum(float(row[column]) for row in bounded) / len(bounded)
        assert sum(k.metrics[metric] * k.occurrences for k in ours) / len(bounded) == pytest.approx(
            mean, rel=0.01
        )
