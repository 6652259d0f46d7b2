"""`farm init`."""

from pathlib import Path

import click

from farm.cli.group import main


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--force", is_flag=True, help="Overwrite examples that you have edited.")
def init(folder: Path, force: bool) -> None:
    """Write example jobs and configs into FOLDER.

    \b
    Examples:
      farm init
      farm run jobs/demo.yaml
    """
    from farm import starter

    written = starter.copy_to(folder, overwrite=force)
    click.echo(f"Wrote {len(written)} files. Next: farm run {folder / 'jobs' / 'demo.yaml'}")
