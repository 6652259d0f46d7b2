"""Takes the README's picture of the dashboard, from a store such as `make demo` fills.

python -m benchmarks.screenshot --results results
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
    parser.add_argument("--view", default="", help="what follows # in the page's address")
    parser.add_argument("-o", "--output", default="docs/dashboard.png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = Path(folder, "dashboard.html")
        farm("report", "--results", options.results, "--track", options.track, "-o", page)
        browser.get(f"{page.as_uri()}#{options.view}")
        browser.find_element("css selector", "main:not(:has(.chart:empty)) .chart, #rows tr")
        height = browser.execute_script("return document.body.getBoundingClientRect().height")
        screen = {"width": 1280, "height": math.ceil(height), "deviceScaleFactor": 1.5}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen | {"mobile": False})
        browser.save_screenshot(options.output)


if __name__ == "__main__":
    main()
