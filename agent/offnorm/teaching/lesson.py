"""Turns pages of past readings into baselines that a running gateway can adopt."""

from collections.abc import Collection, Iterable, Sequence

from offnorm.alarms.orders import Lesson
from offnorm.config.settings import Machine
from offnorm.engine.learned import LearnedChecks
from offnorm.errors import InputError
from offnorm.signals.running import Phase, RunState
from offnorm.teaching.stretches import Stretch, within
from offnorm.times import format_duration, rough_duration
from offnorm_drivers.block import Block


def learn(
    machine: Machine,
    pages: Iterable[Block],
    left_out: Sequence[Stretch],
    signals: Collection[str],
    origin: str,
) -> Lesson:
    """Pages are in order of time. Raises InputError if not one of `signals` can be learned."""
    checks, run = LearnedChecks(machine, None, {}, 0, None), RunState(machine)
    first = last = count = spoiled = 0
    for block in filter(len, pages):
        in_alarm = within(block.times, left_out)
        checks.learn(block, (run.follow(block, block.times) >= Phase.RUNNING) & ~in_alarm)
        first, last = first if count else int(block.times[0]), int(block.times[-1])
        count, spoiled = count + len(block), spoiled + int(in_alarm.sum())
    if not count:
        raise InputError(f"There are no readings of {machine.name} in {origin}.")
    too_few = set(checks.end_learning())
    wanted = (s for s in machine.signals if s.detect and (not signals or s.name in signals))
    meanings = {signal.name: signal.meaning for signal in wanted if signal.name not in too_few}
    share = f"{spoiled / count:.0%} of the readings were in alarm or out of service"
    if not meanings:
        remedy = f"; {share}, so accept the alarm or give it the verdict false if it was no fault"
        raise InputError(
            f"{machine.name} keeps its baselines, as {origin} has too few readings of it "
            f"running well{remedy if spoiled else ''}."
        )
    remarks = [f"{share}, and are left out."] * bool(spoiled)
    learned, usual = round((last - first) * (1 - spoiled / count)), machine.detection.learn_ms
    if learned < 0.9 * usual:
        remarks.append(
            f"That is only {rough_duration(learned)}, where it usually learns for "
            f"{format_duration(usual)}, so expect more false alarms at first."
        )
    return Lesson(baselines=checks.save(), meanings=meanings, origin=origin, remarks=remarks)
