"""Three plug-ins: a runner that times Python statements, an importer of a log, and an export to Graphviz."""

import json
import platform
import timeit
from dataclasses import dataclass

from autotune import AutotuneError
from autotune.extend import (
    INCUMBENT,
    CellError,
    Exporter,
    Importer,
    Leaf,
    Option,
    Runner,
    RunnerPlugin,
    Sample,
    Setup,
    Split,
    Status,
    read_options,
)


@dataclass(frozen=True)
class TimeitOptions:
    """The keys of a space's `[runner]` table."""

    setup: str = "pass"
    calls: int = 10


class TimeitRunner(Runner):
    """Times each variant's `statement`, with the problem's axes as its global variables."""

    def __init__(self, space, device):
        super().__init__(space, Setup("cpython", {"device": platform.machine()}))
        self.options = read_options(space)

    def sample(self, variant, deadline):
        statement, calls = variant.params["statement"], self.options.calls
        try:
            seconds = timeit.timeit(statement, self.options.setup, number=calls, globals=dict(self.problem))
        except Exception as error:
            raise CellError(Status.CRASHED, repr(error)) from error
        return Sample(1e6 * seconds / calls)


def read_log(source):
    """Return a row for each line such as `TIMING variant=scan n=64 time_us=1.5`."""
    lines = [line.split()[1:] for line in source.text.splitlines() if line.startswith("TIMING ")]
    return [dict(field.partition("=")[::2] for field in fields) for fields in lines]


def render_dot(request):
    """Return each table's tree as a Graphviz graph."""
    direction = request.options.get("direction", "TB")
    if direction not in ("TB", "LR"):
        raise AutotuneError(f"--direction must be TB or LR, not {direction!r}.")
    lines = [f"rankdir={direction}"]

    def draw(node, name):
        if isinstance(node, Leaf):
            label = next((each for each in node.ranking[:1] if each is not INCUMBENT), "incumbent")
        else:
            is_size = isinstance(node, Split)
            label = f"{node.feature} <= {node.threshold}" if is_size else f"{node.axis} in {node.values}"
            for side, child in (("yes", node.yes), ("no", node.no)):
                lines.append(f"{name} -> {name}_{side} [label={side}]")
                draw(child, f"{name}_{side}")
        lines.append(f"{name} [label={json.dumps(label, ensure_ascii=False)}]")

    for number, table in enumerate(request.tables):
        draw(table.root, f"table{number}")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


RUNNER = RunnerPlugin(name="timeit", open=TimeitRunner, options=TimeitOptions)
IMPORTER = Importer(
    name="timing-log",
    description="a log with lines such as `TIMING variant=scan n=64 time_us=1.5`",
    detect=lambda source: "\nTIMING " in f"\n{source.text}",
    read=read_log,
)
EXPORTER = Exporter(
    name="dot",
    description="a Graphviz drawing of the tree",
    suffix=".dot",
    render=render_dot,
    options=(Option("--direction", "direction", "which way the tree grows.", metavar="TB|LR"),),
)
