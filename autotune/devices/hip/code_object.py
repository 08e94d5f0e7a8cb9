"""Read the metadata of the kernels in an AMD code object."""

import io
from dataclasses import dataclass
from typing import Any

_METADATA_NOTE = 32


@dataclass(frozen=True)
class KernelInfo:
    # The name is mangled, unless the kernel is extern "C".
    symbol: str
    wave_size: int
    max_threads: int
    shared_bytes: int
    scratch_bytes: int
    registers: int
    spilled_registers: int
    # The size of each argument, without the hidden ones that the runtime adds.
    argument_bytes: tuple[int, ...]

    def has_name(self, entry: str) -> bool:
        return self.symbol == entry or self.symbol.startswith(f"_Z{len(entry)}{entry}")


def kernels_in(binary: bytes) -> list[KernelInfo]:
    import msgpack
    from elftools.elf.elffile import ELFFile

    sections: Any = ELFFile(io.BytesIO(binary)).iter_sections("SHT_NOTE")
    return [
        KernelInfo(
            symbol=kernel[".name"],
            wave_size=kernel[".wavefront_size"],
            max_threads=kernel[".max_flat_workgroup_size"],
            shared_bytes=kernel[".group_segment_fixed_size"],
            scratch_bytes=kernel[".private_segment_fixed_size"],
            registers=kernel[".vgpr_count"],
            spilled_registers=kernel.get(".vgpr_spill_count", 0) + kernel.get(".sgpr_spill_count", 0),
            argument_bytes=tuple(
                each[".size"]
                for each in kernel.get(".args", ())
                if not each[".value_kind"].startswith("hidden")
            ),
        )
        for section in sections
        for note in section.iter_notes()
        if (note["n_name"], note["n_type"]) == ("AMDGPU", _METADATA_NOTE)
        for kernel in msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]
    ]
