"""Writes the README's picture: the HTML report of a GPT in PyTorch, measured on an H100.

    ./run python docs/make_picture.py [PROFILE]

It needs Chromium on PATH. benchmarks/device/torch_cases.py records the default profile.
"""

import shutil
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from tpuperf_gap import api
from tpuperf_gap.report import render

DOCS = Path(__file__).resolve().parent
PROFILE = DOCS.parent / "fixtures" / "h100_torch_plain_attention"
WIDTH_PX, COLORS = 1280, 256
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


def screenshot(report: Path) -> bytes:
    """From the top of the page to the end of the timeline."""
    chromium = shutil.which("chromium") or sys.exit("error: there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        viewport = {"width": WIDTH_PX, "height": 2000}
        page = browser.new_page(offline=True, viewport=viewport, reduced_motion="reduce")
        page.goto(report.as_uri())
        page.wait_for_selector(".timeline svg")
        box = page.locator(".timeline").bounding_box()
        return page.screenshot(
            clip={"x": 0, "y": 0, "width": WIDTH_PX, "height": box["y"] + box["height"] + 12}
        )


if __name__ == "__main__":
    analysis = api.analyze(sys.argv[1] if sys.argv[1:] else PROFILE, detailed=True)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        report.write_text(render(analysis, "html"), encoding="utf-8")
        picture = Image.open(BytesIO(screenshot(report)))
    picture.convert("RGB").quantize(COLORS, Image.Quantize.MAXCOVERAGE).save(
        DOCS / "report.png", optimize=True
    )
