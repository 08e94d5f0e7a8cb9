"""Flip single bits of a store, and count the unnoticed changes: python benchmarks/flipped_bits.py

The store is tried as it is, and then with checksums. The default one is of format 1, which has none.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.results.store import Store

STORE = Path(__file__).parents[1] / "results" / "ggml-paths" / "sm_90.sqlite"


def contents(path: Path) -> list[object]:
    with Store(path) as store:
        return [
            (run, store.cells(at), store.memos(at), store.started(at)) for at, run in store.runs().items()
        ]


def outcomes(path: Path, flips: int, seed: int) -> Counter[str]:
    clean, expected, generator = path.read_bytes(), contents(path), random.Random(seed)
    copy, counts = (
        path.with_suffix(".flipped"),
        Counter({"refused": 0, "unchanged": 0, "changed unnoticed": 0}),
    )
    for _ in range(flips):
        damaged = bytearray(clean)
        damaged[generator.randrange(len(clean))] ^= 1 << generator.randrange(8)
        copy.write_bytes(damaged)
        try:
            counts["unchanged" if contents(copy) == expected else "changed unnoticed"] += 1
        except AutotuneError:
            counts["refused"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", type=Path, default=STORE)
    parser.add_argument("--flips", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(arguments.store, folder))
        print("as it is:      ", dict(outcomes(path, arguments.flips, arguments.seed)))
        with Store(path) as store, store.transaction():
            # Any write brings a store to today's format.
            pass
        print("with checksums:", dict(outcomes(path, arguments.flips, arguments.seed)))


if __name__ == "__main__":
    main()
