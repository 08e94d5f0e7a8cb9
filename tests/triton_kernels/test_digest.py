import pytest

from autotune.triton.digest import code_digest

SOURCE = """
SCALE = 2

def tuned(*configs):
    return lambda function: function

def helper(x):
    return SCALE * x

def unrelated():
    return 5

@tuned(16, 32)
def kernel(x):
    return [helper(each) + 1 for each in x]
"""


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("+ 1", "- 1", True),
        ("SCALE * x", "SCALE + x", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("return 5", "return 6", False),
        ("(16, 32)", "(16, 32, 64)", False),
        ("SCALE = 2", "\n\nSCALE = 2", False),
    ],
)
def test_only_an_edit_that_the_kernel_reaches_discards_its_times(tmp_path, old, new, changes):
    digests = []
    for name, text in {"before.py": SOURCE, "after.py": SOURCE.replace(old, new)}.items():
        (tmp_path / name).write_text(text)
        exec(compile(text, tmp_path / name, "exec"), module := {})
        digests.append(code_digest(module["kernel"]))
    assert (digests[0] != digests[1]) == changes
