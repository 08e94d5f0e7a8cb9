"""Which device is used when none is named, and what is said of a GPU that cannot be used."""

import sys
from dataclasses import replace

import pytest

from autotune import devices
from autotune.devices import DEVICES, Target, default_device
from autotune.devices.hip import discovery
from autotune.errors import AutotuneError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A machine whose drivers fail. Its device files and its PCI bus are in the folder."""

    def fail():
        raise AutotuneError(discovery.why_no_device())

    monkeypatch.setattr(devices, "gpu_plugins", lambda: [replace(DEVICES.get("hip"), count=fail)])
    monkeypatch.setattr(devices, "_PCI_DEVICES", tmp_path / "pci")
    for name in ("kfd", "dxg"):
        monkeypatch.setattr(discovery, f"_{name.upper()}", tmp_path / name)
    for name in discovery._VISIBILITY:
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_without_a_gpu_the_cpu_is_used_in_silence(machine, caplog):
    assert default_device() == "cpu" and not caplog.text


@pytest.mark.parametrize(("file", "cause"), [("kfd", "hip: "), ("dxg", "This is WSL")])
def test_tune_does_not_take_the_cpu_in_place_of_an_unusable_gpu(machine, cli, file, cause):
    (machine / file).touch()
    done = cli("tune", "qmatmul", "--budget", "1s", "--out", machine / "out")
    assert done.status == 2 and cause in done.err and "--device cpu" in done.err
    assert not list(machine.rglob("*.sqlite"))


def test_a_gpu_that_was_hidden_on_purpose_gets_only_a_warning(machine, monkeypatch, caplog):
    (machine / "dxg").touch()
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")
    assert default_device() == "cpu" and "HIP_VISIBLE_DEVICES='' may hide it" in caplog.text


@pytest.mark.parametrize(
    ("pci_class", "warns"), [("0x030000", True), ("0x120000", True), ("0x040300", False)]
)
def test_a_card_without_its_driver_is_seen_on_the_bus(machine, caplog, pci_class, warns):
    (card := machine / "pci" / "0000:03:00.0").mkdir(parents=True)
    (card / "vendor").write_text("0x1002\n")
    (card / "class").write_text(f"{pci_class}\n")
    assert default_device() == "cpu" and ("load the amdgpu driver" in caplog.text) == warns


@pytest.mark.parametrize(("device", "warns"), [([], True), (["--device", "cpu"], False)])
def test_a_program_that_lists_no_gpu_beside_one_gets_a_warning(machine, cli, device, warns):
    (machine / "dxg").touch()
    (machine / "mine.toml").write_text(
        'format = 1\naxes.n = { kind = "int", values = [1] }\nvariants = [{ name = "a" }]\n'
        '[runner]\nkind = "command"\ncommand = ["echo", "5", "{device}"]\nlist_devices = ["true"]\n'
        'time = { pattern = "(5)", unit = "s" }\n'
    )
    done = cli("sweep", machine / "mine.toml", *device, "--out", machine / "r.sqlite")
    assert done.status == 0, done.err
    assert ("this runs on the CPU" in done.err) == warns


def test_a_cuda_12_driver_is_told_the_remedy(monkeypatch):
    driver = pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(driver, "CUDA_VERSION", 13000)
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (driver.CUresult.CUDA_SUCCESS, 12040))
    with pytest.raises(AutotuneError, match=r"supports CUDA 12\.4.*580 or later.*nvidia-cublas-cu12"):
        DEVICES.get("cuda").count()


def test_a_card_before_turing_is_told_the_remedy():
    pytest.importorskip("cuda.bindings.nvrtc")
    with pytest.raises(AutotuneError, match=r"sm_61 is older than Turing.*nvidia-cuda-nvrtc-cu12"):
        devices.open_compiler(Target("cuda", "sm_61"))


@pytest.mark.parametrize(
    ("rocm", "advice"),
    [
        # PyPI has hip-python 6.3 and 6.4 for Python 3.11 to 3.13, and no 6.0 or 6.1 at all.
        *[(old, "'hip-python==6.3.*'") for old in ("6.0.2", "6.1.2", "6.2.4", "6.3.3")],
        ("6.4.1", "'hip-python==6.4.*'"),
        ("7.2.1", "'dispatch-autotune[hip]'"),
    ],
)
def test_missing_bindings_are_advised_in_a_version_that_exists(monkeypatch, tmp_path, rocm, advice):
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info" / "version").write_text(rocm)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(discovery.bindings, "release", lambda: "unknown")
    monkeypatch.setitem(sys.modules, "hip.hip", None)
    with pytest.raises(AutotuneError) as refusal:
        discovery.bindings.load.__wrapped__("hip")
    assert advice in str(refusal.value)
