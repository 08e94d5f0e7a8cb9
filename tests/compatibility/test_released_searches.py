"""What searches noted under an earlier hash still counts under the hash that stands for it."""

from dataclasses import replace

from autotune.results.model import Cell, Run
from autotune.results.store import Store
from autotune.table import Variant
from autotune.table.source_hash import SourceHash


def test_cells_and_confirmed_crossovers_follow_only_a_hash_that_stands_for_theirs(tmp_path):
    run = Run(
        "s", "sm_90", {"n": "int"}, (Variant("a", source_hash="0a"), Variant("b", source_hash="0b")), "us"
    )
    with Store(tmp_path / "r.sqlite", create=True) as store:
        run_id = store.open_run(run)
        store.add(run_id, [Cell((1,), "a", (2.0,)), Cell((1,), "b", (3.0,))])
        store.remember(run_id, "confirmed [1]", ["a 0a", "b 0b"])
        now = (Variant("a", source_hash=SourceHash("1a", ["0a"])), Variant("b", source_hash="1b"))
        assert store.open_run(replace(run, variants=now)) == run_id
        assert [(each.variant, each.times) for each in store.cells(run_id)] == [("a", (2.0,))]
        assert store.memos(run_id) == {"confirmed [1]": ["a 1a", "b 0b"]}
