"""How often the gate cries wolf, and how often it stays silent, over simulated nights.

./run python benchmarks/nightly_simulation.py [--nights 200] [--seed 0] [--scenario NAME]

All times are synthetic. Each night is judged twice against the nights before it: as it is, and
slower by 5 % of the total, which is put on one op, drawn at random, or spread over all. One night
in fifty keeps that slowdown in the history, as a real one would until it is reverted. The nights
are shared among jobs of 50, each with its own program and 20 nights of history at its start.
"""

import argparse
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from tpuperf_gap.compare.nightly.policy import Budgets
from tpuperf_gap.compare.nightly.runs import Details, OpCost, Run
from tpuperf_gap.compare.nightly.track import Track
from tpuperf_gap.results.nightly import RunInfo


@dataclass(frozen=True)
class World:
    """Each noise is a standard deviation, of Student's t with 3 degrees of freedom."""

    machine: float = 0.02
    """All ops alike, for a whole night."""
    op: float = 0.02
    """Each op, for a whole night."""
    sample: float = 0.02
    """Each execution, all ops alike; and as much again for each op in it."""
    stalls: float = 0.02
    """The share of executions that take 1.2 to 3 times as long."""
    slow_nights: float = 0
    """The share of nights on which everything takes 1.1 to 1.3 times as long."""
    ops: int = 50
    samples: int = 20
    has_ops: bool = True
    named_baseline: bool = False
    is_spread: bool = False
    """The slowdown is in all ops alike."""


SCENARIOS = {
    "all-noise": World(),
    "spread": World(is_spread=True),
    "no-ops-all-noise": World(has_ops=False),
    "slow-nights": World(slow_nights=0.05),
    "samples-only": World(machine=0, op=0),
    "spread-samples-only": World(machine=0, op=0, is_spread=True),
    "one-baseline": World(machine=0, op=0, named_baseline=True),
    "no-ops": World(machine=0, op=0, has_ops=False),
}
UNFIXED = {"unfixed": World(has_ops=False), "unfixed-spread": World(is_spread=True)}
NIGHTS_OF_A_JOB, FIRST_NIGHTS = 50, 20


class Nights:
    def __init__(self, world, seed):
        self.world, self.random = world, np.random.default_rng(seed)
        self.times_ns = self.random.lognormal(np.log(20_000), 1.5, world.ops)
        self.count = 0

    def noise(self, deviation, *shape):
        return np.exp(deviation * self.random.standard_t(3, shape) / np.sqrt(3))

    def draw(self):
        """Executions by ops: what tonight multiplies each true time by."""
        w = self.world
        stalled = self.random.random((w.samples, 1)) < w.stalls
        return (
            self.noise(w.machine)
            * (self.random.uniform(1.1, 1.3) if self.random.random() < w.slow_nights else 1)
            * self.noise(w.op, w.ops)
            * self.noise(w.sample, w.samples, 1)
            * self.noise(w.sample, w.samples, w.ops)
            * np.where(stalled, self.random.uniform(1.2, 3, (w.samples, 1)), 1)
        )

    def run(self, times_ns):
        """The ops are numbered anew each night. Four layers have each structure."""
        self.count += 1
        low, middle, high = np.quantile(times_ns, [0.25, 0.5, 0.75], axis=0)
        numbers = self.random.permutation(self.world.ops)
        ops = [
            OpCost(
                f"fusion.{numbers[at]}",
                structure=f"structure{at // 4}",
                shape="f32[]",
                position=at,
                measured_time_ns=middle[at],
                spread_ns=high[at] - low[at],
            )
            for at in range(self.world.ops * self.world.has_ops)
        ]
        totals_ns = times_ns.sum(axis=1)
        info = RunInfo(
            run_id=f"night{self.count}",
            name="model",
            run_at=(datetime(2026, 1, 1) + timedelta(days=self.count)).isoformat() + "Z",
            timing_source="device",
            time_ns=np.median(totals_ns),
        )
        return Run(info, lambda: Details(ops), place=self.count, samples_ns=list(totals_ns))

    def clean(self):
        return self.run(self.times_ns * self.draw())

    def slow(self, culprit):
        slowed_ns = self.times_ns * (1.05 if self.world.is_spread else 1)
        slowed_ns[culprit] += 0 if self.world.is_spread else 0.05 * slowed_ns.sum()
        return self.run(slowed_ns * self.draw())


def begun(world, seed, nights=FIRST_NIGHTS):
    source = Nights(world, seed)
    return source, Track((source.clean() for _ in range(nights)), Budgets().of())


def simulate(world, nights, seed):
    """Counts of nights."""
    kinds = ("false alarms", "against a lucky first night", "too noisy", "caught", "right op")
    counts = dict.fromkeys(kinds, 0)
    for night in range(nights):
        if night % NIGHTS_OF_A_JOB == 0:
            source, track = begun(world, (seed, night), FIRST_NIGHTS * (not world.named_baseline))
        # Against one baseline, the baseline is drawn anew, so that its own luck is counted too.
        named = [source.clean()] if world.named_baseline else None
        clean = track.judge(source.clean(), named)
        counts["false alarms"] += clean.fails
        counts["against a lucky first night"] += clean.fails and len(track.passed) == 1
        counts["too noisy"] += not clean.fails and clean.time.comparison.is_too_noisy

        culprit = source.random.integers(world.ops)
        slow = track.judge(source.slow(culprit), named)
        counts["caught"] += slow.fails
        if slow.fails and world.has_ops and not world.is_spread and slow.ops:
            counts["right op"] += slow.ops[0].after == slow.run.details.ops[culprit].name
        if not named:
            kept = slow if source.random.random() < 0.02 else clean
            track.add(kept.run, kept)
    return counts


def unfixed(world, seed, nights=30):
    """The verdicts on a slowdown that stays: True for each night that fails."""
    source, track = begun(world, seed)
    failed = []
    for _ in range(nights):
        verdict = track.judge(source.slow(0))
        track.add(verdict.run, verdict)
        failed.append(verdict.fails)
    return failed


def drift_when_caught(world, percent_a_night, seed):
    """All ops slow down alike from the 40th night. By how many % when the gate first fails."""
    source, track = begun(replace(world, has_ops=False), seed, 40)
    for night in range(1, 200):
        factor = (1 + percent_a_night / 100) ** night
        verdict = track.judge(source.run(factor * source.times_ns * source.draw()))
        if verdict.fails:
            return 100 * (factor - 1)
        track.add(verdict.run, verdict)
    return np.inf


def first_false_alarms(world, jobs, seed):
    """The share of clean nights that fail, over the second to the fifth of many new jobs."""
    failed = 0
    for job in range(jobs):
        source, track = begun(world, seed + job, 1)
        for _ in range(4):
            verdict = track.judge(source.clean())
            track.add(verdict.run, verdict)
            failed += verdict.fails
    return failed / (4 * jobs)


def main():
    everything = [*SCENARIOS, *UNFIXED, "first-nights", "drift"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenario", choices=everything, action="append")
    options = parser.parse_args()
    for name in options.scenario or everything:
        if name in SCENARIOS:
            counts = simulate(SCENARIOS[name], options.nights, options.seed)
            said = [f"{what} {100 * n / options.nights:.1f} %" for what, n in counts.items()]
        elif name in UNFIXED:
            world, jobs = UNFIXED[name], options.nights // 10
            failed = np.array([unfixed(world, options.seed + job) for job in range(jobs)])
            first = np.where(failed.any(axis=1), failed.argmax(axis=1) + 1, np.inf)
            later = np.arange(1, failed.shape[1] + 1) > first[:, None]
            said = [
                f"first fails on night {np.median(first):g} (median of {jobs})",
                f"at worst on night {first.max():g}",
                f"then {100 * failed[later].mean():.1f} % of {later.sum()} nights fail",
            ]
        elif name == "first-nights":
            share = first_false_alarms(World(), options.nights // 4, options.seed)
            said = [f"false alarms {100 * share:.1f} %"]
        else:
            said = []
            for rate in (0.1, 0.5):
                found = [drift_when_caught(World(), rate, options.seed + n) for n in range(20)]
                caught = f"{np.median(found):.1f} % (median of 20; at worst {max(found):.1f} %)"
                said.append(f"{rate} % a night is caught at {caught}")
        print(f"{name:20}", ", ".join(said), flush=True)


if __name__ == "__main__":
    main()
