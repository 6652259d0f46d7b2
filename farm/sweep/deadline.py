"""Reading `--deadline`."""

import re
from datetime import datetime, time, timedelta

from farm.errors import FarmError

_NUMBER = r"(\d{1,7}(?:\.\d+)?)"
_SPAN = re.compile(f"(?:{_NUMBER}h)? *(?:{_NUMBER}m(?:in)?)? *(?:{_NUMBER}s?)?")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


def parse(text: str, now: datetime) -> datetime:
    """Reads a span from `now`, the next such time of day, or an ISO 8601 moment.

    `now` is local time.
    """
    text = text.strip()
    try:
        if text and (span := _SPAN.fullmatch(text.lower())):
            hours, minutes, seconds = (float(part or 0) for part in span.groups())
            moment = now + timedelta(hours=hours, minutes=minutes, seconds=seconds)
        elif clock := _CLOCK.fullmatch(text):
            hour, minute, second = (int(part or 0) for part in clock.groups())
            moment = datetime.combine(now.date(), time(hour, minute, second))
            moment += timedelta(days=moment <= now)
        else:
            moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
            moment = moment.astimezone().replace(tzinfo=None)
    except (ValueError, OverflowError) as error:
        raise FarmError(
            "--deadline takes a span (90m, 1h30m), a time of day (06:30) or an ISO 8601 time; "
            f"not {text!r}"
        ) from error
    if moment <= now:
        raise FarmError(f"the deadline {text} has passed")
    return moment
