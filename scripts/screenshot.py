"""Regenerates docs/report.png, the README's picture of the HTML report. Needs chromium and chromedriver.

Run it from the repository's root: python -m scripts.screenshot
"""

import io
import tempfile
from pathlib import Path

from PIL import Image

from delegatebench.backends.registry import default_backends
from delegatebench.commands.coverage import coverage
from delegatebench.config.loader import load_config
from delegatebench.files import atomic_writer, write_text
from delegatebench.reports.html import render
from tests.support.browser import chromium

MODEL = "models/upsampler.tflite"
PICTURE = Path("docs/report.png")
MOST_BYTES = 200_000


def screenshot() -> bytes:
    report = coverage([MODEL], [load_config(backend.name) for backend in default_backends()])
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        page = Path(directory) / "report.html"
        write_text(page, render(report))
        browser.open(page, width=1200, height=2000)  # All of it, so that no click scrolls.
        # The most fragmented placement shows the most.
        plans = [result.placement for result in report.results]
        chosen = plans.index(max(plans, key=lambda plan: plan.coverage.partitions if plan else 0))
        browser.find(f'[data-choose="{chosen}"]').click()
        browser.find(".node.left").click()
        explorer = browser.find("#explorer").rect
        picture = Image.open(io.BytesIO(browser.driver.get_screenshot_as_png()))
    content = io.BytesIO()
    # The footer, which names this host, stays out of the picture.
    cropped = picture.crop((0, 0, picture.width, round(explorer["y"] + explorer["height"]) + 8))
    cropped.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
        content, "PNG", optimize=True
    )
    return content.getvalue()


if __name__ == "__main__":
    content = screenshot()
    if len(content) > MOST_BYTES:
        raise SystemExit(f"The picture has {len(content):,} bytes; the limit is {MOST_BYTES:,}.")
    with atomic_writer(PICTURE) as file:
        file.write(content)
    print(f"Wrote {PICTURE}, {len(content):,} bytes")
