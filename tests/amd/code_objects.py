"""Reading code objects with LLVM's own tools, apart from the product's reader."""

import subprocess
import tempfile
from functools import cache, lru_cache
from pathlib import Path

from autotune.devices.hip.clang import installed_clangs


@cache
def llvm_tool(name):
    """Beside the clang that the tests use."""
    return Path(installed_clangs()[0]).resolve().with_name(name)


@lru_cache(maxsize=8)
def _output(tool, option, binary):
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary)
        file.flush()
        return subprocess.run(
            [llvm_tool(tool), option, file.name], capture_output=True, text=True, check=True
        ).stdout


def metadata(binary):
    import yaml

    notes = _output("llvm-readelf", "--notes", binary)
    return yaml.load(notes[notes.index("---") : notes.rindex("...")], yaml.CSafeLoader)


def disassembly(binary):
    return _output("llvm-objdump", "--disassemble", binary)


def mnemonics(binary):
    """Without the suffixes that name an encoding."""
    lines = disassembly(binary).splitlines()
    names = {line.split()[0] for line in lines if line.startswith("\t")}
    return {name.removesuffix("_e32").removesuffix("_e64") for name in names}
