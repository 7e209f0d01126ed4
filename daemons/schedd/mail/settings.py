"""The mail settings, parsed."""

import os
from urllib.parse import urlsplit

from roost.base.errors import UserError
from roost.config import Config
from roost.config.settings import mail

SMTP_PORT = 25


class MailSettings:
    """How mail leaves this machine. With a `host` it goes to that server, and else to the `program`."""

    def __init__(self, config: Config) -> None:
        self.program = config[mail.MAIL]
        self.host, self.port = _server(config)
        self.user, self.password_file = config[mail.SMTP_USER], config[mail.SMTP_PASSWORD_FILE]
        self.sender = config[mail.MAIL_FROM]
        self.domain = config[mail.EMAIL_DOMAIN]
        self.batch_interval_s = config[mail.MAIL_BATCH_INTERVAL]
        self.is_possible = bool(self.host) or (
            os.path.isfile(self.program) and os.access(self.program, os.X_OK)
        )
        if self.user and not self.password_file:
            raise UserError(f"{config.where(mail.SMTP_USER.name)}: SMTP_USER needs an SMTP_PASSWORD_FILE.")


def _server(config: Config) -> tuple[str, int]:
    text = config[mail.SMTP_SERVER]
    try:
        parts = urlsplit(f"//{text}")
        if parts.netloc == text and not parts.username:
            return parts.hostname or "", parts.port or SMTP_PORT
    except ValueError:
        pass
    raise UserError(
        f"{config.where(mail.SMTP_SERVER.name)}: SMTP_SERVER is not a server's address.",
        expected="smtp.example.org or smtp.example.org:587",
    )
