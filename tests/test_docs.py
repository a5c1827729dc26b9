"""The examples in the manual and the docstrings print what they show, and links lead somewhere."""

import contextlib
import doctest
import importlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import streamscale as ss
from tests.conftest import ROOT
from tests.kafka.conftest import cluster
from tests.kafka.support import only_on_the_mock
from tests.stores.conftest import bucket, server

__all__ = ["bucket", "cluster", "server"]

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "streamscale").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A current folder that has the examples, as a clone does."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    yield tmp_path
    ss.set_threads(None)
    pyplot.close("all")


def commands_in(block):
    """Return the lines that call streamscale, without an installation before the call."""
    lines = block.replace("\\\n", " ").splitlines()
    lines = [re.sub(r"^pip install [^&]*&& ", "", line) for line in lines]
    return [line for line in lines if re.search(r"(^|\| |&& )streamscale ", line)]


def run_command(line):
    """Return what the command prints, on both of its streams."""
    script = f'streamscale() {{ {shlex.quote(sys.executable)} -m streamscale "$@"; }}\n{line}'
    shell = ["bash", "-o", "pipefail", "-c", script]
    process = subprocess.run(
        shell, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert process.returncode == 0, f"{line}\n{process.stdout}"
    return process.stdout


def run_page(page):
    """Run the examples, and compare each `output` block with what the one before it printed."""
    text, names, printed = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, ""
    for fence in FENCE.finditer(text):
        language, block = fence.groups()
        if language == "python":
            if "import torch" in block:  # The blocks before it have been run by now.
                pytest.importorskip("torch", reason="the extra torch is not installed")
            # Padded, so that a traceback shows the page's own lines.
            padding = "\n" * text.count("\n", 0, fence.start(2))
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(compile(padding + block, str(page), "exec"), names)
            printed = stream.getvalue()
        elif language == "sh":
            printed = "".join(map(run_command, commands_in(block)))
        elif language == "output":
            is_shown = doctest.OutputChecker().check_output(block, printed, doctest.ELLIPSIS)
            assert is_shown, f"{page.name} shows\n{block}but the example printed\n{printed}"


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)
    return [link for link in links if not resolves(page, *link.partition("#")[::2])]


def resolves(page, path, anchor):
    target = page.parent / path if path else page
    if not anchor or not target.is_file():
        return target.exists()
    prose = FENCE.sub("", target.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_give_what_they_show(module, clone):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed


@each_page
def test_a_pages_examples_run_in_order(page, clone):
    run_page(page)


@each_page
def test_relative_links_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


def test_the_readme_opens_with_a_scaling_run_its_output_and_the_test_command_of_ci():
    blocks = FENCE.findall(PAGES[0].read_text(encoding="utf-8"))[:3]
    languages, (first, _, test) = zip(*blocks, strict=True)
    assert languages == ("sh", "output", "sh")  # So the README's own test runs and compares them.
    assert first.startswith("pip install -q . && streamscale scale ")
    assert test.strip() in (ROOT / ".ci" / "run").read_text().splitlines()


def readme_block(word):
    """Return the README's one example with this word. It needs data or a server to run."""
    blocks = FENCE.findall(PAGES[0].read_text(encoding="utf-8"))
    (block,) = [block for _, block in blocks if word in block]
    return block


def test_the_readme_trains_on_dates_and_exports_the_model(clone):
    times = pd.date_range("2031-03-01", periods=300, freq="5h")
    rides = pd.DataFrame({"ts": times, "rain": times.day % 3 / 2, "count": times.hour * 3 + 1})
    rides.to_csv("rides.csv", index=False)
    for line in commands_in(readme_block("rides.csv")):
        run_command(line)
    with duckdb.connect() as database:
        database.execute("CREATE TABLE rides AS FROM 'rides.csv'")
        predicted = database.execute(Path("model.sql").read_text()).df()["prediction"]
    assert np.corrcoef(predicted, rides["count"])[0, 1] > 0.99  # Only the hour tells the count.


@only_on_the_mock
def test_the_readme_publishes_z_scores_by_device(cluster, clone):
    rows = [{"device": f"d{n % 4}", "ts": 1_700_000_000, "bar": n} for n in range(8)]
    cluster.send(cluster.topic(name="readings"), rows), cluster.topic(name="z-scores")
    (line,) = commands_in(readme_block("consume").replace("localhost:9092", cluster.servers))
    run_command(f"{line} --until-end")
    published = [json.loads(message.value()) for message in cluster.read("z-scores")]
    for first, second in zip(rows[:4], rows[4:], strict=True):
        own = [row for row in published if row["device"] == first["device"]]
        assert own == [first | {"bar": None}, second | {"bar": 1.0}]


def test_the_readme_draws_batches_from_s3(bucket, capsys):
    clicks = pd.DataFrame({"price": [1.5, None, 4] * 500, "page": ["a", "b"] * 750})
    bucket.put("clicks/a.parquet", clicks.assign(clicked=[0, 1, 1] * 500).to_parquet())
    exec(readme_block("s3://").replace("s3://bucket", str(bucket)), {"ss": ss})
    assert capsys.readouterr().out == "(1024, 3) (1024,)\n(476, 3) (476,)\n"


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in ss.__all__ if not re.search(rf"\b{name}\b", page)] == []


@pytest.mark.parametrize(
    "block",
    [
        "python\nassert False, 'absent.json'",
        "sh\nstreamscale show \\\n absent.json | cat",
        "python\nprint('absent.json')\n```\n```output\nanother.json",
    ],
)
def test_a_failing_example_is_noticed(block, clone):
    Path("page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError, match=r"absent\.json"):
        run_page(Path("page.md"))


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A title\n[a](page.md#a-title) [b](#other) [c](absent.md)")
    assert broken_links(page) == ["#other", "absent.md"]
