ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS pool
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates mosquitto openssl python3-venv sudo tini tzdata \
    && rm -r /var/lib/apt/lists/*
# Add accounts at the end of this list, so that the others keep their uids, and with those their files.
RUN for user in alice bob; do useradd --create-home --shell /bin/bash -K HOME_MODE=0700 $user; done \
    && useradd --system dashboard
ENV PATH=/opt/roost/bin:$PATH CONDOR_CONFIG=/var/lib/roost/condor_config LANG=C.UTF-8

# The dependencies come first, so that a change to the source rebuilds in seconds.
COPY pyproject.toml /src/
RUN python3 -m venv /opt/roost \
    && python -c 'import tomllib; print(*tomllib.load(open("/src/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        | pip install --no-cache-dir --requirement /dev/stdin
COPY . /src
RUN chmod -R a+rX /src \
    && pip install --no-cache-dir --no-deps /src \
    && install -D --mode=644 --target-directory=/etc/roost /src/config/compose/*.conf \
    && install --mode=440 /src/config/compose/sudoers /etc/sudoers.d/roost \
    && cp -r /src/examples ~alice && chown -R alice: ~alice
ENTRYPOINT ["python", "-I", "-m", "roost.tools.container"]

# The node that has software which the others lack.
FROM pool AS lab
RUN apt-get update && apt-get install --yes --no-install-recommends bc && rm -r /var/lib/apt/lists/*
