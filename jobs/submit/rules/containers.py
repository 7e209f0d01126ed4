"""Submit rules for the container and docker universes, which are the vanilla universe with an image."""

from collections.abc import Iterator

from roost.base.text import split_list
from roost.config.settings import containers as settings

from ... import attributes as attr
from ...containers import REGISTRY_SCHEMES, image_name
from ...status import Universe
from ..draft import Draft
from ..values import unquoted, url_scheme
from . import file_checks

UNIVERSES = {"docker": attr.WANT_DOCKER, "container": attr.WANT_CONTAINER}
"""Each is the vanilla universe with this attribute set."""
_IMAGE_COMMANDS = ("container_image", "docker_image")
_REFUSED_SCHEMES = ("instance://", "library://", "shub://")
_STANDARD_NETWORKS = ("", "host", "none", "nat")
_MAX_PORT = 65535


def has_image(job: Draft) -> bool:
    return job.has(attr.WANT_CONTAINER) or job.has(attr.WANT_DOCKER)


def image(job: Draft) -> None:
    if job.get(attr.JOB_UNIVERSE) != Universe.VANILLA:
        _refuse_image(job)
        return
    container, docker = (unquoted(job.text(command)) for command in _IMAGE_COMMANDS)
    if job.has(attr.WANT_DOCKER):
        if container:
            problem = "docker universe does not allow use of container_image."
            raise job.error_at("container_image", problem, hint="Write: universe = container")
        if not docker:
            raise job.error_at("universe", "docker jobs require a docker_image")
        job[attr.DOCKER_IMAGE] = docker
    elif container and docker:
        raise job.error_at("docker_image", "cannot declare both docker_image and container_image")
    elif docker:
        job[attr.WANT_CONTAINER], job["WantDockerImage"], job[attr.DOCKER_IMAGE] = True, True, docker
    elif container.startswith(_REFUSED_SCHEMES):
        expected = "a .sif file, a folder, a URL, or a name that starts with docker:// or oras://"
        raise job.error_at(
            "container_image", f"'{container}' is not a valid container image", expected=expected
        )
    elif container:
        job[attr.WANT_CONTAINER], job[attr.CONTAINER_IMAGE] = True, container
        job[_form_attributes(container)[0]] = True
    elif job.has(attr.WANT_CONTAINER):
        raise job.error_at("universe", "container jobs require a container_image or docker_image")


def _refuse_image(job: Draft) -> None:
    """HTCondor would ignore the image, and run the job on the submit machine itself."""
    for command in (*_IMAGE_COMMANDS, "my.singularityimage", "my.containerimage", "my.dockerimage"):
        if unquoted(job.text(command)):
            problem = "A job of the local or scheduler universe cannot run in a container."
            raise job.error_at(command, problem, hint="Remove this line, or write: universe = container")


def _form_attributes(image: str) -> tuple[str, str]:
    """The job's attribute for this form of image, and the machine's."""
    if image.startswith("docker:"):
        return "WantDockerImage", "HasDockerURL"
    return ("WantSIF", "HasSIF") if image.endswith(".sif") else ("WantSandboxImage", "HasSandboxImage")


def executable_is_in_image(job: Draft, name: str) -> bool:
    """For a job that does not say `transfer_executable`."""
    return (
        has_image(job)
        and name.startswith("/")
        and job.context[settings.SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD]
    )


def image_transfer(job: Draft) -> None:
    """Add the image to the job's inputs, unless the node has it or pulls it."""
    if not job.has(attr.WANT_CONTAINER):
        return
    image = job.string(attr.CONTAINER_IMAGE)
    shared_folders = tuple(job.context[settings.CONTAINER_SHARED_FS])
    if job.get("TransferContainer") is False or image.startswith(shared_folders):
        job["ContainerImageSource"] = "local"
    elif image.startswith(REGISTRY_SCHEMES):
        job["ContainerImageSource"] = url_scheme(image) or ""
    elif image:
        file_checks.readable(job, "container_image", image)
        # With its slash, a folder's contents would be sent in place of the folder.
        path = image.rstrip("/")
        job["TransferInput"] = ",".join(filter(None, (job.string("TransferInput"), path)))
        job[attr.CONTAINER_IMAGE], job[attr.CONTAINER_IMAGE_FULL_PATH] = image_name(path), image
        job["ContainerImageSource"] = image.partition(":")[0] if ":" in image else "cedar"


def unapplied_commands(job: Draft) -> None:
    if job.has("MountUnderScratch") and not (has_image(job) or "my.singularityimage" in job.lines):
        job.warn("mount_under_scratch", "mount_under_scratch has no effect in Roost outside a container.")
    for command in ("docker_network_type", "docker_override_entrypoint"):
        if job.text(command) and not job.has(attr.WANT_DOCKER):
            job.warn(command, f"{command} applies only under Docker. To be sure of it: universe = docker")


def services(job: Draft) -> None:
    for service in split_list(job.string("ContainerServiceNames")) if has_image(job) else ():
        port = job.integer(f"{service.lower()}_container_port")
        if port is None or not 0 <= port <= _MAX_PORT or not (service.isascii() and service.isidentifier()):
            raise job.error_at(
                "container_service_names",
                f"Requested container service '{service}' was not assigned a port, "
                "or the assigned port was not valid.",
                hint=f"Add a line such as: {service}_container_port = 8080",
            )
        job[f"{service}_ContainerPort"] = port


def requirements(job: Draft) -> Iterator[str]:
    """The clauses that take the place of the one on the operating system."""
    if job.has(attr.WANT_DOCKER):
        yield "TARGET.HasDocker"
        if job.string("DockerNetworkType") not in _STANDARD_NETWORKS:
            yield "StringListMember(My.DockerNetworkType,TARGET.DockerNetworks)"
        return
    yield "TARGET.HasContainer"
    image = "docker:" if job.has(attr.DOCKER_IMAGE) else job.string(attr.CONTAINER_IMAGE)
    yield f"TARGET.{_form_attributes(image)[1]}"
