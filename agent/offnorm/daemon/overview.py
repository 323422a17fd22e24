"""The daemon's account of its own health, for `status` and for the heartbeat."""

from collections.abc import Mapping, Sequence

from offnorm.alarms.wording import name_list
from offnorm.config.settings import GATEWAY_MACHINE, Gateway
from offnorm.daemon.recorder import Recorder
from offnorm.engine.signal_states import SignalStates
from offnorm.status import MachineStatus, Status, UplinkStatus, Vitals
from offnorm.times import format_time
from offnorm.version import VERSION
from offnorm_drivers.driver import SourceHealth


def vitals(
    gateway: Gateway,
    recorder: Recorder,
    sources: Sequence[SourceHealth],
    uplink: UplinkStatus | None,
) -> Vitals:
    monitors, states = recorder.engine.monitors, _states(recorder)
    return Vitals(
        version=VERSION,
        config_hash=gateway.config_hash,
        degraded=bool(_problems(recorder, states, sources, uplink)),
        signals={name: own.counts() for name, own in states.items()},
        unlearned={name: own.learning_while_stopped() for name, own in states.items()},
        shelved={name: shelf.until for name, m in monitors.items() if (shelf := m.book.shelf())},
        out_of_service=tuple(name for name, m in monitors.items() if m.out_of_service),
        queued_events=len(recorder.state.outbox),
        lost_events=recorder.state.events_lost,
    )


def status(
    gateway: Gateway,
    recorder: Recorder,
    sources: Sequence[SourceHealth],
    uplink: UplinkStatus | None,
    counts: dict[str, int],
    now: int,
) -> Status:
    states = _states(recorder)
    problems = _problems(recorder, states, sources, uplink)
    if uplink and not uplink.connected and not uplink.problems:
        problems.append("uplink: not connected")
    return Status(
        gateway=gateway.name,
        version=VERSION,
        config_hash=gateway.config_hash,
        time=format_time(now),
        running=True,
        health="degraded" if problems else "ok",
        problems=problems,
        machines=[
            MachineStatus(
                name=name,
                signals=states[name].statuses(),
                sources=[source for source in sources if source.machine == name],
                alarms=monitor.book.alarms(),
                shelf=monitor.book.shelf(),
                shelved_signals=monitor.book.signal_shelves(),
                out_of_service=monitor.book.ledger.out_of_service,
                advice=monitor.safeguard() or states[name].advice(),
            )
            for name, monitor in recorder.engine.monitors.items()
        ],
        alarms=recorder.engine.books[GATEWAY_MACHINE].alarms(),
        uplink=uplink,
        buffer=recorder.buffer.outlook(),
        queued_events=len(recorder.state.outbox),
        counts=counts,
    )


def _states(recorder: Recorder) -> dict[str, SignalStates]:
    return {name: monitor.states() for name, monitor in recorder.engine.monitors.items()}


def _problems(
    recorder: Recorder,
    states: Mapping[str, SignalStates],
    sources: Sequence[SourceHealth],
    uplink: UplinkStatus | None,
) -> list[str]:
    problems = [alarm.message for alarm in recorder.engine.books[GATEWAY_MACHINE].alarms()]
    problems += filter(None, (recorder.problem, recorder.baselines_problem))
    for source in sources:
        monitor = recorder.engine.monitors[source.machine]
        if monitor.out_of_service:
            continue
        asleep = source.problem and monitor.is_asleep(source.source)
        troubles = filter(None, (None if asleep else source.problem, *source.warnings))
        problems += [f"{source.machine}, source {source.source}: {text}" for text in troubles]
    for name, own in states.items():
        if unwell := own.unwell():
            problems.append(f"{name}: no current value of {name_list(unwell)}")
    if uplink:
        problems += [f"uplink: {problem}" for problem in uplink.problems]
    return problems
