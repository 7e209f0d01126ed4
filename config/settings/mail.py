"""Mail about jobs."""

from .kinds import path, real, text

MAIL = path("MAIL", "/usr/bin/mail", "The program that sends mail, as `mail -s SUBJECT ADDRESS...`.")
SMTP_SERVER = text("SMTP_SERVER", "", "A mail server to use in place of `MAIL`, as `host` or `host:port`.")
SMTP_USER = text("SMTP_USER", "", "The login at that server, if it needs one.")
SMTP_PASSWORD_FILE = path("SMTP_PASSWORD_FILE", "", "The file that holds that login's password.")
MAIL_FROM = text("MAIL_FROM", "roost@$(FULL_HOSTNAME)", "The sender of mail that goes through `SMTP_SERVER`.")
EMAIL_DOMAIN = text("EMAIL_DOMAIN", "$(UID_DOMAIN)", "The domain for a recipient that has none.")
MAIL_BATCH_INTERVAL = real(
    "MAIL_BATCH_INTERVAL",
    86_400,
    "For how many seconds the news of a failure waits for the rest of its batch to end.",
    minimum=0,
)
