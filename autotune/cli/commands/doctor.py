"""`autotune doctor`."""

from typing import Annotated

import typer

from autotune.errors import AutotuneError


def command(
    device: Annotated[str | None, typer.Option(help="Only this one: cpu, cuda:N or hip:N.")] = None,
    selftest: Annotated[
        bool,
        typer.Option("--selftest", help="Also check every variant of a space. Exits with 1 if any fails."),
    ] = False,
    space: Annotated[
        str | None, typer.Option(help="The space for --selftest: a name or a file. Default: qmatmul.")
    ] = None,
    types: Annotated[
        str, typer.Option(metavar="TYPE,...", help="qmatmul's quant types for --selftest. Default: all.")
    ] = "",
) -> None:
    """Show the devices and toolchains, and what is missing."""
    from autotune import doctor

    if not selftest:
        if types or space:
            raise AutotuneError("--space and --types choose what --selftest checks. Add --selftest.")
        print(doctor.checkup(device))
        return
    names = types.replace(",", " ").split()
    report = doctor.selftest(device, space_name=space or "qmatmul", types=names, progress=True)
    print(report)
    raise typer.Exit(0 if report.passed else 1)
