"""Requests on so many jobs that they are served over several steps, between which other work goes on.

Such a request is a generator, which yields after each slice of its jobs. One that fits in a slice never
yields, and is served in the step in which it arrives.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

T = TypeVar("T")

Work = Generator[None, None, T]


class Slicer:
    """Cuts lists into slices. Short lists share a slice."""

    def __init__(self, size: int) -> None:
        self._size = self._left = size

    def each(self, items: Sequence[T], process: Callable[[Sequence[T]], object]) -> Work[None]:
        """Pass all the items to `process`, in order, and yield between slices."""
        start = 0
        while start < len(items):
            if not self._left:
                yield
                self._left = self._size
            part = items[start : start + self._left]
            start, self._left = start + len(part), self._left - len(part)
            process(part)


class UnfinishedRequests:
    """Gives the requests under way a slice each, in turn."""

    def __init__(self) -> None:
        self._requests = deque[Work[None]]()

    def __bool__(self) -> bool:
        return bool(self._requests)

    def start(self, request: Work[None]) -> None:
        """Serve a slice of the request now, and keep it if that was not its last."""
        for _ in request:
            self._requests.append(request)
            return

    def resume_next(self) -> None:
        if self._requests:
            self.start(self._requests.popleft())
