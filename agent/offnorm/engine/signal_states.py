"""What can be said of each of a machine's signals, for status and the heartbeat."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from offnorm.alarms.wording import quantity
from offnorm.checks.rhythm import SHORTEST_WAIT_MS
from offnorm.checks.silence import SilenceWatch
from offnorm.config.settings import Machine
from offnorm.signals.codes import named
from offnorm.signals.cycles import Trigger
from offnorm.status import SignalState, SignalStatus
from offnorm.times import format_time, rough_duration


class SignalStates(NamedTuple):
    machine: Machine
    silence: SilenceWatch
    lacking: Mapping[int, tuple[SignalState, str]]  # a current value, and why
    learned: Sequence[str]  # what the learned checks say of each
    stopped: bool
    now: int
    out_of_service: bool = False
    # On signals that are watched less closely than they could be. Only `status` needs them.
    remarks: Callable[[], Mapping[int, str]] = dict
    trigger: Trigger | None = None

    def counts(self) -> dict[SignalState, int]:
        return dict(Counter(map(itemgetter(0), self._with_reasons())))

    def learning(self) -> list[bool]:
        if "learning" not in self.learned:
            return [False] * len(self.learned)
        pairs = zip(self.machine.signals, self.learned, strict=True)
        return [signal.detect and state == "learning" for signal, state in pairs]

    def unwell(self) -> list[str]:
        """The signals that lack a value and should have one."""
        return [self.machine.signals[at].name for at in self.lacking if not self._is_excused(at)]

    def learning_while_stopped(self) -> int:
        if not self.stopped:
            return 0
        pairs = zip(self._with_reasons(), self.learning(), strict=True)
        return sum(learning and state == "stopped" for (state, _), learning in pairs)

    def statuses(self) -> list[SignalStatus]:
        values, times = self.silence.last_value.tolist(), self.silence.last_good.tolist()
        stamps = {time: format_time(time) for time in set(times)}
        statuses, remarks = [], self.remarks()
        rows = zip(self.machine.signals, self._with_reasons(), values, times, strict=True)
        for position, (signal, (state, own_reason), value, time) in enumerate(rows):
            remark = remarks.get(position) if state in ("watching", "learning") else None
            reason = remark or own_reason
            heard = not math.isnan(value)
            if heard and signal.period_ms is None and self.now - time >= SHORTEST_WAIT_MS:
                age = f"last good reading {rough_duration(self.now - time)} ago"
                reason = f"{reason}; {age}" if reason else age
            statuses.append(
                SignalStatus(
                    name=signal.name,
                    state=state,
                    reason=reason,
                    value=value if heard else None,
                    time=stamps[time] if heard else None,
                    units=signal.units,
                    words=named(signal, value) if heard else None,
                    role=self.machine.detection.role(signal.name),
                )
            )
        return statuses

    def advice(self) -> str | None:
        """On the settings that do not fit the readings."""
        return ". ".join(filter(None, (self.reversal(), self.analogue_cycle()))) or None

    def analogue_cycle(self) -> str | None:
        if not (self.trigger and self.trigger.is_analogue()):
            return None
        signal, level = self.machine.signals[self.trigger.position], self.trigger.middle()
        return (
            f"{signal.name} is no count or bit, so even its noise begins a cycle; let `cycle` name "
            f"a signal with formula = '{signal.in_formula} > {level:.15g}', which is midway "
            f"between its readings of {self.trigger.low:.7g} and "
            f"{quantity(self.trigger.high, signal.units)}"
        )

    def reversal(self) -> str | None:
        if not (self.stopped and (running := self.machine.detection.running)):
            return None
        speed = self.silence.last_value[self.machine.position(running.signal)]
        return reversal(self.machine, float(speed))

    def _with_reasons(self) -> list[tuple[SignalState, str | None]]:
        if self.out_of_service:
            return [("stopped", "the machine is out of service")] * len(self.machine.signals)
        watched: tuple[SignalState, str | None] = "watching", None
        unlearned: tuple[SignalState, str | None] = "learning", "still learning"
        if self.stopped:
            why = "the machine is stopped or settling"
            watched, unlearned = ("stopped", why), ("stopped", f"{why}, and is still to be learned")
        states = [unlearned if learning else watched for learning in self.learning()]
        for position, wrong in self.lacking.items():
            if not self._is_excused(position):
                states[position] = wrong
            elif not self.machine.signals[position].formula:
                states[position] = "stopped", "the machine is asleep"
        return states

    def _is_excused(self, position: int) -> bool:
        if self.out_of_service:
            return True
        signal, running = self.machine.signals[position], self.machine.detection.running
        if not (running and signal.formula):
            return self.silence.no_data.may_sleep(position)
        if signal.name != running.signal:
            return self.stopped  # a ratio, say, has no value then
        return any(map(self.silence.no_data.may_sleep, self.machine.origins(position)))


def reversal(machine: Machine, speed: float) -> str | None:
    """A drive that runs backwards counts as stopped, which is seldom meant."""
    if not ((running := machine.detection.running) and speed < -running.above < 0):
        return None
    signal = machine.signals[machine.position(running.signal)]
    is_condition = signal.name in machine.detection.conditions
    keys = "`running` and `conditions`" if is_condition else "`running`"
    return (
        f"{signal.name} at {quantity(speed, signal.units)} counts as stopped; to watch it in "
        f"reverse too, let {keys} name a signal with formula = 'abs({signal.in_formula})', "
        f"and give {signal.name} detect = false, or a reversal is an anomaly"
    )
