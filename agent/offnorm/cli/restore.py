from pathlib import Path

import click

from offnorm.backup.restore import restore_backup
from offnorm.cli.common import config_option, now_ms, printable
from offnorm.times import format_time


@click.command()
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@config_option
@click.option("--replace", is_flag=True, help="Set aside the alarms and baselines that are here.")
def command(file: Path, config_dir: Path, replace: bool) -> None:
    """Take over from the gateway whose backup is FILE. The daemon must be stopped."""
    done = restore_backup(file, config_dir, replace, now_ms())
    name, when = done.manifest.gateway, format_time(done.manifest.time)
    lines = [f"Restored {name} as it was at {when}, to {config_dir} and {done.data_dir}."]
    lines += [f"What was there before is in {folder}" for folder in done.set_aside]
    lines += [f"Still needed, as the backup does not hold it: {path}" for path in done.missing]
    lines += [
        f"{machine} is {out.told}; if that work is over, give `offnorm in-service {machine}`."
        for machine, out in done.out_of_service.items()
    ]
    lines.append("Next: see that the old gateway is off, run `offnorm check`, and start offnorm.")
    click.echo("\n".join(map(printable, lines)))
