"""Notes in the journal how the config differs from the one that ran before."""

import logging
import secrets
import sqlite3

from offnorm.alarms.orders import JournalEntry, note
from offnorm.config.settings import Gateway
from offnorm.config.written import differences
from offnorm.store.state import StateStore
from offnorm.store.state_schema import WATCHING_SINCE

log = logging.getLogger(__name__)

_FACT = "config"


def journal_config(state: StateStore, gateway: Gateway, now: int) -> None:
    """What cannot be written now is noted at the next start or reload."""
    try:
        if not gateway.written or (before := state.fact(_FACT)) == gateway.written:
            return
        facts = {_FACT: gateway.written, WATCHING_SINCE: state.fact(WATCHING_SINCE) or str(now)}
        state.commit(journal=_entries(before, gateway, now) if before else [], facts=facts)
    except sqlite3.Error as error:
        log.warning("the change of config cannot be journalled yet: %s", error)


def _entries(before: str, gateway: Gateway, now: int) -> list[JournalEntry]:
    try:
        changes = differences(before, gateway.written)
    except ValueError:
        return []
    for machine, text in changes.items():
        log.info("config of %s: %s", machine, text)
    return [
        note(secrets.token_hex(8), "config", machine, text, now)
        for machine, text in changes.items()
    ]
