from collections import Counter
from pathlib import Path

import pytest

from roost.base.errors import UserError
from roost.classads import ClassAd, parse
from roost.config import Config, manual
from roost.config.checks import ignored_settings
from roost.config.settings import (
    boolean,
    choice,
    every_setting,
    expression,
    integer,
    optional,
    real,
    text,
    words,
)
from roost.config.templates import catalogue
from roost.config.timezone import zone_of


@pytest.mark.parametrize(
    ("setting", "line", "value"),
    [
        (integer("X", 5, ""), "", 5),
        (integer("X", 5, ""), "X =", 5),
        (integer("X", 5, ""), "X = 2 * $(HOUR) + 0.5", 7200),
        (real("X", "$(MINUTE)", ""), "", 60.0),
        (real("X", 5, ""), 'X = real("INF")', 1e18),
        (boolean("X", False, ""), "X = 2 > 1", True),
        (boolean("X", True, ""), "X = No", False),
        (text("X", "a", ""), "X =", ""),
        (words("X", "", ""), "X = a,b  c, ", ("a", "b", "c")),
        (choice("X", "Low", "", ("Low", "High")), "X = HIGH", "High"),
        (optional(integer("X", 5, "")), "X =", None),
        (expression("X", "true", ""), "X = Cpus>1", parse("Cpus > 1")),
    ],
)
def test_typed_value(setting, line, value):
    assert Config.from_text(line)[setting] == value


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        (integer("X", 5, ""), "8 GB"),
        (integer("X", 5, "", minimum=1), "0"),
        (real("X", 5, ""), 'real("NaN")'),
        (boolean("X", True, ""), "perhaps"),
        (expression("X", "true", ""), "a &&"),
    ],
)
def test_a_wrong_value_is_refused_with_its_line(setting, value):
    with pytest.raises(UserError, match=r"(?s)^f:2: X = .*Expected: "):
        Config.from_text(f"\nX = {value}", path="f")[setting]


def test_prefixes():
    source = "X = all\nSCHEDD.X = $(X) schedd\nTWO.X = two\nY = <$(X)>"
    views = [("TOOL", None), ("SCHEDD", None), ("SCHEDD", "two")]
    assert [Config.from_text(source, *view).text("Y") for view in views] == ["<all>", "<all schedd>", "<two>"]


def test_families():
    size = integer("BOX_<name>_SIZE", "$(BOX_<name>_BASE:1)", "")
    config = Config.from_text(
        "BOX_Red_SIZE = 3\nSCHEDD.box_b_size = 4\nSTARTD.BOX_c_SIZE = 5\nBOX_d_BASE = 6", "SCHEDD"
    )
    assert config.members(size) == ["Red", "b"]
    assert [config[size.named(name)] for name in ("red", "b", "c", "d")] == [3, 4, 1, 6]


def test_an_unknown_time_zone_is_refused():
    with pytest.raises(UserError, match="Europe/Atlantis is not a time zone"):
        zone_of(Config.from_text("TIMEZONE = Europe/Atlantis"))


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("FLOCK_TO = elsewhere", "f:1: FLOCK_TO has no effect"),
        ("TIMEZOME = UTC\nHEARTBEAT_INTERVALL = 1", "Did you mean HEARTBEAT_INTERVAL?"),
        ("DAGMAN_REMOVE_NODE_JOBS = false", "cannot be turned off"),
        ("ALLOW_ADMIN_COMMANDS = false", "cannot be turned off"),
        ("SLOT_TYPE_2_NAME_PREFIX = big", "nodes do not apply it"),
        ("SHADOW.MAX_TRANSFER_INPUT_MB = 1", "Roost has no starter or shadow"),
        ("STARTD.ENABLE_BACKFILL = true", "STARTD.ENABLE_BACKFILL has no effect"),
        ("use FEATURE : OAuth", "does not have this template"),
        ("warning : mind $(MINUTE)", "f:1: mind 60"),
        ("ALLOW_WRITE = ada # and not bob", "f:1: # and what follows are part of ALLOW_WRITE."),
        ("SCHEDD.MAIL = /bin/mail  # ours", "f:1: # and what follows are part of SCHEDD.MAIL."),
    ],
)
def test_what_will_not_happen_is_warned_of(source, warning):
    assert warning in ignored_settings.warnings(Config.from_text(source, path="f"))[-1]


def test_tuning_and_own_macros_cause_no_warning():
    source = "NEGOTIATOR_INTERVAL = 1\nSEC_DEFAULT_ENCRYPTION = required\nDOCKER =\nShelf = 3"
    source += "\nMIN_JOBS_RUNNING = 1\nSTARTD = /x\nNO = false\nEVENT_LOG = $(NO)"
    source += "\nuse POLICY : Always_Run_Jobs"
    source += '\nSTART = Room == "lab # 2"\nSMTP_USER = a#b\nNote = mine # too'
    assert ignored_settings.warnings(Config.from_text(source)) == []


def test_template_arguments():
    config = Config.from_text(
        "use feature : StaticSlots(2, 3, cpus=1, memory=$(M:64)) StartdCronOneShot(a, /b, c d)"
    )
    names = ["NUM_SLOTS_TYPE_2", "SLOT_TYPE_2", "STARTD_CRON_JOBLIST", "STARTD_CRON_a_ARGS"]
    assert list(map(config.text, names)) == ["3", "cpus=1, memory=64", "a", "c d"]


def test_hold_policies_add_up():
    config = Config.from_text("use POLICY : Hold_If_Memory_Exceeded, Hold_If_Runtime_Exceeds(60)")

    def verdict(**attributes):
        ad = ClassAd({"Memory": 100, "MemoryUsage": 1, "Activity": "Busy", "JobStart": 990} | attributes)
        return [
            parse(config.text(name), old=True).evaluate(ad, None, 1000)
            for name in ("WANT_HOLD", "WANT_HOLD_SUBCODE")
        ]

    assert verdict(MemoryUsage=101) == [True, 102]
    assert verdict(JobStart=900) == [True, 103]
    assert verdict()[0] is False


@pytest.mark.parametrize("template", catalogue()["policy"].values(), ids=lambda template: template.name)
def test_every_policy_gives_valid_expressions(template):
    arguments = ", ".join(["X", "1", "why"][: template.required])
    config = Config.from_text(f"X = true\nuse POLICY : {template.name}({arguments})")
    for setting in every_setting():
        if setting in config:
            config[setting]


def test_the_table_is_sound():
    rows, config = list(every_setting()), Config.from_text("")
    defaults = Counter(name for name, _ in {(row.name.upper(), row.default) for row in rows})
    assert [name for name, count in defaults.items() if count > 1] == []
    for row in rows:
        assert row.doc
        config[row.named(*["1"] * row.name.count("<"))]


def test_every_count_of_rotated_files_is_bounded():
    counts = [row for row in every_setting() if row.name.endswith("_ROTATIONS")]
    assert counts
    for row in counts:
        with pytest.raises(UserError, match="to 10000"):
            Config.from_text(f"{row.name} = 2147483647")[row]


def test_the_manual_is_up_to_date():
    page = (Path(__file__).parents[2] / "docs/reference/configuration.md").read_text()
    assert page == manual.regenerate(page), (
        "run: python -m roost.config.manual docs/reference/configuration.md"
    )
