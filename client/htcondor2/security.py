"""`ping` and SecurityContext. Roost has no security sessions, so these only ask what the caller may do."""

from roost.config.settings.pool import UID_DOMAIN
from roost.protocol.messages.requests import Selection

from ..classad2 import ClassAd
from ..jobs.ids import NO_JOB
from ..transport.identity import user_name
from .session import HTCondorException, selected, translated
from .unsupported import NO_TOKENS


class SecurityContext:
    def __init__(self, token: str | None = None) -> None:
        self.preferred_token = token


def refuse_token(security: SecurityContext | None) -> None:
    if security is not None and security.preferred_token is not None:
        raise HTCondorException(NO_TOKENS)


@translated()
def ping(
    location: str | ClassAd, authz: str | None = None, security: SecurityContext | None = None
) -> ClassAd:
    """Raise unless the caller has the level READ or WRITE. The pool's schedd answers for any `location`."""
    refuse_token(security)
    level, client = (authz or "DC_NOP").upper(), selected()
    with client.borrow() as pool:
        if level in ("DC_NOP", "ALLOW", "READ"):
            pool.summary(Selection([NO_JOB]))
        elif level == "WRITE":
            pool.act("release", Selection([NO_JOB]))
        else:
            raise HTCondorException(f"Roost's ping tests READ and WRITE, and not {authz}.")
    user = f"{user_name(client.config)}@{client.config[UID_DOMAIN]}"
    return ClassAd({"AuthorizationSucceeded": True, "MyRemoteUserName": user})
