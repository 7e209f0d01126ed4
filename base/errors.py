"""The one error that is shown to users as it stands, with no traceback."""

MAX_LINE_CHARS = 1000


class UserError(Exception):
    """An error that the user can fix.

    `problem` says what is wrong and where, `expected` what would be valid, `outcome` what happened to the
    work, and `hint` what to do.
    """

    def __init__(self, problem: str, *, expected: str = "", outcome: str = "", hint: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.expected = expected
        self.outcome = outcome
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.problem, self.expected and f"Expected: {self.expected}", self.outcome, self.hint]
        text = "\n  ".join(line for line in lines if line)
        return "\n".join(map(_shortened, text.split("\n")))


def describe(error: OSError) -> str:
    """The file and the cause, without Python's `[Errno 2]`."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def _shortened(line: str) -> str:
    """Cut the middle out of a long line, since a huge quoted input would push the cause off the screen."""
    half = MAX_LINE_CHARS // 2
    return line if len(line) <= MAX_LINE_CHARS else f"{line[:half]} [...] {line[-half:]}"
