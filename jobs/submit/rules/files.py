"""Submit rules for a job's files: the standard streams, file transfer, and disk usage."""

from collections.abc import Container
from functools import partial

from roost.config.settings import pool
from roost.config.settings import submit as settings

from ... import attributes as attr
from ..draft import Draft
from ..values import KIB, split_paths, to_size, unquoted, url_scheme, with_escaped_logins
from . import file_checks
from .file_checks import NULL_FILE

_SHOULD = {"YES": "YES", "TRUE": "YES", "NO": "NO", "FALSE": "NO", "IF_NEEDED": "IF_NEEDED"}
_WHEN = ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS")
_INPUT_COMMANDS = ("transfer_input_files", "public_input_files", "transfer_common_input")


def _stream(command: str, attribute: str, job: Draft) -> None:
    path = job[attribute] = job.text(command) or NULL_FILE
    transfer, stream = job.boolean(f"transfer_{command}"), job.boolean(f"stream_{command}")
    if path == NULL_FILE or transfer is False:
        job[f"Transfer{attribute}"] = False
        return
    job[f"Stream{attribute}"] = bool(stream)
    (file_checks.readable if command == "input" else file_checks.writable)(job, command, path)


STREAMS = (
    partial(_stream, "input", "In"),
    partial(_stream, "output", "Out"),
    partial(_stream, "error", "Err"),
)


def input_files(job: Draft) -> None:
    paths = []
    for command in _INPUT_COMMANDS:
        for path in split_paths(with_escaped_logins(unquoted(job.text(command)))):
            file_checks.readable(job, command, path)
            paths.append(path)
    if paths:
        job["TransferInput"] = ",".join(paths)


def output_files(job: Draft) -> None:
    text = job.text("transfer_output_files").strip()
    if text.strip(", "):
        job["TransferOutput"] = ",".join(split_paths(unquoted(text)))


def transfer_mode(job: Draft) -> None:
    command = "should_transfer_files"
    given = job.text(command).strip()
    default = job.string("ShouldTransferFiles") or job.context[settings.SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES]
    should = _SHOULD.get((given or default).upper())
    if should is None:
        problem = f"invalid value ({given}) for ShouldTransferFiles."
        raise job.error_at(command, problem, expected="YES, NO or IF_NEEDED")
    if should == "NO":
        _check_nothing_to_transfer(job)
    else:
        when = job["WhenToTransferOutput"] = _when(job)
        if when == "ON_EXIT_OR_EVICT" and should == "IF_NEEDED":
            if given:
                raise job.error_at(
                    command,
                    '"when_to_transfer_output = ON_EXIT_OR_EVICT" and "should_transfer_files = IF_NEEDED" '
                    "are incompatible.",
                    hint="Write: should_transfer_files = YES",
                )
            should = "YES"
    job["ShouldTransferFiles"] = should
    if should != "YES" and not job.has("FileSystemDomain"):
        job["FileSystemDomain"] = job.context[pool.FILESYSTEM_DOMAIN]


def _when(job: Draft) -> str:
    command = "when_to_transfer_output"
    text = job.text(command).strip() or job.string("WhenToTransferOutput") or _WHEN[0]
    if text.upper() not in _WHEN:
        problem = f"invalid value ({text}) for WhenToTransferOutput."
        raise job.error_at(command, problem, expected="ON_EXIT, ON_EXIT_OR_EVICT or ON_SUCCESS")
    return text.upper()


def _check_nothing_to_transfer(job: Draft) -> None:
    hint = "Remove this line, or write: should_transfer_files = YES"
    if job.has(attr.CONTAINER_IMAGE_FULL_PATH):
        problem = "The container image would be transferred, but you disabled should_transfer_files."
        raise job.error_at(
            "container_image", problem, hint="If nodes have it, add: transfer_container = false"
        )
    for command, attribute in (
        ("transfer_input_files", "TransferInput"),
        ("transfer_output_files", "TransferOutput"),
    ):
        if job.has(attribute):
            problem = (
                f'you specified files you want Condor to transfer via "{command}", '
                "but you disabled should_transfer_files."
            )
            raise job.error_at(command, problem, hint=hint)
    if when := job.text("when_to_transfer_output"):
        problem = f"WhenToTransferOutput specified as {when} yet ShouldTransferFiles defined as NO."
        raise job.error_at("when_to_transfer_output", problem, hint=hint)
    if job.boolean("transfer_executable"):
        problem = "You explicitly requested that the executable be transfered, but file transfer is disabled."
        raise job.error_at("transfer_executable", problem, hint=hint)


def sizes(job: Draft) -> None:
    executable_kib = job["ExecutableSize"] = file_checks.size_kib(job, job.string(attr.CMD))
    job["ImageSize"] = _positive_size(job, "image_size") or executable_kib
    inputs = [
        *split_paths(job.string("TransferInput")),
        *([] if job.has("TransferIn") else [job.string("In")]),
    ]
    total_kib = executable_kib + sum(file_checks.size_kib(job, path) for path in inputs)
    job["DiskUsage"] = _positive_size(job, "disk_usage") or total_kib
    job["TransferInputSizeMB"] = total_kib // KIB


def _positive_size(job: Draft, command: str) -> int | None:
    text = job.text(command)
    size = to_size(text, KIB) if text else None
    if text and not size:
        raise job.error_at(command, f"'{text}' is not valid for {command}.", expected="a size such as 100MB")
    return size


def remaps(job: Draft) -> None:
    entries = _spooled_streams(job) if job.context.spool else []
    text = unquoted(job.text("transfer_output_remaps"))
    if text.startswith('"'):
        problem = f"transfer_output_remaps must be a quoted string, not: {text}"
        raise job.error_at(
            "transfer_output_remaps", problem, expected='"name = new name; other = folder/other"'
        )
    if text:
        entries.append(text)
    if entries:
        job["TransferOutputRemaps"] = ";".join(entries)


def _spooled_streams(job: Draft) -> list[str]:
    """Remaps for a spooled job's stdout and stderr, which the flat spool folder stores under plain names."""
    names: dict[str, str] = {}
    for attribute, name in (("Out", "_condor_stdout"), ("Err", "_condor_stderr")):
        path = job.string(attribute)
        if "/" in path and path != NULL_FILE and not job.get(f"Stream{attribute}"):
            job[attribute] = names.setdefault(path, name)
    escapes = str.maketrans({character: "\\" + character for character in ";=\\"})
    return [f"{name}={path.translate(escapes)}" for path, name in names.items()]


def plugins(job: Draft) -> None:
    command = "transfer_plugins"
    if text := unquoted(job.text(command)):
        from ...file_transfer import parse_plugins

        if not all(parse_plugins(entry) for entry in text.split(";") if entry.strip()):
            expected = "scheme = program; scheme, scheme = program"
            raise job.error_at(command, f"'{text}' is not valid for {command}.", expected=expected)
        for path in parse_plugins(text).values():
            file_checks.readable(job, command, path)
        job["TransferPlugins"] = text


def plugin_methods(job: Draft) -> None:
    """Record the schemes that the execute node must support: those for which the job has no plug-in."""
    paths = [*split_paths(job.string("TransferInput")), job.string("OutputDestination")]
    remapped, own = job.string("TransferOutputRemaps"), job.string("TransferPlugins")
    brought: Container[str] = ()
    if remapped or own:
        from ...file_transfer import parse_plugins, parse_remaps

        paths += parse_remaps(remapped).values()
        brought = parse_plugins(own)
    if schemes := {scheme for path in paths if (scheme := url_scheme(path)) and scheme not in brought}:
        job["WantTransferPluginMethods"] = ",".join(sorted(schemes))
