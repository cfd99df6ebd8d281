"""Whether a store loses or tears a run: under kills, with writers at once, and on a full disk.

./run python benchmarks/store_durability.py [--kills 100] [--writers 4] [--seed 0]

Each writer is a process that calls `ingest` on the synthetic fixture, with a new commit each time.
"""

import argparse
import lzma
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb
from tpuperf_gap import api
from tpuperf_gap.api.keeping import AnalyzedRun

ROOT = Path(__file__).resolve().parent.parent
PROFILE, STEPS = ROOT / "fixtures" / "synthetic_tpu", ROOT / "examples" / "attention.steps.json"
PROCESSES = multiprocessing.get_context("forkserver")


def write(db, commits, pipe, limit_bytes=None):
    """Says when it turns to the file, and what came of each run."""
    if limit_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    keep_in = AnalyzedRun.keep_in

    def announced(*arguments):
        pipe.send(("writing", None))
        return keep_in(*arguments)

    AnalyzedRun.keep_in = announced
    for commit in commits:
        try:
            api.ingest(PROFILE, db, commit=commit, steps=STEPS)
            pipe.send(("stored", commit))
        except api.InputError as error:
            pipe.send(("refused", str(error)))


class Writer:
    def __init__(self, db, commits, limit_bytes=None):
        self.pipe, theirs = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(target=write, args=(db, commits, theirs, limit_bytes))
        self.process.start()
        theirs.close()

    def messages(self):
        self.process.join()
        try:
            while True:
                yield self.pipe.recv()
        except EOFError:
            return


def rows_by_run(db):
    """Read by DuckDB alone: for each commit or stray id, how many rows each table has."""
    with duckdb.connect(db, read_only=True) as connection:
        tables = connection.sql(
            "SELECT table_name FROM duckdb_columns() WHERE schema_name = '_stored'"
            " AND column_name = 'run_id' AND table_oid IN (SELECT table_oid FROM duckdb_tables())"
        ).fetchall()
        counts = " UNION ALL ".join(
            f"SELECT run_id, '{name}', count(*) FROM _stored.{name} GROUP BY 1"
            for (name,) in tables
        )
        runs = connection.sql("FROM runs")
        commits = (
            dict(runs.project("run_id, commit").fetchall()) if "commit" in runs.columns else {}
        )
        found = {}
        for run_id, table, count in connection.sql(counts).fetchall():
            found.setdefault(commits.get(run_id) or run_id, {})[table] = count
        return found


class Trial:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.format_1 = lzma.decompress((ROOT / "fixtures/stores/format_1.duckdb.xz").read_bytes())
        api.ingest(PROFILE, self.folder / "whole.duckdb", commit="whole", steps=STEPS)
        self.whole = rows_by_run(self.folder / "whole.duckdb")["whole"]
        # Else each writer would take longer to import them than to write.
        heavy = ("tpuperf_gap", "pyarrow", "pandas", "duckdb")
        PROCESSES.set_forkserver_preload([name for name in sys.modules if name.startswith(heavy)])

    def faults(self, db, promised):
        """`promised` maps each run that must be there to its rows."""
        found = rows_by_run(db) if db.exists() and db.stat().st_size else {}
        lost = [f"{db.name} lost {key}" for key in promised if key not in found]
        torn = [key for key, rows in found.items() if rows != promised.get(key, self.whole)]
        return lost + [f"{db.name} has part of {key}" for key in torn]

    def kills(self, count, seed):
        """Half fall on one long-lived store; the rest on a new one, or one that is migrated."""
        draw, faults, seen, kept = random.Random(seed), [], Counter(), {}
        writer = Writer(self.folder / "pace.duckdb", ["pace"])
        writer.pipe.recv()
        began_s = time.monotonic()
        writer.pipe.recv()
        write_s = time.monotonic() - began_s
        for number in range(count):
            kind = ("kept", "new", "kept", "old")[number % 4]
            db, promised = self.folder / f"{kind}{number * (kind != 'kept')}.duckdb", {}
            if kind == "old":
                db.write_bytes(self.format_1)
            promised = kept if kind == "kept" else rows_by_run(db) if kind == "old" else {}
            writer = Writer(db, [f"kill{number}-{at}" for at in range(50)])
            last = writer.pipe.recv()[0]
            time.sleep(draw.uniform(0, write_s * draw.choice((1, 1, 4))))
            writer.process.kill()
            for last, value in writer.messages():
                faults += [value] * (last == "refused")
                promised |= {value: self.whole} if last == "stored" else {}
            seen["while it wrote" if last == "writing" else "between writes"] += 1
            faults += self.faults(db, promised)
            if kind != "kept":  # the next night's job finds it as the kill left it
                api.ingest(PROFILE, db, commit="next", steps=STEPS)
                faults += self.faults(db, promised | {"next": self.whole})
                db.unlink()
        return faults, dict(seen)

    def writers(self, count, runs_each):
        """They begin with no file, and all bring one run that is the same."""
        db = self.folder / "shared.duckdb"
        lists = [["same", *(f"w{at}-{n}" for n in range(runs_each))] for at in range(count)]
        started = [Writer(db, commits) for commits in lists]
        said = [message for writer in started for message in writer.messages()]
        promised = {commit: self.whole for commits in lists for commit in commits}
        faults = [value for kind, value in said if kind == "refused"] + self.faults(db, promised)
        return faults, {"runs": api.query(db, "SELECT count(*) FROM runs").lists()[0][0]}

    def full_disk(self, limits_bytes):
        """No file may grow past the limit. Room returns afterwards."""
        faults, seen = [], Counter()
        for limit_bytes in limits_bytes:
            for db in (self.folder / "whole.duckdb", self.folder / f"full{limit_bytes}.duckdb"):
                promised = rows_by_run(db) if db.exists() else {}
                writer = Writer(db, [f"limit{limit_bytes}"], limit_bytes)
                *_, (outcome, value) = writer.messages()
                seen[outcome] += 1
                faults += [f"a traceback at {limit_bytes}"] * (outcome == "writing")
                promised |= {value: self.whole} if outcome == "stored" else {}
                faults += self.faults(db, promised)
                api.ingest(PROFILE, db, commit=f"after{limit_bytes}", steps=STEPS)
                faults += self.faults(db, promised | {f"after{limit_bytes}": self.whole})
        return faults, dict(seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--writers", type=int, default=4)
    parser.add_argument("--runs-each", type=int, default=10)
    parser.add_argument("--limits", type=int, default=8, help="how many sizes of disk to try")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(folder)
        results = {
            f"{options.kills} kills": trial.kills(options.kills, options.seed),
            f"{options.writers} writers": trial.writers(options.writers, options.runs_each),
            "a full disk": trial.full_disk([5000 * 3**power for power in range(options.limits)]),
        }
    for name, (faults, seen) in results.items():
        print(f"{name}: {len(faults)} faults; {seen}", *faults, sep="\n  ")
    raise SystemExit(any(faults for faults, _ in results.values()))


if __name__ == "__main__":
    main()
