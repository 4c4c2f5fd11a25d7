import csv

import pytest

from fastwam.errors import InputError
from fastwam.reports.published import Published, read_published
from tests.reports.folders import report_on, write_run

HEADER = "method,task,step,success\n"


def read(folder, text, **options):
    (folder / "curves.csv").write_bytes(text.encode())
    return read_published(folder / "curves.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "sac,push,25000,0.5\nsac,push,100000,1\n",
        "\ufeffMethod, Task, Step, Success\r\nsac, push, 1e5, 100%\r\nSAC, Push., 25000.0, 50%\r\n",
        "Table 1\n\nstep;success;task;method;n\n25000;0,5;push;sac;3\n;;;;\n100000;1;push;sac;3",
        HEADER + "sac,push,25000,0.5\n" + HEADER + "\uff53ac,push,100000,1\n",
    ],
)
def test_other_spellings_of_a_file_give_the_same_curve(tmp_path, text):
    assert read(tmp_path, text) == [Published("sac", "push", "", {25_000: 0.5, 100_000: 1.0})]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("sac,push,25.000,0.5", "line 3: step is '25.000'"),
        ('sac,push,"25,000",0.5', "line 3: step is '25,000'"),
        ("sac,push,100,45", "line 3: success is '45'"),
        ("sac,push,100,nan", "line 3: success is 'nan'"),
        ("sac,push,100,0,5", "line 3: the header has 4 columns, but this row has 5"),
        ("sac,,100,0.5", "line 3: task is empty"),
        ("sac,push,0,0.5", "line 3: sac on push has step 0 twice"),
    ],
)
def test_a_doubtful_row_is_refused_by_its_line(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"{HEADER}sac,push,0,0\n{row}\n")


def test_a_protocol_is_named_only_where_the_user_names_it(tmp_path):
    text = "method,task,step,success,protocol\na,t,1,0,\nb,t,1,0,no repeat\nbro,t,1,0,\nd,t,1,0,\n"
    curves = read(tmp_path, text, methods=["b", "bro", "d"], other_protocol=["d"])
    assert [curve.label for curve in curves] == [
        "b (published, no repeat)",
        "bro (published)",
        "d (published, other protocol)",
    ]
    with pytest.raises(InputError, match=r"no method brow\. Did you mean bro"):
        read(tmp_path, text, other_protocol=["brow"])


def test_a_task_matches_without_its_version_but_not_with_another(tmp_path):
    write_run(tmp_path / "run")
    curves = read(tmp_path, HEADER + "a,push,1,0\nb,push-v3,1,0\nc,push-v2,1,0\nd,push-wall,1,0\n")
    (section,) = report_on(tmp_path, published=curves).sections
    assert [curve.method for curve in section.published] == ["a", "b"]
    with pytest.raises(InputError, match="No published curve can be drawn"):
        report_on(tmp_path, published=curves[2:])


def test_every_point_of_the_public_file_is_read(sample_data):
    path = sample_data / "published" / "metaworld_success.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    points = {
        (c.method, c.task, *point) for c in read_published(path) for point in c.points.items()
    }
    assert points == {(row[0], row[1], int(row[2]), float(row[3])) for row in rows}
