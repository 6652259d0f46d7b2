"""One Apprise URL. It is a secret, so nothing here returns or raises any part of it."""

import logging
import os
import re

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.logger import quiet_logs

from farm.errors import FarmError
from farm.secret_values import REFERENCE, fingerprint
from farm.store.notifications import ChatMessage

_SEND_S = 30
_HTTP_STATUS = re.compile(r"\berror=(\d{3,6})\b")


class ChatTarget:
    def __init__(self, url: str) -> None:
        """`${NAME}` stands for a variable of this process. Raises FarmError."""
        if unset := [name for name in REFERENCE.findall(url) if not os.environ.get(name)]:
            raise FarmError(f"the variable {unset[0]} is not set")
        url = REFERENCE.sub(lambda match: os.environ[match[1]], url).strip()
        # Apprise's own messages quote URLs and parts of them.
        logging.getLogger("apprise").propagate = False
        self._apprise = Apprise(asset=AppriseAsset(app_id="npu-farm", app_desc="npu-farm"))
        with quiet_logs():
            service = Apprise.instantiate(url, self._apprise.asset)
        if not service:
            raise FarmError("it is not a URL that Apprise knows, such as feishu://TOKEN")
        self._apprise.add(service)
        self.key = fingerprint("target", url)
        self.name = f"{service.service_name} {self.key[:6]}"

    def send(self, message: ChatMessage) -> str | None:
        """Returns why the message was not sent, if it was not."""
        kind = NotifyType.SUCCESS if message.event == "closed" else NotifyType.FAILURE
        with self._apprise.notify(
            message.body, message.title, kind, NotifyFormat.TEXT, timeout=_SEND_S
        ) as result:
            if result:
                return None
            codes = _HTTP_STATUS.findall(" ".join(entry.message for entry in result.logs()))
        return f"it answered with error {codes[0]}" if codes else "it refused, or was not reached"
