import json
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import matplotlib
import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.report.pages import Report
from streamscale.table.block import Block
from streamscale.table.table import Table
from tests.cli.conftest import command, in_a_folder_with_notes
from tests.conftest import ROOT
from tests.kinds import table

__all__ = ["command", "in_a_folder_with_notes"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ODD = ["<script>x()</script>", '"><img src=x>', r"$\frac{$ &amp;", "_a -->", "温度", "a\x07b"]
SHOWN = [*ODD[:-1], r"a\x07b"]
COMMANDS = ["fit d.csv -o out.json", "train d.csv --target y -o out.json", "drift s.json d.csv"]


class Page(HTMLParser):
    """The tags, the tables by row and heading, and the texts of each picture."""

    def __init__(self, source=None):
        super().__init__()
        self.tags, self.attributes, self.pictures, self._tables = set(), [], {}, []
        self.text, self._texts = "", None
        self.feed(source or Path("r.html").read_text(encoding="utf-8"))
        self.tables = [
            {name: dict(zip(head[1:], cells, strict=True)) for name, *cells in rows}
            for head, *rows in self._tables
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "svg":
            self._picture = self.pictures[dict(attributes)["aria-label"]] = []
        elif tag == "table":
            self._tables.append([])
        elif tag == "tr":
            self._tables[-1].append([])
        elif tag in ("th", "td", "text"):
            self._texts = self._picture if tag == "text" else self._tables[-1][-1]
            self._texts.append("")

    def handle_endtag(self, tag):
        self._texts = None

    def handle_data(self, data):
        self.text += f"{data} "
        if self._texts is not None:
            self._texts[-1] += data


def value(cell):
    return float(cell.replace(",", ""))


def write_rows(names=("a", "b", "c"), labels=("no", "yes"), n_rows=200):
    numbers = np.random.default_rng(0).normal(10, 2, size=(n_rows, len(names)))
    rows = pd.DataFrame(numbers, columns=list(names))
    rows.assign(y=np.where(numbers[:, -1] > 10, *labels[::-1])).to_csv("d.csv", index=False)
    ss.StandardScaler().fit(rows).save("s.json")
    return rows


def test_a_fit_report_has_the_statistics_of_all_blocks(command):
    rows = write_rows(n_rows=900)
    rows[:400].to_csv("1.csv", index=False)
    rows[400:][["c", "a", "b"]].to_csv("2.csv", index=False)
    command("fit 1.csv 2.csv -o out.json --report r.html")
    page = Page()
    for name, cells in page.tables[0].items():
        shown = [value(cells[key]) for key in ("min", "25%", "median", "75%", "max", "mean")]
        expected = [*np.percentile(rows[name], [0, 25, 50, 75, 100]), rows[name].mean()]
        assert shown == pytest.approx(expected, abs=0.005)
    assert list(page.tables[0]) == ["a", "b", "c"]
    (boxes,) = page.pictures.values()
    assert {"a", "Before scaling", "After StandardScaler"} <= set(boxes)


def test_a_training_report_agrees_with_the_results_and_changes_none(command):
    write_rows()
    line = "train d.csv --target y --holdout 0.3 --json -o"
    plain = command(f"{line} plain.json").out
    assert command(f"{line} out.json --report r.html").out == plain
    assert Path("out.json").read_bytes() == Path("plain.json").read_bytes()
    page, results = Page(), json.loads(plain)
    metrics, features = page.tables
    assert page.pictures["Confusion matrix"][6:10] == list(map(str, np.ravel(results["confusion"])))
    assert f"{results['accuracy']:.4f} test accuracy" in page.text
    assert metrics["accuracy"]["baseline"] == f"{results['baseline_accuracy']:.4f}"
    assert f"yes, AUC {results['auc']:.3f}" in page.pictures["ROC curve"]
    assert next(iter(features)) == "c"
    weights = [value(features[name]["weight"]) for name in "abc"]
    assert weights == pytest.approx(ss.load("out.json").w, rel=1e-3)
    assert len(page.pictures) == 9
    legend = {f"training rows ({results['train_rows']})", f"test rows ({results['test_rows']})"}
    assert legend <= set(page.pictures["Training and test rows"])


def test_test_rows_stay_out_of_the_training_quartiles(command):
    rows = write_rows()
    (rows + 100).assign(y="no").to_csv("t.csv", index=False)
    command("train d.csv --target y --test t.csv --report r.html")
    assert value(Page().tables[1]["a"]["75%"]) == pytest.approx(rows["a"].quantile(0.75), abs=0.005)


@pytest.mark.parametrize(("flags", "pictures"), [("", 4), ("--columns c --holdout 0.5", 7)])
def test_pictures_that_need_test_rows_or_two_features_are_left_out(flags, pictures, command):
    write_rows()
    command(f"train d.csv --target y {flags} --report r.html")
    assert len(Page().pictures) == pictures


@pytest.mark.parametrize(("data", "pictures"), [("new.csv", 5), ("new.json", 4)])
def test_a_drift_report_is_written_although_the_status_is_3(data, pictures, command):
    rows = write_rows()
    rows["b"] += 3 * rows["b"].std(ddof=0)
    rows.to_csv("new.csv", index=False)
    ss.StandardScaler().fit(rows).save("new.json")
    command(f"drift s.json {data} --report r.html", status=3)
    page = Page()
    verdicts = [(name, cells["drifted"], cells["shift"]) for name, cells in page.tables[0].items()]
    assert verdicts[0] == ("b", "yes", "+3.00")
    assert sorted(verdicts[1:]) == [("a", "no", "+0.00"), ("c", "no", "+0.00")]
    assert "Drift in 1 of 3 columns" in page.text
    assert len(page.pictures) == pictures


@pytest.mark.parametrize("flags", ["--update s.json", "--window-size 5", "--halflife 5"])
def test_quartiles_of_other_rows_than_the_scalers_are_not_in_its_table(flags, command):
    write_rows()
    command(f"fit d.csv -o out.json {flags} --report r.html")
    cells = Page().tables[0]["a"]
    assert "median" not in cells
    assert value(cells["mean"]) == pytest.approx(ss.load("out.json").mean_[0], abs=0.005)


def test_a_scaler_without_names_gets_its_reports(command):
    rows = write_rows().to_numpy()
    np.savetxt("d.csv", rows, delimiter=",")
    ss.StandardScaler().fit(rows).save("s.json")
    for line in ("drift s.json d.csv", "fit d.csv --update s.json -o out.json"):
        command(f"{line} --no-header --report r.html")
        assert sorted(Page().tables[0]) == ["0", "1", "2"]


def test_constant_empty_late_and_offset_columns_read_sensibly(command):
    Path("1.jsonl").write_text('{"same": 0.1234567, "none": null, "time": 1700000000.25}\n')
    Path("2.jsonl").write_text(
        '{"same": 0.1234567, "none": null, "time": 1700000000.75, "late": 3}\n'
    )
    command("fit 1.jsonl 2.jsonl -o out.json --report r.html")
    assert Page().tables[0]["late"]["missing"] == "1"
    command("fit 1.jsonl 2.jsonl --columns same,none,time -o out.json --report r.html")
    page = Page()
    means = [cells["mean"] for cells in page.tables[0].values()]
    assert means == ["0.1234567", "\N{EN DASH}", "1,700,000,000.5"]
    assert {"constant", "no values"} <= set(*page.pictures.values())


@pytest.mark.parametrize("line", COMMANDS)
def test_of_500_columns_the_table_has_all_and_a_picture_40(line, command):
    names = [f"plant.line.sensor_{index:03}.{'long_' * 20}" for index in range(500)]
    write_rows(names, n_rows=30)
    command(f"{line} --report r.html")
    page = Page()
    assert sorted(page.tables[-1]) == names
    boxes = page.pictures["Box plots before and after scaling"]
    assert len({text for text in boxes if "sensor" in text}) == 40
    assert "Of 500 columns, these are 40" in page.text
    assert Path("r.html").stat().st_size < 500_000


@pytest.mark.parametrize("line", [COMMANDS[0], f"{COMMANDS[1]} --holdout 0.2", COMMANDS[2]])
def test_names_stay_text_and_the_page_refers_to_nothing_outside(line, command):
    write_rows(ODD, labels=("<b>$", "<i>$"))
    with matplotlib.rc_context({"text.usetex": True}):
        command(f"{line} --report r.html")
    page = Page()
    assert sorted(page.tables[-1]) == sorted(SHOWN)
    assert set(SHOWN) <= set(page.pictures["Box plots before and after scaling"])
    assert not page.tags & {"script", "img", "i"}
    links = [link for key, link in page.attributes if key.endswith(("href", "src"))]
    links += re.findall(r"url\((.*?)\)", Path("r.html").read_text(encoding="utf-8"))
    ids = [name for key, name in page.attributes if key == "id"]
    assert len(set(ids)) == len(ids)
    assert set(links) <= {"data:,", *(f"#{name}" for name in ids)}


def test_the_same_run_gives_the_same_page_from_standard_input(command):
    write_rows()
    command("train d.csv --target y --holdout 0.2 --method onehot --report r.html")
    line = "-m streamscale train - --target y --holdout 0.2 --method onehot --report piped.html"
    subprocess.run(
        [sys.executable, *line.split()],
        input=Path("d.csv").read_bytes(),
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        check=True,
    )
    piped = Path("piped.html").read_bytes()
    assert piped.replace(b"standard input", b"d.csv") == Path("r.html").read_bytes()


def test_a_report_keeps_no_more_for_more_rows():
    report, random = Report([], [], None), np.random.default_rng(0)

    def watch(n_blocks):
        for index in range(n_blocks):
            block = Block.of_matrix(["a", "b"], random.random((5000, 2)))
            report.rows.watch(Table.of_block(block), index % 2 == 1)

    watch(2)
    tracemalloc.start()
    watch(100)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 200_000  # The rows take 8,000,000 bytes.


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        *[(f"{line} --report d.csv", 2, "also an input") for line in COMMANDS],
        ("fit *.csv -o out.json --report link.html", 2, "also an input"),
        ("fit d.csv --update s.json -o out.json --report s.json", 2, "also an input"),
        ("train d.csv --target y --test s.json --report s.json", 2, "also an input"),
        ("drift s.json d.csv --report s.json", 2, "also an input"),
        ("fit d.csv -o out.json --report ./out.json", 2, "both name"),
        ("fit d.csv -o out.json --report -", 2, "must name a file"),
        ("fit d.csv -o out.json --report ''", 2, "must name a file"),
        ("fit d.csv -o out.json --report .", 1, "is a folder"),
        ("fit d.csv -o out.json --report absent/r.html", 1, "folder does not exist"),
        pytest.param(f"fit d.csv -o out.json --report {'r' * 300}", 1, "cannot write", id="long"),
    ],
)
def test_a_bad_report_path_is_refused_before_the_work(line, status, words, command):
    write_rows()
    Path("link.html").symlink_to("d.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in command(line, status).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("line", COMMANDS)
def test_a_missing_matplotlib_is_noticed_before_the_work(line, command, monkeypatch):
    write_rows()
    for name in [name for name in sys.modules if re.match(r"streamscale\.(plots|report)", name)]:
        monkeypatch.delitem(sys.modules, name)
    for name in [name for name in sys.modules if name.partition(".")[0] == "matplotlib"]:
        monkeypatch.setitem(sys.modules, name, None)
    assert 'pip install ".[plot]"' in command(f"{line} --report r.html", status=1).err
    assert sorted(os.listdir()) == ["d.csv", "s.json"]
    command(line)


def test_a_failed_run_leaves_the_old_report_whole(command):
    Path("d.csv").write_text("a\n1\ninf\n")
    Path("r.html").write_text("old")
    command("fit d.csv -o out.json --report r.html", status=1)
    assert Path("r.html").read_text() == "old"
    assert sorted(os.listdir()) == ["d.csv", "r.html"]


CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)

# The report allows no script, so a second page measures it in a frame.
MEASURING = """<iframe src="r.html" width="1200" height="900"></iframe><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const isInside = (a, b) =>
    a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  document.body.textContent = encodeURIComponent(JSON.stringify({
    dom: page.documentElement.outerHTML,
    pictureWidths: all("svg").map(svg => box(svg).width),
    cutOff: all("svg text").filter(text => !isInside(box(text), box(text.closest("svg"))))
      .map(text => text.textContent),
    sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    heading: frames[0].getComputedStyle(all("thead th")[0]).position,
  }));
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_renders_a_wide_report_with_odd_names(command, tmp_path):
    others = [f"sensor_{index:03}_{'long_' * 30}" for index in range(494)]
    rows = write_rows([*others, *ODD], n_rows=60)
    rows[ODD] += 5
    rows.to_csv("d.csv", index=False)
    command("drift s.json d.csv --report r.html", status=3)
    Path("measure.html").write_text(MEASURING)
    flags = [*CHROMIUM_FLAGS.split(), "--allow-file-access-from-files", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    flags += [f"--user-data-dir={tmp_path / 'profile'}", Path("measure.html").resolve().as_uri()]
    dom = subprocess.run(["chromium", *flags], capture_output=True, check=True, timeout=120).stdout
    seen = json.loads(unquote(re.search(rb"<body>(%7B[^<]*)", dom)[1]))
    page = Page(seen.pop("dom"))
    assert sorted(page.tables[0]) == sorted([*others, *SHOWN])
    assert set(SHOWN) <= set(page.pictures["Drift by column"])
    assert not page.tags & {"script", "img"}
    assert [width // 500 for width in seen.pop("pictureWidths")] == [2, *[1] * 6, 2]
    assert seen == {"cutOff": [], "sideways": 0, "heading": "sticky"}


def test_a_robust_scalers_table_has_its_quantiles_in_rising_order(command):
    Path("d.csv").write_text("a\n1.0\n2.0\n3.0\n5.0\n9.0\n")
    command("fit d.csv -o out.json --method robust --report r.html")
    cells = list(Page().tables[0]["a"].items())[4:]
    assert cells == [
        *[("min", "1"), ("25%", "2"), ("median", "3"), ("75%", "5"), ("max", "9")],
        ("iqr", "3"),
    ]


def test_the_pages_of_a_mixed_table_name_its_parts_and_keep_categories_as_text(command):
    frame = table(300).replace({"Graz": ODD[0], "m1": ODD[1]})
    frame.assign(y=frame["town"] == ODD[0]).to_csv("d.csv", index=False)
    flags = "--method power:income --method onehot --by machine --report r.html"
    command(f"fit d.csv --exclude y {flags} -o s.json")
    assert Page().tables[0]["town"]["method"] == "OneHotEncoder"
    assert {"income", "heat"} <= set(Page().pictures["Box plots before and after scaling"])
    command(f"train d.csv --target y --holdout 0.2 {flags}")
    assert next(iter(Page().tables[1])) == f"town={ODD[0]}"
    assert not {"script", "img"} & Page().tags
    frame.assign(heat=frame["heat"] + 9 * (frame["machine"] == ODD[1])).to_csv("d.csv", index=False)
    command("drift s.json d.csv --report r.html", status=3)
    assert "Drift in 1 of" in Page().text
    assert Page().tables[0][ODD[1]]
    assert not {"script", "img"} & Page().tags


@pytest.mark.parametrize(
    ("task", "pictures"),
    [
        ("multiclass", ["ROC curve", "Precision and recall", "Calibration", "Confusion matrix"]),
        ("regression", ["Predicted against true", "Errors"]),
    ],
)
def test_training_and_evaluation_draw_what_suits_the_task(task, pictures, command):
    rows = write_rows()
    rows.assign(y=rows["c"].round() // 3, day="2031-03-09", spare=1).to_csv("d.csv", index=False)
    flags = f"--target y --task {task} --exclude spare --holdout 0.3 --epochs 9"
    command(f"train d.csv {flags} -o m.json --report r.html")
    assert list(Page().pictures)[: len(pictures) + 1] == [*pictures, "The largest weights"]
    assert Page().tables[2] == {
        "day": {"reason": "it holds dates or times"},
        "spare": {"reason": "it is excluded"},
    }
    command("evaluate m.json d.csv --report r.html")
    assert list(Page().pictures) == [*pictures, "The largest weights"]
    assert "Scored on 200 rows" in Page().text
    assert "also an input" in command("evaluate m.json d.csv --report m.json", 2).err


def test_a_report_on_many_labels_draws_the_commonest(command):
    pd.DataFrame({"a": range(0, 1200, 2), "y": np.arange(600) % 30}).to_csv("d.csv", index=False)
    command("train d.csv --target y --task multiclass --epochs 1 --holdout 0.5 --report r.html")
    assert "the 24 commonest of 30 labels" in Page().text
    assert "ROC curve" not in Page().pictures


@pytest.mark.parametrize(
    ("flags", "name", "texts"),
    [
        ("", "heat", {"training: mean ± std", "new"}),
        ("--method robust", "heat", {"training", "new", "share of the values"}),
        ("--by machine", "heat of m1", {"training", "new", "mean ± std, and the range"}),
        ("--method onehot", "town", {"Graz", "(new)", "training", "new"}),
    ],
)
def test_a_drift_report_draws_as_much_of_both_sides_as_is_known(flags, name, texts, command):
    frame = table(300)[["heat", "machine", "town"]]
    frame.to_csv("d.csv", index=False)
    command(f"fit d.csv {flags} -o s.json")
    towns = frame["town"].where(frame.index % 2 == 0, "Atlantis")
    frame.assign(heat=frame["heat"] + 500, town=towns).to_csv("d.csv", index=False)
    command("drift s.json d.csv --report r.html", status=3)
    assert texts <= set(Page().pictures[f"The old and the new distribution of {name}"])


@pytest.mark.parametrize("method", ["standard", "robust"])
@pytest.mark.parametrize("new", ["1,5,", "1e140,,2", "-1700000000.25,5,1e-300"])
def test_odd_columns_do_not_stop_a_drift_report(method, new, command):
    Path("d.csv").write_text("a,b,c\n" + "1,5,\n2,5,\n" * 20)
    command(f"fit d.csv --columns a,b,c --method {method} -o s.json")
    Path("d.csv").write_text("a,b,c\n" + f"{new}\n" * 40)
    command("drift s.json d.csv --report r.html", status=3)
    assert "The old and the new distribution of a" in Page().pictures
