import json
import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli.fit_summary import fit_json, print_fit
from autotune.cli.flag_groups import with_flags
from autotune.errors import AutotuneError
from autotune.files import check_folder
from autotune.table import save_table
from autotune.table.display import visible
from autotune.table.placement import table_path
from autotune.table.storage import check_replaceable

if TYPE_CHECKING:
    from autotune.learn import FitOptions

log = logging.getLogger(__name__)


@with_flags(flags=shared.fit_options, read=shared.read_results)
def command(
    results: shared.ResultsArgument,
    out: Annotated[
        str, typer.Option(metavar="T.json", help="The table's file, or a folder for one ARCH.json an arch.")
    ],
    flags: "partial[FitOptions]",
    read: shared.ReadResults,
    as_json: shared.Json = False,
) -> None:
    """Learn a dispatch table from results."""
    from autotune.learn import fit
    from autotune.learn.evaluation.cards import card_of, warn_of_disagreeing_cards

    options = flags()
    target = Path(out)
    if target.resolve() in (each.resolve() for each in results):
        raise AutotuneError(
            f"{out}: that is one of the results. Give --out another name, such as table.json."
        )
    found = read(results)
    runs, source = [each.run for each in found], ", ".join(map(str, results))
    if len(spaces := dict.fromkeys(run.space for run in runs)) > 1:
        raise AutotuneError(
            f"{source}: there are results of the spaces {', '.join(spaces)}. Choose with --space."
        )
    warn_of_disagreeing_cards(found)
    is_folder = target.is_dir() or out.endswith(("/", os.sep)) or (len(found) > 1 and not target.suffix)
    if len(found) > 1 and not is_folder:
        archs = dict.fromkeys(run.arch for run in runs)
        cards = ", ".join(archs if len(archs) > 1 else (run.fingerprint.get("device", "?") for run in runs))
        choice = "Choose one with --arch, or give" if len(archs) > 1 else "Give"
        raise AutotuneError(f"{source}: there are results for {cards}. {choice} a folder as --out.")
    if is_folder:
        check_folder(target)
    else:
        check_replaceable(target)

    fits = []
    for each in found:
        if not each.has_times and any(other.has_times for other in found):
            log.warning(
                "%s (%s) gets no table, because none of its cells has a time.", each.run.arch, card_of(each)
            )
            continue
        try:
            fits.append(fit(each, options))
        except AutotuneError as error:
            raise AutotuneError(f"{source}: {error}") from error
    reports: list[dict[str, object]] = []
    for done in fits:
        path = table_path(target, done.table) if is_folder else target
        save_table(done.table, path)
        if not as_json:
            print(end="\n" * bool(reports))
            if sum(run.arch == done.table.arch for run in runs) > 1:
                print(visible(f"{done.table.provenance.get('device', 'An unnamed card')}:"))
            print_fit(done)
        reports.append({"table": str(path), **fit_json(done)})
        log.info("wrote %s", path)
    if as_json:
        print(json.dumps(reports if len(reports) > 1 else reports[0], indent=1))
