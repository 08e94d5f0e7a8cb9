"""A program or a script that was written for the first release keeps working."""

import json

import pytest

from tests.compatibility.record_release import FIXTURES, members, parameters, resolve

RECORD = json.loads((FIXTURES / "record.json").read_text())


def broken_calls(released, current):
    """Return a sentence for each way in which a call of the released signature would now fail or differ."""
    then, now = ([each.split(" ", 2) for each in listed] for listed in (released, current))
    places = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    faults = [
        f"{name} is new and required"
        for name, kind, default in now
        if default == "required" and not kind.startswith("VAR_") and name not in [each[0] for each in then]
    ]
    for place, (name, kind, default) in enumerate(then):
        if kind.startswith("VAR_"):
            faults += [] if kind in [each[1] for each in now] else [f"*{name} is gone"]
        elif name not in places:
            faults.append(f"{name} is gone")
        elif places[name][1] not in (kind, "POSITIONAL_OR_KEYWORD"):
            faults.append(f"{name} is now {places[name][1]}")
        elif kind != "KEYWORD_ONLY" and places[name][0] != place:
            faults.append(f"{name} has moved")
        elif default != "required" and places[name][2] == "required":
            faults.append(f"{name} is now required")
        # None may replace a default, to tell "not given" from the same value given.
        elif default not in ("required", "optional") and places[name][2] not in (default, "None"):
            faults.append(f"the default of {name} was {default}")
    return faults


@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda a, b=1, new=2, *, c=3, newer=4: 0, []),
        (lambda a, new=2, b=1, *, c=3: 0, ["b has moved"]),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, *, b=1, c=3: 0, ["b is now KEYWORD_ONLY"]),
        (lambda a, b, *, c=4, d: 0, ["d is new and required", "b is now required", "the default of c was 3"]),
    ],
)
def test_only_optional_arguments_may_be_added(function, faults):
    assert broken_calls(parameters(lambda a, b=1, *, c=3: 0), parameters(function)) == faults


@pytest.mark.parametrize("path", RECORD["names"])
def test_a_released_name_keeps_its_arguments_and_members(path):
    found, released = resolve(path), RECORD["names"][path]
    if "parameters" in released:
        assert broken_calls(released["parameters"], parameters(found)) == []
    for name, signature in released.get("members", {}).items():
        assert name in members(found)
        if signature:
            assert broken_calls(signature, parameters(getattr(found, name))) == [], name


@pytest.mark.parametrize("command", RECORD["flags"])
def test_a_released_command_accepts_its_flags(cli, command):
    # An unknown flag is refused before --help is obeyed, and a switch that now took a value would consume it.
    valued = [f"{flag}1" for flag in RECORD["flags"][command] if flag.endswith("=")]
    for flags in (valued, *([flag] for flag in RECORD["flags"][command] if not flag.endswith("="))):
        done = cli(command, *flags, "--help")
        assert (done.status, done.out[:6]) == (0, "Usage:"), (flags, done.err)
    assert cli(command, "--no-such-flag", "--help").status == 2
