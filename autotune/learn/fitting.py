"""From results to a table."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from autotune.learn.draft import draft
from autotune.learn.evaluation import Evaluation, pick, score
from autotune.learn.measurements import summarise
from autotune.learn.options import FitOptions
from autotune.results.model import Results
from autotune.table import Leaf, Table


@dataclass(frozen=True)
class Fit:
    table: Table
    evaluation: Evaluation


def fit(results: Results, options: FitOptions = FitOptions()) -> Fit:  # noqa: B008
    """The best single ranking."""
    run, measurements = results.run, summarise(results)
    mean = np.where(measurements.timed, measurements.log_regret, 0).sum(0) / np.maximum(
        measurements.timed.sum(0), 1
    )
    overall = tuple(measurements.variants[slot] for slot in np.lexsort((mean, ~measurements.timed.any(0))))
    table = replace(draft(run, measurements, options).table, root=Leaf(overall), overall=overall)
    evaluation = score(run.arch, measurements, pick(table, measurements))
    provenance = {
        **({"device": run.fingerprint["device"]} if "device" in run.fingerprint else {}),
        "fingerprint": dict(sorted(run.fingerprint.items())),
        "notes": list(run.notes),
        "problems": len(measurements),
        "samples": measurements.samples,
        "options": options.as_json(),
        "regret": {**asdict(evaluation.regret), "held_out": False},
        "gain_over_incumbent": evaluation.gain_over_incumbent,
    }
    return Fit(replace(table, provenance=provenance), evaluation)
