"""Columns that hold the parameters of a variant, such as a tile size."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from autotune.results.text.columns import PARAMS_PREFIX
from autotune.results.text.numerals import scalars
from autotune.results.text.sheets import Sheet, as_name, key

log = logging.getLogger(__name__)

Params: TypeAlias = Mapping[str, bool | int | float | str]

_LONGEST_NAME = 120
_USUAL_TITLES = re.compile(
    r"(block|tile|group)(_size)?_[mnkxyz]|b[mnk]|n(um)?_?(warps|stages|ctas|k?splits?)|warps|stages|kpack"
    r"|waves_per_eu|matrix_instr_nonkdim|split_?k(_factor)?|unroll(_\w+)?"
    r"|(\w+_|[kn])?(splits?|chunks|partitions|segments)(_count)?"
)


def is_usual_parameter(title: str) -> bool:
    """Tell whether kernels commonly have a tuning parameter of this name."""
    return bool(_USUAL_TITLES.fullmatch(key(title)))


def variant_name(params: Params, stem: str = "") -> str:
    """Return a name that is the same for the same parameters in every file: `BLOCK_M16_num_warps4`."""
    values = list(params.values())
    if len(values) == 1 and isinstance(values[0], str):
        words = [values[0]]
    else:
        words = [
            f"{name}{'_' * (name[-1].isdigit() or not str(value)[:1].isdigit())}{value}"
            for name, value in sorted(params.items())
        ]
    name = "_".join(filter(None, (stem, *words))) or "default"
    if len(name) > _LONGEST_NAME:
        return f"{stem or 'config'}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"
    return name


def read_variants(
    sheet: Sheet, titles: Sequence[str], names: pd.Series | None, label: str = ""
) -> tuple[pd.Series, dict[str, Params]]:
    """Return each row's variant, and each variant's parameters, from the columns with these titles.

    `names` is the column that names the variants, if there is one. Otherwise names start with `label`.
    """
    values = {title: scalars(sheet, title) for title in titles}
    rows = sheet.rows[list(titles)].assign(**{"": label if names is None else names})
    group = rows.groupby(list(rows), sort=False, observed=True).ngroup()
    found = []
    for *cells, name in rows[~group.duplicated()].itertuples(index=False):
        given = ((title, values[title][cell]) for title, cell in zip(titles, cells, strict=True))
        found.append((name, {_name(title): value for title, value in given if value is not None}))
    sets = Counter(name for name, _ in {(name, variant_name(params)) for name, params in found})
    if names is not None and (shared := [name for name, count in sets.items() if count > 1]):
        message = "%s: %s has several sets of parameters, so each is a variant that is named after them."
        log.warning(message, sheet.source, min(shared))
    full = [
        name if names is not None and sets[name] == 1 else variant_name(params, name)
        for name, params in found
    ]
    return group.map(dict(enumerate(full))), {name: each[1] for name, each in zip(full, found, strict=True)}


def _name(title: str) -> str:
    return as_name(title[len(PARAMS_PREFIX) :] if title.lower().startswith(PARAMS_PREFIX) else title)
