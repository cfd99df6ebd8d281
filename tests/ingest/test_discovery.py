import os
import shutil

import pytest
from samples import FIXTURES, SHARED, needs_shared
from tpuperf_gap import api
from xplane_builder import Capture


def capture_of(path, duration_us):
    capture = Capture()
    capture.tpu().execution("jit_f", 0, [("a", duration_us)])
    return capture.save(path)


def test_the_newest_capture_by_its_name_or_the_one_asked_for(tmp_path):
    runs = tmp_path / "plugins" / "profile"
    os.utime(capture_of(runs / "2026_02_01_00_00_00" / "h.xplane.pb", 2), (1, 1))
    capture_of(runs / "2026_01_01_00_00_00" / "h.xplane.pb", 1)
    newest = api.analyze(tmp_path)
    assert newest.time_ns == 2000
    assert "2 captures found; using the newest" in newest.warnings[0]
    assert api.analyze(tmp_path, run="2026_01_01_00_00_00").time_ns == 1000
    with pytest.raises(api.InputError, match="no capture '2025'"):
        api.analyze(tmp_path, run="2025")


@pytest.mark.parametrize("folder", ["attention_fused", "synthetic_tpu"])
def test_files_are_known_by_their_content(tmp_path, folder):
    for number, path in enumerate((FIXTURES / folder).iterdir()):
        shutil.copyfile(path, tmp_path / f"file{number}")
    (tmp_path / "notes.json").write_text('{"ops": []}')
    renamed, original = api.analyze(tmp_path), api.analyze(FIXTURES / folder)
    assert (renamed.ledger, renamed.run_id) == (original.ledger, original.run_id)


def test_nothing_is_written_into_the_profile(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "synthetic_tpu", tmp_path / "profile")
    monkeypatch.chdir(tmp_path / "profile")
    api.sql(".", "FROM events")
    assert [path.name for path in (tmp_path / "profile").iterdir()] == ["synthetic.xplane.pb"]


def test_a_bad_file_among_good_ones_is_named_and_skipped(tmp_path):
    good = capture_of(tmp_path / "one.xplane.pb", 1)
    (tmp_path / "two.xplane.pb").write_bytes(good.read_bytes()[:-25])
    (tmp_path / "three.xplane.pb").symlink_to(tmp_path / "nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    analysis = api.analyze(tmp_path)
    assert (analysis.time_ns, analysis.partial) == (1000, True)
    assert "three.xplane.pb: a link to nothing" in analysis.warnings[0]
    assert "two.xplane.pb: damaged xplane" in analysis.warnings[1]


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("readme.txt", b"hello", "no profile in this folder"),
        ("h.xplane.pb", b"", "empty; a capture above 2 GB"),
        ("h.xplane.pb", LFS, "Git LFS pointer"),
        ("m.hlo_proto.pb", LFS, "Git LFS pointer"),
        ("h.xplane.pb", b"\x0a\xff\x01abc", "cut off or still being written"),
        ("h.xplane.riegeli", b"\x83\xafp", "Riegeli"),
        ("m.hlo_proto.pb", b"\x0a\xff\x01abc", "damaged HLO proto"),
        ("m.txt", b"HloModule m\nENTRY e {\n  a = f32[] parameter(0)\n", "line 3.*cut off"),
        ("h.trace.json.gz", b"\x1f\x8b\x08\x00", "gzip file: it ends too soon"),
        ("eval_result.json", b'{"status": "SUCC', "line 1, column 12"),
    ],
    ids=range(10),
)
def test_one_clear_message(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(api.InputError, match=message):
        api.analyze(tmp_path)


def test_no_device_plane(tmp_path):
    capture = Capture()
    capture.plane("/host:CPU").event("python", "main", 0, 5)
    capture.tpu()
    with pytest.raises(api.InputError, match=r"no device plane.*block_until_ready"):
        api.analyze(capture.save(tmp_path / "h.xplane.pb"))
    capture.embed_hlo(
        "jit_slow", (FIXTURES / "attention_slow" / "module.hlo_proto.pb").read_bytes()
    )
    analysis = api.analyze(capture.save(tmp_path / "h.xplane.pb"))
    assert (analysis.time_source, analysis.partial) == ("compiler", True)


@needs_shared
def test_a_real_file_that_was_converted_as_text():
    with pytest.raises(api.InputError, match="converted as text"):
        api.analyze(SHARED / "xla" / "corrupt-utf8")


def test_a_dump_folder_gives_its_optimized_stage(tmp_path):
    optimized = (FIXTURES / "attention_slow" / "module.hlo.txt").read_text()
    early = "HloModule jit_slow\nENTRY e {\n  ROOT a = f32[8] parameter(0)\n}\n"
    (tmp_path / "module_0001.jit_slow.before_optimizations.txt").write_text(early)
    assert "before optimisation" in " ".join(api.analyze(tmp_path).warnings)
    (tmp_path / "module_0001.jit_slow.after_optimizations.txt").write_text(optimized)
    assert api.analyze(tmp_path).ledger == api.analyze(FIXTURES / "attention_slow").ledger


def test_hlo_of_another_program_is_not_joined_to_a_timeline(tmp_path):
    capture_of(tmp_path / "h.xplane.pb", 1)
    shutil.copy(FIXTURES / "attention_slow" / "module.hlo.txt", tmp_path)
    analysis = api.analyze(tmp_path)
    assert (analysis.module, analysis.compiled.flops) == ("jit_f(1)", None)
    assert "not joined" in analysis.warnings[0]


def test_another_tools_json_is_not_a_result(tmp_path, write_json):
    capture_of(tmp_path / "run" / "h.xplane.pb", 1)
    for name in ("run/bench.json", "metrics/m.json"):
        write_json(name, {"status": "completed", "latency_ms": 123.0})
    assert (api.analyze(tmp_path).time_ns, api.analyze(tmp_path).capture) == (1000, None)


def test_each_program_is_held_against_its_own_chip(tmp_path):
    for number, chip in enumerate(["TPU7x", "TPU v6 Lite"]):
        capture = Capture(f"host{number}")
        capture.tpu(chip=chip).execution(f"jit_{number}", 0, [("a", 1)], program_id=number)
        capture.save(tmp_path / f"{number}.xplane.pb")
    assert [api.analyze(tmp_path, module=name).device for name in ("jit_0", "jit_1")] == [
        "v7x",
        "v6e",
    ]
