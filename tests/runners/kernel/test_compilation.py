import math
import time
from contextlib import closing

import pytest

from autotune.devices import open_compiler, open_device
from autotune.devices.protocol import Source
from autotune.runners.kernel.compilation import CompilerPool
from autotune.runners.protocol import OutOfTimeError


def test_the_pool_compiles_in_the_background_and_serves_a_caller_who_waits_first(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    target = open_device("cpu").info.target
    sources = [Source("k.c", f"int value(void) {{ return {number}; }}") for number in range(200)]
    broken = Source("broken.c", "int value(void) { return nothing; }")
    with closing(CompilerPool(target, open_compiler(target).identity, 120)) as pool:
        pool.start(sources)
        with pytest.raises(OutOfTimeError):
            pool.compile(sources[-2:-1], time.monotonic() - 1)
        pool.compile([broken, sources[-1]], math.inf)
        assert pool.is_done(broken) and "nothing" in pool.outcomes[broken]
        assert pool.is_done(sources[-1]) and pool.cache.get(sources[-1])
        assert not pool.is_done(sources[-3])
