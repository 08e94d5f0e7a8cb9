import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from autotune.cli.app import main
from autotune.devices import default_device

pytest_plugins = ["tests.toolchains"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs `autotune` with the given arguments in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(each) for each in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keeps compiled kernels out of the user's cache, unless they name one."""
    os.environ.setdefault("AUTOTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def gpu():
    """The name of an attached GPU."""
    if (name := default_device(insist_on_gpu=False)) == "cpu":
        pytest.skip("no GPU is attached")
    return name


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
