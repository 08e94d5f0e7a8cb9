"""Several contributors' stores, through `fit` and the report to one export."""

import re
from dataclasses import replace

import pytest

from autotune import Lookup, load_results, load_table, save_table
from autotune.devices import open_device
from autotune.errors import AutotuneError
from autotune.export import export
from autotune.learn.evaluation.cards import disputes
from autotune.results.frames import to_results
from autotune.results.model import Cell, Run, Status
from autotune.runtime import Dispatcher
from autotune.table import Leaf, Variant
from tests.export.test_ggml import TABLE as MUL_MAT
from tests.export.test_ggml import dropped_in
from tests.expr.generation import needs_compilers, run_program
from tests.results.example import write_store
from tests.runtime.test_dispatcher import SPACE
from tests.runtime.test_dispatcher import TABLE as TRANSPOSE

SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
# Its file sorts after sm_90.json, and its name would end a C comment or string.
ODD_CARD = 'odd "card" */'


def measured(card, flat, arch="sm_90", sizes=SIZES):
    """`small` takes n + 1, and so wins while that is under `flat`."""
    run = Run("toy", arch, {"n": "int"}, (Variant("small"), Variant("large")), fingerprint={"device": card})
    times = [((n,), name, time) for n in sizes for name, time in (("small", n + 1), ("large", flat))]
    return run, [Cell(problem, name, (float(time),)) for problem, name, time in times]


@pytest.fixture
def stores(tmp_path):
    parts = (
        measured("Card A", 10, sizes=SIZES[:4]),
        measured(ODD_CARD, 40),
        measured("Card A", 10, sizes=SIZES[4:]),
        measured("Card C", 4, "gfx908"),
    )
    return [write_store(tmp_path / f"{at}.sqlite", *part) for at, part in enumerate(parts)]


def test_stores_merge_by_fingerprint_in_any_order(stores):
    for order in (stores, stores[::-1]):
        found = {each.run.fingerprint["device"]: each.samples for each in load_results(order)}
        assert set(found) == {"Card A", ODD_CARD, "Card C"}
        assert {tuple(sorted(set(each["n"]))) for each in found.values()} == {SIZES}


def test_cards_disagree_only_where_no_variant_serves_both():
    def between(*parts):
        return disputes(to_results(*each) for each in parts)

    [found] = between(measured("A", 10), measured("B", 40))
    assert (found.compared, found.disputed, found.problem) == (8, 2, {"n": 16})
    assert (found.winners, found.regret) == (("large", "small"), pytest.approx(17 / 10))
    # At n = 8 the winners differ, but on A they tie.
    assert not between(measured("A", 8.9), measured("B", 16))
    assert not between(measured("A", 10), measured("B", 40, "gfx908"))
    assert not between(measured("A", 10, sizes=SIZES[:5]), measured("B", 40, sizes=SIZES[5:]))
    run, cells = measured("B", 10)
    [found] = between(measured("A", 10), (run, [Cell((1,), "small", status=Status.WRONG), *cells[1:]]))
    assert (found.problem, found.regret) == ({"n": 1}, pytest.approx(5))


@needs_compilers
def test_cards_that_disagree_are_reported_and_get_a_table_each_in_one_export(cli, stores, tmp_path):
    fitted = cli("fit", *stores, "--out", tmp_path / "models", "--effort", 0.1)
    assert f"Card A and {ODD_CARD} are both sm_90, and disagree on 2 of the 8 problems" in fitted.err
    cli("report", *stores, "--table", tmp_path / "models/sm_90.json", "--out", tmp_path / "r.html")
    assert "are both sm_90, and disagree on 2 of the 8" in (tmp_path / "r.html").read_text()

    files = sorted((tmp_path / "models").iterdir(), reverse=True)
    cases = [("sm_90", "Card A"), ("sm_90", ODD_CARD), ("sm_90", "New"), ("gfx908:xnack-", ODD_CARD)]
    expected = ["small" if n + 1 < flat else "large" for flat in (10, 40, 10, 4) for n in (4, 16)]
    calls = "".join(
        f'puts(toy_variant_name(toy_select(toy_arch_from_card("{arch}", "{card}"), {n}, NULL)));'
        for arch, card in ((arch, card.replace('"', '\\"')) for arch, card in cases)
        for n in (4, 16)
    )
    header = cli("export", *files).out
    assert header == cli("export", tmp_path / "models").out
    assert run_program(f"{header}#include <stdio.h>\nint main(void) {{ {calls} }}", "c") == expected
    module = {}
    exec(export(files, "python"), module)
    chosen = [module["select"](module["arch_from_card"](*case), n) for case in cases for n in (4, 16)]
    assert chosen == expected
    assert export(files, "markdown", results=load_results(stores)).count("### toy on sm_90") == 2
    assert Lookup(load_table(tmp_path / "models/sm_90.odd-card.json"))(16) == "small"


@needs_compilers
def test_ggml_asks_for_the_cards_name_only_if_a_card_has_a_table():
    other = replace(MUL_MAT, root=Leaf(("mmq",)), provenance={"device": "card 1"})
    assert "card," not in export(MUL_MAT, "ggml")
    names = (
        "#include <cstdio>\n#define GGML_CUDA_MAX_DEVICES 2\n"
        "void ggml_backend_cuda_get_device_description(int device, char * name, size_t size) {"
        'snprintf(name, size, "card %d", device); }'
    )
    program = dropped_in(export([MUL_MAT, other], "ggml"), ["0, GGML_TYPE_Q8_0, 64", "1, GGML_TYPE_Q8_0, 64"])
    assert run_program(names + program.replace("{890}", "{900}"), "c++") == ["blas", "mmq"]


@pytest.mark.parametrize(
    ("format", "part"),
    [
        ("c", r"// ---- sm_90 ----.*?// ---- "),
        ("ggml", r"    if \(cc == GGML_CUDA_CC_HOPPER\) .*?\n    }\n"),
        ("python", r"def _on_sm_90\(.*?\n\n\n"),
        ("markdown", r"### mul_mat on sm_90\n.*?Tuned on .*?\n"),
    ],
)
def test_a_change_for_another_arch_or_card_leaves_an_archs_code_as_it_was(format, part):
    amd = replace(MUL_MAT, arch="gfx908")
    changed = replace(amd, variants=(Variant("added"),), root=Leaf(("added",)), overall=("added",))
    card = replace(changed, arch="sm_90", provenance={"device": "Other"})
    texts = [export([MUL_MAT, *others], format) for others in ([], [amd], [changed], [amd, card])]
    assert len(set(texts)) == 4
    assert len({re.search(part, each, re.DOTALL)[0] for each in texts}) == 1


def test_a_borrowing_arch_widens_the_test_of_its_lender_alone():
    text = export([MUL_MAT, replace(MUL_MAT, arch="gfx908")], "ggml", also={"gfx90a": "gfx908"})
    assert [each.count("||") for each in re.findall(r"^    if \(.*cc.*", text, re.MULTILINE)] == [1, 0]


@pytest.mark.parametrize("provenance", [MUL_MAT.provenance, {}])
def test_two_tables_that_no_card_tells_apart_are_refused(provenance):
    with pytest.raises(AutotuneError, match="Two tables are for sm_90"):
        export([MUL_MAT, replace(MUL_MAT, root=Leaf(("mmq",)), provenance=provenance)])


def test_the_dispatcher_takes_its_cards_table_or_else_the_archs(tmp_path):
    def chosen(file, card, ranking):
        table = replace(TRANSPOSE, root=Leaf((ranking,)), provenance={"device": card})
        save_table(table, tmp_path / f"{TRANSPOSE.arch}{file}.json")
        with Dispatcher(tmp_path, SPACE, device="cpu") as transpose:
            return transpose.choose(rows=64, columns=64)

    assert chosen("", "Card A", "direct") == "direct"
    assert chosen(".odd", "odd", "tile32") == "direct"
    assert chosen(".mine", open_device("cpu").info.name, "found_by_search") == "found_by_search"
