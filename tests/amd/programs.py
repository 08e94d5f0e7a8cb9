"""Run by test_device.py, one a process, on a stand-in with two cards."""

import sys
from functools import partial
from itertools import product

import numpy as np
import pytest

from autotune.devices import open_compiler, open_device
from autotune.devices.hip import bindings
from autotune.devices.protocol import CompileError, DeviceError, OutOfMemoryError, Product, Source
from autotune.family import Gemm, Kernel, Launch, Plan
from autotune.family.binding import Binder, BoundPlan
from autotune.runtime import Dispatcher
from autotune.shipped import KERNELS
from tests.amd.stand_in.entry import machine
from tests.amd.twin_qmatmul import FAMILY

HARNESS = KERNELS / "harness" / "harness.cu"


def placed(device, array):
    address = device.allocate(array.nbytes)
    device.upload(address, array)
    return address


def second_card_leaves_nothing_behind():
    device, random = open_device("hip:1"), np.random.default_rng(0)
    assert device.info.target.arch == "gfx1100" and device.info.llc_bytes == 96 << 20
    arrays = {"pool": random.random((3, 7), np.float32), "rows": np.int32([2, 0, 1, 2, 0])}
    arrays |= {"a": np.zeros((5, 7), np.float32), "b": random.random((2, 7), np.float32)}
    arrays["c"] = np.zeros((2, 5), np.float32)
    with device.current():
        with pytest.raises(OutOfMemoryError):
            device.allocate(1 << 40)
        assert machine().last_error == 0
        device.time_us(lambda: None)
        assert not device.host_was_late and machine().last_error == 0
        device.time_us(device.synchronize)
        assert device.host_was_late
        binder, addresses = Binder(device), {name: placed(device, each) for name, each in arrays.items()}
        expand = Launch(Kernel(HARNESS, "expand"), ["a", "pool", "rows", np.int64(28)], (5,), (256,))
        binder.bind_step(expand, addresses)()
        device.capture(binder.bind_step(Gemm("a", "b", "c", 5, 2, 7, "float32"), addresses))()
        device.download(arrays["c"], addresses["c"])
        for address in addresses.values():
            device.free(address)
        device.close()
    np.testing.assert_allclose(arrays["c"], arrays["b"] @ arrays["pool"][arrays["rows"]].T, rtol=1e-5)
    assert (machine().device, machine().handles, machine().blocks) == (0, {}, {})


def both_libraries_multiply_every_layout():
    device, random = open_device("hip:1"), np.random.default_rng(0)
    assert "hipBLASLt 9.8.7" in device.info.fingerprint["blas"]
    types = [("float16", "float16"), ("float16", "float32"), ("int8", "int32"), ("float64", "float64")]
    types += [("bfloat16", "bfloat16"), ("bfloat16", "float32")]
    with device.current():
        for library, (dtype, result), batch, by_rows in product(
            ["default", "lt"], types, [1, 3], [True, False]
        ):
            # With 3000 terms, sums in f16 would lose far more than the last rounding does.
            a, b = (random.integers(0, 4, (batch, size, 3000)).astype(dtype) for size in (5, 2))
            c, beta = np.ones((batch, 2, 5), result), batch - 1
            stored = a if by_rows else np.ascontiguousarray(a.transpose(0, 2, 1))
            addresses = [placed(device, each) for each in (stored, b, c)]
            work = device.gemm(*addresses, Product(5, 2, 3000, dtype, result, batch, beta, by_rows, library))
            work()
            device.download(c, addresses[2])
            exact = np.float64(b) @ np.float64(a).transpose(0, 2, 1) + beta
            np.testing.assert_array_equal(c, exact.astype(result))
            assert device.capture(work)
            device.drop_graphs()
            for address in addresses:
                device.free(address)
        device.close()
    assert (machine().handles, machine().blocks) == ({}, {})


def a_bound_plan_follows_its_addresses_and_the_stream():
    device, hip, random = open_device("hip:0"), bindings.load("hip"), np.random.default_rng(0)
    expand = Launch(Kernel(HARNESS, "expand"), ["a", "pool", "rows", np.int64(28)], (5,), (256,))
    products = [Gemm("a", "b", c, 5, 2, 7, "float32", library=c) for c in ("default", "lt")]
    plan = BoundPlan(
        Binder(device), device, Plan([expand, *products], {"a": 140}), ["pool", "rows", "b", "default", "lt"]
    )
    own, (other, capturing) = (
        device.stream,
        (int(bindings.call(hip.hipStreamCreateWithFlags, 1)) for _ in range(2)),
    )
    for device.stream in (own, other, capturing):
        pool, rows, b = (
            random.random((3, 7), np.float32),
            np.int32([2, 0, 1, 2, 0]),
            random.random((2, 7), np.float32),
        )
        addresses = [placed(device, each) for each in (pool, rows, b, *np.zeros((2, 2, 5), np.float32))]
        work = partial(plan.run, addresses, scratch := device.allocate(plan.scratch_bytes))
        (device.capture(work) if device.stream == capturing else work)()
        # The stand-in runs only the stream that is waited for.
        for address in addresses[3:]:
            device.download(c := np.empty((2, 5), np.float32), address)
            np.testing.assert_allclose(c, b @ pool[rows].T, rtol=1e-5)
        for address in (*addresses, scratch):
            device.free(address)
    # Streams that may run at once have a handle each, and a capture may create none.
    assert [kind for kind, *_ in machine().handles.values()].count("BLAS handle") == 2
    device.close()
    assert (set(machine().handles), machine().blocks) == ({other, capturing}, {})


def mistakes_in_a_kernel_are_named():
    device = open_device("hip:0")
    compiler, binder = open_compiler(device.info.target), Binder(device)
    with pytest.raises(CompileError, match=r"(?s)mine.cu:1.*undeclared identifier 'oops'"):
        compiler.compile(Source("mine.cu", "__global__ void f() { oops; }"))
    with pytest.raises(CompileError, match="called expnd, and the source has evict, expand, gather"):
        binder.bind_step(Launch(Kernel(HARNESS, "expnd"), []), {})
    with pytest.raises(CompileError, match=r"\[8, 8, 8\] bytes, and its plan passes \[8, 4, 8\]"):
        binder.bind_step(Launch(Kernel(HARNESS, "evict"), ["x", 1, "x"]), {"x": 0})


def stand_in_refuses_misuse():
    device, other = open_device("hip:0"), open_device("hip:1")
    address, binder = device.allocate(4096), Binder(device)
    evict = Kernel(HARNESS, "evict")

    def launch(pointer, threads):
        binder.bind_step(Launch(evict, ["x", np.int64(1), "x"], (1,), (threads,)), {"x": pointer})()
        device.synchronize()

    launch(address, 256)
    device.gemm(address, address, address + 2048, Product(8, 8, 8, "float32"))()
    for misuse in (
        lambda: device.fill(address, 0, 4097),
        lambda: device.free(address + 256),
        lambda: other.fill(address, 0, 1),
        lambda: launch(address, 512),
        lambda: launch(address + 4096, 256),
        device.gemm(address, address, address, Product(8, 8, 129, "float32")),
        lambda: bindings.call(bindings.load("hip").hipEventDestroy, device.stream),
    ):
        with pytest.raises(DeviceError):
            misuse()


def dispatcher_runs_a_table(table):
    problem = {"type": "iq2_xs", "m": 70, "k": 256, "n": 40}
    inputs = FAMILY.inputs(problem)
    with Dispatcher(table) as product:
        found = product(inputs["w"].expand(), inputs["x"].expand(), type=problem["type"])
    expected = FAMILY.reference(problem, inputs)["y"].expand()
    assert np.mean((found - expected) ** 2) < 5e-4 * np.mean(expected**2)
    assert (machine().handles, machine().blocks) == ({}, {})


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
