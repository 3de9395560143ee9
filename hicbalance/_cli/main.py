"""The entry point, and the one place where errors become a line and an exit code."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from hicbalance._cli.streams import Outlet, OutputLost, guard_streams
from hicbalance._errors import HicBalanceError, OptionError, spelling
from hicbalance._progress import printable
from hicbalance._signals import stop_on_signals
from hicbalance._version import __version__

COMMANDS = ("cool", "zoomify", "check", "report", "export", "hic", "hicpro", "multiqc", "workflow")
FAILURE, USAGE = 1, 2
HELP: dict[str, Any] = {"help_option_names": ["-h", "--help"]}


class Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"hicbalance._cli.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings=HELP)
@click.version_option(__version__, "-V", "--version", message="hicbalance %(version)s")
def cli() -> None:
    """Balance Hi-C contact maps by Newton's method."""


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    if not arguments:
        click.echo(cli.get_help(click.Context(cli, info_name="hicbalance", **HELP)), err=True)
        return USAGE
    try:
        with spelling(flags=True), cli.make_context("hicbalance", list(arguments)) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except OutputLost:
        return 0  # `main` says why.
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            traceback.print_exc()
        return _fail(*_explain(error))
    return 0


def main() -> NoReturn:
    stop_on_signals()
    output = guard_streams()
    output.raises = sys.argv[1:2] == ["export"]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads only slow the start.
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    code = run(sys.argv[1:])
    lost = _finish(output)
    gc.freeze()  # Spares the interpreter a search through Numba's objects as it exits.
    sys.exit(code or lost)


def _finish(output: Outlet) -> int:
    """Flush standard output, and return the exit code for what became of it."""
    output.raises = False
    sys.stdout.flush()
    if output.failure is None:
        return 0
    if isinstance(output.failure, BrokenPipeError):
        return 128 + signal.SIGPIPE
    return _fail(f"standard output cannot be written ({output.failure.strerror}).", FAILURE)


def _explain(error: BaseException) -> tuple[str, int]:
    match error:
        case OptionError():
            return str(error), USAGE
        case HicBalanceError():
            return str(error), FAILURE
        case KeyboardInterrupt():
            return "interrupted", 128 + signal.SIGINT
        case MemoryError():
            return "out of memory. Give the job more memory, or lower --memory.", FAILURE
        case OSError():
            return str(error), FAILURE
    return f"unexpected {type(error).__name__}: {error}. --debug shows where.", FAILURE


def _fail(message: str, code: int) -> int:
    click.echo(f"error: {printable(message)}", err=True)
    return code
