"""Changing the submit commands of a job that exists only as an ad, as `roost rerun` does."""

import pytest

from roost.classads import ClassAd
from roost.config import Config
from roost.jobs.submit import Context, Description, expand
from roost.jobs.submit.changed_commands import ChangedCommands

IMAGE = {"container_image": "images/a.sif", "transfer_input_files": "in1"}
S3 = {"aws_access_key_id_file": "id", "aws_secret_access_key_file": "key", "output_destination": "s3://b/c"}
GPU = {"request_gpus": "1", "gpus_minimum_capability": "8.0", "gpus_minimum_runtime": "11.2"}
CASES = {
    "new inputs keep the image": (IMAGE, {"transfer_input_files": "in2"}),
    "a new image keeps the inputs": (IMAGE, {"container_image": "b.sif"}),
    "a pulled image replaces a sent one": (IMAGE, {"container_image": "docker://b"}),
    "an image for a job that had none": ({"transfer_input_files": "$(DOLLAR)a"}, {"container_image": "b/"}),
    "the docker universe": ({"universe": "docker", "docker_image": "a"}, {"docker_image": "b"}),
    "a destination keeps the inputs' schemes": (
        {"transfer_input_files": "osdf:///a"},
        {"output_destination": "https://b/c"},
    ),
    "inputs keep the destination's scheme": (S3, {"transfer_input_files": "https://b/c"}),
    "a new program stays where it is": ({"transfer_executable": "false"}, {"executable": "/bin/b"}),
    "a new program is in the image too": (IMAGE | {"executable": "/bin/a"}, {"executable": "/bin/b"}),
    "the same program is now sent": (
        {"executable": "/bin/a", "transfer_executable": "false"},
        {"transfer_executable": "true"},
    ),
    "the same program is no longer sent": ({"executable": "/bin/a"}, {"transfer_executable": "false"}),
    "a shell is not sent": ({}, {"shell": "echo hi"}),
    "the same output is now streamed": ({"output": "o"}, {"stream_output": "true"}),
    "a new output is still streamed": ({"output": "o", "stream_output": "true"}, {"output": "p"}),
    "a new error stays where it is": ({"error": "e", "transfer_error": "false"}, {"error": "f"}),
    "an output for a job that had none": ({}, {"output": "o"}),
    "outputs are now kept at an eviction": ({}, {"when_to_transfer_output": "ON_EXIT_OR_EVICT"}),
    "retries for a job that had none": ({}, {"max_retries": "3"}),
    "retries keep the exit policy": (
        {"on_exit_hold": "ExitCode == 9", "on_exit_remove": "ExitCode == 7 || ExitCode == 8"},
        {"max_retries": "3"},
    ),
    "a new limit keeps retry_until": ({"max_retries": "9", "retry_until": "4"}, {"max_retries": "3"}),
    "a new retry_until keeps the limit": ({"max_retries": "9", "retry_until": "4"}, {"retry_until": "5"}),
    "a new success keeps the rest": ({"max_retries": "9", "retry_until": "4"}, {"success_exit_code": "3"}),
    "a new exit policy keeps the retries": ({"max_retries": "9"}, {"on_exit_remove": "ExitCode == 7"}),
    "a new group keeps its user": (
        {"accounting_group": "a", "accounting_group_user": "u"},
        {"accounting_group": "b"},
    ),
    "a new bound keeps the others": (GPU, {"gpus_minimum_memory": "2GB"}),
    "a new bound keeps require_gpus": (GPU | {"require_gpus": "A || B"}, {"gpus_minimum_memory": "2GB"}),
    "require_gpus keeps the bounds": (GPU | {"require_gpus": "A"}, {"require_gpus": "B"}),
}


@pytest.mark.parametrize(("commands", "changes"), CASES.values(), ids=CASES)
def test_a_changed_job_is_what_the_changed_description_gives(commands, changes):
    context = Context(Config(), now=0, touch_files=False)

    def submitted(lines):
        made = expand(Description.of({"executable": "run.sh"} | lines), context, 1, count=1)
        return made.cluster | made.jobs[0]

    def values(job):
        return {name: str(value) for name, value in ClassAd.from_wire(job).items()}

    changed = ChangedCommands(changes, context, 1).apply(submitted(commands), 0)
    assert values(changed) == values(submitted(commands | changes))
