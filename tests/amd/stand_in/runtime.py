"""libamdhip64's functions. Their annotations are their C signatures; constants are from hip_runtime_api.h."""

import ctypes
import math
import struct
import zlib
from ctypes import c_float, c_int, c_size_t, c_uint, c_void_p
from functools import cache, partial

import numpy as np

from tests.amd import code_objects
from tests.amd.stand_in import properties
from tests.amd.stand_in.machine import Machine, Refusal, Stream, need
from tests.twin.host import Twin

OUT_OF_MEMORY, NO_DEVICE, NOT_FOUND, NOT_READY, CAPTURE_INVALIDATED = 2, 100, 500, 600, 901
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
# The source of each code object, which the twin needs. entry.py fills it.
SOURCES = {}


def _give(address, kind, value):
    need(address, "a result has nowhere to go")
    kind.from_address(address).value = value


def hipRuntimeGetVersion(m: Machine, out: c_void_p):
    _give(out, c_int, m.settings["hip_version"])


def hipGetLastError(m: Machine):
    status, m.last_error = m.last_error, 0
    return status


def hipGetDeviceCount(m: Machine, out: c_void_p):
    _give(out, c_int, len(m.archs))
    if not m.archs:
        raise Refusal(NO_DEVICE)


def hipGetDevice(m: Machine, out: c_void_p):
    _give(out, c_int, m.device)


def hipSetDevice(m: Machine, device: c_int):
    need(0 <= device < len(m.archs), "no such device")
    m.device = device


def hipGetDevicePropertiesR0600(m: Machine, out: c_void_p, device: c_int):
    properties.write(out, m.archs[device])


def hipDeviceGetPCIBusId(m: Machine, out: c_void_p, length: c_int, device: c_int):
    text = f"0000:{device + 3:02x}:00.0\0".encode()
    need(length >= len(text), "the buffer is too short")
    ctypes.memmove(out, text, len(text))


def hipMalloc(m: Machine, out: c_void_p, size: c_size_t):
    need(size, "an empty allocation gives a null pointer")
    if size + sum(len(block) for block, _ in m.blocks.values()) > properties.MEMORY_BYTES:
        raise Refusal(OUT_OF_MEMORY)
    _give(out, c_void_p, m.allocate(size))


def hipFree(m: Machine, address: c_void_p):
    need(address in m.blocks, "not the start of an allocation")
    for stream in m.streams():
        stream.drain()
    del m.blocks[address]


def hipMemcpyAsync(m: Machine, to: c_void_p, source: c_void_p, size: c_size_t, kind: c_int, stream: c_void_p):
    need(kind in (_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE), f"copy kind {kind}")
    for address, on_device in ((to, kind != _DEVICE_TO_HOST), (source, kind != _HOST_TO_DEVICE)):
        need(
            m.view(address, size) is not None if on_device else not m.is_device_memory(address), "wrong kind"
        )
    need(abs(to - source) >= size, "the copy overlaps itself")
    m.get("stream", stream).enqueue(partial(ctypes.memmove, to, source, size))


def hipMemsetAsync(m: Machine, to: c_void_p, byte: c_int, size: c_size_t, stream: c_void_p):
    m.get("stream", stream).enqueue(partial(m.view(to, size).fill, byte))


def hipStreamCreateWithFlags(m: Machine, out: c_void_p, flags: c_uint):
    need(flags in (0, 1), f"stream flags {flags}")
    _give(out, c_void_p, m.create("stream", Stream(m.device)))


def hipStreamSynchronize(m: Machine, stream: c_void_p):
    m.get("stream", stream).drain()


def hipStreamDestroy(m: Machine, stream: c_void_p):
    m.destroy("stream", stream).drain()


def hipEventCreate(m: Machine, out: c_void_p):
    _give(out, c_void_p, m.create("event", {}))


def hipEventRecord(m: Machine, handle: c_void_p, stream: c_void_p):
    event = m.get("event", handle)
    event.clear()
    event["stream"] = m.get("stream", stream)
    event["stream"].enqueue(lambda: event.update(at=m.clock_ms))


def hipEventQuery(m: Machine, handle: c_void_p):
    if "at" not in m.get("event", handle):
        raise Refusal(NOT_READY)


def hipEventSynchronize(m: Machine, handle: c_void_p):
    m.get("event", handle)["stream"].drain()


def hipEventElapsedTime(m: Machine, out: c_void_p, start: c_void_p, stop: c_void_p):
    first, last = m.get("event", start), m.get("event", stop)
    need("at" in first and "at" in last, "an event has not happened yet")
    _give(out, c_float, last["at"] - first["at"])


def hipEventDestroy(m: Machine, handle: c_void_p):
    m.destroy("event", handle)


def hipModuleLoadData(m: Machine, out: c_void_p, address: c_void_p):
    # The section headers come last.
    offset, size, sections = struct.unpack("<40xQ10xHH", ctypes.string_at(address, 62))
    image = ctypes.string_at(address, offset + size * sections)
    notes = code_objects.metadata(image)
    need(notes["amdhsa.target"] == f"amdgcn-amd-amdhsa--{m.archs[m.device]}", "built for another target")
    _give(out, c_void_p, m.create("module", (notes, SOURCES[image].written())))


def hipModuleGetFunction(m: Machine, out: c_void_p, module: c_void_p, name: c_void_p):
    notes, source = m.get("module", module)
    entry = ctypes.string_at(name).decode()
    if not (kernel := next((each for each in notes["amdhsa.kernels"] if each[".name"] == entry), None)):
        raise Refusal(NOT_FOUND)
    twin = Twin(source.text, entry, m.archs[m.device].partition(":")[0], kernel[".wavefront_size"])
    _give(out, c_void_p, m.create("function", (module, kernel, twin, zlib.crc32(source.text.encode()))))


def hipModuleUnload(m: Machine, module: c_void_p):
    need(not any(stream.queue for stream in m.streams()), "a module was unloaded with work in flight")
    m.destroy("module", module)
    m.handles = {
        key: each for key, each in m.handles.items() if each[0] != "function" or each[1][0] != module
    }


def hipModuleLaunchKernel(
    m: Machine,
    function: c_void_p,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: c_void_p,
    parameters: c_void_p,
    extra: c_void_p,
):
    _, kernel, twin, checksum = m.get("function", function)
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    need(all(0 < g * b < 2**32 for g, b in zip(grid, block, strict=True)), f"grid {grid} of {block}")
    need(max(grid_y, grid_z) < 2**16, f"grid {grid}")
    need(math.prod(block) <= kernel[".max_flat_workgroup_size"], "more threads than the launch bound")
    need(kernel[".group_segment_fixed_size"] + shared_bytes <= properties.LDS_BYTES, "too much LDS")
    need(parameters and not extra, "arguments must come in kernelParams alone")
    declared = [each for each in kernel[".args"] if not each[".value_kind"].startswith("hidden")]
    pointers = (c_void_p * len(declared)).from_address(parameters)
    arguments = [ctypes.string_at(at, each[".size"]) for at, each in zip(pointers, declared, strict=True)]
    buffers = [
        a for a, each in zip(arguments, declared, strict=True) if each[".value_kind"] == "global_buffer"
    ]

    # A graph that is launched again would compute the same, which costs the twin seconds.
    compute = cache(lambda: twin.run(arguments, grid, block, shared_bytes))

    def run():
        for buffer in buffers:
            m.view(int(np.frombuffer(buffer, np.uint64)[0]), 1)
        if kernel[".name"] == "evict":
            # It only reads, up to 512 MiB, which would take the twin a minute. Its bounds are checked.
            address, count, _ = (int.from_bytes(each, "little") for each in arguments)
            m.view(address, 16 * count)
        else:
            compute()
        m.clock_ms += 1 + checksum % 1000 / 100
        m.record("launch", kernel[".name"])

    m.get("stream", stream).enqueue(run)


def hipStreamBeginCapture(m: Machine, handle: c_void_p, mode: c_int):
    stream = m.get("stream", handle)
    need(handle and stream.captured is None and mode in (0, 1, 2), "this capture cannot begin")
    stream.captured, stream.capture_broken = [], False


def hipStreamIsCapturing(m: Machine, handle: c_void_p, out: c_void_p):
    _give(out, c_int, m.get("stream", handle).captured is not None)


def hipStreamEndCapture(m: Machine, handle: c_void_p, out: c_void_p):
    stream = m.get("stream", handle)
    need(stream.captured is not None, "no capture has begun")
    nodes, stream.captured = stream.captured, None
    if stream.capture_broken:
        raise Refusal(CAPTURE_INVALIDATED)
    _give(out, c_void_p, m.create("graph", nodes))


def hipGraphInstantiateWithFlags(m: Machine, out: c_void_p, graph: c_void_p, flags: c_size_t):
    need(not flags, f"graph flags {flags}")
    _give(out, c_void_p, m.create("runnable graph", list(m.get("graph", graph))))


def hipGraphLaunch(m: Machine, graph: c_void_p, stream: c_void_p):
    for node in m.get("runnable graph", graph):
        m.get("stream", stream).enqueue(node)
    m.get("stream", stream).enqueue(lambda: m.get("runnable graph", graph))
    m.record("launch", "graph")


def hipGraphExecDestroy(m: Machine, graph: c_void_p):
    m.destroy("runnable graph", graph)


def hipGraphDestroy(m: Machine, graph: c_void_p):
    m.destroy("graph", graph)
