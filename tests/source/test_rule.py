"""The whole route from a checkout to a patch, for a rule. The program prints a count in place of a time."""

import subprocess

import pytest

from tests.source.conftest import Project

PROGRAM = r"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int use_tiles(const char *type, int k, int n) {
    return n > 16;
}

int main(int argc, char **argv) {
    int k = atoi(argv[2]), n = atoi(argv[3]), tiles = use_tiles(argv[1], k, n);
    if (tiles && k == BROKEN_K && n < 16) abort();
    printf("took %d us\n", k * (tiles ? (strcmp(argv[1], "a") ? 24 : 6) + n : 3 * n));
}
"""
SPACE = r"""
group_by = ["k"]
incumbent = '"tiles" if n > 16 else "rows"'
variants = [
    { name = "rows", params = { env = { FORCE = "0" } } },
    { name = "tiles", params = { env = { FORCE = "1" } } },
]
axes.type = { kind = "category", values = ["a", "b"] }
axes.k = { kind = "int", values = [10, 20, 40] }
axes.n = { kind = "int", between = true, values = [1, 2, 4, 8, 16, 32] }
holdout = [{ values.k = [30] }]

[runner]
kind = "command"
arch = "gfx908"
command = ["{build}/bench", "{type}", "{k}", "{n}"]
time = { pattern = 'took (\S+) us', unit = "us" }

[source]
products = ["bench"]

[[source.force]]
file = "bench.c"
pattern = '^static int use_tiles.*\{$'
after = '    if (getenv("FORCE")) return atoi(getenv("FORCE"));'

[[source.rule]]
file = "rule.h"
create = "{{ export('c') }}"

[[source.rule]]
file = "bench.c"
pattern = '^static int use_tiles.*\{$'
before = '#include "rule.h"'

[[source.rule]]
file = "bench.c"
pattern = 'n > 16'
replace = "pick_select(PICK_ARCH_GFX908, *type == 'a' ? PICK_TYPE_A : PICK_TYPE_B, k, n, NULL) == PICK_TILES"
"""


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "checkout", tmp_path / "pick.toml", tmp_path / "out")
    made.checkout.mkdir()
    (made.checkout / "bench.c").write_text(PROGRAM)
    made.space.write_text(SPACE)
    made.git("init", "-q")
    return made


def build(broken_k=0):
    return f"cc -DBROKEN_K={broken_k} bench.c -o bench"


def test_the_patch_holds_the_rule_and_not_what_forced_the_paths(project, cli):
    done = cli(*project.arguments(build=build()))
    assert done.status == 0, done.err
    assert "FORCE" not in (project.out / "change.patch").read_text()
    # Tiles win from n = 4 for type a, and from 16 for b. Four of the twelve problems change.
    mean = (12 / 10 * 24 / 14 * 48 / 22 * 48 / 40) ** (1 / 12)
    assert f"**{mean:.3f}x**" in (project.out / "pull-request.md").read_text()
    assert "3 builds" in done.out

    project.git("apply", project.out / "change.patch")
    subprocess.run(build(), shell=True, cwd=project.checkout, check=True)
    program = project.checkout / "bench"
    took = [subprocess.check_output([program, each, "10", "8"], text=True) for each in "ab"]
    assert took == ["took 140 us\n", "took 240 us\n"]


def test_a_rule_that_changes_nothing_gives_an_empty_patch(project, cli):
    done = cli(*project.arguments("--set=n=1,2,32", "--set=type=b", build=build()))
    assert (project.out / "change.patch").read_text() == ""
    assert "the patch is empty" in done.out and "2 builds" in done.out


def test_a_patch_that_fails_on_an_unswept_shape_is_not_offered(project, cli):
    done = cli(*project.arguments(build=build(broken_k=30)))
    assert done.status == 2
    assert "fails on 2 problems" in done.err and "k=30" in done.err
    assert not (project.out / "change.patch").exists()
    assert "rule.h" in (project.out / "builds" / "rejected.patch").read_text()
    (project.out / "change.patch").touch()
    assert "is an earlier run's" in cli(*project.arguments(build=build(broken_k=30))).err
