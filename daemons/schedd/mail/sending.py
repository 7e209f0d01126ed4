"""Handing a message to the MAIL program or to an SMTP server. This blocks, so it runs in a thread."""

import smtplib
import ssl
import subprocess
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from ipaddress import ip_address

from roost.base.errors import UserError, describe
from roost.base.text import read_text

from ..effects import SendMail
from .settings import MailSettings

TIMEOUT_S = 30
TLS_PORT = 465
MAX_PROBLEM_CHARS = 300


def send(settings: MailSettings, mail: SendMail) -> str:
    """Send the mail. Returns what went wrong, or nothing."""
    try:
        (_to_server if settings.host else _to_program)(settings, mail)
    except (OSError, ValueError, UserError, subprocess.TimeoutExpired) as error:
        cause = describe(error) if isinstance(error, OSError) else str(error)
        return f"{settings.host or settings.program}: {cause}"[:MAX_PROBLEM_CHARS]
    return ""


def _to_program(settings: MailSettings, mail: SendMail) -> None:
    done = subprocess.run(
        [settings.program, "-s", mail.subject, *mail.recipients],
        input=mail.body.encode(),
        capture_output=True,
        timeout=TIMEOUT_S,
    )
    if done.returncode:
        raise UserError(f"exit {done.returncode}: {done.stderr.decode(errors='replace').strip()}")


def _to_server(settings: MailSettings, mail: SendMail) -> None:
    context = ssl.create_default_context()
    if settings.port == TLS_PORT:
        server: smtplib.SMTP = smtplib.SMTP_SSL(
            settings.host, settings.port, timeout=TIMEOUT_S, context=context
        )
    else:
        server = smtplib.SMTP(settings.host, settings.port, timeout=TIMEOUT_S)
    with server:
        server.ehlo_or_helo_if_needed()
        assert server.sock is not None
        is_local = ip_address(server.sock.getpeername()[0]).is_loopback
        if is_local:  # A machine's own mail server usually signs its own certificate.
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        must_hide_password = bool(settings.user) and not is_local and settings.port != TLS_PORT
        if must_hide_password or server.has_extn("starttls"):
            server.starttls(context=context)
        if settings.user:
            server.login(settings.user, read_text(settings.password_file).strip())
        server.send_message(_message(settings.sender, mail))


def _message(sender: str, mail: SendMail) -> EmailMessage:
    message = EmailMessage()
    message["From"], message["To"] = sender, ", ".join(mail.recipients)
    # The library would decode =?...?= in a batch's name, which can hide a line break.
    message["Subject"] = mail.subject.replace("=?", "= ?")
    message["Date"], message["Message-ID"] = formatdate(localtime=True), make_msgid(domain="roost.invalid")
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(mail.body, cte="7bit" if mail.body.isascii() else "quoted-printable")
    return message
