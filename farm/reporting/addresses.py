"""The addresses of the dashboard's pages. People keep them, so none may change its meaning."""

from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote, urlencode

from farm.store.experiments import BisectionRecord


class OfSeries(Protocol):
    """A `Series` or a `Change`."""

    @property
    def case_id(self) -> str: ...
    @property
    def soc(self) -> str: ...
    @property
    def target_soc(self) -> str: ...
    @property
    def provider(self) -> str: ...


@dataclass(frozen=True)
class Addresses:
    base: str = "."
    """Where `farm serve` is reached. The default gives links from one of its pages to another."""

    def track(self, track: str) -> str:
        """The track's latest results, which change with each sweep."""
        return self._of("", track=track)

    def cases(self, track: str, **filters: str) -> str:
        """The latest results by `op`, `soc`, `provider`, `kind`, `status` or the search `q`."""
        return f"{self.track(track)}#cases?{urlencode(filters, quote_via=quote)}"

    def runs(self, track: str) -> str:
        return self._of("runs", track=track)

    def run(self, track: str, run_id: str) -> str:
        return self._of("run", track=track, run=run_id)

    def result(self, track: str, run_id: str, of: OfSeries, row_id: str | None = None) -> str:
        """Several rows may hold one case. Without `row_id`, the page shows the worst of them."""
        place = {"soc": of.soc, "target": of.target_soc, "provider": of.provider}
        return self._of("result", track=track, run=run_id, **place, case=of.case_id, row=row_id)

    def group(self, track: str, group: str) -> str:
        return self._of("group", track=track, id=group)

    def experiment(self, track: str, record_id: str) -> str:
        """The page of an A/B comparison or of a bisection, which its id tells apart."""
        page = "bisection" if record_id.startswith(BisectionRecord.prefix) else "ab"
        return self._of(page, track=track, id=record_id)

    def _of(self, page: str, **names: str | None) -> str:
        query = urlencode({k: v for k, v in names.items() if v}, quote_via=quote)
        return f"{self.base.rstrip('/')}/{page}?{query}"
