import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import fit_options as shared
from autotune.cli.evaluation_text import evaluation_text
from autotune.cli.flag_groups import with_flags
from autotune.errors import AutotuneError
from autotune.table import load_table

log = logging.getLogger(__name__)


@with_flags(read=shared.read_results)
def command(
    table: Annotated[Path, typer.Argument(metavar="T.json", help="The table to score.")],
    results: shared.ResultsArgument,
    read: shared.ReadResults,
    as_json: shared.Json = False,
) -> None:
    """Score a table on results: its regret by arch and axis, its worst problems and its regressions."""
    from autotune.learn import evaluate

    loaded = load_table(table)
    found = read(results)
    texts, reports = [], []
    for each in [each for each in found if each.run.space == loaded.space] or found:
        try:
            evaluation = evaluate(loaded, each)
        except AutotuneError as error:
            raise AutotuneError(f"{table} on {', '.join(map(str, results))}: {error}") from error
        if each.run.arch != loaded.arch:
            log.warning("%s is for %s, and is being scored on %s", table, loaded.arch, each.run.arch)
        device = each.run.fingerprint.get("device")
        texts.append(evaluation_text(evaluation, each.run.arch + f" ({device})" * bool(device)))
        reports.append({"device": device, **asdict(evaluation)})
    print(
        json.dumps(reports if len(reports) > 1 else reports[0], indent=1) if as_json else "\n\n".join(texts)
    )
