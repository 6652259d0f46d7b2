"""Reading the dashboard in a browser."""

import base64
import gzip
import json
import re
from collections import Counter
from contextlib import suppress

from tests.support.command import invoke
from tests.support.monitoring import eventually

TAIL = {
    "status": "failed",
    "error_ratio": 40.0,
    "diagnosis": "tail",
    "reason": "the last column is wrong",
    "details": json.dumps(
        {
            "evidence": "The last column is unwritten.",
            "error_map": {
                "shape": [2, 3],
                "rows": 2,
                "columns": 3,
                "wrong": 2,
                "cells": ["009"] * 2,
            },
        }
    ),
}


def statuses_in(html):
    """Counts the cases that a saved page carries, by status."""
    packed = re.search(r'id="packed-cases">([^<]*)', html)[1]
    statuses = json.loads(gzip.decompress(base64.b64decode(packed)))["status"]
    return Counter(statuses["values"][code] for code in statuses["codes"])


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, store, view="", track="default"):
        path = store.root / "dashboard.html"
        invoke("report", "--results", store.root, "--track", track, "-o", path)
        self.browser.get(f"{path.as_uri()}#{view}")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def click(self, selector):
        """Finds and clicks in one step, because the page may draw the element again."""
        script = "const it = document.querySelector(arguments[0]); it?.click(); return !!it"
        eventually(lambda: self.run(script, selector), seconds=30)

    def sees(self, selector, texts):
        """Waits for the page to show exactly these texts."""
        with suppress(AssertionError):
            eventually(lambda: self.texts(selector) == texts, seconds=30)
        assert self.texts(selector) == texts

    def fact(self, name):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True)).get(name)

    def is_whole(self, selector):
        """Whether each element lies within the window's width, with none of its text cut off."""
        script = """return [...document.querySelectorAll(arguments[0])].every((each) =>
            each.getBoundingClientRect().right <= document.documentElement.clientWidth
            && each.scrollWidth <= each.clientWidth + 1)"""
        return self.texts(selector) and self.run(script, selector)

    def allow_charts(self, allowed=True):
        """Loading Plotly takes most of a page's time, so only a test that asks for it gets it."""
        self.browser.execute_cdp_cmd("Network.enable", {})
        blocked = [] if allowed else ["*/plotly.js", "blob:*"]
        self.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": blocked})

    def errors(self):
        """What was refused or thrown since the last call. A test's server may have stopped."""
        return [each for each in self.browser.get_log("browser") if each["source"] != "network"]

    def resize(self, width):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def follow(self, text):
        self.browser.find_element("link text", text).click()

    def texts(self, selector):
        """Of the elements that can be seen, once there is one."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText)"""
        found = eventually(lambda: self.browser.execute_script(script, selector), seconds=30)
        return [" ".join(text.split()) for text in found]

    def chart(self, title):
        """What Plotly has drawn under a title: each trace's values, by its name."""
        script = """return [...document.querySelectorAll(".card:has(> .chart .main-svg)")]
            .filter((card) => card.checkVisibility())
            .find((card) => card.firstChild.firstChild.data === arguments[0])
            ?.lastChild.data?.map((trace) => [trace.name ?? trace.type, trace.z ?? trace.y])"""
        return dict(eventually(lambda: self.browser.execute_script(script, title), seconds=30))
