"""Causal attention by each of PyTorch's backends, and by the tuner's own `attention` kernels."""

from functools import cache, partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from autotune.runtime import Dispatcher


def arguments(head, queries, keys, group, kv_heads, device):
    """Return q, k and v. There is one query, when decoding, or as many as there are keys."""
    draw = partial(torch.randn, dtype=torch.float16, device=device)
    return draw(kv_heads * group, queries, head), draw(kv_heads, keys, head), draw(kv_heads, keys, head)


def reference(q, k, v):
    """The textbook formula in float32, for a few KV heads at a time so that the scores fit in memory."""
    (kv_heads, keys, head), queries = k.shape, q.shape[1]
    hidden = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
    step = max(1, 2**28 * kv_heads // (len(q) * queries * keys))
    parts = []
    for rows, k_part, v_part in zip(
        *(e.view(kv_heads, -1, head).split(step) for e in (q, k, v)), strict=True
    ):
        scores = (rows.float() * head**-0.5 @ k_part.float().mT).view(len(rows), -1, queries, keys)
        parts.append(scores.masked_fill_(hidden, -torch.inf).softmax(-1).flatten(1, 2) @ v_part.float())
    return torch.cat(parts).view(q.shape)


def pytorch(q, k, v, backend):
    is_prompt = q.shape[1] > 1
    with sdpa_kernel(getattr(SDPBackend, backend)):
        return scaled_dot_product_attention(
            q[None], k[None], v[None], is_causal=is_prompt, enable_gqa=len(q) > len(k)
        )[0]


def ours(q, k, v):
    stream = torch.cuda.current_stream().cuda_stream if q.is_cuda else None
    return dispatcher(q.device, stream)(q, k, v, causal=1)


@cache
def dispatcher(device, stream):
    name = "cpu" if device.type == "cpu" else f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
    return Dispatcher("attention", device=name, stream=stream)
