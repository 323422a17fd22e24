"""The command that measures the methods and writes their page of results."""

from pathlib import Path

import click
import numpy as np
from joblib import Memory
from threadpoolctl import threadpool_limits

from benchmarks.methods import data, report
from benchmarks.methods.comparisons import compare_forecasters, compare_on_series, compare_on_tables
from benchmarks.methods.plot import draw
from benchmarks.methods.speed import measure_speed
from offnorm import WTM

DOCS = Path(__file__).parents[2] / "docs"
PAGE, PLOT = "methods-results.md", "images/methods.png"
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="DATA", type=FOLDER)
@click.option("--out", type=FOLDER, default=DOCS, help="Where to write, instead of docs/.")
@click.option("--cache", type=FOLDER, help="Keep the baselines' results here for later runs.")
def main(folder: Path, out: Path, cache: Path | None) -> None:
    """Compare WTM, MGTree and UVMGTree with their baselines on the data in DATA."""
    try:
        tables = data.load_tables(folder)
        aws, machine = data.load_nab(folder)
        values, reference = data.load_wtm_reference(folder)
    except OSError as error:
        raise click.BadParameter(str(error), param_hint="DATA") from error
    known = ~np.isnan(reference)
    wtm_difference = np.abs(WTM().forecast(values) - reference)[known].max()
    remember = Memory(cache, verbose=0).cache

    with threadpool_limits(1):
        click.echo("Timing the tree")
        speed = measure_speed()
        click.echo("Detectors on the tables")
        on_tables = compare_on_tables(tables, remember)
        click.echo("Detectors on the series")
        on_aws, on_machine = (compare_on_series(group, remember) for group in (aws, [machine]))
        click.echo("Forecasters")
        forecasters = [compare_forecasters(group, remember) for group in (aws, [machine])]

    paragraphs = [
        *report.heading(PLOT),
        *report.agreement_section(tables, on_tables, wtm_difference),
        *report.tables_section(tables, on_tables),
        *report.series_section(f"NAB's {len(aws)} AWS series", aws, on_aws),
        *report.series_section("NAB's machine series", [machine], on_machine),
        *report.forecasters_section(*forecasters),
        *report.speed_section(speed),
    ]
    (out / PLOT).parent.mkdir(parents=True, exist_ok=True)
    (out / PAGE).write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
    draw(out / PLOT, on_tables, on_aws, forecasters[0], machine)
    click.echo(f"Wrote {out / PAGE} and {out / PLOT}")


if __name__ == "__main__":
    main()
