"""Reading metrics, and serving a store, as Prometheus and a browser would."""

import threading
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from farm.monitoring.server import Server

AWKWARD = "<img src=x onerror=alert(1)></script> \"a\" 'b' & | `c` =1+1 \\ %{y} 算子"
"""Text that would do something in HTML, Markdown, a label or a shell."""


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def values(exposition, name, **labels):
    """Of the series of a metric that have these labels."""
    return [
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


@contextmanager
def serving(store):
    """In this process. Yields the address."""
    with Server(store, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def eventually(condition, seconds=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.05)
    return value
