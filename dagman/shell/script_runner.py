"""Running PRE, POST and HOLD scripts. A thread waits for each process and reports its exit."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from shutil import copyfileobj
from typing import IO

from ..effects import DebugLine, RunScript, ScriptEnded

CANNOT_RUN = 1


class ScriptRunner:
    """Runs scripts. Their stdout is dropped and their stderr is DAGMan's, unless DEBUG names a file."""

    def __init__(self, report: Callable[[ScriptEnded | DebugLine], None]) -> None:
        self._report = report
        self._running: set[int] = set()
        self._debug_files = threading.Lock()

    def start(self, action: RunScript) -> None:
        folder, (program, *arguments) = os.path.abspath(action.node.folder), action.script.words
        streams = action.script.debug_streams
        try:
            with ExitStack() as files:
                captured = files.enter_context(tempfile.TemporaryFile()) if streams else None
                process = subprocess.Popen(
                    [os.path.join(folder, program), *arguments],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=captured if streams in ("STDOUT", "ALL") else subprocess.DEVNULL,
                    stderr=captured if streams in ("STDERR", "ALL") else None,
                    process_group=0,
                )
                files.pop_all()
        except OSError as error:
            self._report(DebugLine(f"ERROR: cannot run {error.filename or program}: {error.strerror}."))
            self._report(ScriptEnded(action.node, action.stage, CANNOT_RUN))
            return
        self._running.add(process.pid)
        threading.Thread(target=self._await, args=(action, process, captured), daemon=True).start()

    def kill_all(self) -> None:
        for group in list(self._running):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def _await(
        self, action: RunScript, process: "subprocess.Popen[bytes]", captured: IO[bytes] | None
    ) -> None:
        status = process.wait()
        self._running.discard(process.pid)
        if captured:
            try:
                self._keep_output(action, status, captured)
            except OSError as error:
                self._report(
                    DebugLine(f"WARNING: cannot write {action.script.debug_file}: {error.strerror}.")
                )
        self._report(ScriptEnded(action.node, action.stage, status))

    def _keep_output(self, action: RunScript, status: int, captured: IO[bytes]) -> None:
        node, stage, script, try_number = action
        banner = (
            f"*** Node={node.name} Type={stage} Retry={try_number} Status={status} "
            f"Completion={int(time.time())} Cmd='{' '.join(script.words)}'\n"
        )
        with captured, self._debug_files, open(os.path.join(node.folder, script.debug_file), "ab") as file:
            file.write(banner.encode())
            captured.seek(0)
            copyfileobj(captured, file)
