import json

import pytest

from tests.support.commands import skytwin
from tests.support.files.aerialdojo import evaluate, task_row, write_partition, write_run

ROWS = [task_row(n, goal=(10 + n, 0, -5)) for n in range(3)]


def flown(folder, *lengths, first=0):
    consoles = [evaluate(n, ROWS[n], "F" * m + ".") for n, m in enumerate(lengths, start=first)]
    return write_run(folder, consoles)


@pytest.fixture
def tasks(tmp_path):
    return write_partition(tmp_path / "data", ROWS)


def test_each_later_run_is_compared_with_the_first(tmp_path, tasks):
    runs = (
        flown(tmp_path / "a", 5, 9, 5),
        flown(tmp_path / "b", 9, 5),
        flown(tmp_path / "c", 5, 9, 20),
    )
    done = skytwin("compare", *runs, "--tasks", tasks, "--json", tmp_path / "out.json")
    content = json.loads((tmp_path / "out.json").read_text())
    second, third = content["comparisons"]
    assert (done.returncode, content["format"]) == (0, 1)
    assert [second[group][0]["after"]["name"] for group in ("fixed", "broke")] == [
        "U_Mill_0/0",
        "U_Mill_0/1",
    ]
    assert third["cause_changed"][0]["after"]["cause"] == "passed_without_stopping"
    assert "1 fixed" in done.stdout
    assert "only a has them: 1 (U_Mill_0/2)" in done.stdout


def test_two_summaries_without_tasks_pair_by_id_and_say_so(tmp_path):
    for name, letters in (("old.jsonl", "FFFFF."), ("new.jsonl", "FFFFFFFF.")):
        write_run(tmp_path, [evaluate(0, ROWS[0], letters)], name, log=None)
    done = skytwin("compare", tmp_path / "old.jsonl", tmp_path / "new.jsonl")
    assert "1 fixed" in done.stdout
    assert "Paired by episode id alone" in done.stdout


def test_nothing_to_compare_is_refused(tmp_path, tasks):
    first, second = flown(tmp_path / "a", 5), flown(tmp_path / "b", 5, first=1)
    for runs, complaint in (([first], "two or more"), ([first, second], "no task in common")):
        done = skytwin("compare", *runs, "--tasks", tasks)
        assert done.returncode == 2
        assert complaint in done.stderr
