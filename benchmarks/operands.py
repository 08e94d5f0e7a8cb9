"""qmatmul's random inputs as PyTorch tensors on the GPU."""

from autotune.family.loading import Family
from autotune.shipped import KERNELS

FAMILY = Family(KERNELS / "qmatmul")


def device_operands(type_name, m, k, n):
    import torch

    inputs = FAMILY.inputs({"type": type_name, "m": m, "k": k, "n": n})
    w, x = (
        torch.from_numpy(each.pool).cuda()[torch.from_numpy(each.rows).cuda()] for each in inputs.values()
    )
    return w, x, torch.empty((n, m), device="cuda")
