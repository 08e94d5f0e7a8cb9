"""The JSON files from which vLLM and SGLang configure their kernel for mixtures of experts.

A file is for one layer and card. It maps token counts to configurations, and is read by the nearest count.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from autotune.errors import AutotuneError, suggest
from autotune.export.plugin import Exporter, Option, assignments
from autotune.export.request import Request
from autotune.export.variants import parameters_of
from autotune.table import Lookup, Table
from autotune.table.layers import ROLES, axes_by_role
from autotune.table.values import problem_row

log = logging.getLogger(__name__)

# The table is asked about every count up to this. A larger one gets the last key's configuration.
_MOST_TOKENS = 2**17
# The reader compares a count with every key, on every call.
_MOST_KEYS = 512
_PARAMETERS = {
    **{rf"block_?(size_)?{each}": f"BLOCK_SIZE_{each.upper()}" for each in "mnk"},
    r"group_?(size_)?m": "GROUP_SIZE_M",
    r"split_?k": "SPLIT_K",
}
_NEEDED = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M")
# A file for 16-bit floats names no type.
_DTYPES = {r"b?f(p|loat)?16|half|auto": "", r"f(p|loat)?32": "float32", r"f(p|loat)?8(_?e\w+)?": "fp8_w8a8"}


def render(request: Request) -> str:
    """Return a JSON object with each file's contents under its path."""
    files: dict[str, Any] = {}
    options = request.options
    for table in request.tables:
        roles, device = _roles(table, options.get("axes", {})), _device(table, options)
        fingerprint = table.provenance.get("fingerprint") or {}
        version = re.match(r"\d+(\.\d+)+", str(options.get("triton") or fingerprint.get("triton", "")))
        if "triton" in options and not version:
            raise AutotuneError(f"--triton must be a version such as 3.6.0, not {options['triton']!r}.")
        for layer in _layers(table, roles["tokens"], options.get("layers", ())):
            keyed = _by_count(table, layer, roles["tokens"])
            name = f"E={layer[roles['E']]},N={layer[roles['N']]},device_name={device}"
            name += _selectors(options.get("dtype") or layer.get(roles.get("dtype", "")), options)
            paths = [f"{name.replace(' ', '')}.json"]
            if version:
                paths.append(f"configs/triton_{version[0].replace('.', '_')}/{name}.json")
            if files.get(paths[0], keyed) == keyed:
                files |= dict.fromkeys(paths, keyed)
            elif "layers" in options or len(request.tables) > 1:
                raise AutotuneError(f"Two layers or tables would both be {paths[0]}. Export each alone.")
            else:
                log.warning(
                    "%s is taken, so %s gets no file. Choose with --layer.", paths[0], _written(layer)
                )
    configs = [config for keyed in files.values() for config in keyed.values()]
    if missing := [key for key in _NEEDED if any(key not in each for each in configs)]:
        log.warning("The kernel also takes %s, which the table's variants do not give.", ", ".join(missing))
    return json.dumps(files, indent=4) + "\n"


def _roles(table: Table, given: Mapping[str, str]) -> dict[str, str]:
    names = [axis.name for axis in table.axes]
    for role, name in given.items():
        if role not in ROLES:
            raise AutotuneError(f"--axis: there is no role {role!r}. {suggest(role, ROLES)}")
        if name not in names:
            raise AutotuneError(f"--axis: the table has no axis {name!r}. {suggest(name, names)}")
    roles = axes_by_role(name for name in names if name not in given.values()) | dict(given)
    whole = [axis.name for axis in table.axes if axis.kind == "int"]
    for role in ("tokens", "E", "N"):
        if roles.get(role) not in whole:
            raise AutotuneError(
                f"vLLM's files need an integer axis for {role}, and the table has {', '.join(names)}. "
                f"Name it with --axis {role}=AXIS."
            )
    return roles


def _device(table: Table, options: Mapping[str, Any]) -> str:
    if not (card := options.get("device") or table.provenance.get("device")):
        log.warning(
            "The table names no card, so its files are named for %s and vLLM will not find them. "
            'Add --device, as in --device "NVIDIA H100 80GB HBM3".',
            table.arch,
        )
    name = re.sub(r"[\s/\\]", "_", str(card or table.arch))
    return "NVIDIA_H200" if "H200" in name.split("_") else name


def _selectors(dtype: Any, options: Mapping[str, Any]) -> str:
    """Return the end of a file's name, with the space that SGLang keeps and vLLM removes."""
    given = str(dtype or "auto").removeprefix("torch.")
    name = next((each for usual, each in _DTYPES.items() if re.fullmatch(usual, given, re.I)), given)
    if not re.fullmatch(r"\w*", name):
        raise AutotuneError(f"{given!r} is not one of vLLM's types. Give one, as in --dtype fp8_w8a8.")
    shape = options.get("block_shape")
    return f",dtype={name}" * bool(name) + (f",block_shape={[int(each) for each in shape]}" if shape else "")


def _layers(table: Table, tokens: str, given: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the layers asked for, or else those measured. An axis with one value need not be named."""
    axes = [axis for axis in table.axes if axis.name != tokens]
    fixed: dict[str, Any] = {a.name: a.low for a in axes if a.low is not None and a.low == a.high}
    fixed |= {axis.name: axis.values[0] for axis in axes if axis.values and len(axis.values) == 1}
    for layer in given or table.provenance.get("layers") or [{}]:
        if missing := [axis.name for axis in axes if axis.name not in {**fixed, **layer}]:
            wanted = ",".join(f"{axis.name}=..." for axis in axes if axis.name not in fixed)
            raise AutotuneError(f"Nothing gives the layer's {missing[0]}. Add --layer {wanted}.")
        try:
            yield dict(zip((axis.name for axis in axes), problem_row(axes, {**fixed, **layer}), strict=True))
        except AutotuneError as error:
            raise AutotuneError(f"--layer {_written(layer)}: {error}") from error


def _by_count(table: Table, layer: Mapping[str, Any], tokens: str) -> dict[str, dict[str, Any]]:
    """Return a key on each side of every change of choice, so that the nearest key is always right."""
    lookup, params, at = Lookup(table), parameters_of(table), [a.name for a in table.axes].index(tokens)
    before, after = list(layer.values())[:at], list(layer.values())[at:]
    keyed: dict[str, dict[str, Any]] = {}
    for name, run in groupby(range(1, _MOST_TOKENS + 1), lambda count: lookup(*before, count, *after)):
        counts = list(run)
        config = {_parameter(key): value for key, value in params.get(name or "", {}).items()}
        if _NEEDED[0] not in config:
            found = f"{name}, which has no {_NEEDED[0]} or block_m. Fit with --params" if name else "nothing"
            raise AutotuneError(f"At {_written({**layer, tokens: counts[0]})} the table chooses {found}.")
        keyed |= {str(count): config for count in (counts[0], counts[-1]) if count < _MOST_TOKENS}
        if len(keyed) > _MOST_KEYS:
            raise AutotuneError(
                f"At {_written(layer)} the choice alternates with {tokens}, which a lookup by the nearest "
                "count cannot follow. Fit with --no-derived, or use --format python."
            )
    return keyed


def _parameter(name: str) -> str:
    return next((each for usual, each in _PARAMETERS.items() if re.fullmatch(usual, name, re.I)), name)


def _written(values: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def _parse_layers(texts: Sequence[str]) -> list[dict[str, str]]:
    return [assignments("--layer", "experts=8,n=3584", each.split(",")) for each in texts]


def _parse_shape(text: str) -> list[int]:
    if not re.fullmatch(r"\[? *[1-9]\d* *[,x] *[1-9]\d* *\]?", text):
        raise ValueError(f"write two sizes, as in 128,128, not {text!r}")
    return [int(each) for each in re.findall(r"\d+", text)]


_OPTIONS = (
    Option(
        "--layer",
        "layers",
        "a layer to write. Default: those measured.",
        "AXIS=VALUE,...",
        True,
        _parse_layers,
    ),
    Option(
        "--axis",
        "axes",
        "the axis for tokens, E, N or dtype.",
        "ROLE=AXIS",
        True,
        partial(assignments, "--axis", "tokens=rows"),
    ),
    Option("--device", "device", "the card, as vLLM names it. Default: the table's.", "NAME"),
    Option("--dtype", "dtype", "the type in the files' names, such as fp8_w8a8.", "NAME"),
    Option("--block-shape", "block_shape", "the block of the quantisation.", "N,K", parse=_parse_shape),
    Option("--triton", "triton", "the version that names SGLang's folder. Default: the table's.", "VERSION"),
)
PLUGINS = (
    Exporter("vllm", "a folder of vLLM's and SGLang's files", "-vllm", render, _OPTIONS, is_folder=True),
)
