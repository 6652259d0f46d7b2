"""Where the servers listen, and where they may be told to send."""

from urllib.parse import urlsplit

from farm.errors import FarmError

LOOPBACK = "127.0.0.1"

DEFAULT_PORT = 9750
"""The port of `farm serve`.

The rest of the stack follows it, clear of the ports of Debian's services.
"""


def check_url(url: str, option: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise FarmError(f"{option}: this is not an address such as http://HOST:PORT")
