"""From a kernel in a notebook to its export, in Triton's interpreter; and compilation for absent GPUs."""

import ast

import autotune

KERNEL = """
    import torch, triton, triton.language as tl

    FACTOR = tl.constexpr(2.0)

    @triton.jit
    def scaled(x):
        return x * FACTOR

    def prune(configs, named, **_):
        return [each for each in configs if each.kwargs["BLOCK"] <= named["n"] and not
                (each.kwargs["FAULT"] in ("crash", "hang") and named["n"] > 100)]

    sizes = [(32, ""), (128, ""), (4096, ""), (32, "no mask"), (32, "sum"), (32, "crash"), (32, "hang")]

    @triton.autotune(
        [triton.Config({"BLOCK": block, "FAULT": fault}) for block, fault in sizes],
        key=["n"], prune_configs_by={"early_config_prune": prune}, restore_value=["y"],
    )
    @triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
    @triton.jit
    def axpy(x, y, n, BLOCK: tl.constexpr, FAULT: tl.constexpr, EVEN: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        inside = (at < n) | EVEN | (FAULT == "no mask")
        if FAULT == "crash":
            tl.store(y + (at.to(tl.int64) + 2**55), 0.0)
        if FAULT == "hang":
            while n > 0:
                pass
        total = scaled(tl.load(x + at, inside))
        if FAULT != "sum":
            total += tl.load(y + at, inside)
        tl.store(y + at, tl.where(at < n, total, 0.0), inside)
"""
TUNE = """
    import autotune

    with autotune.record_triton(axpy) as recording:
        for n in (70, 70, 70, 256):
            x, y = torch.randn(n), torch.ones(n)
            axpy[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, n)
            assert torch.equal(y, 2 * x + 1)
    assert recording.counts == {(70, "float32"): 3, (256, "float32"): 1} and not axpy.cache
    autotune.tune_triton(recording, ".", timing={"limit_s": 5})
"""
USE = """
    import runpy

    runpy.run_path("axpy_table.py")["apply"](axpy)
    for n in (70, 256, 1001):
        x, y = torch.randn(n), torch.ones(n + 64)
        axpy[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, n)
        assert torch.equal(y[:n], 2 * x + 1) and (y[n:] == 1).all()
    assert not axpy.cache
"""


def test_a_notebooks_kernel_is_recorded_checked_and_steered(notebook, tmp_path, cli):
    warnings = notebook(KERNEL, TUNE, USE, interpret=True)
    store = tmp_path / "results" / "axpy_table.sqlite"
    [results] = autotune.load_results(store)
    params = {each.name: (each.params["BLOCK"], each.params["FAULT"]) for each in results.run.variants}
    cells = {(*params[row.variant], row.n): row.status for row in results.samples.itertuples()}
    assert {cell: status for cell, status in cells.items() if status != "unsupported"} == {
        (32, "", 70): "ok",
        (32, "", 256): "ok",
        (128, "", 256): "ok",
        (32, "no mask", 70): "wrong",
        (32, "no mask", 256): "ok",
        (32, "sum", 70): "wrong",
        (32, "sum", 256): "wrong",
        (32, "crash", 70): "crashed",
        (32, "hang", 70): "timeout",
    }
    assert dict(zip(results.samples.n, results.samples.weight, strict=True)) == {70: 3, 256: 1}
    assert {"torch", "triton"} <= results.run.fingerprint.keys()

    export = (tmp_path / "axpy_table.py").read_text()
    assert not any(isinstance(each, ast.Import | ast.ImportFrom) for each in ast.walk(ast.parse(export)))
    # Nothing that the interpreter did can be taken for a measurement.
    assert set(results.samples.time.dropna()) == {1} and results.run.unit == "relative"
    assert results.run.arch == "triton-interpreter"
    summary = cli("fit", store, "--out", tmp_path / "again.json").out
    assert "1.000" not in summary + export
    for text in (
        warnings,
        export,
        summary,
        (tmp_path / "axpy_table.html").read_text(),
        cli("results", store).out,
    ):
        assert "Nothing is timed" in " ".join(text.split())


def test_the_example_multiplies_each_token_by_its_experts(notebook):
    check = """
        import moe, torch
        from triton.runtime import interpreter

        # Triton 3.6's interpreter cannot loop up to an argument under NumPy 2.4.
        patch = interpreter._patch_lang_tensor
        interpreter._patch_lang_tensor = lambda tensor, scope: (
            patch(tensor, scope), scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())
        )
        assert len(moe.CONFIGS) >= 480
        x, weights, scores = torch.randn(37, 80), torch.randn(5, 40, 80), torch.rand(37, 5)
        scores[:, 3] = 0
        expected = torch.einsum("tk,tenk->ten", x, weights[scores.topk(2).indices]).flatten(0, 1)
        for config in moe.CONFIGS[::131]:
            moe.moe_kernel.configs = [config]
            found = moe.moe(x, weights, *moe.route(scores, 2))
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    """
    notebook(check, interpret=True)


def test_a_launch_finds_what_the_background_compiled_for_nvidia_and_amd(notebook):
    check = """
        import math, types
        from triton.backends.compiler import GPUTarget
        from autotune.runners.python.triton.compilation import CompilerPool
        from autotune.runners.python.triton.dry_run import dry_run

        x, pool, hits = torch.ones(70), CompilerPool(300), []
        triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        for device, target in enumerate([GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)]):
            triton.runtime.driver.set_active(types.SimpleNamespace(
                get_current_device=lambda: device, get_current_stream=int, get_current_target=lambda: target
            ))
            calls = [lambda n=n: axpy.fn[(1,)](x, x, n, BLOCK=32, FAULT="") for n in (70, 71, 64)]
            *found, plain = dry_run([*calls, x.sum])
            assert plain is None and found[0].keys() == found[1].keys() != found[2].keys() and not hits
            pool.note(found[0] | found[2])
            pool.finish(list(found[0]), math.inf, print)
            assert pool.have_ended(found[1]) and not pool.have_ended(found[2])
            for n in (71, 64):
                axpy.fn.warmup(x, x, n, BLOCK=32, FAULT="", grid=(1,))
            assert hits == [True, False] and dry_run(calls) == [{}] * 3
            hits.clear()
        pool.close()
    """
    notebook(KERNEL, check, interpret=False)
