"""Metrics for batch use, where nothing stays up to be scraped."""

from http.client import HTTPException
from pathlib import Path

from prometheus_client import generate_latest, push_to_gateway

from farm.errors import FarmError
from farm.files import atomic
from farm.monitoring.addresses import check_url
from farm.monitoring.gauges import Readings


def write_textfile(readings: Readings, path: Path) -> None:
    try:
        atomic.write_text(path, generate_latest(readings).decode())
    except OSError as error:
        raise FarmError(f"{path}: cannot write: {error.strerror}") from error


def push(readings: Readings, url: str, job: str) -> None:
    """Replaces the job's whole group, so a series that has gone does not linger."""
    url = url if "://" in url else f"http://{url}"
    check_url(url, "--push")
    try:
        push_to_gateway(url, job, readings)
    except (OSError, HTTPException, ValueError) as error:
        raise FarmError(f"cannot push to {url}: {getattr(error, 'reason', error)}") from error
