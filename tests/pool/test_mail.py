"""Mail from a real pool, through an SMTP server on loopback and through a MAIL program."""

import email.policy
import ssl
from contextlib import contextmanager
from email import message_from_bytes
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from certificates import self_signed
from prerequisites import free_port

from roost.config import Config
from roost.daemons.schedd.effects import SendMail
from roost.daemons.schedd.mail import sending
from roost.daemons.schedd.mail.settings import MailSettings


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@contextmanager
def smtp_server(**options):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=tuple(login) == (b"pool", b"s3cret"))

    options |= {"authenticator": check, "ready_timeout": 60, "server_hostname": "localhost"}
    (controller := Controller(Mailbox(), "127.0.0.1", free_port(), **options)).start()
    try:
        yield controller
    finally:
        controller.stop()


@pytest.fixture
def server(tmp_path):
    """It takes mail only after STARTTLS and a login."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*self_signed(tmp_path, "/CN=localhost"))
    with smtp_server(tls_context=context, auth_required=True) as controller:
        yield controller


def settings_for(server, folder):
    (password := folder / "password").write_text("s3cret\n")
    return f"SMTP_SERVER = 127.0.0.1:{server.port}\nSMTP_USER = pool\nSMTP_PASSWORD_FILE = {password}"


def test_a_password_crosses_no_network_to_a_server_that_cannot_prove_its_name(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "ip_address", lambda _: SimpleNamespace(is_loopback=False))
    with smtp_server(auth_require_tls=False) as plain:
        for each, problem in ((server, "CERTIFICATE_VERIFY_FAILED"), (plain, "STARTTLS")):
            settings = MailSettings(Config.from_text(settings_for(each, tmp_path), "SCHEDD"))
            assert problem in sending.send(settings, SendMail("ada", ("ada@example.org",), "Hello", "Text"))
            assert not each.handler


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_batch_is_reported_in_one_message_by_either_way(start_pool, server, tmp_path):
    pool = start_pool(settings_for(server, tmp_path))
    pool.write("job.sh", '#!/bin/sh\n[ $1 != 7 ] || { echo "caf\u00e9 is closed" >&2; exit 4; }\n')
    job = (
        "executable = job.sh\narguments = $(Process)\nerror = $(Process).err\nnotify_user = ada@example.org\n"
    )
    name = '+JobBatchName = "=?utf-8?q?x=0ABcc:_eve@example.org?= \u2028Bcc: eve@example.org"'
    pool.submit(f"{job}{name}\nnotification = complete\nqueue 20")

    ((recipients, message),) = pool.wait_for(lambda: server.handler, "the mail")
    assert (recipients, message["Bcc"]) == (["ada@example.org"], None)
    assert message["Subject"].endswith("19 jobs succeeded, 1 job failed")
    assert "stderr: caf\u00e9 is closed" in message.get_content()

    pool.write("mail", f'#!/bin/sh\n{{ printf "<%s>" "$@"; cat; }} >> {pool.work}/mailbox\n')
    pool.configure(f"MAIL = {pool.work}/mail")
    pool.run("condor_reconfig")
    pool.submit(f"{job}notification = error\nqueue 8")
    pool.wait_for(lambda: "roost rerun 2" in pool.read("mailbox"), "the program's mail")
    assert pool.read("mailbox").startswith("<-s><[Roost] Job 2.7 failed><ada@example.org>Job 2.7 failed.")
    assert len(server.handler) == 1
