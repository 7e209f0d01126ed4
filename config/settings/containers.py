"""Containers"""

from .kinds import boolean, integer, words

SINGULARITY = words(
    "SINGULARITY",
    "apptainer singularity",
    "Apptainer's program: the first of these that is found. Empty for none.",
)
DOCKER = words("DOCKER", "docker", "Docker's program. Empty for none.")
MAX_IMAGE_CACHE_MB = integer(
    "MAX_IMAGE_CACHE_MB",
    20480,
    "The size of a node's cache of images for Apptainer. The newest one always stays.",
    minimum=0,
)
DOCKER_IMAGE_CACHE_SIZE = integer(
    "DOCKER_IMAGE_CACHE_SIZE", 8, "How many of the Docker images that it pulled a node keeps.", minimum=1
)
DOCKER_NETWORKS = words("DOCKER_NETWORKS", "", "Further networks that `docker_network_type` may name.")
DOCKER_TRUST_LOCAL_IMAGES = boolean(
    "DOCKER_TRUST_LOCAL_IMAGES",
    False,
    "Whether jobs of a shared pool may use the engine's images that no registry gives to everyone.",
)
CONTAINER_SHARED_FS = words(
    "CONTAINER_SHARED_FS", "/cvmfs", "Folders that every node has. An image in one is not transferred."
)
SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD = boolean(
    "SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD",
    False,
    "Whether an `executable` with an absolute path is by default the image's own, and is not transferred.",
)
