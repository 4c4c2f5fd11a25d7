"""The terminal, the CSV files, the figures and the page, over runs with awkward names."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from fastwam.envs.video import VideoFile
from fastwam.reports.figures import draw
from fastwam.reports.page import write_page
from fastwam.reports.published import Published
from fastwam.reports.sheets import write_sheets
from fastwam.reports.terminal import print_report
from tests.reports.folders import report_on, write_group, write_run

SCRIPT = "<script>document.title='ran'<"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\">[/red]:smile:\x1b[2J"
MATH = r"$\nope{$"
PROBE = """<script>addEventListener("load", () => {
  const all = (tag, read) => [...document.querySelectorAll(tag)].map(read);
  document.body.textContent = JSON.stringify({
    title: document.title,
    scripts: document.scripts.length,
    cells: all("td", cell => cell.textContent),
    images: all("img", image => image.naturalWidth),
    videos: all("video", video => video.videoWidth),
    sources: all("[src], link", element => (element.src || element.href).slice(0, 5)),
  });
})</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    write_group(root / "a", {"=1+1": [-3.0, -1.0]}, {"env.goal_seed": 1}, "return_mean")
    for width, note in ((32, MATH), (48, "plain")):
        run = write_run(root / f"filmed{width}", [0.0, width / 100], {"algo.note": note})
        VideoFile(run / "videos", "episode", np.zeros((32, width, 3), np.uint8), fps=10).close()
    write_run(root / SCRIPT, [], status="failed", error=MARKUP)
    write_run(root / "=SUM(A1)", [], status=None)
    return report_on(root, published=[Published("_theirs", "push", "", {0: 0.0, 1000: 0.5})])


@pytest.fixture(scope="module")
def written(report, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    drawings = [
        draw(section.summary, report.options, section.published, out / str(number))
        for number, section in enumerate(report.sections)
    ]
    write_page(report, drawings, out / "report.html")
    write_sheets(report, out)
    return out


@pytest.fixture
def chromium():
    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH.")
    return program


def test_names_stay_text_in_the_terminal(report, capsys):
    print_report(report)
    out = capsys.readouterr().out
    assert "[/red]:smile:\\x1b[2J" in out
    assert "\x1b" not in out


def test_formulas_stay_text_in_the_csv_files_and_negative_scores_stay_numbers(written):
    runs, scores = (
        list(csv.DictReader((written / name).read_text().splitlines()))
        for name in ("runs.csv", "scores.csv")
    )
    assert {"'=SUM(A1)", SCRIPT} <= {row["run"] for row in runs}
    assert [(row["task"], row["mean"]) for row in scores if row["score"] == "return_mean"] == [
        ("'=1+1", "-2")
    ]


def test_figures_show_names_as_typed_and_embed_real_fonts(written):
    svg = (written / "1_sim_steps.svg").read_text()
    assert f"FastSAC, note={MATH}" in svg
    assert "_theirs (published)" in svg
    for kind in ("scores", "step", "train_seconds", "sim_steps"):
        pdf = (written / f"1_{kind}.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


def test_the_page_stands_alone_in_a_browser_and_runs_nothing(written, chromium, tmp_path):
    page = tmp_path / "page.html"
    page.write_text((written / "report.html").read_text() + PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    assert (seen["title"], seen["scripts"]) == ("fastwam report", 1)  # the probe is the one
    assert {SCRIPT, MARKUP.replace("\x1b", "\\x1b"), "-2.000 [-14.7, 10.7]"} <= {*seen["cells"]}
    assert len(seen["images"]) == 6
    assert all(seen["images"])
    assert seen["videos"] == [32, 48]
    assert set(seen["sources"]) == {"data:"}
