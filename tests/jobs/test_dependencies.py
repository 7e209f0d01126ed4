import pytest

from roost.jobs.dependencies import MAX_DEPENDENCIES, Dependency, format_dependencies, parse_dependencies


def test_conditions_hold_until_the_next():
    found = parse_dependencies("11 AFTERANY:12.0:13, afternotok : 14,14")
    assert found[:2] == [Dependency("afterok", 11), Dependency("afterany", 12, 0)]
    assert format_dependencies(found) == "afterok:11,afterany:12.0,afterany:13,afternotok:14"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("afterok:", "afterok is followed by no job id"),
        ("afterok,afterany:1", "afterok is followed by no job id"),
        ("afterokay:1", "'afterokay' is neither"),
        ("afterok:1.2.3", "'1.2.3' is neither"),
        ("0", "'0' is neither"),
        pytest.param(",".join(map(str, range(1, MAX_DEPENDENCIES + 2))), "at most", id="too many"),
    ],
)
def test_refused(text, phrase):
    with pytest.raises(ValueError, match=phrase):
        parse_dependencies(text)
