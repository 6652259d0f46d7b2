"""Where the sweeps of a cluster read each other's notices: the key-value store of Ray's head."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import ray
from pydantic import TypeAdapter, ValidationError
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from farm.cluster.shares import SweepNotice

log = logging.getLogger(__name__)

_NAMESPACE = b"npu-farm-notices-1"
_ANSWER_S = 10
_SILENCE_S = 30
"""A notice that is not renewed for this long is removed. Its driver may be suspended."""


@dataclass(frozen=True)
class _Posting:
    notice: SweepNotice
    job: str
    """Ray's id of the driver."""
    number: int
    """It rises with each renewal, so that no host reads another's clock."""


_POSTING = TypeAdapter(_Posting)


class NoticeBoard:
    """Its methods block, and any thread may call them."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._head = internal_kv_get_gcs_client()
        self._job = ray.get_runtime_context().get_job_id()
        self._lock = threading.Lock()
        self._number = 0
        self._has_left = False
        self._seen: dict[bytes, tuple[_Posting, float]] = {}
        """Each other sweep's latest posting, and when it was first read."""

    def exchange(self, notice: SweepNotice) -> list[SweepNotice]:
        """Posts this sweep's notice, and returns those of the other sweeps that are alive."""
        with self._lock:
            try:
                if not self._has_left:
                    self._post(notice)
                    self._read()
            except ray.exceptions.RayError as error:
                log.debug("the other sweeps' notices could not be read: %s", error)
            return [posting.notice for posting, _ in self._seen.values()]

    def leave(self) -> None:
        with self._lock, suppress(ray.exceptions.RayError):
            self._has_left = True
            self._remove(self._key)

    def _post(self, notice: SweepNotice) -> None:
        self._number += 1
        value = _POSTING.dump_json(_Posting(notice, self._job, self._number))
        self._head.internal_kv_put(self._key, value, True, _NAMESPACE, _ANSWER_S)

    def _read(self) -> None:
        seen = {}
        for key in set(self._head.internal_kv_keys(b"", _NAMESPACE, _ANSWER_S)) - {self._key}:
            value = self._head.internal_kv_get(key, _NAMESPACE, _ANSWER_S)
            try:
                posting = _POSTING.validate_json(value or b"")
            except ValidationError:  # Its sweep has just left.
                continue
            before, since = self._seen.get(key, (None, 0.0))
            now = time.monotonic()
            if before and before != posting:
                seen[key] = posting, now
            elif (before and now - since > _SILENCE_S) or self._has_died(posting.job):
                self._remove(key)
            else:
                seen[key] = posting, since if before else now
        self._seen = seen

    def _has_died(self, job: str) -> bool:
        jobs = self._head.get_all_job_info(
            job_or_submission_id=job,
            skip_submission_job_info_field=True,
            skip_is_running_tasks_field=True,
            timeout=_ANSWER_S,
        )
        return all(each.is_dead for each in jobs.values())

    def _remove(self, key: bytes) -> None:
        self._head.internal_kv_del(key, False, _NAMESPACE, _ANSWER_S)
