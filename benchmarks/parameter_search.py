"""The parameter search with a fifth of the trials, beside the exhaustive search of the same parameters.

    python benchmarks/parameter_search.py [--device cuda:0] [--save TIMINGS.csv]
    python benchmarks/parameter_search.py --recorded TIMINGS.csv --seeds 50

A trial is one configuration, whatever the number of regions, and the starting configuration counts as one.
In each region, the exhaustive search's choice and the search's are timed again, side by side, and those
times are compared. The peers are Optuna's TPE and a random search, with as many trials. They read the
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

from autotune.measure.definition import SpaceDefinition
from autotune.measure.executor import LocalExecutor
from autotune.results.frames import to_cells, to_results
from autotune.results.loading import load_results
from autotune.results.store import Store
from autotune.runners import open_runner
from autotune.runners.protocol import Setup
from autotune.runners.replay import ReplayRunner
from autotune.search.parameters.configurations import Configurations
from autotune.search.parameters.search import search_parameters
from autotune.search.parameters.winners import WINNER, digest, template_key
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
    return statistics.fmean(campaign.log_times.get(probe, {}).get(name, math.inf) for probe in region.probes)


def searched(space, runner, workload, configurations, trials, seed):
    """The search's choice in each region: its winner, or else the starting configuration."""
    with fresh_campaign(space, runner, workload) as campaign:
        search_parameters(campaign, trials - len(configurations.declared), seed)
        memos = campaign.store.memos(campaign.run_id)
    template = template_key(configurations.template)
    chosen = [memos[WINNER + digest([template, each.probes])]["chosen"] for each in configurations.regions]
    points = [configurations.point(each) if each else configurations.declared[0] for each in chosen]
    return [configurations.variant(point).name for point in points]


def tried_by_tpe(exhaustive, configurations, trials, seed):
    """Return the configurations that Optuna tries. Each region's study learns from every trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {
        name: optuna.distributions.IntDistribution(0, len(e) - 1) for name, e in configurations.values.items()
    }
    samplers = [optuna.samplers.TPESampler(seed=seed * 9 + at) for at in range(len(configurations.regions))]
    studies, tried = [optuna.create_study(sampler=each) for each in samplers], {}
    while len(tried) < trials:
        turn = len(tried) % len(studies)
        asker, left = studies[turn], [e for e in configurations.allowed[turn] if e not in tried]
        trial = asker.ask(space)
        asker.tell(trial, state=optuna.trial.TrialState.FAIL)
        # TPE cannot be told which points are allowed or tried, so take the nearest that is left.
        point = min(left, key=partial(math.dist, [trial.params[name] for name in space]))
        tried[point] = configurations.variant(point).name
        for study, region in zip(studies, configurations.regions, strict=True):
            value, params = (
                mean_log_time(exhaustive, region, tried[point]),
                dict(zip(space, point, strict=True)),
            )
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
    return list(tried.values())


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
        configurations = Configurations(space, space.templates[0], definition, workload)
        regions = configurations.regions
        points = sorted({point for allowed in configurations.allowed for point in allowed})
        variants = {each.name: each for each in map(configurations.variant, points)}
        whole = replace(space, variants=tuple(variants.values()))
        probes = {probe: 1.0 for region in regions for probe in region.probes}
        trials = math.floor(SHARE * len(points))

        with fresh_campaign(whole, runner, probes) as exhaustive:
            measure_all(exhaustive)
        cells = exhaustive.all_cells()
        print(
            f"{runner.setup.fingerprint['device']}: {len(points)} configurations on {len(probes)} problems, "
            f"{sum(not cell.times for cell in cells)} failed cells, {time.monotonic() - start:.0f} s"
        )
        if arguments.save:
            samples = to_results(exhaustive.run, cells).samples.assign(arch=runner.setup.arch)
            samples = samples[["arch", *space.axis_names, "variant", "time", "status"]]
            samples.round(3).rename(columns={"time": "time_us"}).to_csv(arguments.save, index=False)

        choices = {"ours": [], "tpe": [], "random": []}
        for seed in range(arguments.seeds):
            if seed and time.monotonic() - start > arguments.seconds:
                break
            choices["ours"].append(searched(space, runner, workload, configurations, trials, seed))
            drawn = {
                "tpe": tried_by_tpe(exhaustive, configurations, trials, seed),
                "random": random.Random(seed).sample(list(variants), trials),
            }
            for peer, names in drawn.items():
                choices[peer].append([min(names, key=partial(mean_log_time, exhaustive, e)) for e in regions])

        ratios = {method: [] for method in choices}
        print(f"\nTime over the exhaustive search's, from {trials} trials, for {len(choices['ours'])} seeds")
        for index, region in enumerate(regions):
            shortlist = sorted(variants, key=lambda name: mean_log_time(exhaustive, region, name))[:SHORTLIST]
            names = {*shortlist, *(each[index] for seeds in choices.values() for each in seeds)}
            few = replace(space, variants=tuple(variants[name] for name in sorted(names)))
            with fresh_campaign(few, runner, dict.fromkeys(region.probes, 1.0)) as again:
                for probe in region.probes * RETIMINGS:
                    again.measure([(probe, again.admissible(probe))])
            best = min(shortlist, key=lambda name: mean_log_time(again, region, name))
            least = mean_log_time(again, region, best)
            print(f"{region.label}: {best}, {math.exp(least):.1f} us")
            for method, seeds in choices.items():
                found = [math.exp(mean_log_time(again, region, each[index]) - least) for each in seeds]
                ratios[method] += found
                print(f"  {method:7} mean {statistics.geometric_mean(found):.4f}, worst {max(found):.4f}")
    for method, found in ratios.items():
        print(
            f"{method}: geometric mean {statistics.geometric_mean(found):.4f}, worst {max(found):.4f}, "
            f"{sum(each <= 1.02 for each in found)} of {len(found)} within 2%"
        )
    print(f"{time.monotonic() - start:.0f} s in all")


if __name__ == "__main__":
    main()
