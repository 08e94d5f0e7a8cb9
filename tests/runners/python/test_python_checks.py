import pytest

from autotune import AutotuneError

NUMPY = """
    import numpy as np

    kept = []

    def arguments(n):
        return np.random.rand(n, 8)[::-1].T, np.arange(n)

    def reference(x, shift):
        return x * 2 + shift

    def right(x, shift):
        return np.add(x + x, shift, out=np.empty(x.shape))

    def imprecise(x, shift):
        return reference(x, shift).astype(np.float32)

    def skips_a_row(x, shift):
        out = np.empty(x.shape)
        out[1:] = reference(x, shift)[1:]
        return out

    def overruns(x, shift):
        out = right(x, shift)
        np.lib.stride_tricks.as_strided(out, (out.size + 1,), (8,))[-1] = 0
        return out

    def uses_its_input(x, shift):
        x *= 2
        return x + shift

    def remembers(x, shift):
        kept.append(reference(x, shift))
        return kept[0]

    def tires(x, shift):
        kept.append(None)
        return reference(x, shift) * (len(kept) <= 2)

    def transposed(x, shift):
        return reference(x, shift).T

    def returns_nothing(x, shift):
        pass

    def declines(x, shift):
        raise NotImplementedError("n is too small")

    def raises(x, shift):
        x[:] = 0
        return {}["tile"]
"""


@pytest.mark.parametrize(
    ("variant", "fault"),
    [
        ("right", ""),
        ("imprecise", "wrong: the result has a normalised mean square error of"),
        ("skips_a_row", "wrong: the result has values that were not written"),
        ("overruns", "wrong: it wrote past the end of an array that it allocated"),
        ("uses_its_input", "wrong: it changed its input x"),
        ("remembers", "wrong: on its second launch, with new input values"),
        ("tires", "wrong: while it was timed"),
        ("transposed", "wrong: the result has the shape (40, 8), not (8, 40)"),
        ("returns_nothing", "wrong: it returned 0 arrays, and the reference 1"),
        ("declines", "unsupported: NotImplementedError: n is too small"),
        ("raises", "failed: KeyError: 'tile'"),
    ],
)
def test_each_kind_of_fault_is_named(verdict, variant, fault):
    found = verdict(NUMPY, variant)
    assert found.startswith(fault) and bool(found) == bool(fault), found


def test_a_given_tolerance_replaces_that_of_the_type(verdict):
    assert verdict(NUMPY, "imprecise", tolerance=1e-12) == ""


def test_arguments_that_never_vary_are_still_given_other_values(verdict):
    fixed = NUMPY.replace("np.random.rand(n, 8)", "np.linspace(-1, 1, 8 * n).reshape(n, 8)")
    assert verdict(fixed, "right") == ""
    assert "with new input values" in verdict(fixed, "remembers")


IN_PLACE = """
    import numpy as np

    def arguments(n):
        x, total = np.random.randint(9, size=(2, n))
        return {"x": x, "total": total, "out": np.empty(n, int), "work": np.zeros(n)}

    def reference(x, total, out, work):
        total += x
        out[:] = np.sort(x)

    def uses_work(x, total, out, work):
        work[:] = x
        reference(x, total, out, work)

    def assigns(x, total, out, work):
        total[:], out[:] = x, np.sort(x)

    def off_by_one(x, total, out, work):
        reference(x, total, out, work)
        out[3] += 1
"""


def test_the_arguments_that_the_reference_changes_are_the_outputs(verdict):
    assert verdict(IN_PLACE, "reference") == ""
    assert verdict(IN_PLACE, "assigns").startswith("wrong: total has")
    assert verdict(IN_PLACE, "off_by_one").startswith("wrong: out has")
    assert verdict(IN_PLACE, "uses_work") == "wrong: it changed its input work"
    assert verdict(IN_PLACE, "uses_work", scratch=["work"]) == ""


TORCH = """
    import torch

    def arguments(dtype, result, device):
        x, w = torch.randn(2, 64, 33, device=device).to(getattr(torch, dtype))
        return x[:, 1:], w[:, 1:].T, torch.empty(64, 64, dtype=getattr(torch, result))

    def reference(x, w, out):
        return (x.double() @ w.double()).to(out.dtype)

    def right(x, w, out):
        assert x.stride() == (33, 1) and w.stride() == (1, 33) and x.data_ptr() % 16 == x.element_size()
        out.copy_(x.float() @ w.float())

    def drops_a_term(x, w, out):
        out.copy_(x[:, 1:].float() @ w[1:].float())

    def skips_a_row(x, w, out):
        own = torch.empty_like(out)
        own[1:] = reference(x, w, out)[1:]
        return own

    def overruns(x, w, out):
        right(x, w, out)
        out.as_strided((64 * 64 + 1,), (1,))[-1] = 0
"""


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("bfloat16", "bfloat16"), ("float8_e5m2", "float16"), ("float8_e4m3fnuz", "float8_e4m3fn")],
)
def test_tensors_of_narrow_types_keep_their_layout_and_are_checked(verdict, torch, dtype, result):
    problem = {"dtype": dtype, "result": result}
    assert verdict(TORCH, "right", problem) == ""
    assert "mean square error" in verdict(TORCH, "drops_a_term", problem)
    assert "not written" in verdict(TORCH, "skips_a_row", problem)
    assert verdict(TORCH, "overruns", problem) == "wrong: it wrote past the end of out"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import numpy as np", "import nompy", r"functions.py:2: it cannot be imported: ModuleNotFoundError"),
        ("def arguments(n)", "def argments(n)", r"no function 'arguments'.*Did you mean 'argments'"),
        ("def arguments(n)", "def arguments(m)", r"arguments\(\) failed at n=40: TypeError"),
        ("def reference(", "def expected(", r"no function 'reference'. Write one, or set `trusted"),
        (
            "return x * 2 + shift",
            "return x @ x",
            r"functions.py:10: the reference failed at n=40: ValueError",
        ),
        ("return x * 2 + shift", "return x * np.nan", r"nothing to check variants against"),
        ("return x * 2 + shift", "x * 2", r"nothing to check variants against"),
    ],
)
def test_a_mistake_in_the_module_is_named_with_its_place(verdict, old, new, message):
    with pytest.raises(AutotuneError, match=message):
        verdict(NUMPY.replace(old, new), "right")
