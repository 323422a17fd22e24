"""The last month's alarms in figures, kept current for `offnorm fleet --summary`."""

import logging
import sqlite3

import msgspec

from offnorm.alarms.figures import Figures, added
from offnorm.alarms.summary import MONTH_MS, Census
from offnorm.store.state import StateStore
from offnorm.store.state_schema import WATCHING_SINCE
from offnorm.times import HOUR, MINUTE, SECOND

log = logging.getLogger(__name__)

# Counting and sending cost more with each alarm, so they are done the less often.
WAIT_PER_ALARM_MS, LONGEST_WAIT_MS = SECOND // 2, 10 * MINUTE


class Month:
    def __init__(self, state: StateStore) -> None:
        self.figures: Figures | None = None
        self.outdated = True
        self._state, self._counted_at, self._wait = state, 0, 0

    def refresh(self, now: int) -> bool:
        """True if there are new figures."""
        age = abs(now - self._counted_at)
        if age < (self._wait if self.outdated else HOUR):
            return False
        self._counted_at, self.outdated, since = now, False, now - MONTH_MS
        try:
            with self._state.alarms_since(since) as alarms:
                census = Census(alarms, since, now)
            began = self._state.fact(WATCHING_SINCE)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            log.debug("cannot count the month's alarms: %s", error)
            return False
        figures = census.figures(int(began) if began else None)
        self._wait = min(WAIT_PER_ALARM_MS * added(figures.lines).alarms, LONGEST_WAIT_MS)
        self.figures = figures.shortened()
        return True
