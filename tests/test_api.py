import subprocess
import sys
from pathlib import Path

import pytest

import autotune
import autotune.family
import autotune.report
import autotune.runtime

MANUAL = (Path(__file__).parents[1] / "docs" / "api.md").read_text()


@pytest.mark.parametrize("module", [autotune, autotune.family, autotune.report, autotune.runtime])
def test_every_public_name_exists_and_is_in_the_manual(module):
    for name in module.__all__:
        assert getattr(module, name) is not None
        assert f"`{name}" in MANUAL, name


def test_looking_up_needs_no_third_party_package():
    root = Path(autotune.__file__).parents[1]
    script = f"import sys; sys.path.insert(0, {str(root)!r}); from autotune import Lookup, load_table"
    subprocess.run([sys.executable, "-I", "-S", "-c", script], check=True)
