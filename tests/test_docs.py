"""The docs' examples are run, or else checked against the command line."""

import importlib.util
import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from samples import FIXTURES, ROOT
from tpuperf_gap import api, offline
from tpuperf_gap.cli.commands import load_commands
from tpuperf_gap.compare.rules import METRICS, load_rules
from tpuperf_gap.results import Analysis

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "SKILL.md", *sorted((ROOT / "docs").glob("*.md")))
}
COMMANDS = typer.main.get_command(load_commands()).commands
NEEDS_THE_READERS_OWN = re.compile(r"://|profile_dir")
"""A bucket, a cluster, a capture or a kernel. Such a command is checked, and not run."""
PRINTED = {
    "SKILL.md": r'(?s)"id":"round-trip-.*"present":.*"direction": "faster".*REGRESSION',
    "README.md": r"Keep an intermediate out of HBM: saves up to 79",
    "docs/walk-throughs.md": r"(?s)promised 42\.2 ms, and\s+44\.7.*promised 15\.7 ms, and\s+15\.7"
    r".*REGRESSION.*up to 79\.1 µs.*103\.3 µs → 25\.9 µs",
    "docs/platforms.md": r"(?s)missing-fusion.*h100 [^\n]*\n[^\n]*v7x ",
    "docs/python.md": r"\Amissing-fusion",
}
needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs the jax extra")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.S)


def shell_lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def arguments_of(line):
    """None for a line that is another program's."""
    found = re.match(r"(\./run (--extra \w+ )?)?tpuperf-gap (.*)", line)
    return found and shlex.split(found[3], comments=True)


def flags_of(*commands):
    options = (option for name in commands for option in COMMANDS[name].params)
    spellings = {flag for option in options for flag in option.opts + option.secondary_opts}
    return spellings | {"--lang", "--help", "--version"}


def can_run(line):
    return arguments_of(line) and not NEEDS_THE_READERS_OWN.search(line)


@pytest.fixture
def in_a_checkout(tmp_path, monkeypatch):
    """Compiling takes 15 s, so the fixtures, which are its output, stand in for it."""
    signature = inspect.signature(offline.compile_for_tpu)

    def compile_for_tpu(function, *args, **options):
        output = signature.bind(function, *args, **options).arguments["output"]
        name = "fused" if function == "examples/attention.py:fused" else "slow"
        folder = shutil.copytree(FIXTURES / f"attention_{name}", output)
        return offline.CompiledProfile(folder, "v7x", f"jit_{name}", (), "", ())

    monkeypatch.setattr(offline, "compile_for_tpu", compile_for_tpu)
    for name in ("fixtures", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readmes_report(cli):
    report = cli(FIXTURES / "h100_torch_plain_attention")[1]
    assert report.startswith(blocks("README.md", "text")[0])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, marks=[needs_jax] * any(re.search(r"steps \S+py:", line) for line in lines)
        )
        for page in PAGES
        if (lines := [*filter(can_run, shell_lines(page))])
    ],
)
def test_commands(cli, in_a_checkout, page):
    for spec in blocks(page, "yaml"):
        (in_a_checkout / "mesh.yaml").write_text(spec)
    printed = ""
    for line in filter(can_run, shell_lines(page)):
        status, out, err = cli(*arguments_of(line))
        assert status == line.endswith("# exits 1"), (line, err)
        assert out or " -o " in line, line
        printed += out
    assert re.search(PRINTED.get(page, ""), printed)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and "jax.profiler" not in PAGES[page]]
)
def test_python(in_a_checkout, capsys, page):
    for code in blocks(page, "python"):
        (in_a_checkout / "example.py").write_text(code, encoding="utf-8")
        runpy.run_path("example.py")
    assert re.search(PRINTED.get(page, ""), capsys.readouterr().out)


@needs_jax
def test_capturing_a_profile(in_a_checkout):
    """On the CPU. The README's shorter example is given the other's function."""
    (whole,), (short,) = blocks("docs/profiling.md", "python"), blocks("README.md", "python")
    code = f"{whole}f, args = layer, (x, w)\n{short.replace('profile_dir', 'readme')}"
    subprocess.run([sys.executable, "-c", code], check=True)
    for folder in ("profile_dir", "readme"):
        analysis = api.analyze(folder)
        assert analysis.module.startswith("jit_layer") and analysis.measured.executions == 4


def test_every_command_that_is_quoted_has_its_flags():
    """In the pages, in the example jobs, and in the advice that reports give."""
    others = [
        *ROOT.glob("examples/*.sh"),
        *ROOT.glob("examples/*.yml"),
        *ROOT.glob("texts/*/*.toml"),
    ]
    texts = PAGES | {str(path): path.read_text(encoding="utf-8") for path in others}
    wrong = []
    for name, content in texts.items():
        joined = re.sub(r"\\\n|\n +(?=--)", " ", content)
        for first, rest in re.findall(r"tpuperf-gap (\S+)([^`\n]*)", joined):
            known = flags_of(first) if first in COMMANDS else flags_of("analyze", "model")
            used = re.findall(r"(?<!\S)--[a-z-]+", rest.partition(" -- ")[0])
            wrong += [(name, first, flag) for flag in used if flag not in known]
    assert wrong == []


def test_every_command_and_flag_is_documented(cli):
    manual = "\n".join(PAGES.values())
    assert [name for name in COMMANDS if not re.search(rf"(`|tpuperf-gap ){name}\b", manual)] == []
    words = set(re.findall(r"--[\w-]+", manual))
    options = [option for command in COMMANDS.values() for option in command.params]
    spellings = (option.opts + option.secondary_opts for option in options)
    undocumented = {its[0] for its in spellings if its[0][0] == "-" and words.isdisjoint(its)}
    assert undocumented == {"--template"}  # the same as naming the template
    assert "...\n" not in cli("--help")[1].partition("Commands:")[2]


def test_the_example_files(tmp_path):
    def saved(content):
        (tmp_path / "example").write_text(content)
        return tmp_path / "example"

    assert [api.model(saved(text)).warnings for text in blocks("docs/steps.md", "json")] == [[], []]
    assert api.rules("over-budget", rule_files=[saved(blocks("docs/ledger.md", "toml")[0])])
    bandwidths = [
        api.devices(saved(text))[0].peaks[-1].value for text in blocks("docs/hardware.md", "toml")
    ]
    assert bandwidths == [1.4e12, 3e12]


def test_every_metric_and_cause_is_documented():
    metrics = [name for names in METRICS.values() for name in names]
    assert [name for name in metrics if f"`{name}`" not in PAGES["docs/ledger.md"]] == []
    causes = {rule.cause for rule in load_rules().values() if rule.scope != "setting"}
    assert [cause for cause in causes if f"| `{cause}` |" not in PAGES["docs/ledger.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_and_scripts(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)
    scripts = re.findall(r"\./run (?:python|pytest) ([\w/]+\.py)", PAGES[page])
    assert [script for script in scripts if not (ROOT / script).is_file()] == []


def test_the_json_schema_describes_the_keys():
    schema = Analysis.model_json_schema()
    assert "ledger adds up" in schema["properties"]["time_ns"]["description"]
    assert "floor" in schema["$defs"]["Theory"]["properties"]["min_hbm_bytes"]["description"]
