"""A command on a real pseudo-terminal, driven as a user at the keyboard would."""

import fcntl
import os
import re
import select
import signal
import subprocess
import termios
import time

from pools import TIMEOUT_S


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A shell starts a test run in the background with these ignored.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    """Runs a command with a new controlling terminal of 24 rows and 80 columns. The options are Popen's."""

    def __init__(self, command, **options):
        self._keyboard, self._device = os.openpty()
        self.resize(24, 80)
        self.first_modes = self.modes()
        self._unread = ""
        self.process = subprocess.Popen(
            list(map(str, command)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._device),
            start_new_session=True,
            preexec_fn=_take_terminal,
            **options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
        os.close(self._device)

    def modes(self):
        return termios.tcgetattr(self._device)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._keyboard, (rows, columns))

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, pattern):
        """Read the screen up to the end of a match, and give that."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := re.search(pattern, self._unread)):
            is_ready = select.select([self._keyboard], [], [], max(deadline - time.monotonic(), 0))[0]
            assert is_ready, f"no {pattern!r} in {self._unread[-2000:]!r}"
            self._unread += os.read(self._keyboard, 1 << 16).decode(errors="replace")
        self._unread = self._unread[found.end() :]
        return found

    def ask(self, line):
        """What a line of shell prints."""
        self.type(f'echo "<$((1))>$({line})<$((2))>"\n')
        return self.expect(r"(?s)<1>(.*)<2>")[1].replace("\r", "")

    def wait(self):
        return self.process.wait(TIMEOUT_S)
