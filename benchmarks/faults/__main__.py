import shutil
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.faults import run
from benchmarks.faults.checks import violations
from benchmarks.faults.virtual import run as virtual_run

FAULTS_TO_A_WORLD = 100  # so that a failure replays in seconds


@click.command()
@click.option("--faults", "count", type=click.IntRange(30, 10**6), default=400, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--virtual", is_flag=True, help="On a virtual clock, with a new seed every 100.")
def main(count, seed, virtual):
    """Run the daemon through faults. Exits with 1 if a promise broke."""
    step = FAULTS_TO_A_WORLD if virtual else count
    began, dealt, figures, broken = time.monotonic(), Counter(), Counter(), Counter()
    for own_seed, done in enumerate(range(0, count, step), seed):
        own_count = min(step, count - done)
        in_memory = "/dev/shm" if virtual else None  # syncs would take most of its time
        folder = Path(tempfile.mkdtemp(prefix="offnorm-faults-", dir=in_memory))
        try:
            evidence, own = (virtual_run if virtual else run).run_faults(
                folder, own_count, own_seed
            )
        except Exception:  # noqa: BLE001 - a crash is a finding, and needs its seed
            found = {"run_completed": [traceback.format_exc()]}
        else:
            found = violations(evidence)
            dealt.update(own)
            figures.update(_figures(evidence))
        broken.update({name.replace("_", " "): len(lines) for name, lines in found.items()})
        if failed := any(found.values()):
            logs = "" if virtual else f" (logs in {folder})"
            click.echo(
                f"Broken by {'--virtual ' * virtual}--seed {own_seed} --faults {own_count}{logs}:"
            )
            click.echo("\n".join(f"  {line}" for lines in found.values() for line in lines[:10]))
        if virtual or not failed:
            shutil.rmtree(folder)
    click.echo(f"Seed {seed}: {dealt.total()} faults in {time.monotonic() - began:.0f} s\n")
    click.echo(tabulate(sorted(dealt.items()), ["Fault", "Count"]) + "\n")
    click.echo(tabulate(figures.items(), ["Outcome", "Count"]) + "\n")
    click.echo(tabulate(broken.items(), ["Check", "Violations"]))
    if broken.total():
        raise click.ClickException("a promise broke")


def _figures(evidence):
    events = evidence.events()
    arrived = {event["id"] for event in events}
    raised = Counter(event["kind"] for event in events if event["event"] == "raised")
    return {
        "events committed": len({event["id"] for event in evidence.committed}),
        "events received": len(events),
        "events destroyed unsent with state.db": len(evidence.destroyed - arrived),
        "resends under the same id": len(evidence.received) - len(events),
        "excursions held until raised": sum(evidence.excursions.values()),
        "stored readings checked": sum(map(len, evidence.stored.values())),
        **{f"{kind} alarms": alarms for kind, alarms in sorted(raised.items())},
    }


if __name__ == "__main__":
    main()
