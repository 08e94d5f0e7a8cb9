"""A progress bar with the time left, on standard error."""

import copy
import math
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn


class ProgressBar:
    """One line for each stage. Where standard error is no terminal, only the final state is printed."""

    def __init__(self, *, shown: bool, deadline: float = math.inf) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
        )
        # Redrawn only between problems: a drawing thread would disturb timings on a CPU.
        self._bar = Progress(*columns, console=Console(stderr=True), disable=not shown, auto_refresh=False)
        self._deadline = deadline
        self._stages: dict[str, tuple[TaskID, float, int]] = {}
        self._drawn, self.label = 0.0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._stages and not self._bar.disable:
            self._bar.stop()

    def labelled(self, label: str) -> Self:
        """Return the same display, for a sweep whose lines begin with `label`."""
        part = copy.copy(self)
        part.label = label
        return part

    def show(self, stage: str, done: int, total: int) -> None:
        now, stage = time.monotonic(), self.label + stage
        if stage not in self._stages:
            self._bar.start()
            self._stages[stage] = self._bar.add_task(stage, left=""), now, done
        task, start, first = self._stages[stage]
        left_s = (now - start) * (total - done) / (done - first) if done > first else math.inf
        left_s = max(0, min(left_s, self._deadline - now))
        left = f"{timedelta(seconds=round(left_s))} left" if done < total and left_s < math.inf else ""
        self._bar.update(task, completed=done, total=total, left=left)
        if now - self._drawn > 0.2:
            self._bar.refresh()
            self._drawn = now
