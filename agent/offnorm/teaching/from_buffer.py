"""`relearn --last`. The daemon runs this module as a child: a job in, a lesson or a refusal out."""

import os
import pickle
import sqlite3
import sys
from pathlib import Path

from offnorm.alarms.ledger import Relearning
from offnorm.alarms.orders import Lesson
from offnorm.config.settings import Machine
from offnorm.errors import OffnormError
from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.teaching.lesson import learn
from offnorm.teaching.stretches import on_record
from offnorm.times import format_duration


def learn_from_buffer(data_dir: Path, machine: Machine, job: Relearning) -> Lesson:
    signals, span_ms = job.order.signals, job.order.last_ms or 0
    with AlarmHistory(data_dir) as history:
        left_out = on_record(history, machine, signals)
    with BufferReader(data_dir) as buffer:
        pages = buffer.blocks_as_configured(machine, job.until - span_ms, job.until)
        return learn(machine, pages, left_out, signals, f"the last {format_duration(span_ms)}")


if __name__ == "__main__":
    os.nice(10)
    outcome: Lesson | str
    try:
        outcome = learn_from_buffer(*pickle.load(sys.stdin.buffer))
    except (OffnormError, sqlite3.Error) as error:
        outcome = str(error)
    pickle.dump(outcome, sys.stdout.buffer)
