"""The HTML report, in a real browser where there is one."""

import re
from xml.etree import ElementTree

import pytest
from nights import run, series, write_timeline
from samples import ATTENTION_STEPS, FIXTURES, SHARED, matmul_steps, needs_shared
from tpuperf_gap import api
from tpuperf_gap.basics.units import format_time
from tpuperf_gap.compare.nightly.history import series_of
from tpuperf_gap.compare.nightly.policy import Budgets
from tpuperf_gap.report import Rows, render
from tpuperf_gap.report.html.roofline import ideal_points
from tpuperf_gap.report.html.theory import theory_roofline
from tpuperf_gap.report.render import render_for_notebook
from tpuperf_gap.results.nightly import History
from tpuperf_gap.texts import in_language
from xplane_builder import Capture

HOSTILE = '</script><img src=x onerror="document.title=1">`{count}`$&<!--名'
REAL = ["xla/vllm-2core-decode-trace", "h100/jax_gpt_plain_attention", "h100/torch_gpt_2_bf16"]


@pytest.fixture(scope="module")
def analysis():
    return api.analyze(FIXTURES / "synthetic_tpu", ATTENTION_STEPS, detailed=True)


@pytest.fixture(scope="module")
def training():
    return api.analyze(FIXTURES / "synthetic_training", detailed=True)


def drawn(page):
    page.wait_for_selector("[aria-busy=true]", state="detached")
    return page


def marks(page, figure):
    """The data of each mark that can be reached, and whether it is faded."""
    return drawn(page).eval_on_selector_all(
        f"{figure} svg path",
        """all => all.filter(one => one.__data__?.datum?.tip).map(one => ({
            ...JSON.parse(JSON.stringify(one.__data__.datum, ["tip", "id", "opacity", "group"])),
            faded: one.classList.contains("faded"),
        }))""",
    )


def column(table, number):
    return table.locator(f"tbody td:nth-child({number})").all_inner_texts()


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the keyboard does not reach {selector}")


def assert_shows_ops_of(page, result, number):
    ops = result.detail.findings[number - 1].ops
    assert {result.detail.ops[at].name for at in ops} == set(result.findings[number - 1].ops)
    assert page.inner_text(".ops .count").startswith(f"{len(ops):,} ")
    assert result.findings[number - 1].fix[:30] in page.inner_text(".panel:visible")
    assert 0 <= page.locator(".timeline").bounding_box()["y"] < 700
    bright = {mark["id"] for mark in marks(page, ".timeline") if mark["opacity"] > 0.5}
    assert bright and bright <= set(ops)
    assert not all(mark["faded"] for mark in marks(page, ".map"))


@pytest.mark.parametrize(
    "profile",
    [
        FIXTURES / "synthetic_training",
        *(pytest.param(SHARED / name, marks=needs_shared) for name in REAL),
    ],
    ids=lambda path: path.name,
)
def test_from_the_first_finding_to_its_ops(show, profile):
    result = api.analyze(profile, detailed=True)
    page = show(result)
    assert format_time(result.time_ns) in page.inner_text(".tile.measured")
    assert (
        format_time(result.findings[0].recoverable_ns) in page.locator(".gain").first.inner_text()
    )
    tab_to(page, "[data-selects=finding-1]")
    page.keyboard.press("Enter")
    assert_shows_ops_of(page, result, 1)
    page.keyboard.press("Escape")
    assert page.inner_text(".ops .count").startswith(f"{len(result.detail.ops):,} ops")
    page.locator(".finding h3").first.click()
    assert_shows_ops_of(page, result, 1)
    if "vllm" in profile.name:
        page.keyboard.press("Escape")
        page.get_by_role("searchbox").first.fill("fusion MATMUL rowparallel")
        found = page.locator(".ops tbody tr").all_inner_texts()
        assert found and all("fusion" in row and "matmul" in row for row in found)
        page.locator(".finding", has_text="RowParallelLinear").first.click()
        assert page.inner_text(".ops .count").startswith("65 of 3,361 ops")


def test_a_ledger_line_shows_its_ops_and_its_arithmetic(show, analysis):
    page = show(analysis)
    page.click("[data-selects=cause-ideal]")
    # 2 matmuls of 2 × 4096² × 128 FLOPs, at 1.155 PFLOP/s.
    assert "8.6 GFLOP, which take 7.44 µs" in page.inner_text(".panel:visible")
    page.click("[data-selects=cause-missing-fusion]")
    assert "3 ops, which take 107.0 µs" in page.inner_text(".selected")


def test_the_ladder_counts_no_saving_twice(show, analysis):
    fusion = analysis.findings[0]
    idle = fusion.model_copy(update={"cost_ns": None, "recoverable_ns": 50e3})
    small = fusion.model_copy(update={"cost_ns": 7e3, "recoverable_ns": 7e3})
    large = fusion.model_copy(update={"cost_ns": 60e3, "recoverable_ns": 60e3})
    page = show(analysis.model_copy(update={"findings": [large, idle, small], "detail": None}))
    ladder = page.locator(".bars", has_text="Time left")
    assert ladder.locator(".number").all_inner_texts()[:3] == ["107.0 µs", "47.0 µs", "40.0 µs"]
    assert "finding 2 (50.0 µs)" in ladder.inner_text()


def test_every_mark_can_be_reached(show, training):
    page = show(training, has_touch=True)
    tips, read = [mark["tip"] for mark in marks(page, ".roofline")], []
    page.focus(".roofline .plot")
    for _ in tips:
        page.keyboard.press("ArrowRight")
        read.append(page.inner_text(".roofline .readout"))
    assert read == tips and len(tips) > 20
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    assert {mark["faded"] for mark in marks(page, ".roofline")[1:-2]} == {True}
    box = page.locator(".roofline .ring").bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert "marks lie here" in page.inner_text(".roofline .readout")
    assert tips[0] in page.locator(".roofline .readout button").all_inner_texts()


def test_the_map_opens_down_to_ops_and_the_timeline_zooms(show, training):
    page = show(training)
    page.focus(".map .plot")
    for _ in range(8):
        drawn(page).keyboard.press("Home")
        page.keyboard.press("Enter")
    assert page.locator(".trail button").count() > 1
    assert (
        len({name.split("\n")[0].partition(".")[0] for name in column(page.locator(".ops"), 1)}) < 3
    )
    page.get_by_role("button", name="Whole step").click()
    assert page.inner_text(".selected") == ""
    whole = len(marks(page, ".timeline"))
    page.locator(".timeline .plot").scroll_into_view_if_needed()
    box = page.locator(".timeline .plot").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 25)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 25)
    page.mouse.up()
    assert len(marks(page, ".timeline")) < whole / 2 and page.inner_text(".selected") == ""


def test_twenty_thousand_ops(show, tmp_path):
    """Their times differ by less than the rounding shows, and no two fold into one row."""
    times_us = {f"op{at:05}": 1 + at * 7 % 20_000 * 1e-3 for at in range(19_999)} | {HOSTILE: 0.5}
    write_timeline(tmp_path / "wide", times_us, executions=2, noise=0)
    page = show(api.analyze(tmp_path / "wide", detailed=True))
    assert (tmp_path / "page.html").stat().st_size < 3e6
    table = page.locator(".ops")
    for heading in ("op", "time"):
        table.get_by_role("button", name=re.compile(rf"^{heading}\b")).first.press("Space")
    slowest = sorted(times_us, key=times_us.get, reverse=True)[:8]
    assert [name.split("\n")[0] for name in column(table, 1)] == slowest
    page.emulate_media(media="print")
    assert table.locator(".count").inner_text() == "20,000 ops · rows 1–8 of 20,000"
    page.emulate_media(media="screen")
    table.get_by_role("searchbox").fill("ONERROR")
    assert column(table, 1)[0].startswith(HOSTILE) and page.locator("img").count() == 0


def test_a_plain_table_sorts_by_value_and_its_pager_keeps_the_focus(show):
    page = show(Rows(["name", "value"], [[f"n{at}", 1 + at * 7 % 40 * 1e-6] for at in range(40)]))
    page.get_by_role("button", name="value").press("Space")
    assert column(page, 1)[:2] == ["n17", "n34"]  # 7 × 17 = 39 and 7 × 34 = 38, modulo 40
    page.get_by_role("button", name="Next").press("Enter")
    page.keyboard.press("Enter")
    assert page.inner_text(":focus") == "Next" and "26–40 of 40" in page.inner_text(".count")


def test_sorting_keeps_trees_and_totals(show):
    def paths(table):
        rows = table.locator("tbody td:first-child").evaluate_all(
            "all => all.map(one => [parseInt(one.style.paddingLeft) || 0, one.textContent])"
        )
        above = {}
        for indent, name in rows:
            above = {at: parent for at, parent in above.items() if at < indent} | {indent: name}
            yield tuple(above.values())

    page = show(api.compute(FIXTURES / "synthetic_training"))
    tree = page.locator(".table", has=page.get_by_role("button", name="scope", exact=True)).last
    before = list(paths(tree))
    tree.locator("th button").nth(1).dblclick()
    assert max(map(len, before)) > 1 and before != list(paths(tree))
    assert sorted(before) == sorted(paths(tree))
    steps = show(api.model(ATTENTION_STEPS)).locator(".table", has_text="FLOP/B")
    steps.get_by_role("button", name="FLOPs").click()
    assert column(steps, 1)[-1] == "total"


def test_dark_mode_on_a_phone(show, training):
    page = show(training, width=390, color_scheme="dark")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64
    edges = page.eval_on_selector_all(
        ".gain, .track i, .plot svg, .ops table",
        "all => all.map(one => one.getBoundingClientRect().right)",
    )
    assert max(edges) <= 390 and page.evaluate("document.documentElement.scrollWidth") <= 390


def test_in_chinese(show):
    with in_language("zh"):
        page = show(api.analyze(FIXTURES / "synthetic_tpu", ATTENTION_STEPS, detailed=True))
    words = page.inner_text("main")
    assert "严重程度高" in words and "矩阵乘法" in words
    assert not re.search(r"\b(high|low|matmul|vector|ops)\b|估计|操作(?!数)", words)


def test_names_stay_text(show, tmp_path):
    before, after = (write_timeline(tmp_path / f"{us}", {HOSTILE: us, "b": 5}) for us in (10, 20))
    page = show(api.diff(before, after, detailed=True))
    for figure, count in ((".timeline", 2), (".map", 1)):  # a lane for each run, and one box
        assert sum(HOSTILE in mark["tip"] for mark in marks(page, figure)) == count
    assert HOSTILE in page.inner_text(".ops") and page.locator("img").count() == 0
    runs = series([100] * 6 + [120] * 6, name=HOSTILE)
    runs[3] = run(None, 3, name=HOSTILE, status="failed", error=HOSTILE)
    history = History(series=[series_of(runs, Budgets().of())])
    assert any(HOSTILE in mark["tip"] for mark in marks(show(history), "figure"))
    steps = [matmul_steps()[0] | {"name": HOSTILE}]
    for result in (api.check(after, baseline=before), api.model(steps), Rows(["a"], [[HOSTILE]])):
        page = show(result)
        assert HOSTILE[:40] in page.inner_text("main") and page.locator("img").count() == 0
    assert HOSTILE[:40] in "".join(ElementTree.fromstring(render(history, "svg")).itertext())


def test_stored_runs_share_the_pictures(show, tmp_path):
    for name in ("attention_fused", "attention_slow"):
        api.ingest(FIXTURES / name, tmp_path / "runs.duckdb", steps=ATTENTION_STEPS)
    page = show(
        api.diff("attention_fused", "attention_slow", db=tmp_path / "runs.duckdb", detailed=True)
    )
    assert set(column(page.locator(".ops"), 2)) == {"before", "after"}
    assert len(marks(page, ".roofline")) == 4  # one kernel, and three fusions


def test_the_page_names_nothing_outside_itself(analysis):
    page = render(analysis, "html")
    markup = page.partition('<script type="module">')[0]
    assert set(re.findall(r'(?:href|src)="([^"#]+)"', markup)) == {"data:,"}
    assert "default-src 'none'" in markup and page == render(analysis, "html")


def test_flat_memory_has_no_chart(analysis):
    for sizes, has_chart in (([100, 100, 101], False), ([10, 100, 20], True)):
        changed = analysis.model_copy(update={"memory_timeline": [*enumerate(sizes)]})
        assert ("in use along the program" in render(changed, "html")) == has_chart


def test_no_ideal_lies_above_its_roof():
    report = api.model(ATTENTION_STEPS)
    lines = theory_roofline(report).spec["layer"][0]["data"]["values"]
    roofs = sorted((line["y"] for line in lines if line["y"] == line["y2"]), reverse=True)
    points = ideal_points(report.theory, report.theory.min_time_ns)
    # 8.59 GFLOP of matmuls: at the MXU's peak, and in the 11.2 µs that the softmax takes.
    assert [point.flops_per_s for point in points] == pytest.approx(roofs)
    assert roofs == pytest.approx([1.155e15, 8.59e9 / 11.2e-6], rel=0.01)


def test_images(cli, tmp_path):
    for ending in ("svg", "png"):
        assert cli(FIXTURES / "attention_slow", "-o", tmp_path / f"roofline.{ending}")[0] == 0
    svg = (tmp_path / "roofline.svg").read_text()
    assert "HBM 3.70 TB/s" in "".join(ElementTree.fromstring(svg).itertext()) and "var(" not in svg
    assert (tmp_path / "roofline.png").read_bytes().startswith(b"\x89PNG")
    status, _, err = cli(FIXTURES / "cpu_trace", "-o", tmp_path / "none.png")
    assert status == 2 and "no chart to save" in err and not (tmp_path / "none.png").exists()
    diff = api.diff(FIXTURES / "attention_fused", FIXTURES / "attention_slow")
    assert "ops that are not fused" in render(diff, "svg")
    assert "peak 71.3 MB" in render(api.memory(FIXTURES / "synthetic_tpu"), "svg")


def test_in_a_notebook(analysis):
    shown = render_for_notebook(analysis)
    assert "<table>" in shown and "107.0 µs" in shown and "<script" not in shown
    assert render_for_notebook(analysis.findings[0]) is None


def test_idle_time_is_a_share_of_the_period(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for number in range(12):
        tpu.execution("jit_step", 4000 * number, [("fusion.1", 1000)])
    capture.save(tmp_path / "host.xplane.pb")
    assert "75 % of the clock time" in render(api.analyze(tmp_path), "html")


def test_a_table_has_the_whole_of_a_name_that_the_terminal_cuts():
    assert "<td>all-reduce.27.cloned.1.call-start</td>" in render(
        api.comm(FIXTURES / "synthetic_training"), "html"
    )
