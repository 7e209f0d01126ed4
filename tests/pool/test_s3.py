"""s3:// inputs and outputs, against SeaweedFS on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import obstore
import pytest
from certificates import self_signed
from obstore.store import S3Store
from prerequisites import need

KEY_ID, SECRET = "roost-key-id", "s3cret-of-the-test"
PORTS = "master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc"
JOB = """
    executable = /bin/sh
    transfer_executable = false
    aws_access_key_id_file = id
    output = job.out
"""


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def weed_command(folder, plain_port, tls_port, other_ports):
    certificate, key = self_signed(folder, "/CN=store", "subjectAltName=IP:127.0.0.1")
    user = {"name": "u", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 32,
        "volume.minFreeSpace": "1MiB",
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.cert.file": certificate,
        "s3.key.file": key,
        "s3.port": plain_port,
        "s3.port.https": tls_port,
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    } | dict(zip(PORTS.split(), other_ports, strict=True))
    return ["weed", f"-logdir={folder}", "server", *(f"-{name}={value}" for name, value in options.items())]


@pytest.fixture(scope="module")
def pool(start_module_pool, tmp_path_factory):
    """A pool that trusts a new store, with `bucket` as a client of its own and `url` as jobs write it."""
    need(shutil.which("weed"), "SeaweedFS, which .ci/install-s3 installs")
    folder, (plain_port, tls_port, *others) = tmp_path_factory.mktemp("store"), free_ports(9)
    command = weed_command(folder, plain_port, tls_port, others)
    with (
        open(folder / "output", "w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log, env={"PATH": os.environ["PATH"]}) as server,
    ):
        try:
            pool = start_module_pool(up=False)
            pool.env |= {"SSL_CERT_FILE": str(folder / "certificate.pem"), "no_proxy": "127.0.0.1"}
            pool.up()
            pool.url = f"s3://127.0.0.1:{tls_port}/data"
            pool.bucket = S3Store(
                "data",
                endpoint=f"http://127.0.0.1:{plain_port}",
                access_key_id=KEY_ID,
                secret_access_key=SECRET,
                client_options={"allow_http": True},
                retry_config={"max_retries": 0},
            )
            pool.wait_for(lambda: try_put(pool.bucket), "the store", timeout=90)
            for name, text in {"id": KEY_ID, "secret": SECRET, "wrong": "s3cret-but-wrong"}.items():
                pool.write(name, f"{text}\n")
            yield pool
        finally:
            server.kill()


def try_put(bucket):
    """An administrator's first object makes its bucket."""
    try:
        return obstore.put(bucket, "in/a b", b"1" * 100_000)
    except (obstore.exceptions.BaseError, OSError):
        return None


def test_files_go_in_and_out_and_the_keys_reach_no_ad_log_or_sandbox(pool):
    pool.submit(
        f"""{JOB}
        aws_secret_access_key_file = secret
        arguments = "-c 'cat a* a* > é%20; grep -rl s3cre[t] .; echo done'"
        transfer_input_files = {pool.url}/in/a b
        output_destination = {pool.url}/out
        output = {pool.url}/out/job.out
        queue"""
    )
    pool.wait_until_empty()
    assert obstore.get(pool.bucket, "out/é%20").bytes() == b"1" * 200_000
    assert obstore.get(pool.bucket, "out/job.out").bytes() == b"done\n"
    kept = b"".join(path.read_bytes() for path in pool.dir.rglob("*") if path.is_file())
    assert [text for text in (KEY_ID, SECRET, "X-Amz") if text.encode() in kept] == []


@pytest.mark.parametrize(
    ("key", "line", "hold"),
    [
        ("wrong", "transfer_input_files = URL/in/a b", "13 403"),
        ("wrong", "output = URL/out", "12 403"),
        ("secret", "transfer_input_files = URL/missing", "13 404"),
        ("missing", "transfer_input_files = URL/in/a b", "13 2"),
    ],
)
def test_a_refusal_holds_the_job_with_its_cause(pool, key, line, hold):
    job = pool.submit(f"{JOB}aws_secret_access_key_file = {key}\n{line.replace('URL', pool.url)}\nqueue")
    pool.wait_for_status(job, 5)
    assert pool.query(job, "HoldReasonCode", "HoldReasonSubCode") == hold
    assert "s3cret" not in pool.out("condor_q", "-long", job)
    pool.run("condor_rm", job)
