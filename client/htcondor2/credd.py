"""Credd. Roost stores no credentials, so a query finds none, and what would store one raises."""

from ..classad2 import ClassAd
from .enums import CredType
from .unsupported import NO_CREDENTIALS, unsupported


class Credd:
    """A credential store that is always empty."""

    def __init__(self, location: ClassAd | None = None) -> None:
        self.location = location

    def query_password(self, user: str | None = None) -> bool:
        return False

    def query_user_cred(self, credtype: CredType, user: str | None = None) -> None:
        return None

    def query_user_service_cred(
        self, credtype: CredType, service: str, handle: str | None = None, user: str | None = None
    ) -> None:
        return None

    add_password = add_user_cred = add_user_service_cred = unsupported(NO_CREDENTIALS)
    delete_password = delete_user_cred = delete_user_service_cred = unsupported(NO_CREDENTIALS)
    check_user_service_creds = get_oauth2_credential = unsupported(NO_CREDENTIALS)
