"""Tables that were pasted into a llama.cpp pull request, against the rule that it went on to merge."""

import re
from pathlib import Path

import pytest

from tests.expr.generation import needs_compilers, run_program

REPORTS = Path(__file__).parents[2] / "results" / "amd-reports"
COMPARISON, FORCED = REPORTS / "gfx908-compare.tsv", REPORTS / "gfx908-forced-mfma.md"
TYPES = ("Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "Q8_0")


def upstream_uses_mfma(type, n):
    return n <= 128 or type in ("Q4_0", "Q5_0") or (n <= 256 and type in ("Q4_K", "Q5_K"))


def rates(path, column):
    """A column of a pasted table by type and batch, read without the importer."""
    rows = [re.split(r"[\t|]", line.strip("|")) for line in path.read_text(encoding="utf-8").splitlines()]
    batch = 1 if path == COMPARISON else 2
    return {
        (found[0], int(row[batch])): float(row[column].split()[0])
        for row in rows
        if (found := re.search("|".join(TYPES), row[0]))
    }


@needs_compilers
@pytest.mark.parametrize("label", [None, "forced", "mfma"])
def test_the_pasted_tables_give_upstreams_rule_wherever_the_difference_is_clear(cli, tmp_path, label):
    store, table = tmp_path / "r.sqlite", tmp_path / "t.json"
    files = [COMPARISON, *([f"{label}={FORCED}"] if label else [])]
    returns = [f"--returns={name}=true" for name in {"mfma", label or "mfma"}]
    assert cli("import", *files, "--arch", "gfx908", "--out", store).status == 0
    assert cli("fit", store, "--incumbent", '"master"', "--min-gain", "10%", "--out", table).status == 0
    code = cli("export", table, "--format", "ggml", *returns).out

    lines = run_program(
        f"""
        #include <cstdint>
        #include <cstdio>
        #define GGML_CUDA_CC_OFFSET_AMD 0x1000000
        enum ggml_type {{ {", ".join(f"GGML_TYPE_{each}" for each in TYPES)} }};
        {code}
        int main() {{
            for (int type = 0; type < {len(TYPES)}; type++)
                for (int n = 1; n <= 4096; n++)
                    if (ggml_tuned_llama_bench(0x1000908, ggml_type(type), n, false))
                        printf("%d %d\\n", type, n);
        }}""",
        "c++",
    )

    uses_mfma = {(TYPES[int(type)], int(n)) for type, n in map(str.split, lines)}
    master, builds = rates(COMPARISON, 3), [rates(COMPARISON, 4), *([rates(FORCED, 3)] if label else [])]
    speedups = {key: [each[key] / rate for each in builds if key in each] for key, rate in master.items()}
    clear = [key for key, found in speedups.items() if min(found) > 1.1 or min(found) < 1 / 1.1]
    assert len(clear) >= 24
    assert {key: key in uses_mfma for key in clear} == {key: upstream_uses_mfma(*key) for key in clear}
    assert not [n for type, n in uses_mfma if type == "Q8_0" and n > 128]
    assert "main tensor type" in code
