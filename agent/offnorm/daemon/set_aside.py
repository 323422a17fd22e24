"""Keeps the baselines that an edit drops, so that undoing the edit brings them back."""

import logging
import sqlite3
from contextlib import suppress

from msgspec.structs import replace

from offnorm.alarms.wording import name_list
from offnorm.config.settings import Machine
from offnorm.engine.baselines import SET_ASIDE_MS, Baselines, dropped, usable
from offnorm.engine.saved import SavedMachine, SavedStages, decode_stages, encode_stages
from offnorm.store.state import Checkpoint, StateStore
from offnorm.times import format_duration

log = logging.getLogger(__name__)

EARLIER_KEPT = 2  # for each machine, besides the newest


class SetAside:
    """They lie among the other baselines under "machine/time", which no machine can be named."""

    def __init__(self, store: StateStore) -> None:
        self._store = store

    def carry_over(
        self, machine: Machine, saved: SavedMachine | None, now: int
    ) -> SavedMachine | None:
        """What the machine should go on from under these settings."""
        try:
            stages = decode_stages(saved.stages) if saved else SavedStages(time=now)
        except ValueError:
            return saved  # the engine reports that
        best, present = saved, usable(stages.baselines, machine)
        kept, regained = present, set[str]()
        for key, time, earlier in self._earlier(machine.name):
            offered = usable(earlier, machine)
            for name in offered.keys() & present.keys():
                own = present[name]
                if (own.since or 0) > time:  # relearned since, so not wanted back
                    offered[name] = replace(own, stored_as=f"{own.meaning}@{now}", ready=False)
            gained = offered.keys() - present.keys()
            if gained and _worth(offered) > _worth(kept) and (found := self._store.checkpoint(key)):
                restored = replace(stages, time=stages.time or now, baselines=offered)
                best = SavedMachine(encode_stages(restored), found.detector)
                kept, regained = offered, gained
        if regained:
            log.info("%s has its baselines of %s back", machine.name, name_list(sorted(regained)))
        lost = {*dropped(stages.baselines, machine), *present}.difference(kept)
        if saved and (regained or lost):
            self._keep(machine.name, saved, sorted(lost), now)
        return best

    def keep_removed(self, name: str, saved: SavedMachine, now: int) -> None:
        with suppress(ValueError):
            self._keep(name, saved, list(decode_stages(saved.stages).baselines), now)

    def expire(self, now: int) -> None:
        if old := [key for key, _, time in self._keys() if now - time > SET_ASIDE_MS]:
            with suppress(sqlite3.Error):
                self._store.commit(forget=old)

    def _keep(self, name: str, saved: SavedMachine, lost: list[str], now: int) -> None:
        if lost:
            message = "%s: the baselines of %s are dropped, unless the edit is undone in %s"
            log.warning(message, name, name_list(lost), format_duration(SET_ASIDE_MS))
        try:
            earlier = sorted(self._earlier(name), key=lambda one: _worth(one[2]), reverse=True)
            forgotten = [key for key, _, _ in earlier[EARLIER_KEPT:]]
            checkpoint = f"{name}/{now}", Checkpoint(0, *saved)
            self._store.commit(checkpoints=[checkpoint], forget=forgotten)
        except sqlite3.Error as error:
            log.warning("the baselines of %s could not be set aside: %s", name, error)

    def _keys(self) -> list[tuple[str, str, int]]:
        parts = ((key, *key.partition("/")) for key in self._store.checkpoint_names())
        return [(key, machine, int(time)) for key, machine, _, time in parts if time]

    def _earlier(self, machine: str) -> list[tuple[str, int, Baselines]]:
        """Newest first."""
        found: list[tuple[str, int, Baselines]] = []
        for key, owner, time in sorted(self._keys(), key=lambda one: -one[2]):
            if owner == machine and (checkpoint := self._store.checkpoint(key)):
                with suppress(ValueError):
                    found.append((key, time, decode_stages(checkpoint.body).baselines))
        return found


def _worth(baselines: Baselines) -> tuple[int, int]:
    return sum(baseline.ready for baseline in baselines.values()), len(baselines)
