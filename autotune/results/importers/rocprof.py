"""The kernel trace of `rocprofv3 --kernel-trace --output-format csv`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from autotune.errors import AutotuneError
from autotune.results.importers import Importer, Source
from autotune.results.text.sheets import find_sheets, has_header

_COLUMNS = ("kernel_name", "start_timestamp", "end_timestamp")


@dataclass(frozen=True)
class Dispatch:
    """One launch of a kernel."""

    kernel: str
    time_us: float


def recognises(keys: Sequence[str]) -> bool:
    return set(_COLUMNS) <= set(keys)


def parse(text: str, source: str = "the kernel trace", *, kernel: str = "") -> list[Dispatch]:
    """Return the launches of the kernels that match the regular expression `kernel`, in order."""
    try:
        wanted = re.compile(kernel)
    except re.error as error:
        raise AutotuneError(f"The kernel pattern {kernel!r} is not a regular expression: {error}.") from error
    sheets = find_sheets(text, source, recognises)
    if not sheets:
        raise AutotuneError(
            f"{source}: not a kernel trace. Run rocprofv3 --kernel-trace --output-format csv."
        )
    titles, launches = sheets[0].titles, []
    for line, name, start, end in sheets[0].rows[[titles[each] for each in _COLUMNS]].itertuples():
        # Nanoseconds since boot are too many for a float.
        if not (start.isdecimal() and end.isdecimal() and int(start) <= int(end)):
            raise AutotuneError(
                f"{source}: line {line}: {start!r} to {end!r} is not a span of whole nanoseconds."
            )
        launches.append((int(start), name, (int(end) - int(start)) / 1000))
    found = [Dispatch(name, time_us) for _, name, time_us in sorted(launches) if wanted.search(name)]
    if not launches:
        raise AutotuneError(f"{source}: it holds no timings.")
    if not found:
        names = sorted({name.partition("(")[0] for _, name, _ in launches})
        raise AutotuneError(f"{source}: no kernel matches {kernel!r}. It has {', '.join(names[:12])}.")
    return found


def _detect(source: Source) -> float:
    return 0.5 * has_header(source.text, recognises)


def _refuse(source: Source) -> NoReturn:
    raise AutotuneError(
        f"{source.path}: a rocprofv3 trace does not say which problem each launch was of, so it cannot be "
        "imported. A space with a command variant can take its times from such traces."
    )


PLUGINS = (Importer("rocprofv3", "A kernel trace. Only a space's command can read one.", _detect, _refuse),)
