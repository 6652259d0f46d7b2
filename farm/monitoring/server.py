"""The HTTP server behind `farm serve`. It only reads."""

import logging
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Event, Thread
from urllib.parse import parse_qsl, urlsplit

from farm.errors import FarmError, describe
from farm.monitoring.watch import Watch
from farm.reporting.dashboard.pages import PAGES, Query, message
from farm.reporting.dashboard.rendering import plotly
from farm.reporting.dashboard.track import NotFound
from farm.store.experiments import DamagedRecord
from farm.store.layout import Store
from farm.store.reading import DamagedRun

log = logging.getLogger(__name__)

_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_HTML = {"Content-Type": "text/html; charset=utf-8"}
_EXPOSITION = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_SCRIPT = {
    "Content-Type": "text/javascript; charset=utf-8",
    "Content-Encoding": "gzip",
    "Cache-Control": "max-age=86400",
}

_PREPARE_EVERY_S = 10

_Answer = tuple[HTTPStatus, dict[str, str], bytes]


class Server(ThreadingTCPServer):
    """This is not an `HTTPServer`, because that asks DNS for its own name."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, store: Store, host: str, port: int) -> None:
        self.watch = Watch(store)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", error)
            raise FarmError(
                f"cannot listen on {host} port {port}: {cause}; choose another --port or --host"
            ) from error

    def serve_forever(self, poll_interval: float = 0.5) -> None:
        stopped = Event()
        Thread(target=self._keep_prepared, args=(stopped,), daemon=True).start()
        try:
            super().serve_forever(poll_interval)
        finally:
            stopped.set()

    def _keep_prepared(self, stopped: Event) -> None:
        while not stopped.is_set():
            with suppress(Exception):  # Whoever asks for the page gets the error.
                self.watch.prepare()
            stopped.wait(_PREPARE_EVERY_S)

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client has stopped waiting.
            super().handle()

    def do_GET(self) -> None:
        status, headers, body = self._answer()
        self.send_response(status)
        always = {"Content-Length": str(len(body)), "X-Content-Type-Options": "nosniff"}
        for name, value in ({"Cache-Control": "no-store"} | always | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _answer(self) -> _Answer:
        try:
            url = urlsplit(self.path)
            if url.path in PAGES:
                return self._page(url.path, dict(parse_qsl(url.query)))
            if url.path == "/metrics":
                return HTTPStatus.OK, _EXPOSITION, self.server.watch.metrics()
            if url.path == "/plotly.js":
                return HTTPStatus.OK, _SCRIPT, plotly()
            if url.path == "/-/ready":
                return HTTPStatus.OK, _TEXT, b"Ready.\n"
            status, text = (
                HTTPStatus.NOT_FOUND,
                "The dashboard is at /, and the metrics at /metrics.",
            )
        except NotFound as error:
            status, text = HTTPStatus.NOT_FOUND, str(error)
        except Exception as error:  # Prometheus must see a failed scrape, and the server go on.
            status, text = HTTPStatus.INTERNAL_SERVER_ERROR, describe(error)
            log.warning("%s: %s", self.path, text)
        return status, _TEXT, f"{text}\n".encode(errors="replace")

    def _page(self, path: str, query: Query) -> _Answer:
        """An open page asks again and again with its version, and is sent only when it differs."""
        track = self.server.watch.track(path, query)
        headers = _HTML | {"ETag": f'"{track.version}"'}
        if self.headers["If-None-Match"] == headers["ETag"]:
            return HTTPStatus.NOT_MODIFIED, headers, b""
        try:
            return HTTPStatus.OK, headers, self.server.watch.page(path, track, query)
        except NotFound as error:
            return HTTPStatus.NOT_FOUND, _HTML, message(track, "Not found", str(error))
        except (DamagedRun, DamagedRecord) as error:
            page = message(track, "This cannot be read", f"{error}.")
            return HTTPStatus.INTERNAL_SERVER_ERROR, _HTML, page

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)
