"""Which image a job names, and which container runtime runs it on a slot."""

from posixpath import basename
from typing import TYPE_CHECKING

from . import attributes as attr

if TYPE_CHECKING:
    from roost.classads import ClassAd

DOCKER_SCHEME = "docker://"
REGISTRY_SCHEMES = (DOCKER_SCHEME, "oras://")
"""Images with these names are pulled by the runtime, and never transferred."""

SINGULARITY, DOCKER = "Singularity", "Docker"
"""The runtimes, as slot attributes name them."""
FEATURES = {
    SINGULARITY: ("HasSingularity", "HasContainer", "HasDockerURL", "HasSIF", "HasSandboxImage"),
    DOCKER: ("HasDocker", "HasContainer", "HasDockerURL"),
}
"""The slot attributes that are true where a runtime is installed."""
ALL_FEATURES = {name: True for names in FEATURES.values() for name in names}


def image_of(job: "ClassAd", slot: "ClassAd | None", now: float) -> str:
    """A registry's name for the image, a URL, or a path as the user wrote it. Empty for a plain job."""
    image = job.string(attr.SINGULARITY_IMAGE, now, "", slot)
    if image and not job.boolean(attr.WANT_DOCKER, now, False):
        return image
    if image := job.string(attr.DOCKER_IMAGE, now, ""):
        return DOCKER_SCHEME + image.removeprefix(DOCKER_SCHEME)
    image = job.string(attr.CONTAINER_IMAGE, now, "")
    full_path = job.string(attr.CONTAINER_IMAGE_FULL_PATH, now, "").rstrip("/")
    return full_path if image_name(full_path) == image else image  # They differ after condor_qedit.


def image_name(path: str) -> str:
    """The name of an image that is transferred. Everyone sees it, so it has no part of a URL's query."""
    return basename(path.partition("?")[0].partition("#")[0] if "://" in path else path)


def uses_docker(job: "ClassAd", slot: "ClassAd", now: float) -> bool:
    """Outside the docker universe, Docker serves only where Apptainer is missing."""
    if job.boolean(attr.WANT_DOCKER, now, False):
        return True
    return image_of(job, slot, now).startswith(DOCKER_SCHEME) and slot.get("HasSingularity") is not True


def require_apptainer(job: "ClassAd") -> None:
    """Keep a job with a SingularityImage off nodes that cannot run it. condor_submit adds no such clause."""
    from roost.classads import UNDEFINED, Expr, nodes

    if job.get(attr.SINGULARITY_IMAGE) in (None, UNDEFINED, "") or job.get(attr.WANT_DOCKER) is True:
        return
    own = Expr.of(job.get("Requirements", True))
    if all(name != "hassingularity" for _, name in own.references):
        clauses = nodes.Parentheses(own.node), nodes.Reference("HasSingularity", "TARGET")
        job["Requirements"] = Expr(nodes.Logical("&&", clauses))
