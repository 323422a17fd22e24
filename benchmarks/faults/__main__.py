import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.faults.checks import violations
from benchmarks.faults.run import run_faults


@click.command()
@click.option("--faults", "count", type=click.IntRange(20, 2000), default=400, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(count, seed):
    """Run the real daemon through faults, about 80 a minute. Exits with 1 if a promise broke."""
    folder, began = Path(tempfile.mkdtemp(prefix="offnorm-faults-")), time.monotonic()
    evidence, dealt = run_faults(folder, count, seed)
    events, found = evidence.events(), violations(evidence)
    raised = Counter(event["kind"] for event in events if event["event"] == "raised")
    figures = [
        ("events committed", len(evidence.committed)),
        ("events received", len(events)),
        ("resends under the same id", len(evidence.received) - len(events)),
        *((f"{kind} alarms", alarms) for kind, alarms in sorted(raised.items())),
        ("excursions held until raised", sum(evidence.excursions.values())),
        ("stored readings checked", sum(map(len, evidence.stored.values()))),
    ]
    click.echo(f"Seed {seed}: {dealt.total()} faults in {time.monotonic() - began:.0f} s\n")
    click.echo(tabulate(sorted(dealt.items()), ["Fault", "Count"]) + "\n")
    click.echo(tabulate(figures, ["Outcome", "Count"]) + "\n")
    checks = [(name.replace("_", " "), len(broken)) for name, broken in found.items()]
    click.echo(tabulate(checks, ["Check", "Violations"]))
    if any(found.values()):
        click.echo("\n".join(line for broken in found.values() for line in broken[:10]))
        raise click.ClickException(f"a promise broke; the logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
