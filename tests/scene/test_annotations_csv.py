import csv

import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations_csv import read_point_rows, read_points

ROWS = [
    ('the "old" mill, east; by the weir', (1.25, -2, 3e-7)),
    ("水塔", (123.456, 0, 7)),
]


@pytest.fixture
def read(tmp_path):
    def written_and_read(text):
        (tmp_path / "points.txt").write_text(text, "utf-8")
        return read_point_rows(tmp_path / "points.txt")

    return written_and_read


@pytest.mark.parametrize("heading", [["# x", "y", "z", "label"], ["X", "Y", "Z", "Name"], []])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("delimiter", "\t,;")
def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path, delimiter, mark, quoting, heading):
    rows = [[*(str(value).replace(".", mark) for value in at), label, ""] for label, at in ROWS]
    with (path := tmp_path / "points.txt").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([heading, *rows, [""] * 5])
    assert read_point_rows(path) == ROWS


@pytest.mark.parametrize("between", [" ", "\t", " \t "])
@pytest.mark.parametrize("label", ["mill, east; 2,3,4", '"Big" tower', "", "x y z", "#5"])
def test_a_plain_rows_label_is_kept_as_written(read, between, label):
    assert read(between.join(["1", "2.5", "-3", label])) == [(label, (1, 2.5, -3))]


@pytest.mark.parametrize(
    "row", ["#N/A\t2\t3\tmill", '"#REF!";2;3;mill', "1\t2", "1,5,2,5,3,5,mill", "nan 2 3", ",2,3,4"]
)
def test_a_row_with_no_clear_position_is_named(read, row):
    with pytest.raises(SkyTwinError, match="line 2: expected `x y z label`"):
        read(f"1 2 3 hut\n{row}\n")


@pytest.mark.parametrize("cell", ["1 234,5", "1\N{NARROW NO-BREAK SPACE}234.5"])
def test_a_space_between_thousands_starts_no_new_column(read, cell):
    assert read(f"{cell}\t2\t3\tmill") == [("mill", (1234.5, 2, 3))]


def test_a_comma_that_may_mark_thousands_is_not_guessed(read):
    with pytest.raises(SkyTwinError, match="line 2: the comma in `1,250`"):
        read("1\t2\t3\thut\n1,250\t2\t3\tmill\n")


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "columns",
    ["x y z label note", "x y z note Name", "id x y z label note", "label y x z height_m", ""],
)
def test_a_further_column_is_no_part_of_the_label(tmp_path, delimiter, columns):
    with (path := tmp_path / "points.txt").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(columns.split())
        for number, (label, (x, y, z)) in enumerate(ROWS):
            cells = {"x": x, "y": y, "z": z, "label": label, "Name": label, "id": number}
            cells |= {"note": "" if number else "seen in May,\ntwice", "height_m": 7.5}
            writer.writerow(cells[name] for name in (columns or "x y z label note").split())
    assert read_point_rows(path) == ROWS


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 old mill\tsurveyed",
        "1\t2\t3\t\told mill",
        "#id\tx (m)\ty (m)\tz (m)\tlabel\n7\t1\t2\t3\told mill",
        "# the points are x y z in metres\n1 2 3 old mill",
        "# each row has x y z and then its name\n1 2 3 old mill",
        "# positions, x, y, z, are in metres\n1 2 3 old mill",
        "# x y z label (surveyed in May)\n1 2 3 old mill",
    ],
)
def test_typed_rows_keep_their_label_alone(read, text):
    assert read(text) == [("old mill", (1, 2, 3))]


def test_a_note_is_not_taken_for_a_missing_label(read):
    assert read("x\ty\tz\tlabel\tnote\n1\t2\t3\t\tto be named") == [("", (1, 2, 3))]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("# x y z label note\n1 2 3 old mill surveyed", "with tabs"),
        ("1,2,3,hut\n1,2,3,mill, east", "in quotes"),
        ("x,y,z,label\n1,2,3,mill, east", "in quotes"),
        ("\n1\t2\t3\t12.5\tmill", "Add a heading"),
    ],
)
def test_a_label_whose_bounds_are_unclear_is_refused_but_an_outline_needs_none(
    read, tmp_path, text, complaint
):
    with pytest.raises(SkyTwinError, match=f"line 2: .*{complaint}"):
        read(text)
    assert read_points(tmp_path / "points.txt")[-1] == (1, 2, 3)
