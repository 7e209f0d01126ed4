"""Looking after a pool's nodes from the centre, through the collector."""

from .common import Message


class ForgetNodes(Message):
    """Drop these hosts from the nodes that are down. One that is up is not kept when it leaves."""

    hosts: list[str]
