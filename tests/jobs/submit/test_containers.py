"""The container and docker universes, from submit commands to job attributes."""

import pytest
from submitting import Desk

from roost.base.errors import UserError


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "images/tree").mkdir(parents=True)
    (tmp_path / "images/a.sif").write_bytes(b"x")
    return Desk(tmp_path)


ATTRIBUTES = {
    "container_image = images/a.sif\ntransfer_input_files = images": {
        "JobUniverse": 5,
        "WantContainer": True,
        "WantSIF": True,
        "ContainerImage": "a.sif",
        "ContainerImageFullPath": "images/a.sif",
        "ContainerImageSource": "cedar",
        "TransferInput": "images,images/a.sif",
    },
    "container_image = images/tree/": {
        "WantSandboxImage": True,
        "ContainerImage": "tree",
        "TransferInput": "images/tree",
    },
    "container_image = osdf:///lab/a.sif": {
        "ContainerImage": "a.sif",
        "ContainerImageSource": "osdf",
        "WantTransferPluginMethods": "osdf",
    },
    'container_image = "docker://lab/tools:1"': {
        "ContainerImage": "docker://lab/tools:1",
        "WantDockerImage": True,
        "TransferInput": None,
    },
    "container_image = /cvmfs/lab/a": {"ContainerImage": "/cvmfs/lab/a", "TransferInput": None},
    "container_image = /opt/a.sif\ntransfer_container = false": {
        "ContainerImage": "/opt/a.sif",
        "ContainerImageSource": "local",
        "TransferInput": None,
    },
    "docker_image = tools": {"DockerImage": "tools", "WantContainer": True, "WantDocker": None},
    "universe = docker\ndocker_image = tools\nexecutable =": {
        "WantDocker": True,
        "WantContainer": None,
        "Cmd": "",
        "TransferExecutable": False,
        "ExecutableSize": 0,
    },
    "docker_image = t\ncontainer_service_names = Web\nweb_container_port = 80": {"Web_ContainerPort": 80},
}


@pytest.mark.parametrize(("text", "expected"), ATTRIBUTES.items())
def test_attributes(desk, text, expected):
    assert {name: desk.values(text, name)[0] for name in expected} == expected


def test_each_job_may_have_its_own_image(desk):
    text = "container_image = $(image)\nqueue image in images/a.sif, docker://b, images/tree"
    assert desk.values(text, "TransferInput") == ["images/a.sif", None, "images/tree"]
    assert desk.values(text, "WantSIF") == [True, None, None]


@pytest.mark.parametrize(
    ("text", "clauses"),
    {
        "container_image = images/a.sif": "TARGET.HasContainer && TARGET.HasSIF",
        "container_image = images/tree": "TARGET.HasContainer && TARGET.HasSandboxImage",
        "docker_image = tools": "TARGET.HasContainer && TARGET.HasDockerURL",
        "universe = docker\ndocker_image = t\ndocker_network_type = host": "TARGET.HasDocker",
        "universe = docker\ndocker_image = t\ndocker_network_type = lab": (
            "TARGET.HasDocker && StringListMember(My.DockerNetworkType,TARGET.DockerNetworks)"
        ),
    }.items(),
)
def test_the_runtime_is_required_in_place_of_the_operating_system(desk, text, clauses):
    [requirements] = desk.values(text, "Requirements")
    assert requirements.startswith(f'(TARGET.Arch == "X86_64") && {clauses} && (TARGET.Disk')


@pytest.mark.parametrize(
    ("text", "phrase"),
    {
        "universe = docker": "require a docker_image",
        "universe = container": "require a container_image or docker_image",
        "universe = docker\ncontainer_image = a.sif": "does not allow use of container_image",
        "container_image = a.sif\ndocker_image = b": "cannot declare both",
        "container_image = library://a": "is not a valid container image",
        "container_image = images/a.sif\nshould_transfer_files = NO": "transfer_container = false",
        "docker_image = a\ncontainer_service_names = web": "web_container_port = 8080",
        "docker_image = a\nexecutable = /opt/absent": "transfer_executable = false",
        "universe = local\ncontainer_image = a.sif": "cannot run in a container",
        'universe = scheduler\n+SingularityImage = "a.sif"': "cannot run in a container",
    }.items(),
)
def test_refusals(desk, text, phrase):
    with pytest.raises(UserError) as caught:
        desk.expand(text)
    assert phrase in f"{caught.value} {caught.value.hint}"


@pytest.mark.parametrize(
    ("text", "phrase"),
    {
        "container_image = absent.sif": "absent.sif",
        "mount_under_scratch = /data": "outside a container",
        "docker_image = a\ndocker_network_type = none": "only under Docker",
        "docker_image = a\ndocker_send_credentials = true": "No login is sent",
    }.items(),
)
def test_warnings(desk, text, phrase):
    [warning] = desk.expand(text).warnings
    assert phrase in warning
