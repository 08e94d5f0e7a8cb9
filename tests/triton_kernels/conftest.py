import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "triton-moe"
NOTEBOOK = """
import sys
from IPython.core.interactiveshell import InteractiveShell

for cell in sys.argv[1:]:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""


@pytest.fixture
def notebook(triton_installed, tmp_path):
    """Runs cells in IPython, in a process of its own, and gives what it wrote to standard error."""

    def run(*cells, interpret):
        environment = os.environ | {
            "TRITON_INTERPRET": str(int(interpret)),
            "TRITON_CACHE_DIR": str(tmp_path / "cache"),
            "IPYTHONDIR": str(tmp_path / "ipython"),
            "PYTHONPATH": os.pathsep.join([*sys.path, str(EXAMPLE)]),
        }
        command = [sys.executable, "-c", NOTEBOOK, *map(textwrap.dedent, cells)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
        return done.stderr

    return run
