"""One sweep on a local Dask cluster of 1 worker and of 8. The target is 6.5 times as fast.

The runner is a command that sleeps, so that the figure shows the cost of sharing out the work and not the
machine's cores. A time is that of the whole call: connecting, starting each worker's runner, measuring,
storing and reading the results back. The cluster is up before it begins.

    PYTHONPATH=. python benchmarks/cluster.py
"""

import argparse
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

from autotune import SweepOptions, sweep_space
from tests.measure.distributed.local_cluster import Cluster

TARGET = 6.5
SPACE = """
variants = [{{ name = "a", params = {{ us = 100 }} }}, {{ name = "b", params = {{ us = 200 }} }}]
axes.n = {{ kind = "int", values = {values} }}
[runner]
kind = "command"
arch = "waiting"
command = ["sh", "-c", "sleep {wait_s}; echo took {{us}} us"]
time = {{ pattern = 'took (\\S+) us', unit = "us" }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--problems", type=int, default=400)
    parser.add_argument("--wait", type=float, default=0.1, help="seconds a sample; a problem has four")
    parser.add_argument("--workers", type=int, default=8)
    args, seconds = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
        space = Path(folder, "waiting.toml")
        space.write_text(SPACE.format(values=list(range(1, args.problems + 1)), wait_s=args.wait))
        for workers in (1, args.workers):
            cluster.grow_to(workers)
            load, start = os.getloadavg()[0], time.monotonic()
            options = SweepOptions(scheduler=cluster.address, device="cpu")
            samples = sweep_space(space, Path(folder, f"{workers}.sqlite"), options).samples
            seconds.append(time.monotonic() - start)
            assert samples.groupby("n")["time"].count().tolist() == [4] * args.problems
            print(
                f"{workers} workers: {seconds[-1]:.1f} s for {len(samples):,} samples of {args.wait:g} s "
                f"({os.cpu_count()} cores, load {load:.1f} before and {os.getloadavg()[0]:.1f} after)"
            )
    print(f"{seconds[0] / seconds[1]:.2f} times as fast; the target for 8 workers is {TARGET}")


if __name__ == "__main__":
    main()
