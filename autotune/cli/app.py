"""The `autotune` command."""

import importlib
import io
import logging
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from autotune.cli import commands
from autotune.errors import AutotuneError
from autotune.version import VERSION


class _StandardError(logging.Handler):
    """Prints to whatever `sys.stderr` is at the time, so that a message lands above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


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


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 2 after a user's mistake, and with 130 after Ctrl-C."""
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        function = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name.rstrip("_"))(function)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    log, handler = logging.getLogger("autotune"), _StandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        app(args=arguments, prog_name="autotune")
    except AutotuneError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
