import math

import pytest

from autotune.errors import AutotuneError
from autotune.sweep.budget import Budget


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("60s", 60), (" 5 M ", 300), ("1.5h", 5400), ("250ms", 0.25), (".5min", 30), ("0s", 0)],
)
def test_a_time_is_read_in_its_unit(text, seconds):
    assert Budget.parse(text) == Budget(seconds=seconds)


def test_no_budget_is_no_limit():
    assert Budget.parse(None).seconds == Budget.parse(None).cells(7) == math.inf


def test_a_share_is_rounded_down_to_whole_cells():
    for percent in range(101):
        for total in (1, 7, 100, 19_040):
            assert Budget.parse(f"{percent}%").cells(total) == percent * total // 100


@pytest.mark.parametrize("text", ["60", "", "-5s", "101%", "ten%", "1e3s", "5 days", "nan%"])
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(AutotuneError, match=r"--budget .*60s.*10%"):
        Budget.parse(text)
