"""Moving files: packs, the store of large files, the workers that touch users' paths, and the exchange."""

from .errors import TransferError

__all__ = ["TransferError"]
