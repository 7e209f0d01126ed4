"""A tool's line through the broker, which has a thread of its own."""

import sys

LEFT_OPEN = """
import ctypes, time
from roost.client.transport.remote import RemoteConnection
from roost.config import load

line = RemoteConnection(load(), "user.ada@here", "collector/main", 30)
time.sleep(0.2)  # The program's own work, while the line goes quiet.
# A C library that is slow to end: a heartbeat falls due after the interpreter has gone.
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, 1_500_000, None)
"""


def test_a_program_that_leaves_its_line_open_ends_cleanly(start_pool):
    pool = start_pool("HEARTBEAT_INTERVAL = 1")
    done = pool.run(sys.executable, "-c", LEFT_OPEN, check=False)
    assert (done.returncode, done.stderr) == (0, "")
