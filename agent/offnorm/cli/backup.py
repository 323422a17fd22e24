from pathlib import Path

import click

from offnorm.backup.make import make_backup
from offnorm.cli.common import config_option, now_ms, printable


@click.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@config_option
@click.option("--with-secrets", is_flag=True, help="Also the config folder's passwords and keys.")
def command(file: Path, config_dir: Path, with_secrets: bool) -> None:
    """Write the config, baselines and alarm state to FILE, for a replacement gateway."""
    manifest = make_backup(config_dir, file, with_secrets, now_ms())
    click.echo(printable(f"Wrote the backup of {manifest.gateway} to {file}."))
    for name in manifest.left_out:
        click.echo(printable(f"Not in it, so keep a copy elsewhere: {config_dir / name}"))
