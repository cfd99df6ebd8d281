"""A table gives the same result however it was saved, or a message that names the ambiguity."""

import csv
import io
import re

import pytest
from export_samples import as_csv, msprof, ncu, nsys, save, tt_metal, vtune, xcode, xctrace
from hypothesis import given
from hypothesis import strategies as st
from tpuperf_gap import api
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.ingest.discover import capture_folders
from tpuperf_gap.ingest.exports.executions import split_executions
from tpuperf_gap.ingest.exports.export import Export
from tpuperf_gap.ingest.exports.quantities import parse_unit, split_quantity

SAMPLES = {
    "ncu": ncu(time_us=1234.5),
    "nsys": nsys(("work", 0, 1234.5)),
    "vtune": vtune().replace("0.5", "0.0012345"),
    "tt-metal": tt_metal(us=1234.5),
    "msprof": msprof(us=1234.5),
}


def rewritten(text, delimiter=",", cell=lambda cell: cell):
    rows = csv.reader(io.StringIO(text), delimiter="\t" if text.count("\t") > 5 else ",")
    return as_csv([[cell(each) for each in row] for row in rows], delimiter)


def grouped(marks):
    def change(cell):
        number = re.fullmatch(r"(\d+)(\.\d+)?", cell)
        return (
            (f"{int(number[1]):,}" + (number[2] or "")).translate(str.maketrans(",.", marks))
            if number
            else cell
        )

    return change


SAVINGS = {
    "preamble": lambda text: "Run of 3 May, by the night job\n\n" + text + "\n\nTotal,1,2\n",
    "semicolons": lambda text: rewritten(text, ";"),
    "tabs": lambda text: rewritten(text, "\t"),
    "thousands": lambda text: rewritten(text, cell=grouped(",.")),
    "german": lambda text: rewritten(text, ";", grouped(".,")),
    "french": lambda text: rewritten(text, ";", grouped("\u202f,")),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "upper-case": str.upper,
}


def total_ns(folder, files):
    (ops,) = (
        rows for table, rows, _ in read_profile(save(folder, files)).batches if table == "ops"
    )
    return sum(op["self_time_ns"] for op in ops)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_ways_of_saving(tmp_path, sample, saving):
    assert total_ns(tmp_path, SAVINGS[saving](SAMPLES[sample])) == 1_234_500


@pytest.mark.parametrize(
    ("unit", "time_ns"), [("nsecond", 2), ("us", 2e3), ("µs", 2e3), ("msecond", 2e6), ("s", 2e9)]
)
def test_units_are_read(tmp_path, unit, time_ns):
    assert total_ns(tmp_path, ncu(time_us=2).replace(",us,", f",{unit},")) == time_ns


SUMMARY = "Total Time (us);Instances;Min (us);Name\n{};2;5;work\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (SUMMARY.format("1,234"), r"line 2, Total Time \(us\): '1,234' is ambiguous"),
        (SUMMARY.format("fast"), "line 2, .*'fast' is not a number"),
        (SUMMARY.format("-5"), "is negative"),
        (SUMMARY.format("1e99"), "out of range"),
        (SUMMARY.format(5).replace(" (us)", ""), "has no unit"),
        (SUMMARY.partition("\n")[0], "no device work"),
        (xctrace(("app", 0, 5))[:-9], "not valid XML"),
        (b"SQLite format 3\0 StringIds", "damaged or cut off"),
        ("==PROF== Connected to process 1\n==ERROR== ERR_NVGPUCTRPERM", "NVreg_RestrictProfiling"),
    ],
)
def test_bad_input(tmp_path, files, message):
    with pytest.raises(api.InputError, match=message):
        read_profile(save(tmp_path, files))


def test_unknown_is_not_zero(tmp_path):
    analysis = api.analyze(
        save(tmp_path, ncu({"name": "a", "dram": "n/a"}, {"name": "b", "time_us": "N/A"}))
    )
    assert analysis.partial and "no time" in analysis.warnings[0]
    assert [(k.time_ns, k.metrics.get("dram_pct")) for k in analysis.kernels] == [
        (1e6, None),
        (None, 30),
    ]


def test_a_start_on_another_clock_is_no_gap(tmp_path):
    table = msprof({}, {"name": "Add"}).replace("1700000000000000", "0")
    analysis = api.analyze(save(tmp_path, table))
    assert (analysis.time_ns, analysis.measured.period_ns) == (2e6, None)


def test_a_last_line_that_is_cut_off(tmp_path):
    profile = read_profile(save(tmp_path, nsys(("a", 0, 5), ("b", 5, 5), ("c", 10, 5000))[:-40]))
    assert profile.partial and "cut off" in profile.warnings[0]


def test_the_text_of_nsys_stats(tmp_path):
    text = """
 ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Total Time (ns)  Instances  Min (ns)        Name
 --------  ---------------  ---------  --------  ----------------
    100.0        1,234,500          5   200,000  add(float *, int)
"""
    assert total_ns(tmp_path, text) == 1_234_500


def test_vtunes_summary_as_csv_with_its_tasks(tmp_path):
    summary = (
        "Hierarchy Level,Metric Name,Metric Value\n0,Elapsed Time,2.0\n1,GPU Time,0.5\n"
        "0,Collection and Platform Info,\n1,GPU,\n2,Name,DG2 [Arc A770]\n"
    )
    analysis = api.analyze(
        save(tmp_path, {"summary.csv": summary, "hotspots.csv": vtune(read=280)})
    )
    assert (analysis.device, analysis.metrics["busy_pct"]) == ("arc-a770", 25)
    assert analysis.kernels[0].metrics["dram_pct"] == 50  # of 560 GB/s


def test_advisors_survey_of_a_gpu(tmp_path):
    survey = 'ID,Kernel,Elapsed Time,GFLOP,Calls,Active,"GPU Memory Read, GB"\n'
    survey += "1,stencil,0.5s,2220,10,80%,10\n"
    (kernel,) = api.analyze(save(tmp_path, survey), device="max1100").kernels
    assert (kernel.metrics["arithmetic_intensity"], kernel.metrics["compute_pct"]) == (
        222,
        pytest.approx(20),
    )


def test_each_export_of_a_folder_is_a_capture(tmp_path):
    files = {
        "a.csv": ncu(),
        "b.csv": xcode(),
        "run/trace.csv": nsys(("a", 0, 5)),
        "notes.md": ncu(),
    }
    save(tmp_path, files | {"run/trace_view.json": '[{"ph": "X"}]'})
    assert capture_folders(tmp_path) == [tmp_path / name for name in ("a.csv", "b.csv", "run")]
    assert read_profile(tmp_path, run="b.csv").capture == "b.csv"


@given(st.integers(0, 10**12), st.integers(0, 99), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_locales_number(whole, hundredths, marks):
    written = f"{whole:,}.{hundredths:02}".translate(str.maketrans(",.", marks))
    assert float(split_quantity(written)[0]) == float(f"{whole}.{hundredths:02}")


@pytest.mark.parametrize(
    ("unit", "scale"),
    [("Kbyte/block", 1e3), ("MiB", 2**20), ("Gbyte/s", 1e9), ("MBps", 1e6), ("cycle/nsecond", 1e9)],
)
def test_sizes_and_rates(unit, scale):
    assert parse_unit(unit).scale == scale


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["kernel", "collective", "transfer"]),
            st.integers(0, 50),
            st.integers(1, 20),
        ),
        min_size=1,
    )
)
def test_a_moment_is_counted_once(launches):
    export = Export("gpu")
    for number, (kind, start, length) in enumerate(launches):
        export.task(str(number), kind=kind).launch(length, start_ns=start)
    (execution,), _ = split_executions(list(export.tasks.values()))

    def moments(*kinds):
        return {
            t
            for kind, start, length in launches
            if kind in kinds
            for t in range(start, start + length)
        }

    transfers_ns = sum(ns for task, ns in execution.times_ns.items() if task.kind == "transfer")
    assert execution.busy_ns == pytest.approx(len(moments("kernel", "collective", "transfer")))
    assert transfers_ns == pytest.approx(len(moments("transfer") - moments("kernel", "collective")))


def test_msprofs_inferences_are_executions(tmp_path):
    """Its reference: `Infer ID` numbers the iterations of an inference."""
    launches = [(1, "load"), (1, "gemm"), (2, "gemm"), (3, "gemm")]
    rows = [
        {"Infer ID": turn, "Op Name": name, "Task Start Time(us)": 100 * at}
        | {"Task Duration(us)": 50, "Block Num": 24}
        for at, (turn, name) in enumerate(launches)
    ]
    assert api.analyze(save(tmp_path, as_csv(rows))).time_ns == 50e3
