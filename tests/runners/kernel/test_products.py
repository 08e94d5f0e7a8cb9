import numpy as np
import pytest

from autotune.errors import AutotuneError
from autotune.family import Gemm
from autotune.results.loading import load_results
from autotune.runtime import Dispatcher
from tests.runners.kernel import products


@pytest.fixture
def space(tmp_path):
    (tmp_path / "products.toml").write_text(products.SPACE)
    return tmp_path / "products.toml"


def assert_only_the_right_variant_passed(store):
    samples = load_results([store])[0].samples
    assert set(samples[["form", "variant", "status"]].itertuples(index=False)) == {
        (form, variant, "ok" if variant == "right" else "wrong")
        for form in products.FORMS
        for variant in ("right", "short", "other_beta")
    }


def test_each_form_of_product_is_checked_and_dispatched(cli, device, space, tmp_path):
    store, table = tmp_path / "r.sqlite", tmp_path / "t.json"
    assert cli("sweep", space, "--device", device, "--out", store).status == 0
    assert_only_the_right_variant_passed(store)

    assert cli("fit", store, "--out", table).status == 0
    a, b, c = (np.random.default_rng(0).random(shape) for shape in ((1, 8, 3001), (1, 7, 8), (1, 7, 3001)))
    expected = b @ a + c
    with Dispatcher(table, space, device=device) as product:
        with pytest.raises(AutotuneError, match="c is updated in place"):
            product(a, b, form="doubles")
        product(a, b, out=c, form="doubles")
    np.testing.assert_allclose(c, expected)


@pytest.mark.parametrize(("major", "hip_version"), [(10, 7_15_26333), (6, 6_04_43484)])
def test_each_form_of_product_reaches_hipblas(stand_in, hip_python, space, tmp_path, major, hip_version):
    arguments = "sweep", space, "--device", "hip:0", "--out", tmp_path / "r.sqlite"
    done = stand_in.autotune(*arguments, archs=["gfx90a"], hip_version=hip_version, path=hip_python(major))
    assert (done.status, done.misuses) == (0, []), done.err
    assert {"gather", "compare"} <= set(done.launches)
    assert_only_the_right_variant_passed(tmp_path / "r.sqlite")


def test_types_that_blas_lacks_are_refused():
    with pytest.raises(ValueError, match="cannot multiply int8 to float32"):
        Gemm("a", "b", "c", 4, 4, 4, "int8")
