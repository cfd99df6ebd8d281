"""What the four commands share, and `inspect`."""

import csv
import json
import shutil

import pytest
from captures import training
from samples import FIXTURES, SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.report import render
from tpuperf_gap.report.whole_profile import one_table
from tpuperf_gap.store import Store
from tpuperf_gap.texts import in_language
from xplane_builder import Capture

COMMANDS = ("inspect", "compute", "memory", "comm")
TRAINING = FIXTURES / "synthetic_training"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "runs.duckdb"
    api.analyze(TRAINING, db=path)
    api.analyze(FIXTURES / "cpu_trace", db=path)
    return path


def rounded(report):
    return json.loads(
        report.model_dump_json(exclude={"run_id"}), parse_float=lambda x: f"{float(x):.6g}"
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_a_stored_run_gives_the_profiles_answer_in_every_format(cli, database, command):
    report = getattr(api, command)(database, run="synthetic_training")
    assert rounded(report) == rounded(getattr(api, command)(TRAINING))
    for name in report.tables():
        rows = getattr(report, name)
        assert (
            len(list(csv.reader(render(one_table(report, name), "csv").splitlines())))
            == len(rows) + 1
        )
        assert (
            len(json.loads(render(one_table(report, name), "json")))
            == len(report.frame(name))
            == len(rows)
        )
    assert render(report, "markdown", complete=True).startswith("# synthetic_training")
    with in_language("zh"):
        assert "可完整显示" in render(report)
    status, out, _ = cli(command, database, "--run", "cpu_trace")
    assert status == 0 and max(map(len, out.splitlines())) <= 80
    assert cli(command, database, "--by", "nothing")[0] == 2


def test_a_pruned_run_still_answers_but_for_one_steps_ops(database, tmp_path):
    pruned = shutil.copy(database, tmp_path)
    whole = api.compute(database, run="synthetic_training")
    with Store(pruned) as store:
        store.drop_events([whole.run_id])
    assert rounded(api.compute(pruned, run=whole.run_id)) == rounded(whole)
    assert api.comm(pruned, run=whole.run_id, step=1).overlap.exposed_ns > 0
    with pytest.raises(api.InputError, match="give the profile itself"):
        api.compute(pruned, run=whole.run_id, step=1)


def test_pruned_allocator_events_are_not_blamed_on_the_capture(tmp_path):
    capture = training(tmp_path)
    capture.plane("/host:CPU").event("main", "MemoryAllocation", 0, 0, {"bytes_allocated": 9})
    db = tmp_path / "runs.duckdb"
    run_id = api.analyze(capture.save(tmp_path / "a.xplane.pb"), db=db).run_id
    with Store(db) as store:
        store.drop_events([run_id])
    assert "pruned" in api.memory(db).missing_inputs[-1]
    assert "allocators" not in faults(api.inspect(db))


def faults(report):
    return {check.check: check for check in report.health if check.ok is False}


def test_inspect_counts_what_is_there_and_names_what_is_not(tmp_path):
    capture = training(tmp_path)
    capture.plane("/device:TPU:0 x").event("XLA TraceMe", "Trace Buffers Dropped", 0, 1)
    capture.save(tmp_path / "a.xplane.pb")
    (tmp_path / "b.xplane.pb").touch()
    report = api.inspect(tmp_path)
    assert [(device.steps, device.ops) for device in report.devices] == [(5, 2)] * 4
    assert sum(line.events for line in report.lines) == 4 * 5 * 4 + 1
    assert {(kind.name, kind.events) for kind in report.events} >= {("dot", 20), ("jit_f(1)", 20)}
    assert ("device_type_string", "TPU7x") in {(stat.name, stat.value) for stat in report.stats}
    assert list(faults(report)) == ["dropped", "files", "hlo", "buffers", "counters", "allocators"]
    assert all(check.advice for check in faults(report).values())
    assert list(faults(api.inspect(TRAINING))) == ["counters", "allocators"]


def test_inspect_describes_a_capture_with_no_device_plane(tmp_path):
    capture = Capture()
    capture.plane("/host:CPU").event("python", "main", 0, 5)
    report = api.inspect(capture.save(tmp_path / "a.xplane.pb"))
    assert "block_until_ready" in faults(report)["device"].advice
    assert [line.line for line in report.lines] == ["python"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["a.xplane.pb", "a.xplane.riegeli"])
def test_an_unreadable_file_is_never_a_report_of_zeros(cli, tmp_path, command, name):
    (tmp_path / name).write_bytes(b"" if name.endswith("pb") else b"\x83\xaf\x70\xd1" * 9)
    status, out, err = cli(command, tmp_path)
    assert (status, out) == (2, "") and name in err


@needs_shared
def test_a_vendors_export_has_times_and_says_what_else_to_capture():
    path = SHARED / "vendors" / "nvidia" / "nsys_l20_cuda_gpu_kern_sum.csv"
    report = api.compute(path)
    assert report.step.time_ns > 0 and (report.step.flops, report.mfu_pct) == (None, None)
    assert "records no shapes" in " ".join(report.missing_inputs)
    assert "unknown" in render(api.comm(path)).splitlines()[2]
    assert "profile_memory=True" in api.memory(path).missing_inputs[0]
