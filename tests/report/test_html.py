"""The HTML report, in a real browser where there is one."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from nights import run, series, write_timeline
from samples import ATTENTION_STEPS, FIXTURES, matmul_steps
from tpuperf_gap import api
from tpuperf_gap.compare.nightly.history import series_of
from tpuperf_gap.compare.nightly.policy import Budgets
from tpuperf_gap.report import Rows, render
from tpuperf_gap.report.dispatch import blocks_of
from tpuperf_gap.report.document import Table
from tpuperf_gap.report.html import parts_of
from tpuperf_gap.report.render import render_for_notebook
from tpuperf_gap.results.nightly import History

HOSTILE = '</script><img src=x onerror="document.title=1">$\\frac{$<!--名'
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. Afterwards: no console message, no error, and no request."""
    page, events = browser.new_page(offline=True), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on(
        "request", lambda request: request.is_navigation_request() or events.append(request.url)
    )

    def opened(result):
        (tmp_path / "page.html").write_text(render(result, "html"), encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield opened
    page.close()
    assert events == []


@pytest.fixture(scope="module")
def analysis():
    return api.analyze(FIXTURES / "synthetic_tpu", ATTENTION_STEPS)


def column(page, number):
    return page.locator("table").last.locator(f"td:nth-child({number})").all_inner_texts()


def test_the_main_job(show, analysis):
    page = show(analysis)
    ledger, roofline, memory = (figure.text_content() for figure in page.locator("figure").all())
    assert all(line.cause in ledger for line in analysis.ledger) and "107.0 µs" in ledger
    assert "ideal (model): 7.44 µs" in roofline and "measured: 107.0 µs" in roofline
    assert "peak 71.3 MB" in memory  # f32[4096,4096] and four bf16[4096,128]
    assert page.locator(".item h3").first.inner_text().startswith("1. missing-fusion")
    page.locator("table").last.get_by_text("FLOPs").click()
    assert column(page, 1) == ["fusion.1", "multiply_reduce_fusion", "fusion"]  # 4.4 G, 4.3 G, 67 M
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_ten_thousand_ops(show, analysis):
    ops = [
        analysis.ops[0].model_copy(update={"name": f"op.{at}", "measured_time_ns": 1.002**at})
        for at in range(9_999)
    ]
    ops.insert(5000, ops[0].model_copy(update={"name": HOSTILE, "measured_time_ns": None}))
    page = show(analysis.model_copy(update={"ops": ops}))
    assert page.locator("tr").count() < 110 and "1–100 / 10000" in page.inner_text(".controls")
    heading = page.locator("table").last.get_by_text("measured")
    heading.click()
    assert column(page, 1)[:2] == ["op.9998", "op.9997"]
    heading.click()
    page.get_by_role("button", name="Next").click()
    assert column(page, 1)[0] != "op.0" and "101–200" in page.inner_text(".controls")
    page.get_by_role("searchbox").fill("ONERROR")
    assert column(page, 1) == [HOSTILE] and page.locator("img").count() == 0


def test_diff_history_and_check_with_hostile_names(show, tmp_path):
    before, after = (write_timeline(tmp_path / f"{us}", {HOSTILE: us, "b": 5}) for us in (10, 20))
    runs = series([100] * 6 + [120] * 6, name=HOSTILE)
    runs[3] = run(None, 3, name=HOSTILE, status="failed", error=HOSTILE)
    history = History(series=[series_of(runs, Budgets().of())])
    pages = [(api.diff(before, after), 2), (history, 1), (api.check(after, baseline=before), 2)]
    for result, charts in pages:
        page = show(result)
        assert page.locator("figure svg").count() == charts and page.locator("img").count() == 0
        assert HOSTILE[:40] in page.inner_text("main")
        assert HOSTILE in page.locator("figure").last.text_content()
        ids = page.eval_on_selector_all("clipPath", "all => all.map(one => one.id)")
        assert len(ids) == len(set(ids))


def test_any_result_has_a_page(show):
    assert show(Rows(["a"], [[HOSTILE]])).inner_text("td") == HOSTILE
    assert "v7x" in show(api.devices()).inner_text("main")
    assert show(api.model([matmul_steps()[0] | {"name": HOSTILE}])).locator("svg").count() == 1


def test_the_page_names_nothing_outside_itself(analysis):
    page = render(analysis, "html")
    assert set(re.findall(r'(?:href|src)="([^"#]+)"', page)) == {"data:,"}
    assert "default-src 'none'" in page and page == render(analysis, "html")


def test_the_waterfall_takes_the_place_of_the_ledger_and_of_no_other_table():
    whole_model = api.analyze(FIXTURES / "synthetic_training")
    tables = [b for b in blocks_of(whole_model, complete=True) if isinstance(b, Table)]
    shown = [part.header[0] for part in parts_of(whole_model) if isinstance(part, Table)]
    assert {table.header[0] for table in tables} - set(shown) == {"where the time goes"}


def test_the_roofline_as_an_image(cli, tmp_path):
    for ending in ("svg", "png"):
        assert cli(FIXTURES / "attention_slow", "-o", tmp_path / f"roofline.{ending}")[0] == 0
    assert "HBM 3.70 TB/s" in "".join(
        ElementTree.parse(tmp_path / "roofline.svg").getroot().itertext()
    )
    assert (tmp_path / "roofline.png").read_bytes().startswith(b"\x89PNG")
    status, _, err = cli(FIXTURES / "cpu_trace", "-o", tmp_path / "none.png")
    assert status == 2 and "no chart to save" in err and not (tmp_path / "none.png").exists()


def test_in_a_notebook(analysis):
    assert "<td>missing-fusion</td>" in render_for_notebook(analysis)
    assert render_for_notebook(analysis.findings[0]) is None
