"""The lock, and `--device all` with real processes, on a driver that lists two cards."""

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from autotune.devices.locking import CardLock, DeviceBusyError

SECOND_CARD = "0000:1b:00.0"


@pytest.fixture(autouse=True)
def two_cards(tmp_path, monkeypatch):
    source = Path(__file__).with_name("libcuda.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    monkeypatch.delenv("WORKER", raising=False)


def start(bench, device, **options):
    arguments = ["sweep", bench.space, "--device", device, "--out", bench.store]
    return subprocess.Popen([sys.executable, "-m", "autotune", *arguments], stderr=subprocess.PIPE, **options)


def wait_for(*paths):
    deadline = time.monotonic() + 60
    while not all(each.exists() for each in paths):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_ctrl_c_frees_every_card_at_once_and_the_sweep_resumes(cli, bench):
    bench.write(20, "if [ $1 -gt 10 -a ! -e go ]; then touch at-$3; sleep 600; fi")
    with start(bench, "all", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as sweep:
        wait_for(bench.folder / "at-cuda:0", bench.folder / "at-cuda:1")
        sweep.send_signal(signal.SIGINT)
        assert b"Traceback" not in sweep.communicate(timeout=15)[1] and sweep.returncode == 130
    assert bench.cells() and bench.cells() <= bench.once(range(1, 11))

    (bench.folder / "go").touch()
    assert cli("sweep", bench.space, "--device", "all", "--out", bench.store).status == 0
    assert bench.cells() == bench.once(range(1, 21))
    assert {who for each in bench.runs().values() for who in each} == {"cuda:0", "cuda:1"}


def test_a_card_is_locked_whatever_its_number_and_freed_by_kill_9(cli, bench, monkeypatch):
    bench.write(1, "if [ ! -e go ]; then touch begun; sleep 600; fi")
    with start(bench, "cuda:1") as holder:
        try:
            wait_for(bench.folder / "begun")
            (bench.folder / "go").touch()
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
            second = ["sweep", bench.space, "--device", "cuda:0", "--out", bench.folder / "second.sqlite"]
            refused = cli(*second)
        finally:
            holder.kill()
    assert refused.status == 2
    assert f"{SECOND_CARD} is being timed by process {holder.pid} of " in refused.err
    assert "(autotune sweep " in refused.err
    assert cli(*second).status == 0
    CardLock(SECOND_CARD).release()


def test_a_command_that_is_not_told_its_card_runs_on_the_first_alone(cli, bench):
    bench.write(2).write_text(bench.space.read_text().replace(', "{device}"', ""))
    done = cli("sweep", bench.space, "--device", "cuda:0,cuda:1", "--out", bench.store)
    assert "cuda:1 is left out: the command of a has neither {device} nor {device_index}" in done.err
    assert bench.cells() == bench.once([1, 2])


def test_every_spelling_of_an_address_is_one_lock_that_other_users_can_take(tmp_path):
    mask = os.umask(0o077)
    try:
        held = CardLock("00000000:1B:00.0")
    finally:
        os.umask(mask)
    with pytest.raises(DeviceBusyError, match=f"process {os.getpid()} "):
        CardLock(SECOND_CARD)
    CardLock("0000:1a:00.0").release()
    paths = (tmp_path / "locks" / each for each in ("", f"{SECOND_CARD}.lock", f"{SECOND_CARD}.holder"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in paths] == [0o777, 0o666, 0o644]
    held.release()
    CardLock(SECOND_CARD).release()


def test_a_folder_that_cannot_hold_locks_costs_only_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("AUTOTUNE_LOCKS", str(tmp_path / "libcuda.so.1" / "locks"))
    CardLock(SECOND_CARD).release()
    assert "Set AUTOTUNE_LOCKS" in caplog.text
