import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import pytest


class Chat:
    """A mock on loopback. It answers with `status`, and keeps what it has accepted."""

    token = "t0ken-Of-the-Chat"

    def __init__(self):
        self.status, self.requests, self.address, self._accepted = 200, 0, "", []

    @property
    def url(self):
        return f"json://{self.address}/hooks/{self.token}"

    def payloads(self):
        """Those that came since the last call."""
        taken, self._accepted[:] = self._accepted[:], []
        return taken

    def messages(self):
        return [f"{each['title']}\n{each['message']}" for each in self.payloads()]


@pytest.fixture
def chat():
    mock = Chat()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests += 1
            mock._accepted += [payload] * (mock.status == 200)
            self.send_response(mock.status)
            self.end_headers()
            self.wfile.write(b"ok" if "slack" in self.path else b'{"code": 0, "errcode": 0}')

        def log_message(self, *_):
            pass

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        mock.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield mock
        server.shutdown()
