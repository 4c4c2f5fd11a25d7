"""The terminal, the CSV files, the figures and the page, over runs with awkward names."""

import csv

import numpy as np
import pytest

from fastwam.envs.video import VideoFile
from fastwam.reports.figures import draw
from fastwam.reports.page import write_page
from fastwam.reports.published import Published
from fastwam.reports.sheets import write_sheets
from fastwam.reports.terminal import print_report
from tests.browser import seen_in_browser
from tests.reports.folders import report_on, write_group, write_run

SCRIPT = "<script>document.title='ran'<"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\">[/red]:smile:\x1b[2J"
MATH = r"$\nope{$"
PROBE = """
    cells: all("td", cell => cell.textContent),
    images: all("img", image => image.naturalWidth),
    videos: all("video", video => video.videoWidth),
    sources: all("[src], link", element => (element.src || element.href).slice(0, 5)),
"""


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


def test_the_page_stands_alone_in_a_browser_and_runs_nothing(written, tmp_path):
    seen = seen_in_browser(tmp_path / "page", (written / "report.html").read_text(), PROBE)
    assert (seen["title"], seen["scripts"]) == ("fastwam report", 0)
    assert {SCRIPT, MARKUP.replace("\x1b", "\\x1b"), "-2.000 [-14.7, 10.7]"} <= {*seen["cells"]}
    assert len(seen["images"]) == 6
    assert all(seen["images"])
    assert seen["videos"] == [32, 48]
    assert set(seen["sources"]) == {"data:"}
