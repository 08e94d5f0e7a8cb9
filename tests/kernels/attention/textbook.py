"""Attention as it is defined, in float64, and inputs in which no row repeats."""

import numpy as np


def attention(q, k, v, causal):
    """A query that sees no key gives zeros."""
    q, k, v = (each.astype(np.float64) for each in (q, k, v))
    (heads, queries, head), (kv_heads, keys, _) = q.shape, k.shape
    k, v = (np.repeat(each, heads // kv_heads, axis=0) for each in (k, v))
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(head)
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-1e300))
    return weights @ v / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


def random_inputs(problem):
    """Later keys are larger, so that the running softmax has to rescale."""
    random = np.random.default_rng(list(problem.values()))
    q = random.standard_normal((problem["kv_heads"] * problem["group"], problem["queries"], problem["head"]))
    k, v = random.standard_normal((2, problem["kv_heads"], problem["keys"], problem["head"]))
    k *= np.linspace(0.5, 4, problem["keys"])[:, None]
    return {"q": q.astype(np.float16), "k": k.astype(np.float16), "v": v.astype(np.float16)}


def errors(found, inputs, causal):
    """The normalised mean and peak square errors."""
    expected = attention(**inputs, causal=causal)
    squares = (found - expected) ** 2 / np.mean(expected**2)
    return squares.mean(), squares.max()
