"""`check` and `diff` on programs that were timed before and after a fix.

./run python benchmarks/twin_gate.py [FOLDER] [--only GLOB]

Each folder in FOLDER has a `profile` and a `truth.json`, which may name its `twin`, the same
program with the fix, and the causes that are `accepted`. A case must fail against its twin, the
twin must pass against the case, and the diff must name one of those causes.
"""

import argparse
import json
from collections import Counter
from functools import cache
from pathlib import Path

from tpuperf_gap.api.run_sources import Jobs, RunSources
from tpuperf_gap.compare.nightly.diff import diff_runs
from tpuperf_gap.compare.nightly.gate import check_run
from tpuperf_gap.compare.nightly.policy import Budgets

H100 = Path(__file__).resolve().parents[2] / "shared" / "data" / "h100"


def score(folder, only="*"):
    """Each profile is analysed once, and then judged as `check --baseline` and `diff` do."""
    policy, counts = Budgets().of(), Counter()

    @cache
    def run_of(name):
        return RunSources(Jobs()).one(folder / name, None)

    for path in sorted(folder.glob(f"{only}/truth.json")):
        if not (truth := json.loads(path.read_text())).get("twin"):
            continue
        case, twin = run_of(path.parent.name), run_of(truth["twin"])
        slower = check_run(case, [], policy, named=[twin])[0]
        faster = check_run(twin, [], policy, named=[case])[0]
        diffs = diff_runs(twin, case, policy), diff_runs(case, twin, policy)
        results = {
            "fail as a regression": slower.status == "regression",
            "pass the other way round": faster.passed,
            "are incomparable": slower.status == "incomparable",
            "get an accepted cause, both ways": all(x.cause in truth["accepted"] for x in diffs),
        }
        counts.update({"pairs": 1} | {key: int(holds) for key, holds in results.items()})
        verdict = "right" if diffs[0].cause in truth["accepted"] else f"not {truth['cause']}"
        print(
            f"{path.parent.name:26}{slower.status:13}{faster.status:13}{diffs[0].basis:7}"
            f"{diffs[0].change_pct:+8.1f} %  {diffs[0].cause} ({diffs[0].cause_from}): {verdict}",
            flush=True,
        )
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=H100)
    parser.add_argument("--only", default="*")
    options = parser.parse_args()
    counts = score(options.folder, options.only)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main()
