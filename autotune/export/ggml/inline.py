"""A table as a few lines for the functions in which ggml already makes the choice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autotune.errors import AutotuneError
from autotune.export.c.syntax import block, comment, indent, variables
from autotune.export.cards import CardTable, real_arch
from autotune.export.decisions import Decision, names_read
from autotune.export.ggml.answers import Answers, as_limits
from autotune.export.ggml.archs import arch_tests
from autotune.export.ggml.choices import features_of
from autotune.export.ggml.hooks import MMQ_ON_AMD, Hook, Place, Wrapper
from autotune.export.ggml.statements import Writer
from autotune.export.plugin import Insertion, Option
from autotune.export.provenance import opening
from autotune.export.request import Request
from autotune.expr.to_c import Scope
from autotune.table import Table

INTO = Option("--into", "into", "the function that --returns is for, such as should_use_mmq.", "FUNCTION")
# The prefix of the functions that `to_c` would need. Lines that call one cannot stand alone.
_HELPER = "autotune_helper_"
# ggml's sizes are positive, and it multiplies them without a check for overflow. So do these lines.
_SIZE = (1, 2**31)


@dataclass(frozen=True)
class _Block:
    """The lines for one place, and the tables that they serve."""

    place: Place
    body: tuple[str, ...]
    tables: list[Table]


def render(request: Request) -> str:
    lines = comment(*opening(f"Kernel choice for {request.tables[0].space}"))
    blocks = _blocks(request)
    for place, text in blocks:
        lines += ["", *comment(f"In {place.file}, {place.where}:"), *text]
        if isinstance(place, Wrapper):
            replaced = re.sub(r"/\*.*?\*/ ", "", place.fallback)
            lines += comment(f"Below it, test {_call(place)} in place of {replaced}.")
    if not blocks:
        lines += comment("The table keeps ggml's existing rule everywhere, so there is nothing to change.")
    return "\n".join(lines) + "\n"


def insertions(table: Table) -> list[Insertion]:
    """Return the edits that put the table into a checkout, in the order in which to apply them."""
    found = []
    for place, lines in _blocks(Request((table,))):
        text = "\n".join(lines) + "\n"
        if isinstance(place, Wrapper):
            # The calls are replaced first, since the new function holds one like them.
            found += [
                Insertion(place.file, old, replace=new.format(_call(place)))
                for old, new in place.calls.items()
            ]
            found.append(Insertion(place.file, place.pattern, before=text + "\n"))
        else:
            found.append(Insertion(place.file, place.pattern, after=text + "\n"))
    return found


def _call(wrapper: Wrapper) -> str:
    return f"{wrapper.name}(src0, dst, cc)"


def _blocks(request: Request) -> list[tuple[Place, list[str]]]:
    """Return each place with its lines. Tables that give the same lines share one test of the arch."""
    blocks: list[_Block] = []
    for table in request.tables:
        if isinstance(table, CardTable):
            raise AutotuneError(
                f"Two tables are for {real_arch(table)}, and ggml's functions cannot tell cards apart. "
                "Name one of them, or use --format ggml."
            )
        if not all(arch_tests([table])):
            raise AutotuneError(f"ggml has no test for the arch {table.arch}. Use --format ggml.")
        answers = Answers(table, request.options)
        for hook in answers.hooks:
            if (decision := answers.of(hook)) is not None:
                place, body = _placed(answers, hook, decision)
                alike = [each for each in blocks if (each.place, each.body) == (place, body)]
                blocks += [] if alike else [_Block(place, body, [])]
                (alike or blocks)[-1].tables.append(table)
    places = [
        each.place for at, each in enumerate(blocks) if each.place not in [e.place for e in blocks[:at]]
    ]
    return [(place, _lines(place, [each for each in blocks if each.place == place])) for place in places]


def _placed(answers: Answers, hook: Hook, decision: Decision) -> tuple[Place, tuple[str, ...]]:
    """Return ggml's own function if it sees all that the decision reads, and otherwise a wrapper round it."""
    table, features, unseen = answers.table, features_of(answers.table), set[str]()
    for place, form in _candidates(answers, hook, decision):
        spelling = {
            name: place.spelling[each.text] for name, each in features.items() if each.text in place.spelling
        }
        declared = {name: each for name, each in features.items() if name not in spelling}
        read = {
            axis
            for name in names_read(form) - spelling.keys()
            for axis in (declared[name].names if name in declared else [name])
        }
        if unseen := read - place.spelling.keys():
            continue
        spelling |= {**place.spelling, **variables(declared, {*place.spelling.values(), "cc", "dst", "src0"})}
        scope = Scope(answers.known.kinds, spelling, _HELPER, lambda _, value: f"GGML_TYPE_{value.upper()}")
        sizes = [axis.name for axis in table.axes if axis.kind == "int"]
        writer = Writer(replace(scope, bounds=dict.fromkeys(sizes, _SIZE)), declared, may_overflow=True)
        body = writer.statements(form, answers.known)
        if not any(_HELPER in line for line in body):
            return place, tuple(body)
    if not unseen:
        raise AutotuneError("The table's arithmetic needs functions of its own. Use --format ggml.")
    seen = ",".join(axis.name for axis in table.axes if axis.name in place.spelling)
    raise AutotuneError(
        f"The table for {table.arch} reads {', '.join(sorted(unseen))}, which {hook.function} cannot see. "
        f"Fit with --split-on {seen}, or use --format ggml."
    )


def _candidates(answers: Answers, hook: Hook, decision: Decision) -> Iterator[tuple[Place, Decision]]:
    table, place = answers.table, hook.place
    if hook.function.endswith("use_mmq") and table.arch.startswith("gfx"):
        place = replace(place, pattern=MMQ_ON_AMD["pattern"], where=MMQ_ON_AMD["where"])
    if sizes := answers.known.bounds.get("head_size"):
        size, (low, high) = place.spelling["head_size"], sizes
        measured = [f"{size} == {low}"] if low == high else [f"{size} >= {low}", f"{size} <= {high}"]
        place = replace(place, conditions=(*place.conditions, *measured))
    if not hook.is_limit:
        yield place, decision
    elif (limits := as_limits(decision, table.arch)) is not NotImplemented:
        yield place, limits
    # A wrapper is asked about every type, so only a table that lists its types can go there.
    if hook.wrapper and (hook.is_limit or any(axis.name == "type" and axis.values for axis in table.axes)):
        yield hook.wrapper, decision


def _lines(place: Place, blocks: Sequence[_Block]) -> list[str]:
    lines = []
    for each in blocks:
        archs = arch_tests(each.tables)
        either = f"({' || '.join(archs)})" if len(archs) > 1 and place.conditions else " || ".join(archs)
        lines += [
            *comment(_origin(each.tables)),
            *block(f"if ({' && '.join([either, *place.conditions])})", each.body),
        ]
    if not isinstance(place, Wrapper):
        return indent(lines)
    if place.unless:
        lines = [f"#ifndef {place.unless}", *lines, f"#endif // {place.unless}"]
    batch = f"const int64_t {place.spelling['n']} = dst->ne[{place.spelling['n'][-1]}];"
    head = f"static bool {place.name}(const ggml_tensor * src0, const ggml_tensor * dst, const int cc)"
    return [f"{head} {{", *indent([batch, *lines, f"return {place.fallback};"]), "}"]


def _origin(tables: Sequence[Table]) -> str:
    lent = [table.arch for table in tables if table.provenance.get("lent_by")]
    cards = [str(t.provenance.get("device") or t.arch) for t in tables if t.arch not in lent]
    cards = cards or [str(tables[0].provenance["lent_by"])]
    return f"tuned on {' and '.join(cards)}" + f"; not measured on {', '.join(lent)}" * bool(lent)
