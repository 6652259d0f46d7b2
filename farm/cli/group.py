"""The command group, and the exit statuses."""

import io
import logging
import sys
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click

from farm.errors import FarmError, Incomplete
from farm.files.escaping import printable
from farm.secret_values import masked
from farm.versions import __version__

if TYPE_CHECKING:
    from farm.analysis.report import Verdict


class Exit(IntEnum):
    GOOD = 0
    FOUND = 1
    """A case did not pass, or a regression or lint error was found."""
    USAGE = 2
    INCOMPLETE = 3

    @classmethod
    def of(cls, verdict: "Verdict") -> "Exit":
        return {"passed": cls.GOOD, "failed": cls.FOUND}.get(verdict, cls.INCOMPLETE)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        status = Exit.USAGE
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Incomplete as error:
            message, status = str(error), Exit.INCOMPLETE
        except FarmError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        click.echo(f"Error: {printable(masked(message))}", err=True)
        raise click.exceptions.Exit(status)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + printable(masked(record.getMessage())), err=True)


@click.group(
    cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="farm")
@click.option("-v", "--verbose", is_flag=True, help="Log what the farm is doing in detail.")
def main(verbose: bool) -> None:
    """Run Ascend operator tests across a cluster, keep every result, and see what got worse.

    \b
    Examples:
      farm init                    write example jobs into this folder
      farm run jobs/demo.yaml      sweep a job
      farm run cases/ --op Linear  sweep one operator's rows
      farm report                  show the latest sweep
      farm regressions             list what is open
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Under cron, the locale may be ASCII.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("farm")
    log.handlers = [_Stderr()]
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.propagate = False
