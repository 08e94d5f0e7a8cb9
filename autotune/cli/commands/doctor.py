"""`autotune doctor`."""

from typing import Annotated

import typer

from autotune.errors import AutotuneError


def command(
    device: Annotated[str | None, typer.Option(help="Only this one: cpu, cuda:N or hip:N.")] = None,
    selftest: Annotated[
        bool,
        typer.Option("--selftest", help="Also check every variant of qmatmul. Exits with 1 if any fails."),
    ] = False,
    types: Annotated[
        str, typer.Option(metavar="TYPE,...", help="The quant types for --selftest. Default: all.")
    ] = "",
) -> None:
    """Show the devices and toolchains, and what is missing."""
    from autotune import doctor

    if not selftest:
        if types:
            raise AutotuneError("--types chooses what --selftest checks. Add --selftest.")
        print(doctor.checkup(device))
        return
    report = doctor.selftest(device, types=types.replace(",", " ").split(), progress=True)
    print(report)
    raise typer.Exit(0 if report.passed else 1)
