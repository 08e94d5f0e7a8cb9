"""The `autotune` command."""

import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from autotune.cli import commands
from autotune.cli.flag_groups import expanded
from autotune.errors import AutotuneError
from autotune.files import NO_ROOM, unwritable
from autotune.table.display import visible
from autotune.version import VERSION


class _StandardError(logging.Handler):
    """Prints to whatever `sys.stderr` is at the time, so that a message lands above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _print_message(prefix + record.getMessage())


def _print_message(message: str) -> None:
    """Print a message to standard error, escaping any control characters that it quotes from a file."""
    print(*map(visible, message.expandtabs().split("\n")), sep="\n", file=sys.stderr)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"autotune {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Measure kernel variants, learn a dispatch table for each arch, and export it."""


def _run(app: typer.Typer, arguments: Sequence[str] | None) -> None:
    try:
        try:
            app(args=arguments, prog_name="autotune")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno not in NO_ROOM:
            raise
        place = error.filename or "a temporary file, or standard output"
        try:
            sys.stdout.flush()
        except OSError:
            # Python would try again as it exits, and print the error a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            place = "standard output"
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        raise unwritable(place, error) from error


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 2 after a user's mistake, and with 130 after Ctrl-C."""
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    modules = {each.name.rstrip("_"): each.name for each in pkgutil.iter_modules(commands.__path__)}
    asked = next((each for each in (sys.argv[1:] if arguments is None else arguments) if each != "--"), "")
    for name in [asked] if asked in modules else modules:
        function = importlib.import_module(f"{commands.__name__}.{modules[name]}").command
        # A command that is only listed needs no flags, so `autotune --help` loads no plug-in.
        app.command(name, help=function.__doc__)(expanded(function) if name == asked else lambda: None)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log, handler = logging.getLogger("autotune"), _StandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        _run(app, arguments)
    except AutotuneError as error:
        _print_message(f"error: {error}")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
