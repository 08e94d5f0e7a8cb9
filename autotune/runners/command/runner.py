"""The command runner: a sample is one run of a variant's command."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.expr import evaluate, fold
from autotune.results.model import POOLED_MODEL, Row, Status
from autotune.runners.builds import BUILD_ID_FILE, TIE, Duplicates, build_of
from autotune.runners.card import Card, address_of
from autotune.runners.command.hardware import Hardware, listed, probed
from autotune.runners.command.launcher import Finished, Launcher
from autotune.runners.command.optional_axes import with_flags
from autotune.runners.command.options import Recipe, options_of, recipe_of
from autotune.runners.command.placeholders import fill, names_in
from autotune.runners.command.readings import time_us
from autotune.runners.ggml.environment import steering_variables
from autotune.runners.protocol import CellError, Runner, Sample, Setup
from autotune.runners.worker import Worker
from autotune.space.catalogue import arch_facts
from autotune.space.model import Space, VariantSpec


class CommandRunner(Runner):
    def __init__(self, space: Space, device: str | None) -> None:
        self.space, self._options, self._folder = space, options_of(space), space.path.parent
        self._recipes: dict[str, Recipe] = {}
        self._worker, self._card = Worker(Launcher), Card("", "")
        # The folder counts too, since a program may load files that the hash does not cover.
        self._duplicates = Duplicates(
            lambda each: (
                self.source_hash(each, ()),
                self._fixed_values(each).get("build"),
                self._recipe(each).limit_s,
            )
        )
        try:
            for variant in space.variants:
                self._need_programs(variant)
            self._hardware = self._find_hardware(device)
            address = address_of(self._hardware.device)
            # Between two runs, no process of ours has the card open.
            self._card = Card(address, self._hardware.arch)
        except BaseException:
            self.close()
            raise
        self._facts = arch_facts(self._hardware.arch)
        fingerprint = {"device": self._hardware.card, "timing": "as the command reports it"}
        files = [Path(each) for each in dict.fromkeys(self._options.models.values())]
        if files:
            fingerprint["models"] = ", ".join(f"{each.name} ({each.stat().st_size} bytes)" for each in files)
        notes = ("The times are of whole models, and `type` is the type of most of a model's weights.",)
        fingerprint |= steering_variables(os.environ) | TIE
        self.setup = Setup(
            self._hardware.arch,
            fingerprint,
            notes=notes if files else (),
            pci_bus_id=address,
            usage=self._card.usage,
        )

    def validate(self, problems: Sequence[Row]) -> None:
        models = self._options.models
        for problem in map(self.space.problem, problems if models else ()):
            if problem["type"] not in models:
                raise AutotuneError(f"No model is mostly {problem['type']}. --model has {', '.join(models)}.")

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        recipe, fixed = self._recipe(variant), self._fixed_values(variant)
        words = [fill(word, fixed) for word in recipe.words if names_in(word) <= fixed.keys()]
        # Folders may hold anything, and long words are no paths at all.
        files = [path for word in words if os.path.isfile(path := self._folder / word)]  # noqa: PTH113
        files += [path for path in self._programs(variant).values() if path]
        root, watched = Path(str(fixed.get("build", self._folder))), (*self._options.watch, BUILD_ID_FILE)
        files += [path for glob in watched for path in sorted(root.glob(glob)) if path.is_file()]
        settings = [recipe.command, recipe.check, recipe.env, recipe.params, recipe.time.model_dump()]
        features = {name: each.text for name, each in self.space.features.items() if name in recipe.names}
        whole = hashlib.sha256(json.dumps([settings, features], sort_keys=True).encode())
        for path in dict.fromkeys(each.resolve() for each in files):
            if os.access(path, os.R_OK):
                with path.open("rb") as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:16]

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        """Run nothing yet, since each sample runs the variant's check."""
        self._duplicates.begin(variants)
        return super().prepare(problem, variants, deadline)

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        return self._duplicates.sample(variant, lambda original: Sample(self._time_us(original, deadline)))

    def close(self) -> None:
        self._worker.stop()
        self._card.release()

    def _time_us(self, variant: VariantSpec, deadline: float) -> float:
        recipe = self._recipe(variant)
        with tempfile.TemporaryDirectory(prefix="autotune-", ignore_cleanup_errors=True) as scratch:
            values = self._values(variant, scratch)
            command = with_flags(recipe.command, self._options.optional_axes, self.problem)
            finished = self._run(command, recipe, values, deadline)
            if finished.status:
                raise CellError(Status.CRASHED if finished.status < 0 else Status.FAILED, finished.cause)
            try:
                time = time_us(recipe.time, finished.out, finished.err, Path(scratch))
            except AutotuneError as error:
                raise CellError(Status.FAILED, f"{error}\n{finished.tail}".strip()) from error
            if recipe.check:
                Path(scratch, "stdout").write_text(finished.out, encoding="utf-8")
                if (checked := self._run(recipe.check, recipe, values, deadline)).status:
                    raise CellError(Status.WRONG, f"the check {checked.cause}")
        return time

    def _recipe(self, variant: VariantSpec) -> Recipe:
        if variant.name not in self._recipes:
            self._recipes[variant.name] = recipe_of(self.space, variant)
        return self._recipes[variant.name]

    def _fixed_values(self, variant: VariantSpec) -> dict[str, object]:
        """Return the placeholders that are the same for every problem and machine."""
        recipe = self._recipe(variant)
        build = {"build": build_of(self._options, variant)} if "build" in recipe.names else {}
        return {**build, **recipe.params}

    def _values(self, variant: VariantSpec, scratch: str) -> dict[str, object]:
        features = self.space.features
        return {
            "scratch": scratch,
            "device": self._hardware.device,
            "device_index": self._hardware.index,
            "model": self._options.models.get(str(self.problem.get(POOLED_MODEL, self.problem.get("type")))),
            **self._fixed_values(variant),
            **self.problem,
            **{
                name: evaluate(fold(features[name], features), {**self._facts, **self.problem})
                for name in features.keys() & self._recipe(variant).names
            },
        }

    def _programs(self, variant: VariantSpec) -> dict[str, Path | None]:
        """Return the paths of the command's and the check's programs, unless they depend on the problem."""
        recipe, fixed, programs = self._recipe(variant), self._fixed_values(variant), dict[str, Path | None]()
        for word in (*recipe.command[:1], *recipe.check[:1]):
            if names_in(word) <= fixed.keys() and "PATH" not in recipe.env:
                program = fill(word, fixed)
                found = shutil.which(self._folder / program if "/" in program else program)
                programs[program] = Path(found) if found else None
        return programs

    def _need_programs(self, variant: VariantSpec) -> None:
        for program, found in self._programs(variant).items():
            if found is None:
                hint = "Give each word of a command its own string: there is no shell."
                hint = hint if " " in Path(program).name else "Check its path, and that it is executable."
                raise AutotuneError(f"{variant.name}: there is no program {program!r}. {hint}")

    def _find_hardware(self, device: str | None) -> Hardware:
        if self._options.list_devices is None:
            return Hardware(arch, arch, device or "") if (arch := self._options.arch) else probed(device)
        found = {}
        for variant in self.space.variants:
            recipe, fixed = self._recipe(variant), self._fixed_values(variant)
            environment = {
                name: fill(each, fixed) for name, each in recipe.env.items() if names_in(each) <= fixed.keys()
            }
            words = [fill(word, {"build": "", **fixed}) for word in self._options.list_devices]
            try:
                finished = self._worker.call(
                    "run", words, os.environ | environment, self._folder, limit_s=recipe.limit_s
                )
                if finished.status:
                    raise CellError(Status.FAILED, finished.cause)
                found[variant.name] = listed(f"{finished.err}\n{finished.out}", device)
            except (CellError, AutotuneError) as error:
                raise AutotuneError(f"{' '.join(words)}: {error.args[-1]}") from error
        if len(set(found.values())) > 1:
            where = ", ".join(f"{name} on {each.card} ({each.device})" for name, each in found.items())
            raise AutotuneError(f"The builds would run on different devices: {where}. Pass --device.")
        first = next(iter(found.values()))
        return Hardware(self._options.arch or first.arch, first.card, first.device)

    def _run(
        self, words: Sequence[str], recipe: Recipe, values: Mapping[str, object], deadline: float
    ) -> Finished:
        environment = os.environ | {name: fill(each, values) for name, each in recipe.env.items()}
        if (build := values.get("build")) and Path(str(build), BUILD_ID_FILE).exists():
            # The programs of a kept build look for their libraries where they were built, which is gone.
            searched = (str(build), environment.get("LD_LIBRARY_PATH"))
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, searched))
        arguments = ([fill(word, values) for word in words], environment, self._folder)
        return self._worker.call("run", *arguments, limit_s=recipe.limit_s, deadline=deadline)
