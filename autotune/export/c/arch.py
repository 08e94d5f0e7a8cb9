"""One arch's part of a C header. It depends on no other arch's table."""

import ast
from collections.abc import Callable, Sequence

from autotune.export.c.names import Names
from autotune.export.c.syntax import block, comment, indent, mentioned, word, wrapped
from autotune.export.c.toolchain import known, split, tools_read, versioned_condition
from autotune.export.c.tree import TYPES, branch, guarded_tree, narrowed
from autotune.export.request import candidates
from autotune.expr import Expr
from autotune.expr.to_c import AND, FALSE, TRUE, Code, Scope, condition, connect, to_c
from autotune.table import INCUMBENT, Leaf, Table
from autotune.table.rule import Rule, resolve


def parameters(table: Table, scope: Scope) -> dict[str, str]:
    """Return the C type of each parameter that holds an axis."""
    return {scope.spelling[axis.name]: TYPES.get(scope.kinds[axis.name], "int") for axis in table.axes}


def function(result: str, name: str, takes: dict[str, str], body: Sequence[str]) -> list[str]:
    listed = ", ".join(f"{kind}{'' if kind.endswith('*') else ' '}{each}" for each, kind in takes.items())
    unused = " ".join(f"(void) {each};" for each in takes if each not in mentioned(body))
    head = f"static inline {result}{'' if result.endswith('*') else ' '}{name}({listed})"
    return [*block(head, [unused, *body] if unused else body), ""]


def arch_section(table: Table, names: Names) -> list[str]:
    """Return the functions behind PREFIX_select_ARCH, those of the earliest table first."""
    rules = list(resolve(table).chain())
    stem = names.archs[table.arch]
    stems = [stem, *(f"{stem}_earlier{depth + 1}" for depth in range(len(rules)))]
    sections = [_Section(table, rule, names, *stems[depth : depth + 2]) for depth, rule in enumerate(rules)]
    return [line for section in reversed(sections) for line in section.lines()]


class _Section:
    def __init__(self, newest: Table, rule: Rule, names: Names, stem: str, earlier_stem: str) -> None:
        self._rule, self._names, self._stem, self._earlier_stem = rule, names, stem, earlier_stem
        self._scope = names.scope(newest, list(rule.table.features))
        self._axes = parameters(newest, self._scope)
        self._none = names.constant("NONE")

    def lines(self) -> list[str]:
        macros, requires = self._requires()
        measured = {
            name: versioned_condition(each, self._scope) for name, each in self._rule.measured.items()
        }
        conditions = {"admits": requires, "measured": measured}
        tested = {job: codes for job, codes in conditions.items() if set(codes.values()) - {TRUE}}
        return [
            *macros,
            *(line for job, codes in tested.items() for line in self._predicate(job, codes)),
            *self._incumbent(),
            *self._ranking(),
            *self._select(list(tested)),
        ]

    def _name(self, job: str) -> str:
        return f"{self._names.prefix}{job}_{self._stem}"

    def _call(self, job: str, *first: str) -> str:
        return f"{self._name(job)}({', '.join([*first, *self._axes])})"

    def _requires(self) -> tuple[list[str], dict[str, Code]]:
        """Return the macros that test the toolchain, and each variant's condition."""
        macros, codes = [], {}
        versioned = {v.name for v in self._rule.table.variants if v.requires and tools_read(v.requires)}
        for name, requires in self._rule.requires.items():
            at_build, at_run = split(requires, self._scope)
            if name in versioned or tools_read(requires):
                variant = self._names.variant(name).removeprefix(self._names.prefix.upper())
                macro = self._names.constant(f"{self._stem.upper()}_HAS_{variant}")
                if at_build in (TRUE, FALSE) or at_run == FALSE:
                    macros.append(f"#define {macro} {int(FALSE not in (at_build, at_run))}")
                else:
                    define = f"#define {macro}"
                    macros += [f"#if {at_build.text}", f"{define} 1", "#else", f"{define} 0", "#endif"]
                at_build = condition(macro, AND + 1)
            codes[name] = connect(AND, [at_build, at_run])
        note = comment("0 where this toolchain rules a variant out. Test it with #if around the variant.")
        return [*note, *macros, ""] if macros else [], codes

    def _predicate(self, job: str, codes: dict[str, Code]) -> list[str]:
        cases: dict[str, list[str]] = {}
        for name, code in sorted(codes.items()):
            if code != TRUE:
                cases.setdefault(code.text, []).append(f"case {self._names.variant(name)}:")
        body = [line for text, each in cases.items() for line in (*each, *indent(wrapped(f"return {text};")))]
        switch = block("switch (variant)", [*body, "default:", "    return true;"])
        return function("bool", self._name(job), {"variant": "int", **self._axes}, switch)

    def _incumbent(self) -> list[str]:
        rule = self._rule.incumbent
        if not isinstance(rule, Expr):
            return []
        body = _choices(rule.tree, self._scope, self._names.variant)
        if tools_read(rule):
            body = branch(known(rule, self._scope), body, [f"return {self._none};"])
        return function("int", self._name("incumbent"), self._axes, body)

    def _ranking(self) -> list[str]:
        table, arrays = self._rule.table, dict[tuple[str | None, ...], str]()
        taken = set(self._scope.spelling.values())

        def write(leaf: Leaf, _: Scope) -> list[str]:
            ranking = candidates(table, leaf)
            if ranking not in arrays:
                words = ["incumbent" if each is INCUMBENT else word(each).lower() for each in ranking]
                shown = words[: 3 if len("_".join(words[:3])) <= 24 else 1]
                stem = f"prefer_{'_'.join(shown) or 'none'}"
                wishes = (stem if count == 1 else f"{stem}_{count}" for count in range(1, len(taken) + 2))
                arrays[ranking] = next(each for each in wishes if each not in taken)
                taken.add(arrays[ranking])
            return [f"return {arrays[ranking]};"]

        body = guarded_tree(table, self._scope, write, write(Leaf((INCUMBENT, *table.overall)), self._scope))
        declarations, used = [], mentioned(body)
        for ranking, array in sorted(arrays.items(), key=lambda item: item[1]):
            if array in used:
                incumbent = self._names.constant("INCUMBENT")
                entries = [incumbent if each is INCUMBENT else self._names.variant(each) for each in ranking]
                listed = ", ".join([*entries, self._none])
                declarations += wrapped(f"static const int {array}[] = {{{listed}}};")
        return function("const int *", self._name("ranking"), self._axes, [*declarations, "", *body])

    def _select(self, tested: Sequence[str]) -> list[str]:
        incumbent, marker = self._rule.incumbent, self._names.constant("INCUMBENT")
        choice, tests = "*entry", ["(!available || available[variant])"]
        tests += [self._call(job, "variant") for job in tested]
        if incumbent is not None:
            arguments = ", ".join([*self._axes, "available"])
            earlier = f"{self._names.prefix}select_{self._earlier_stem}({arguments})"
            theirs = self._call("incumbent") if isinstance(incumbent, Expr) else earlier
            choice = f"*entry == {marker} ? {theirs} : *entry"
            if "measured" in tested:
                tests[-1] = f"(*entry == {marker} || {tests[-1]})"
            tests.insert(0, f"variant != {self._none}")
        body = wrapped(f"const int variant = {choice};")
        body += block(f"if ({' && '.join(tests)})", ["return variant;"])
        loop = block(
            f"for (const int *entry = {self._call('ranking')}; *entry != {self._none}; entry++)", body
        )
        takes = {**self._axes, "available": "const bool *"}
        return function("int", self._name("select"), takes, [*loop, f"return {self._none};"])


def _choices(node: ast.expr, scope: Scope, constant: Callable[[str], str]) -> list[str]:
    if isinstance(node, ast.IfExp):
        yes = _choices(node.body, narrowed(scope, node.test, True), constant)
        no = _choices(node.orelse, narrowed(scope, node.test, False), constant)
        return branch(to_c(Expr.of(node.test), scope), yes, no)
    assert isinstance(node, ast.Constant)
    return [f"return {constant(str(node.value))};"]
