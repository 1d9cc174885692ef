"""Numbers as they are written in different locales."""

import pytest

from skytwin_core.files.numbers import may_group_thousands, parse_number


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("-1250.5", "."),
        ("-1,250.5", "."),
        ("-1.250,5", ","),
        ("−1\u202f250,5", ","),
        ("-1’250.5", "."),
        ("－１２５０．５", "."),
        ("-1,2505E3", ","),
    ],
)
def test_each_spelling_gives_the_same_number(text, mark):
    assert parse_number(text, mark) == -1250.5


@pytest.mark.parametrize("text", ["1 2 3", "12 34", "1,25", "1.2.3", "5 m", ""])
def test_several_numbers_or_none_are_refused(text):
    with pytest.raises(ValueError, match="could not convert"):
        parse_number(text, ".")


def test_only_three_digits_after_a_mark_are_ambiguous():
    texts = "1,250", "0,250", "1250,250", "1,25"
    assert [may_group_thousands(text, ",") for text in texts] == [True, False, False, False]
