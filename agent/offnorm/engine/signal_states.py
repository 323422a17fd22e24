"""What can be said of each of a machine's signals, for status and the heartbeat."""

import math
from typing import NamedTuple

from offnorm.alarms.wording import quantity
from offnorm.checks.rhythm import SHORTEST_WAIT_MS
from offnorm.checks.silence import SilenceWatch
from offnorm.config.settings import Machine
from offnorm.status import SignalState, SignalStatus
from offnorm.times import format_time, rough_duration

ASLEEP: tuple[SignalState, str] = "stopped", "the machine is asleep"


class SignalStates(NamedTuple):
    machine: Machine
    silence: SilenceWatch
    learning: list[bool]
    stopped: bool
    now: int

    def learning_while_stopped(self) -> int:
        if not self.stopped:
            return 0
        pairs = zip(self.with_reasons(), self.learning, strict=True)
        return sum(learning and state == "stopped" for (state, _), learning in pairs)

    def statuses(self) -> list[SignalStatus]:
        values, times = self.silence.last_value.tolist(), self.silence.last_good.tolist()
        stamps = {time: format_time(time) for time in set(times)}
        statuses = []
        for signal, (state, reason), value, time in zip(
            self.machine.signals, self.with_reasons(), values, times, strict=True
        ):
            heard = not math.isnan(value)
            if heard and signal.period_ms is None and self.now - time >= SHORTEST_WAIT_MS:
                age = f"last heard {rough_duration(self.now - time)} ago"
                reason = f"{reason}; {age}" if reason else age
            statuses.append(
                SignalStatus(
                    name=signal.name,
                    state=state,
                    reason=reason,
                    value=value if heard else None,
                    time=stamps[time] if heard else None,
                    units=signal.units,
                )
            )
        return statuses

    def reversal(self) -> str | None:
        """A drive that runs backwards counts as stopped, which is seldom meant."""
        if not (self.stopped and (running := self.machine.detection.running)):
            return None
        position = self.machine.position(running.signal)
        speed = float(self.silence.last_value[position])
        if not speed < -running.above < 0:
            return None
        name = running.signal if running.signal.isidentifier() else f'"{running.signal}"'
        return (
            f"{running.signal} is {quantity(speed, self.machine.signals[position].units)}, which "
            f"counts as stopped; to watch it in reverse too, let `running` name a signal with "
            f"formula = 'abs({name})'"
        )

    def with_reasons(self) -> list[tuple[SignalState, str | None]]:
        watched: tuple[SignalState, str | None] = "watching", None
        unlearned: tuple[SignalState, str | None] = "learning", "still learning"
        if self.stopped:
            why = "the machine is stopped or settling"
            watched, unlearned = ("stopped", why), ("stopped", f"{why}, and is still to be learned")
        states = [unlearned if learning else watched for learning in self.learning]
        wrong = unwell(self.machine, self.silence, self.stopped)
        for position in self.silence.unwell():
            asleep = self.silence.no_data.may_sleep(position)
            states[position] = wrong.get(position, ASLEEP if asleep else states[position])
        return states


def unwell(
    machine: Machine, silence: SilenceWatch, stopped: bool
) -> dict[int, tuple[SignalState, str]]:
    """The signals that lack a value and should have one. A ratio, say, has none during a stop."""
    return {
        position: why
        for position, why in silence.unwell().items()
        if not (
            stopped if machine.signals[position].formula else silence.no_data.may_sleep(position)
        )
    }
