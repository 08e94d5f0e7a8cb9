"""Why there is no AMD GPU. These need no AMD software."""

import os
import sys

import pytest

from autotune.devices.hip import bindings, discovery
from autotune.errors import AutotuneError


@pytest.fixture
def dev(monkeypatch, tmp_path):
    monkeypatch.setattr(discovery, "_KFD", tmp_path / "kfd")
    monkeypatch.setattr(discovery, "_DXG", tmp_path / "dxg")
    monkeypatch.setattr(discovery, "_RENDER_NODES", tmp_path)
    for name in ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_a_missing_device_file_points_to_the_driver_and_the_container(dev):
    assert "amdgpu" in discovery.why_no_device() and "--device /dev/kfd" in discovery.why_no_device()


@pytest.mark.parametrize("closed", ["kfd", "renderD128"])
def test_a_device_file_that_may_not_be_opened_points_to_the_groups(dev, monkeypatch, closed):
    for name in ("kfd", "renderD128"):
        (dev / name).touch()
    # Modes would not stop root, which CI is.
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != closed)
    assert f"no permission to use {dev / closed}. Run: sudo usermod -aG render" in discovery.why_no_device()


def test_a_variable_that_hides_the_card_is_quoted(dev, monkeypatch):
    (dev / "kfd").touch()
    assert "rocminfo" in discovery.why_no_device()
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "4")
    assert "ROCR_VISIBLE_DEVICES='4'" in discovery.why_no_device()


def test_missing_bindings_name_the_extra(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(bindings, "release", lambda: "unknown")
    monkeypatch.setitem(sys.modules, "hip.hip", None)
    with pytest.raises(AutotuneError, match=r"pip install 'dispatch-autotune\[hip\]'"):
        bindings.load.__wrapped__("hip")


def test_bindings_that_are_installed_but_broken_give_the_cause(monkeypatch):
    monkeypatch.setattr(bindings, "release", lambda: "7.2.2")
    monkeypatch.setitem(sys.modules, "hip.hip", None)
    with pytest.raises(AutotuneError, match=r"hip-python 7.2.2 cannot be imported \(import of hip.hip"):
        bindings.load.__wrapped__("hip")
