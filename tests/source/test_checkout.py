"""Checkouts as users keep them: with old builds, links and other repositories in and round them."""

import os
import shutil
import subprocess

import pytest

from autotune.errors import AutotuneError
from autotune.source.builds import Builder
from autotune.source.checkout import IGNORE_ALL, Checkout
from autotune.source.patch import unified_diff
from autotune.source.schema import SourceSection


def opened(project):
    return Checkout(project.checkout, project.out)


def builder(project, command, *products):
    section = SourceSection(products=list(products))
    return Builder(opened(project), command, section, project.out, progress=False)


def test_objects_that_came_with_the_checkout_are_neither_reused_nor_kept(project):
    (project.checkout / "Makefile").write_text("made.h: config.h\n\tcp config.h made.h\n")
    (project.checkout / "old").mkdir()
    for name in ("made.h", "old/made.h"):
        (project.checkout / name).write_text("stale")
    kept = builder(project, "make", "**/made.h").require("an edit", {"config.h": "edited"})
    assert (kept / "made.h").read_text() == "edited"


def test_a_build_that_misses_the_edit_is_pointed_out(project, caplog):
    (project.checkout / "Makefile").write_text("made.h: dot.h\n\tcat dot.h config.h > made.h\n")
    builds = builder(project, "make", "made.h")
    builds.require("the unchanged source", {})
    builds.require("the first", {"config.h": "edited"})
    builds.require("the second", {"dot.h": "edited"})
    assert "the first is the same as the unchanged one" in caplog.text
    assert "the second is the same" not in caplog.text


def test_the_copy_of_a_read_only_file_can_be_written(project):
    (project.checkout / "dot.h").chmod(0o555)
    kept = builder(project, "true", "dot.h").require("the unchanged source", {})
    assert (kept / "dot.h").stat().st_mode & 0o777 == 0o755


def test_a_linked_file_is_patched_at_its_target(project, tmp_path):
    (project.checkout / "tiles.h").symlink_to("config.h")
    checkout = opened(project)
    (tmp_path / "patch").write_bytes(unified_diff(checkout, {checkout.find("tiles.h"): "edited\n"}))
    project.git("apply", tmp_path / "patch")
    assert (project.checkout / "config.h").read_text() == "edited\n"


def test_a_file_outside_the_checkout_is_never_edited_but_its_changes_count(project, tmp_path):
    (tmp_path / "shared.h").write_text("one")
    (project.checkout / "shared.h").symlink_to(tmp_path / "shared.h")
    checkout = opened(project)
    with pytest.raises(AutotuneError, match="no patch can change it"):
        checkout.find("shared.h")
    (tmp_path / "shared.h").write_text("two")
    assert opened(project).digests != checkout.digests


def test_an_edit_during_the_run_stops_it(project):
    checkout = opened(project)
    project.edit(project.checkout / "config.h", "true", "false")
    with pytest.raises(AutotuneError, match=r"config\.h: it changed while"):
        checkout.text("config.h")


def test_a_repository_that_only_surrounds_the_source_gives_no_revision(project):
    inner = project.checkout / "download"
    inner.mkdir()
    shutil.copy(project.checkout / "dot.c", inner)
    assert opened(project).revision and not Checkout(inner, project.out).revision


@pytest.mark.parametrize("in_git", [True, False])
def test_the_builds_of_another_run_are_not_source(project, in_git):
    before, builds = opened(project).digests, project.checkout / "earlier" / "builds"
    builds.mkdir(parents=True)
    (builds / ".gitignore").write_text(IGNORE_ALL)
    os.link(project.checkout / "config.h", builds / "config.h")
    if not in_git:
        subprocess.run(["rm", "-rf", project.checkout / ".git"], check=True)
    assert opened(project).digests == before
