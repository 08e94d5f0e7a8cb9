"""The parameter search with a fifth of the trials, beside the exhaustive search of the same parameters.

    python benchmarks/parameter_search.py [--device cuda:0] [--save TIMINGS.csv]
    python benchmarks/parameter_search.py --recorded TIMINGS.csv --seeds 50

A trial is one configuration, and the starting configuration counts as one. A region is the problems that
share their last axis. In each, the exhaustive search's choice and the best of the search's winners are
timed again, side by side, and those times are compared.
The peers are Optuna's TPE and a random search, with as many trials. They read the
exhaustive timings, and a proposal that breaks `requires` costs them nothing.
With --recorded nothing is timed: choosing and scoring read the same recorded samples.
"""

import argparse
import math
import random
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from autotune.measure.definition import SpaceDefinition
from autotune.measure.executor import LocalExecutor
from autotune.results.frames import to_cells, to_results
from autotune.results.loading import load_results
from autotune.results.store import Store
from autotune.runners import open_runner
from autotune.runners.protocol import Setup
from autotune.runners.replay import ReplayRunner
from autotune.search.parameters.trials import run_trials
from autotune.search.parameters.winners import choices, configurations_of
from autotune.search.state import Limits
from autotune.search.strategies import measure_all
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.workload import declared_workload
from autotune.sweep.campaign import Campaign

SHARE = 0.2
RETIMINGS = 5
# The exhaustive search's choice is the best of this many after re-timing, so that noise does not handicap it.
SHORTLIST = 3


@contextmanager
def fresh_campaign(space, runner, workload):
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "r.sqlite"), create=True) as store:
        executor = LocalExecutor(runner)
        yield Campaign(space, executor, store, workload, Limits(), SpaceDefinition(space, executor, workload))


def mean_log_time(campaign, region, name):
    return statistics.fmean(campaign.log_times.get(problem, {}).get(name, math.inf) for problem in region)


def searched(space, runner, workload, trials, seed):
    """Return the starting configuration and the search's winners, and the number of cells that it timed."""
    with fresh_campaign(space, runner, workload) as campaign:
        timed, prepare = set(), runner.prepare

        def counting(problem, variants, deadline):
            timed.update((problem, each.name) for each in variants)
            return prepare(problem, variants, deadline)

        with mock.patch.object(runner, "prepare", counting):
            run_trials(campaign, trials - len(campaign.declared), seed=seed)
        return [each.name for each in campaign.variants], len(timed)


def tried_by_tpe(exhaustive, template, regions, trials, seed):
    """Return the configurations that Optuna tries. Each region's study learns from every trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    values = choices(template)
    space = {name: optuna.distributions.IntDistribution(0, len(each) - 1) for name, each in values.items()}
    left = {tuple(values[name].index(e.params[name]) for name in space): e.name for e in exhaustive.variants}
    samplers = [optuna.samplers.TPESampler(seed=seed * 9 + at) for at in range(len(regions))]
    studies, tried = [optuna.create_study(sampler=each) for each in samplers], []
    while len(tried) < trials:
        asker = studies[len(tried) % len(studies)]
        trial = asker.ask(space)
        asker.tell(trial, state=optuna.trial.TrialState.FAIL)
        # TPE cannot be told which points are allowed or tried, so take the nearest that is left.
        point = min(left, key=partial(math.dist, [trial.params[name] for name in space]))
        tried.append(left.pop(point))
        for study, region in zip(studies, regions, strict=True):
            value, params = mean_log_time(exhaustive, region, tried[-1]), dict(zip(space, point, strict=True))
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
    return tried


def open_timings(space, arguments):
    if not arguments.recorded:
        return open_runner(space, arguments.device)
    [results] = load_results(arguments.recorded)
    return ReplayRunner(Setup(results.run.arch, {"device": "recorded timings"}), to_cells(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--space", default=Path(__file__).with_suffix(".toml"), help="one template with `search`"
    )
    parser.add_argument("--device")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=75, help="start no further seed after this long")
    parser.add_argument("--save", type=Path, help="write the exhaustive timings to this CSV")
    parser.add_argument("--recorded", type=Path, help="replay such a CSV instead of using a device")
    arguments, start = parser.parse_args(), time.monotonic()

    space = load_space(arguments.space)
    with closing(open_timings(space, arguments)) as runner:
        workload = declared_workload(space, arch_facts(runner.setup.arch))
        definition = SpaceDefinition(space, runner, list(workload))
        made = filter(definition.suits_arch, configurations_of(space, space.templates[0]))
        variants = {each.name: each for each in made}
        whole = replace(space, variants=tuple(variants.values()))
        regions = [[row for row in workload if row[-1] == n] for n in sorted({row[-1] for row in workload})]
        trials = math.floor(SHARE * len(variants))

        with fresh_campaign(whole, runner, workload) as exhaustive:
            measure_all(exhaustive)
        cells = exhaustive.all_cells()
        print(
            f"{runner.setup.fingerprint['device']}: {len(variants)} configurations, "
            f"{len(workload)} problems, {sum(not cell.times for cell in cells)} failed cells, "
            f"{time.monotonic() - start:.0f} s"
        )
        if arguments.save:
            samples = to_results(exhaustive.run, cells).samples.assign(arch=runner.setup.arch)
            samples = samples[["arch", *space.axis_names, "variant", "time", "status"]]
            samples.round(3).rename(columns={"time": "time_us"}).to_csv(arguments.save, index=False)

        picks = {"ours": [], "tpe": [], "random": []}
        counts = []
        for seed in range(arguments.seeds):
            if seed and time.monotonic() - start > arguments.seconds:
                break
            winners, count = searched(space, runner, workload, trials, seed)
            counts.append(count)
            drawn = {
                "ours": winners,
                "tpe": tried_by_tpe(exhaustive, space.templates[0], regions, trials, seed),
                "random": random.Random(seed).sample(list(variants), trials),
            }
            for peer, names in drawn.items():
                picks[peer].append([min(names, key=partial(mean_log_time, exhaustive, e)) for e in regions])

        ratios = {method: [] for method in picks}
        print(f"\nTime over the exhaustive search's, from {trials} trials, for {len(picks['ours'])} seeds")
        for index, region in enumerate(regions):
            shortlist = sorted(variants, key=lambda name: mean_log_time(exhaustive, region, name))[:SHORTLIST]
            names = {*shortlist, *(each[index] for seeds in picks.values() for each in seeds)}
            few = replace(space, variants=tuple(variants[name] for name in sorted(names)))
            with fresh_campaign(few, runner, dict.fromkeys(region, 1.0)) as again:
                for probe in region * RETIMINGS:
                    again.measure([(probe, again.admissible(probe))])
            best = min(shortlist, key=lambda name: mean_log_time(again, region, name))
            least = mean_log_time(again, region, best)
            print(f"{space.axis_names[-1]} {region[0][-1]}: {best}, {math.exp(least):.1f} us")
            for method, seeds in picks.items():
                found = [math.exp(mean_log_time(again, region, each[index]) - least) for each in seeds]
                ratios[method] += found
                print(f"  {method:7} mean {statistics.geometric_mean(found):.4f}, worst {max(found):.4f}")
    for method, found in ratios.items():
        print(
            f"{method}: geometric mean {statistics.geometric_mean(found):.4f}, worst {max(found):.4f}, "
            f"{sum(each <= 1.02 for each in found)} of {len(found)} within 2%"
        )
    print(f"ours timed {statistics.fmean(counts):.0f} cells, and the peers read {trials * len(workload)}")
    print(f"{time.monotonic() - start:.0f} s in all")


if __name__ == "__main__":
    main()
