"""A real Dask cluster that listens on the loopback interface alone, with each worker in its own process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from distributed import Client, LocalCluster

LOOPBACK = "127.0.0.1"
SCHEDULER_OPTIONS = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


class Cluster:
    def __init__(self, folder):
        self._folder, self.workers = folder, []
        self._scheduler = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs=SCHEDULER_OPTIONS,
        )
        self.address = self._scheduler.scheduler_address
        self.client = Client(self.address, set_as_default=False)

    def start_worker(self):
        """It and its children find its process id in $WORKER."""
        options = ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard", "--no-nanny"]
        options += ["--nthreads", "1", "--local-directory", str(self._folder)]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *options]
        self.workers.append(
            subprocess.Popen(
                ["sh", "-c", 'WORKER=$$ exec "$@"', "sh", *command],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )

    def grow_to(self, count):
        self.workers = [each for each in self.workers if each.poll() is None]
        for _ in range(count - len(self.workers)):
            self.start_worker()
        self.client.wait_for_workers(count, timeout=120)

    def close(self):
        for worker in self.workers:
            if worker.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
        self.client.close()
        self._scheduler.close()
