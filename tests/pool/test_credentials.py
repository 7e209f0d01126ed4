"""A job's X.509 proxy and bearer token."""

import time

import pytest
from certificates import self_signed
from trees import tree

SUBJECT = "/DC=org/O=Lab/CN=Ada"
SCRIPT = """
    #!/bin/sh
    stat -c %a "$X509_USER_PROXY" "$BEARER_TOKEN_FILE"
    grep -c PRIVATE "$X509_USER_PROXY"
    wc -c <"$BEARER_TOKEN_FILE"
"""
JOB = "executable = job.sh\noutput = job.out\nuse_x509userproxy = true\nscitokens_file = ../token\n"


@pytest.fixture
def proxy(pool):
    certificate, key = self_signed(pool.work.parent, SUBJECT, "subjectAltName=email:ada@lab.test")
    path = pool.write("../x509up", certificate.read_text() + key.read_text())
    for each in (path, pool.write("../token", "s3cret")):
        each.chmod(0o600)
    pool.env["X509_USER_PROXY"] = str(path)
    pool.write("job.sh", SCRIPT)
    return path


def holders_of_secrets(pool):
    files = (path for path in pool.dir.rglob("*") if path.is_file())
    return [path for path in files if b"s3cret" in (data := path.read_bytes()) or b"PRIVATE KEY" in data]


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_job_finds_its_credentials_and_the_pool_keeps_none(pool, proxy, transfer):
    lines = f"should_transfer_files = {transfer}\n"
    if transfer == "YES":  # An input of this size takes the job's files through the stores.
        pool.write("data", "x" * 30_000)
        lines += f"transfer_input_files = data, {proxy}\ntransfer_output_files = ./\n"
    job = pool.submit(f"{JOB}{lines}queue")
    pool.wait_until_empty()
    assert pool.read("job.out").split() == ["600", "600", "2", "6"]
    assert not {"x509up", "._condor_bearer_token"} & set(tree(pool.work))
    pool.wait_for(lambda: not holders_of_secrets(pool), "the sandbox's removal")
    names = "x509userproxysubject", "x509UserProxyEmail", "x509UserProxyExpiration"
    subject, email, expiration = pool.query(job, *names, tool="condor_history").split()
    assert (subject, email) == (SUBJECT, "ada@lab.test")
    assert round((int(expiration) - time.time()) / 86400) == 2


def test_spooled_credentials_are_private_and_go_with_the_job(pool, proxy):
    job = pool.submit(f"{JOB}requirements = MY.Ready\nqueue", "-spool")
    proxy.unlink()
    assert [path.stat().st_mode & 0o777 for path in holders_of_secrets(pool)] == [0o600, 0o600]
    pool.run("condor_qedit", job, "Ready", "true")
    pool.wait_for_status(job, 4)
    pool.run("condor_transfer_data", job)
    assert pool.read("job.out").split() == ["600", "600", "2", "6"]
    assert set(tree(pool.work)) == {"job.sh", "job.sub", "job.out"}
    pool.run("condor_rm", job, check=False)
    pool.wait_for(lambda: not holders_of_secrets(pool), "the spool's removal")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("x509userproxy = missing", 1, "No such file"),
        ("x509userproxy = job.sub", 1, "holds no certificate"),
        ("use_scitokens = true", 1, "No Scitokens filename"),
        ("transfer_input_files = s3://b/k", 1, "aws_access_key_id_file = FILE"),
        ("transfer_plugins = plugin.sh", 1, "scheme = program"),
        ("use_oauth_services = box", 0, "no credential service"),
        ("box_oauth_permissions_public = read", 0, "no credential service"),
    ],
)
def test_a_credential_that_cannot_serve_is_explained(start_pool, line, status, message):
    pool = start_pool(up=False)
    pool.env |= {"CONDOR_CONFIG": str(pool.write("empty.conf", "")), "BEARER_TOKEN_FILE": ""}
    pool.write("job.sub", f"executable = /bin/true\n{line}\nqueue\n")
    done = pool.run("condor_submit", "-dry-run", "-", "job.sub", check=False)
    assert done.returncode == status
    assert message in done.stderr
