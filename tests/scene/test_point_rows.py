import csv

import pytest

from skytwin_scene.errors import SkyTwinError
from skytwin_scene.point_rows import read_point_rows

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
