import csv

import pytest

from autotune import FitOptions, fit, load_results

# `small` takes n + 1 and `large` takes 10 or, for f16, 40: so `small` wins up to n = 8, or up to 32.
SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


@pytest.fixture(scope="session")
def measure(tmp_path_factory):
    """Gives results with those times, under any names."""

    def results(small="small", large="large", types=("f16", "q4"), more=()):
        rows = [("arch", "type", "n", "variant", "time_us", "status"), *more]
        for type_, flat in zip(types, (40, 10), strict=True):
            rows += [("sm_90", type_, n, small, n + 1, "ok") for n in SIZES]
            rows += [("sm_90", type_, n, large, flat, "ok") for n in SIZES]
        path = tmp_path_factory.mktemp("results") / "timings.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return load_results(path)[0]

    return results


@pytest.fixture(scope="session")
def results(measure):
    return measure()


@pytest.fixture(scope="session")
def fitted(results):
    return fit(results, FitOptions(incumbent="large"))
