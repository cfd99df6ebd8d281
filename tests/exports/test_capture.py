"""`capture` and binary reports, against stand-ins for the vendors' tools."""

import json
import sys

import pytest
from export_samples import ncu, nsys, save, vtune
from tpuperf_gap import api

STAND_IN = """#!{python} -IS
import json, os, sys
with open({log!r}, "a") as log:
    print(json.dumps([os.environ.get("ONEAPI_DEVICE_SELECTOR"), *sys.argv[1:]]), file=log)
for word, (output, status) in {answers!r}.items():
    if word in sys.argv:
        print(output)
        sys.exit(status)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A tool that answers the first of some words that is among its arguments, and logs them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("ONEAPI_DEVICE_SELECTOR", raising=False)
    monkeypatch.setattr(
        "tpuperf_gap.profilers.tools.Path.glob", _without_installed(type(tmp_path).glob)
    )
    log = tmp_path / "calls"

    def stand_in(name, answers):
        save(
            tmp_path,
            {f"bin/{name}": STAND_IN.format(python=sys.executable, log=str(log), answers=answers)},
        )
        (tmp_path / "bin" / name).chmod(0o755)
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    stand_in("app", {})
    return stand_in


def _without_installed(glob):
    """Hides a real profiler in its usual place."""
    return lambda folder, pattern, **options: (
        iter(()) if str(folder) == "/" else glob(folder, pattern, **options)
    )


def test_nsight_compute(install, cli, tmp_path):
    calls = install(
        "ncu", {"--import": (ncu(dram=85, dram_mb=2847.5), 0), "--export": ("hello", 0)}
    )
    status, out, err = cli(
        "capture",
        "nvidia",
        "app",
        "--kernel-name",
        "work",
        "--input-size",
        64,
        "--",
        "a b;$(c)",
        "-x",
    )
    result = json.loads(out)
    assert (status, "hello" in err) == (0, True)
    assert (
        " ".join(calls()[0][1:11])
        == "--set full --clock-control none --kernel-name work --launch-skip 5 --launch-count 10"
    )
    assert calls()[0][-4:] == [str(tmp_path / "bin/app"), "a b;$(c)", "-x", "64"]
    assert result["memory_metrics"] == {
        "bandwidth_utilization_percent": 85,
        "bandwidth_achieved_gbps": 2847.5,
        "bandwidth_theoretical_gbps": 3350,
        "l3_hit_rate_percent": 80,
        "bytes_transferred_gb": 2.8475,
    }
    assert result["execution_metrics"] == {
        "total_time_ms": 1,
        "kernel_time_ms": 1,
        "overhead_ms": None,
        "throughput_gflops": None,
    }
    assert result["roofline_analysis"] == {
        "arithmetic_intensity": None,
        "performance_regime": "memory_bound",
        "distance_from_roofline_percent": 15,
        "limiting_factor": "memory_bandwidth",
    }
    assert [(b["type"], b["severity"]) for b in result["bottlenecks"]] == [
        ("memory_bandwidth_saturated", "note")
    ]
    assert result["kernel"] == "work" and result["raw_output_files"][0].endswith("profile.csv")


def test_a_program_with_few_launches_is_run_again(install):
    calls = install(
        "ncu",
        {"--launch-skip": ("==WARNING== No kernels were profiled.", 0), "--import": (ncu(), 0)},
    )
    assert "run again" in api.capture("nvidia", "app").warnings[0]
    assert ["--launch-skip" in call for call in calls()] == [True, False, False]


def test_nsight_systems(install):
    install("nsys", {"export": (nsys(("a", 0, 100), ("b", 300, 100)), 0)})
    result = api.capture("nvidia", "app", tool="nsight-systems")
    assert (result.gpu_utilization.gpu_busy_percent, result.execution_metrics.overhead_ms) == (
        50,
        0.2,
    )
    assert result.memory_metrics.bandwidth_utilization_percent is None


def test_vtune(install):
    calls = install(
        "vtune",
        {
            "hotspots": (vtune(active=40, stalled=58), 0),
            "summary": ("Elapsed Time: 1s\n GPU Time: 0.5s", 0),
        },
    )
    result = api.capture("intel", "app", ["--n={input_size}"], input_size=8)
    assert (
        calls()[0][:3] == ["level_zero:gpu", "-collect", "gpu-hotspots"]
        and calls()[0][-1] == "--n=8"
    )
    assert [*result.gpu_utilization.model_dump().values()] == [50, 40, 58, 2]


def test_advisor(install):
    calls = install(
        "advisor",
        {"--report=survey": ("ID,Kernel,Elapsed Time,GFLOP,Calls\n1,stencil,0.5s,100,10", 0)},
    )
    assert api.capture("intel", "app", tool="advisor").compute_metrics.gflops_achieved == 200
    assert [call[1] for call in calls()] == [
        "--collect=survey",
        "--collect=tripcounts",
        "--report=survey",
        "--report=roofline",
    ]
    assert all("--profile-gpu" in call for call in calls()[:2])


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (None, {}, "ncu is not installed. Install Nsight Compute"),
        (
            {"--export": ("==ERROR== ERR_NVGPUCTRPERM", 1)},
            {},
            "NVreg_RestrictProfilingToAdminUsers=0",
        ),
        (
            {"--export": ("==ERROR== The application crashed", 9)},
            {},
            "status 9: ==ERROR== The application crashed",
        ),
        (
            {"--export": ("No kernels were profiled", 0), "--import": ("", 1)},
            {},
            "--kernel-name is its exact name",
        ),
        ({}, {"executable": "absent"}, "absent: no such program"),
        ({}, {"tool": "vtune"}, "not one of nvidia's"),
        ({}, {"platform": "amd"}, "known: intel, nvidia"),
        ({}, {"metrics": "memry"}, "did you mean memory"),
    ],
)
def test_a_failure_names_its_remedy(install, answers, options, message):
    if answers is not None:
        install("ncu", answers)
    with pytest.raises(api.InputError, match=message):
        api.capture(**{"platform": "nvidia", "executable": "app"} | options)


def test_a_dry_run_runs_and_writes_nothing(install, cli, tmp_path):
    install("ncu", {})
    status, out, _ = cli(
        "capture",
        "nvidia",
        "./later",
        "--dry-run",
        "--metrics",
        "occupancy,dram__bytes.sum",
        "--",
        "a b",
    )
    assert (
        status == 0
        and "--section Occupancy --metrics dram__bytes.sum" in out
        and "./later 'a b'\n" in out
    )
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.ncu-rep", "ncu --import .*a.ncu-rep --csv --page raw > profile.csv"),
        ("a.nsys-rep", "nsys export --type sqlite"),
        ("a.trace/form.template", "xcrun xctrace export --input .*a.trace --xpath"),
        ("r000gh/r000gh.vtune", "vtune -report summary -result-dir .*r000gh "),
    ],
)
def test_a_binary_report_without_its_tool(install, tmp_path, name, command):
    with pytest.raises(api.InputError, match=command):
        api.analyze(save(tmp_path / "run", {name: b"\0\1"}) / name.partition("/")[0])


def test_a_binary_report_with_its_tool(install, tmp_path):
    install("ncu", {"--import": (ncu(), 0)})
    assert api.analyze(save(tmp_path / "run", {"unnamed": b"NVR\0\2"})).time_ns == 1e6
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["unnamed"]
