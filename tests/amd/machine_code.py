"""Questions about a kernel's AMD machine code: when it waits for memory, and how many of its blocks fit.

Vector loads return in order, so `s_waitcnt vmcnt(n)` waits for all but the n latest. RDNA4 calls the counter
`loadcnt`.
"""

import re
from dataclasses import dataclass

from tests.amd.code_objects import disassembly

LDS_SHUFFLES = {"ds_bpermute_b32", "ds_permute_b32", "ds_swizzle_b32"}

_LINE = re.compile(r"^\t(\w+) *(.*?) *// ([0-9A-F]+):[^<\n]*(?:<\w+\+0x([0-9a-f]+)>)?", re.MULTILINE)
_REGISTERS = re.compile(r"\b([sva])(?:(\d+)|\[(\d+):(\d+)\])")
# These write their second operand too.
_CARRY_OUT = re.compile(r"v_(add|sub|subrev)c?_co_|v_mad_(co_)?[iu]64")
_LOAD_BYTES = {"ubyte": 1, "u8": 1, "ushort": 2, "short": 2, "u16": 2, "b16": 2, "dword": 4, "b32": 4}
_LOAD_BYTES |= {"dwordx2": 8, "b64": 8, "dwordx3": 12, "b96": 12, "dwordx4": 16, "b128": 16}


@dataclass(frozen=True)
class Instruction:
    name: str
    operands: str
    # The indices of the instructions that may run next.
    successors: tuple[int, ...]

    @property
    def is_load(self):
        return self.name.startswith(("global_load", "flat_load", "buffer_load"))

    @property
    def is_product(self):
        return self.name.startswith(("v_dot4", "v_mfma", "v_wmma"))

    @property
    def load_bytes(self):
        return next(_LOAD_BYTES[part] for part in self.name.split("_") if part in _LOAD_BYTES)

    @property
    def loads_left(self):
        """How many loads may still be in flight after this wait, or None if it does not wait for loads."""
        if self.name.startswith("s_wait_loadcnt"):
            return int(self.operands, 0) >> (8 if self.name.endswith("dscnt") else 0)
        found = self.name == "s_waitcnt" and re.search(r"vmcnt\((\d+)\)", self.operands)
        return int(found[1]) if found else None


def instructions_of(binary):
    lines = _LINE.findall(disassembly(binary))
    index_at = {int(address, 16) - int(lines[0][2], 16): i for i, (_, _, address, _) in enumerate(lines)}
    code = []
    for i, (name, operands, _, target) in enumerate(lines):
        jumps = [index_at[int(target, 16)]] if name.startswith(("s_branch", "s_cbranch")) else []
        code.append(Instruction(name, operands, (*jumps, *[i + 1] * (name not in ("s_branch", "s_endpgm")))))
    return code


def execution_order(code):
    """Return the reachable instructions' indices in reverse postorder, which runs each loop once."""
    finished, seen, stack = [], {0}, [(0, iter(code[0].successors))]
    while stack:
        following = next((each for each in stack[-1][1] if each not in seen), None)
        if following is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(code[following].successors)))
    return finished[::-1]


def _registers(text):
    return [
        f"{kind}{number}"
        for kind, single, low, high in _REGISTERS.findall(text)
        for number in range(int(single or low), int(single or high) + 1)
    ]


def pointers_of_loads(code):
    """Return, for each load's index, the positions of the pointer arguments that its address comes from.

    The pointers must be the kernel's first arguments. Only their low words are followed.
    """
    sources, loads = {}, {}
    for i in execution_order(code):
        each, written = code[i], {}
        # RDNA3 issues two instructions as one.
        for half in each.operands.split("::"):
            target, *inputs = map(_registers, half.split(","))
            if _CARRY_OUT.match(each.name):
                written |= dict.fromkeys(inputs.pop(0), ())
            if each.name.startswith("s_load"):
                offset = int(re.search(r"0x\w+|$", half)[0] or "0", 16)
                for at, register in enumerate(target, offset // 4):
                    written[register] = () if at % 2 else {at // 2}
            elif target and not re.match(r"ds_(write|store)|\w+_store|s_cmp|v_cmpx", each.name):
                used = set().union(*(sources.get(operand[0], ()) for operand in inputs if operand))
                if each.is_load:
                    loads[i], used = used, ()
                written |= dict.fromkeys(target, ()) | {target[0]: used}
        sources |= written
    return loads


def round_trips(code, loads):
    """Return how often, one after another, one pass through the kernel waits for memory to get `loads`.

    Loads that are issued together cost one round trip, however many wait instructions collect them.
    """
    completed, in_flight, trip_of = 0, [], {}
    for i in execution_order(code):
        if code[i].is_load:
            trip_of[i] = completed + 1
            in_flight.append(i)
        elif (left := code[i].loads_left) is not None:
            while len(in_flight) > left:
                completed = max(completed, trip_of[in_flight.pop(0)])
    return max(trip_of[i] for i in loads)


def loads_in_flight_at_products(code):
    """Return, for each dot or matrix instruction, the loads that can be in flight when it runs."""
    # For each instruction: the loads in flight before it, each with the fewest loads issued after it.
    before, pending = {0: {}}, [0]
    while pending:
        each, state = code[i := pending.pop()], before[i]
        if each.is_load:
            state = {load: later + 1 for load, later in state.items()} | {i: 0}
        elif (left := each.loads_left) is not None:
            state = {load: later for load, later in state.items() if later < left}
        for following in each.successors:
            known = before.get(following)
            merged = (
                state if known is None else known | {a: min(b, known.get(a, b)) for a, b in state.items()}
            )
            if merged != known:
                before[following] = merged
                pending.append(following)
    return [set(state) for i, state in before.items() if code[i].is_product]


@dataclass(frozen=True)
class ComputeUnit:
    """Registers are counted for one lane of a wave of the arch's default size."""

    simds: int
    registers: int
    register_granule: int
    max_waves: int
    lds_bytes: int = 65536


# From the ISA manuals and LLVM's AMDGPUBaseInfo.cpp. On RDNA this is half of a workgroup processor.
COMPUTE_UNITS = {
    "gfx906": ComputeUnit(4, 256, 4, 10),
    "gfx942": ComputeUnit(4, 512, 8, 8),
    "gfx1100": ComputeUnit(2, 1536, 24, 16),
}


def resident_blocks(kernel, unit):
    """Return how many blocks of a `KernelInfo` fit on a compute unit at once."""
    registers = -(-kernel.registers // unit.register_granule) * unit.register_granule
    waves = unit.simds * min(unit.registers // registers, unit.max_waves)
    block_waves = kernel.max_threads // kernel.wave_size
    # LDS is allocated in units of 512 bytes.
    return min(waves // block_waves, unit.lds_bytes // (-(-kernel.shared_bytes // 512) * 512))
