"""Security settings that Roost does not apply."""

import pytest

from roost.base.errors import UserError
from roost.config import Config
from roost.config.checks import ignored_settings, security

SHARED = "SHARED_POOL = true\nMOSQUITTO_LISTEN = mqtts://:8883"
PLAIN = "BROKER_NETWORK_IS_PRIVATE = true\nBROKER_URL = mqtt://broker.invalid"

REFUSED = [
    ("NAMED_CHROOT = /data", ""),
    ("SHADOW.LIMIT_DIRECTORY_ACCESS = /data", ""),
    ("STARTER.ENABLE_URL_TRANSFERS = false", ""),
    ("STARTER.named_chroot = /data", ""),
    ("USE_PID_NAMESPACES = $(YES)", "YES = true"),
    ("DENY_ADVERTISE_STARTD = lab3", ""),
    ("DENY_WRITE_SCHEDD = eve@*", ""),
    ("SECURE_JOB_ATTRS = Project", ""),
    ("STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS = 2", ""),
    ("DELEGATE_JOB_GSI_CREDENTIALS_LIFETIME = 3600", ""),
    ("ENABLE_PEEK_JOB = false", ""),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS = KERBEROS, SSL", ""),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS = FS", SHARED),
    ("ALLOW_DAEMON = condor@*/lab1", SHARED),
    ("ALLOW_WRITE_SCHEDD = condor@*", SHARED),
    ("BIND_ALL_INTERFACES = false", SHARED),
    ("SEC_WRITE_ENCRYPTION = Required", PLAIN),
]
ACCEPTED = [
    "SEC_DEFAULT_AUTHENTICATION = REQUIRED\nSEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS",
    "SEC_CLIENT_AUTHENTICATION_METHODS = FS\nSEC_USE_FAMILY_SESSION = false\nSEC_TOKEN_DIRECTORY = /t",
    "ALLOW_DAEMON = ada@*\nALLOW_NEGOTIATOR = 127.0.0.1\nBIND_ALL_INTERFACES = false\nDENY_CONFIG = *",
    "NAMED_CHROOT =\nUSE_PID_NAMESPACES = false\nENABLE_URL_TRANSFERS = true",
    "DENY_WRITE_USERS = eve@*\nDENY_WRITE = $(DENY_WRITE_USERS)",
    "COLLECTOR_REQUIREMENTS = True\nSEC_TOKEN_MAX_AGE = -1",
    f"{SHARED}\nuse SECURITY : Recommended\nALLOW_DAEMON = condor@lab\nALLOW_CLIENT = *",
    f"{PLAIN}\nSEC_DEFAULT_ENCRYPTION = PREFERRED\nSEC_DEFAULT_INTEGRITY = OPTIONAL",
]


@pytest.mark.parametrize(("line", "rest"), REFUSED)
def test_a_setting_that_is_not_applied_is_refused_with_its_line(line, rest):
    with pytest.raises(UserError, match=rf"^f:1: {line.split()[0]} = .* is not applied: "):
        security.check(Config.from_text(f"{line}\n{rest}", path="f"))


@pytest.mark.parametrize("source", ACCEPTED)
def test_what_roost_does_anyway_is_accepted(source):
    config = Config.from_text(source)
    security.check(config)
    assert ignored_settings.warnings(config) == []
