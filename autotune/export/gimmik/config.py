"""GiMMiK's JSON configuration for PTX.

GiMMiK yields, in the file's order, each kernel whose condition holds. A kernel is listed once, and its
condition switches it off wherever the table prefers one that is listed later.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module, resources
from typing import Any, TypeAlias

from autotune.errors import AutotuneError
from autotune.export.cards import real_arch
from autotune.export.gimmik.conditions import (
    FALSE,
    TRUE,
    Condition,
    Test,
    all_of,
    any_of,
    from_json,
    negated,
    terms,
    to_json,
    translated,
)
from autotune.export.provenance import opening, sentences
from autotune.export.request import Request, measured_bounds
from autotune.expr import Expr, Value, check, fold, fold_versions, parse
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.rule import Rule, resolve

# Variants, each with where it is a candidate. Those that hold for a problem are its ranking.
_Candidates: TypeAlias = Iterator[tuple[str, Condition]]
_DTYPES = {"double": "float64", "float": "float32"}
_PREFIX = "ptx/"


def render(request: Request) -> str:
    table = _only_table(request.tables)
    rule, arch = resolve(table), real_arch(table)
    stock = {dtype: _stock(arch, dtype) for dtype in _DTYPES}
    entries = {each["variant"]: each for config in stock.values() for each in config["kernels"]}
    candidates = {dtype: _offered(rule, dtype, stock[dtype]["kernels"]) for dtype in _DTYPES}
    if not any(candidates.values()):
        raise AutotuneError(f"The table chooses none of the PTX kernels that GiMMiK has for {arch}.")
    for dtype, config in stock.items():
        # A type for which the table offers nothing keeps GiMMiK's own order, less the kernels that failed.
        if candidates[dtype]:
            continue
        allowed = {name.removeprefix(_PREFIX): where for name, where in _ranker(rule, dtype).requirements()}
        candidates[dtype] = [
            (e["variant"], all_of(_usable(e), allowed.get(e["variant"], TRUE))) for e in config["kernels"]
        ]

    order = _file_order(table, [name for listed in candidates.values() for name, _ in listed])
    kernels = []
    for place, name in enumerate(order):
        ahead = {dtype: _ahead_of(set(order[place + 1 :]), name, each) for dtype, each in candidates.items()}
        condition = any_of(*(all_of(Test("dtype", "eq", dtype), where) for dtype, where in ahead.items()))
        if condition != FALSE:
            kernels.append({**entries[name], "conditions": to_json(condition)})
    head = {**stock["double"], "comment": " ".join([*opening("Kernel order"), *sentences(table)])}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items() if key != "kernels"]
    listing = ",\n".join(f"  {json.dumps(each)}" for each in kernels)
    return "\n".join(["{", *lines, ' "kernels": [', listing, " ]", "}", ""])


def _only_table(tables: Sequence[Table]) -> Table:
    nvidia = [each for each in tables if re.fullmatch(r"sm_\d\d+", real_arch(each))]
    if len(nvidia) != 1:
        raise AutotuneError(
            f"GiMMiK's configuration is for one NVIDIA card, and the tables are for "
            f"{', '.join(each.arch for each in tables)}. Name one such table, or use --format gimmik-python."
        )
    return nvidia[0]


def _generator() -> Any:
    try:
        return import_module("gimmik").PTXMatMul
    except (ImportError, AttributeError) as error:
        raise AutotuneError("GiMMiK 4 is missing. Run: pip install 'dispatch-autotune[gimmik]'") from error


def _stock(arch: str, dtype: str) -> dict[str, Any]:
    """Return the configuration that GiMMiK itself would read."""
    folder = resources.files(_generator().__module__.partition(".")[0]) / "configs" / "ptx"
    own = folder / f"{arch.replace('_', '')}-{dtype}.json"
    return json.loads((own if own.is_file() else folder / f"default-{dtype}.json").read_text("utf-8"))


def _usable(entry: Mapping[str, Any]) -> Condition:
    """Return when GiMMiK yields the entry: its stated condition and the generator's own tests."""
    stated = terms(from_json(entry["conditions"])) if "conditions" in entry else ()
    # The type is given by the file that the entry is in.
    own = [each for each in stated if not (isinstance(each, Test) and each.field == "dtype")]
    if entry["family"] == "sparse":
        limits = f"unique_abs <= {_generator().max_unique} or density <= {_generator().max_density}"
        return all_of(*own, translated(parse(limits)))
    columns = entry["tile"]["n"] * entry["params"]["nn"]
    if entry["family"] != "dense" or "msplit" in entry["params"]:
        # It takes tensor maps, so it is yielded only on request and was not timed.
        return FALSE
    fits = f"m <= 128 and k <= 128 and n >= {columns * entry['params']['warps']}"
    whole = f" and aligned == 1 and n % {columns} == 0" * (entry["width"] == 2)
    return all_of(*own, Test("beta", "in", (0, 1)), translated(parse(fits + whole)))


def _offered(rule: Rule, dtype: str, entries: Sequence[Mapping[str, Any]]) -> list[tuple[str, Condition]]:
    """Return the rule's candidates among GiMMiK's entries, under GiMMiK's names."""
    usable = {each["variant"]: _usable(each) for each in entries}
    named = ((name.removeprefix(_PREFIX), where) for name, where in _ranker(rule, dtype).candidates())
    found = [(name, all_of(usable[name], where)) for name, where in named if name in usable]
    return [each for each in found if each[1] != FALSE]


def _ranker(rule: Rule, dtype: str) -> "_Ranker":
    return _Ranker(rule, {"generator": "ptx", "dtype": _DTYPES[dtype]})


def _file_order(table: Table, names: Sequence[str]) -> list[str]:
    """Return the kernels sorted by mean rank in the leaves, so that few kernels have to be switched off."""
    rankings = [[(e or "").removeprefix(_PREFIX) for e in leaf.ranking] for leaf in table.leaves()]
    return sorted(dict.fromkeys(names), key=lambda name: sum([*e, name].index(name) for e in rankings))


def _ahead_of(later: set[str], name: str, candidates: Sequence[tuple[str, Condition]]) -> Condition:
    """Return when the kernel is a candidate, and none of `later` is a better one."""
    places, rivals = [], []
    for each, where in candidates:
        if each in later:
            rivals.append(terms(where))
        elif each == name:
            known = set(terms(where))
            denied = set(map(negated, known))
            threats = ([t for t in rival if t not in known] for rival in rivals if denied.isdisjoint(rival))
            places.append(all_of(where, *(negated(all_of(*threat)) for threat in threats)))
    return any_of(*places)


class _Ranker:
    """Evaluates a rule symbolically: the categories are given, and the sizes become conditions."""

    def __init__(self, rule: Rule, given: Mapping[str, Value]) -> None:
        self._rule, self._given = rule, given
        self._known = {**rule.table.facts, **rule.table.features}
        self._versions = {name: tool.version for name, tool in rule.toolchain.items()}

    def candidates(self) -> _Candidates:
        table = self._rule.table
        measured = all_of(*(self._condition(parse(" ".join(each))) for each in measured_bounds(table)))
        yield from self._under(table.root, measured)
        yield from self._under(Leaf((INCUMBENT, *table.overall)), negated(measured))

    def requirements(self) -> _Candidates:
        return ((name, self._condition(each)) for name, each in self._rule.requires.items())

    def _under(self, node: Node, path: Condition) -> _Candidates:
        if path == FALSE:
            return
        if isinstance(node, Leaf):
            rule = self._rule
            for entry in dict.fromkeys((*node.ranking, INCUMBENT)):
                listed = [(entry, self._condition(rule.measured[entry]))] if entry else self._incumbent()
                for name, where in listed:
                    yield name, all_of(path, where, self._condition(rule.requires[name]))
            return
        if not isinstance(node, Split):
            text = f"{node.axis} in {node.values!r}"
        elif check(fold(parse(node.feature), self._known), self._rule.table.input_kinds()) == "bool":
            text = f"not {node.feature}" if 0 <= node.threshold < 1 else str(node.threshold >= 1)
        else:
            text = f"{node.feature} <= {node.threshold!r}"
        test = self._condition(parse(text))
        yield from self._under(node.yes, all_of(path, test))
        yield from self._under(node.no, all_of(path, negated(test)))

    def _incumbent(self) -> _Candidates:
        incumbent = self._rule.incumbent
        if isinstance(incumbent, Rule):
            yield from _Ranker(incumbent, self._given).candidates()
        elif incumbent is not None:
            yield from self._outcomes(incumbent.tree, TRUE)

    def _outcomes(self, node: ast.expr, path: Condition) -> _Candidates:
        if isinstance(node, ast.IfExp):
            test = self._condition(Expr.of(node.test))
            yield from self._outcomes(node.body, all_of(path, test))
            yield from self._outcomes(node.orelse, all_of(path, negated(test)))
        elif isinstance(node, ast.Constant):
            yield str(node.value), path

    def _condition(self, expr: Expr) -> Condition:
        return translated(fold_versions(fold(expr, self._known), self._given, self._versions))
