"""One sweep's dealings with the others on its cluster: what it asks for, and what it may hold."""

import asyncio
import logging
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from farm.cluster.nodes import Node, free_devices
from farm.cluster.notice_board import NoticeBoard
from farm.cluster.shares import Demand, Site, SweepNotice, Turns, divide

log = logging.getLogger(__name__)

_READINGS = 10
"""A device is held by a stranger once no notice has accounted for it this many times in a row."""


def site_of(node: Node, kind: str) -> Site:
    return f"{node.id}:{kind}"


class Allowance(NamedTuple):
    """What a sweep may have of a site that other sweeps use too."""

    devices: int
    requests: int
    """It withdraws its requests only above this count, since a stranger may yet let go."""
    must_wait: bool
    """It has work that the site could run, once other sweeps have made room."""


class Sharing:
    def __init__(self, name: str, priority: int) -> None:
        self.allowances: dict[Site, Allowance] = {}
        """A site that is not here is this sweep's alone."""
        self.waiting_for: list[str] = []
        """The names of the sweeps that have devices which this one could use."""
        self._notice = SweepNotice(secrets.token_hex(8), name, priority, 0, False, False, {})
        self._board = NoticeBoard(self._notice.key)
        self._turns = Turns(priority)
        self._others: list[SweepNotice] = []
        self._agreed_at = time.monotonic()
        self._unaccounted: defaultdict[Site, deque[int]] = defaultdict(
            lambda: deque([0], _READINGS)
        )
        self._announced: set[str] = set()

    async def agree(
        self, nodes: Sequence[Node], demands: Mapping[tuple[str, str], Demand], *, running: bool
    ) -> None:
        """Renews the allowances. `demands` are by a node's id and a kind of device."""
        by_id = {node.id: node for node in nodes}
        own = {site_of(by_id[node], kind): demand for (node, kind), demand in demands.items()}
        if not self._turns.position:  # It joins the line behind those that it finds.
            self._others = await asyncio.to_thread(self._board.exchange, self._notice)
        self._renew_notice(own, running=running)
        self._others = await asyncio.to_thread(self._board.exchange, self._notice)

        shared = {site for other in self._others for site in other.demands} & own.keys()
        for site in self._unaccounted.keys() - shared:
            del self._unaccounted[site]
        free = await asyncio.to_thread(free_devices) if shared else {}
        everyone = [self._notice, *self._others]
        # Sites that this sweep does not use count too, or the drivers' answers would differ.
        used = {site for notice in everyone for site in notice.demands}
        devices, within_reach = {}, {}
        for node in nodes:
            for kind, count in node.capacities().items():
                if (site := site_of(node, kind)) not in used:
                    continue
                devices[site] = within_reach[site] = count
                if site in shared:
                    held = sum(each.demands.get(site, Demand()).held for each in everyone)
                    self._unaccounted[site].append(count - held - free.get((node.id, kind), 0))
                    within_reach[site] -= max(min(self._unaccounted[site]), 0)
        self._allow(shared, devices, within_reach)

    async def leave(self) -> None:
        await asyncio.to_thread(self._board.leave)

    def _renew_notice(self, demands: dict[Site, Demand], *, running: bool) -> None:
        now, turns = time.monotonic(), self._turns
        wanted = {site for site, demand in demands.items() if demand.most}
        rivals = [
            other
            for other in self._others
            if not turns.position
            or any(demand.most and site in wanted for site, demand in other.demands.items())
        ]
        idle = not running and any(
            each.most > each.held - each.unusable for each in demands.values()
        )
        turns.advance(now - self._agreed_at, rivals, running=running, idle=idle)
        self._agreed_at = now
        self._notice = replace(
            self._notice, position=turns.position, idle=idle, overdue=turns.overdue, demands=demands
        )

    def _allow(
        self, shared: set[Site], devices: Mapping[Site, int], within_reach: Mapping[Site, int]
    ) -> None:
        key, everyone = self._notice.key, [self._notice, *self._others]
        shares, hopes = divide(within_reach, everyone), divide(devices, everyone)
        self.allowances, ahead, taking = {}, set(), set()
        for site in shared:
            demand, share = self._notice.demands[site], shares[site][key]
            others = {each.name: each.demands.get(site, Demand()) for each in self._others}
            usable = devices[site] - demand.unusable - sum(d.unusable for d in others.values())
            held = demand.held - demand.unusable
            must_wait = demand.most > min(held, share) and demand.least <= usable
            self.allowances[site] = Allowance(share, max(share, hopes[site][key]), must_wait)
            if must_wait:
                ahead |= {name for name, each in others.items() if each.held > each.unusable}
            if held > share:
                taking |= {
                    each.name
                    for each in self._others
                    if shares[site][each.key] > others[each.name].held - others[each.name].unusable
                }
        self.waiting_for = sorted(ahead)
        for name in sorted(taking - self._announced):
            log.info("Giving devices to %s as shards end", name)
        self._announced |= taking
