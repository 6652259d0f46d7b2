"""The HTTP server behind `farm serve`. It only reads."""

import logging
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

from farm.errors import FarmError, describe
from farm.monitoring.watch import Watch
from farm.reporting.dashboard import UnknownTrack
from farm.store.layout import Store

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_HTML = "text/html; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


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
        status, content_type, body = self._answer()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        try:
            url = urlsplit(self.path)
            if url.path == "/metrics":
                return HTTPStatus.OK, _EXPOSITION, self.server.watch.metrics()
            if url.path == "/":
                track = parse_qs(url.query).get("track", [None])[0]
                return HTTPStatus.OK, _HTML, self.server.watch.page(track)
            if url.path == "/-/ready":
                return HTTPStatus.OK, _TEXT, b"Ready.\n"
            status, message = HTTPStatus.NOT_FOUND, "The pages are / and /metrics."
        except UnknownTrack as error:
            status, message = HTTPStatus.NOT_FOUND, str(error)
        except Exception as error:  # Prometheus must see a failed scrape, and the server go on.
            status, message = HTTPStatus.INTERNAL_SERVER_ERROR, describe(error)
            log.warning("%s: %s", self.path, message)
        return status, _TEXT, f"{message}\n".encode(errors="replace")

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)
