"""Mail from a real pool, through an SMTP server on loopback and through a MAIL program."""

import email.policy
from email import message_from_bytes

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from prerequisites import free_port


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@pytest.fixture
def server():
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=tuple(login) == (b"pool", b"s3cret"))

    options = {"authenticator": check, "auth_required": True, "auth_require_tls": False}
    controller = Controller(
        Mailbox(), "127.0.0.1", free_port(), ready_timeout=60, server_hostname="localhost", **options
    )
    controller.start()
    yield controller
    controller.stop()


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
def test_a_batch_is_reported_in_one_message_by_either_way(start_pool, server, tmp_path):
    (password := tmp_path / "password").write_text("s3cret\n")
    pool = start_pool(
        f"SMTP_SERVER = 127.0.0.1:{server.port}\nSMTP_USER = pool\nSMTP_PASSWORD_FILE = {password}"
    )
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
