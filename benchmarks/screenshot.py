"""Takes the README's picture of the dashboard. It shows one track, so after `make demo`:

farm run jobs/speedups.yaml --track planted
farm run jobs/demo.yaml --track planted
farm run jobs/planted.yaml --plugin jobs/plugins/planted_faults.py --label planted=yes
python -m benchmarks.screenshot --track planted
"""

import argparse
import math
import tempfile
from pathlib import Path

from benchmarks.harness import farm
from tests.support.browser import chromium


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--results", default="results")
    parser.add_argument("--track", default="default")
    parser.add_argument("-o", "--output", default="docs/dashboard.png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = Path(folder, "dashboard.html")
        farm("report", "--results", options.results, "--track", options.track, "-o", page)
        browser.get(page.as_uri())
        browser.find_element("css selector", "main:not(:has(.chart:empty)) #trends .chart")
        height = browser.execute_script("return document.body.getBoundingClientRect().height")
        screen = {"width": 1280, "height": math.ceil(height), "deviceScaleFactor": 1.5}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen | {"mobile": False})
        browser.save_screenshot(options.output)


if __name__ == "__main__":
    main()
