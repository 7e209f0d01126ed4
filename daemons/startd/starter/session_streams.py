"""The daemon's ends of a job session's terminal or pipes. Nothing here blocks."""

import fcntl
import os
import struct
import termios
from contextlib import suppress

from roost.protocol.messages.job_sessions import MAX_CHUNK_BYTES, WindowSize

from ...execution.accounts import Account

_IUTF8 = 0o40000


class SessionStreams:
    """A pseudo-terminal if there is a `window`, and otherwise three pipes. Raises OSError."""

    def __init__(self, window: WindowSize | None, account: Account | None) -> None:
        self.is_terminal = window is not None
        self._open: set[int] = set()
        try:
            self._make_terminal(window) if window else self._make_pipes()
            for descriptor in (self.input, *self.outputs.values()):
                os.set_blocking(descriptor, False)
            for descriptor in self.program_ends if account else ():
                assert account is not None
                os.fchown(descriptor, account.uid, -1)  # Or the program could not open /dev/stdout.
        except OSError:
            self.close()
            raise

    def read(self, stream: str) -> bytes:
        """Up to a chunk of "stdout" or "stderr". A stream that has ended leaves `outputs`."""
        data = b""
        with suppress(BlockingIOError):
            while stream in self.outputs and len(data) < MAX_CHUNK_BYTES:
                if part := os.read(self.outputs[stream], MAX_CHUNK_BYTES - len(data)):
                    data += part
                else:
                    del self.outputs[stream]
        return data

    def write(self, data: bytes) -> bytes:
        """Pass on input, and return what did not fit. It is dropped if the program has closed its end."""
        try:
            return data[os.write(self.input, data) :]
        except BlockingIOError:
            return data
        except OSError:
            return b""

    def end_input(self) -> None:
        if not self.is_terminal:
            self._close({self.input})

    def resize(self, window: WindowSize) -> None:
        if self.is_terminal:
            fcntl.ioctl(
                self.input, termios.TIOCSWINSZ, struct.pack("HHHH", window.rows, window.columns, 0, 0)
            )

    def on_spawned(self) -> None:
        """A terminal's far end stays open, since reading would fail whenever no process had it open."""
        if not self.is_terminal:
            self._close(set(self.program_ends))

    def close(self) -> None:
        self._close(set(self._open))

    def _make_terminal(self, window: WindowSize) -> None:
        self.input, device = self._keep(os.openpty())
        self.outputs = {"stdout": self.input}
        self.program_ends = device, device, device
        modes = termios.tcgetattr(device)
        modes[0] |= _IUTF8
        termios.tcsetattr(device, termios.TCSANOW, modes)
        self.resize(window)

    def _make_pipes(self) -> None:
        stdin, stdout, stderr = (self._keep(os.pipe()) for _ in range(3))
        self.input = stdin[1]
        self.outputs = {"stdout": stdout[0], "stderr": stderr[0]}
        self.program_ends = stdin[0], stdout[1], stderr[1]

    def _keep(self, pair: tuple[int, int]) -> tuple[int, int]:
        self._open.update(pair)
        return pair

    def _close(self, descriptors: set[int]) -> None:
        for descriptor in descriptors & self._open:
            os.close(descriptor)
        self._open -= descriptors
