import pytest

from roost.base.errors import UserError
from roost.classads import ClassAd, parse, unparse
from roost.config import Config
from roost.jobs.transforms import SubmitRules

CLUSTER = {"ClusterId": 1, "Owner": "ada", "RequestCpus": 2, "RequestMemory": parse("RequestCpus * 100")}


def transform(body):
    text = f"SITE = lab\nJOB_TRANSFORM_NAMES = T Unset\nJOB_TRANSFORM_T @=end\n{body}\n@end"
    return SubmitRules.from_config(Config.from_text(text))


def changes(body, **own):
    cluster = ClassAd(CLUSTER)
    job = ClassAd(own, parent=cluster)
    assert transform(body).apply(job, 50) == []
    assert cluster == ClassAd(CLUSTER)
    return {job.spelling(key): unparse(value, old=True) for key, value in job.attrs.items()}


CASES = {
    "set": ('SET Lane "a b"\nset Twice = RequestCpus*2', {"Lane": '"a b"', "Twice": "RequestCpus * 2"}),
    "default": ('DEFAULT Owner "x"\nDEFAULT Lane 1', {"Lane": "1"}),
    "default after delete": ('DELETE Owner\nDEFAULT Owner "x"', {"Owner": '"x"'}),
    "evalset": ("EVALSET RequestMemory RequestMemory + time()", {"RequestMemory": "250"}),
    "copy": ("COPY RequestMemory Asked\nCOPY Missing Other", {"Asked": "RequestCpus * 100"}),
    "rename": ("RENAME Owner Who", {"Owner": "undefined", "Who": '"ada"'}),
    "delete its own": ("SET Lane 1\nDELETE lane", {}),
    "copy by pattern": (r"COPY /^request(C.*)/ Old\1", {"OldCpus": "2"}),
    "rename by pattern": (r"RENAME /^Own.*/ Old\0", {"Owner": "undefined", "OldOwner": '"ada"'}),
    "delete by pattern": ("DELETE /Cpus|Id$/", {"RequestCpus": "undefined"}),
    "requirements unmet": ("SET Lane 1\nREQUIREMENTS Missing", {}),
    "requirements come first": ("SET RequestCpus 9\nREQUIREMENTS RequestCpus == 2", {"RequestCpus": "9"}),
    "macros in order": ('a = 1\nSET A $(a)\na = $(a)2\nSET B "$(a)$(SITE)"', {"A": "1", "B": '"12lab"'}),
    "job macros": (
        'SET A "$(MY.Owner)"\nSET B $(MY.RequestMemory)+1',
        {"A": '"ada"', "B": "RequestCpus * 100 + 1"},
    ),
    "evaluating macros": ("SET A $INT(MY.RequestMemory)\nSET B $(MY.Missing:7)", {"A": "200", "B": "7"}),
    "evalmacro": ("EVALMACRO big RequestCpus > 1\nif $(big)\nSET A 1\nelse\nSET A 2\nendif", {"A": "1"}),
    "defined": ("if defined MY.Missing\nSET A 1\nelif defined MY.Owner\nSET A 2\nendif", {"A": "2"}),
    "a block": ("v @=x\n1 +\n2\n@x\nEVALSET A $(v)", {"A": "3"}),
    "match macros stay": ('SET A "$$(OpSys)"', {"A": '"$$(OpSys)"'}),
    "transform ends it": ("NAME n\nSET A 1\nTRANSFORM\nSET B 1", {"A": "1"}),
    "old form": (
        '[ eval_set_B = A + Extra; set_A = RequestCpus; copy_Owner = "Who"; delete_Owner = true; Extra = 5;\n'
        'Requirements = TARGET.Owner == "ada" && "$(SITE)" == "lab" ]',
        {"Who": '"ada"', "Owner": "undefined", "A": "RequestCpus", "B": "7"},
    ),
    "old form unmet": ('[ set_A = 1; Requirements = Owner == "bob" ]', {}),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_transform(body, expected):
    assert changes(body) == expected


def test_a_jobs_text_is_not_expanded():
    note = "$(SITE) $ENV(PATH)"
    body = 'SET A "$(MY.Note)"\nEVALMACRO m Note\nSET B "$(m)"\nSET C "$STRING(MY.Note)"'
    assert set(changes(body, Note=note).values()) == {f'"{note}"'}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("SETT A 1", "SETT is not a transform command"),
        ("SET A", "cannot read `SET A`"),
        ("if false\nSET A 1 +\nendif", "JOB_TRANSFORM_T:2: 1 \\+ is not an expression"),
        ("REQUIREMENTS (", "is not an expression"),
        ("COPY A not-a-name", "cannot read"),
        ("DELETE /(/", "is not a pattern"),
        ("include : other", "include is not a transform command"),
        ("if true", "needs one endif"),
        ("[ set_A = ]", "is not an ad"),
    ],
)
def test_a_mistake_is_found_before_any_job_comes(body, cause):
    with pytest.raises(UserError, match=f"<text>:3: .*{cause}"):
        transform(body)


def test_a_line_that_fails_for_one_job_is_skipped_with_a_warning():
    job = ClassAd()
    (warning,) = transform("SET A $(MY.Missing)\nSET B 1").apply(job, 0)
    assert "JOB_TRANSFORM_T:1" in warning
    assert job == ClassAd({"B": 1})


REQUIREMENTS = """
SUBMIT_REQUIREMENT_NAMES = Named Cores Small
SUBMIT_REQUIREMENT_Named = Project =!= undefined
SUBMIT_REQUIREMENT_Named_IS_WARNING = true
SUBMIT_REQUIREMENT_Cores = TARGET.RequestCpus <= 4
SUBMIT_REQUIREMENT_Cores_REASON = strcat("not ", RequestCpus)
SUBMIT_REQUIREMENT_Small = Size < 5
"""


def test_requirements():
    rules = SubmitRules.from_config(Config.from_text(REQUIREMENTS))
    assert rules.apply(ClassAd({"RequestCpus": 1, "Size": 1}), 0) == ["Submit requirement Named not met."]
    with pytest.raises(UserError, match=r"^not 16$"):
        rules.apply(ClassAd({"RequestCpus": 16}), 0)
    with pytest.raises(UserError, match="Small evaluated to non-boolean"):
        rules.apply(ClassAd({"RequestCpus": 1}), 0)


def test_no_rules():
    assert not SubmitRules.from_config(Config.from_text(""))


@pytest.mark.parametrize(
    "body", ['SET ToolDaemonCmd "x"', "EVALSET ToolDaemonCmd Owner", "COPY Owner ToolDaemonCmd"]
)
def test_setting_an_ignored_attribute_draws_a_warning(body):
    (warning,) = transform(body).apply(ClassAd(CLUSTER), 50)
    assert warning.startswith("ToolDaemonCmd has no effect")
