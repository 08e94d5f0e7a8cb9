"""Readings through a module with the names, units and errors of amdsmi 7.0."""

import sys
from enum import Enum
from types import SimpleNamespace

import pytest

from autotune.devices.hip.sensors import AmdSmi
from autotune.devices.protocol import Sensors


class AmdSmiError(Exception):
    pass


@pytest.fixture
def card(monkeypatch):
    state = {"EDGE": 51, "HOTSPOT": 68, "metrics": {"throttle_status": False, "ppt_residency_acc": "N/A"}}

    def temperature(handle, sensor, metric):
        assert (handle, metric.name) == ("0000:03:00.0", "CURRENT")
        if sensor.name not in state:
            raise AmdSmiError
        return state[sensor.name]

    module = SimpleNamespace(
        AmdSmiException=AmdSmiError,
        AmdSmiTemperatureType=Enum("Type", "EDGE HOTSPOT"),
        AmdSmiTemperatureMetric=Enum("Metric", "CURRENT MAX"),
        AmdSmiClkType=Enum("Clock", "GFX MEM"),
        amdsmi_init=lambda: None,
        amdsmi_get_processor_handle_from_bdf=lambda bdf: bdf,
        amdsmi_get_gpu_driver_info=lambda handle: {"driver_version": "6.14.14"},
        amdsmi_get_temp_metric=temperature,
        amdsmi_get_gpu_metrics_info=lambda handle: state["metrics"],
        amdsmi_get_clock_info=lambda handle, clock: {"clk": {"GFX": 2100, "MEM": 1300}[clock.name]},
    )
    monkeypatch.setitem(sys.modules, "amdsmi", module)
    return state


def test_the_edge_temperature_is_read_or_else_the_hot_spot(card):
    smi = AmdSmi("0000:03:00.0", "gfx942")
    reading = smi.read()
    assert (reading.temperature_c, reading.throttled, reading.clock_mhz) == (51, False, 2100)
    assert smi.driver_version == "6.14.14"
    del card["EDGE"]
    assert smi.read().temperature_c == 68


@pytest.mark.parametrize(
    ("arch", "hot_spot_c", "throttled"),
    [("gfx90a", 68, True), ("gfx1100", 68, False), ("gfx1100", 104, True)],
)
def test_a_status_that_sticks_counts_only_when_the_card_is_hot(card, arch, hot_spot_c, throttled):
    card.update(HOTSPOT=hot_spot_c, metrics={"throttle_status": True})
    assert AmdSmi("0000:03:00.0", arch).read().throttled == throttled


def test_an_mi300_is_throttled_while_its_counters_run(card):
    smi, seen = AmdSmi("0000:03:00.0", "gfx942"), []
    for count in (900, 900, 905, 905):
        card["metrics"] = {"throttle_status": "N/A", "ppt_residency_acc": count, "hbm_thm_residency_acc": 3}
        seen.append(smi.read().throttled)
    assert seen == [False, False, True, False]


def test_amdsmi_without_its_library_gives_empty_readings_and_prints_nothing(monkeypatch, tmp_path, capsys):
    (tmp_path / "amdsmi.py").write_text(
        "print('Unable to find libamd_smi.so')\nraise KeyError('libamd_smi.so')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "amdsmi", raising=False)
    assert AmdSmi("0000:03:00.0", "gfx942").read() == Sensors()
    assert capsys.readouterr().out == ""
