FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --constraint /src/constraints.txt '/src[a2a,ag-ui,anthropic,code,dashboard,mcp,postgres,s3,serve,telemetry]'

# Compose may run this as the host's user, whatever its number, so anybody can write /data.
RUN useradd --uid 1000 --user-group --home-dir /tmp pentabus \
    && install -d -o pentabus -g pentabus /workspace \
    && install -d -m 1777 /data
# Docker's default seccomp profile keeps bubblewrap from working, and then `bash` must not run.
ENV HOME=/tmp PENTABUS_REQUIRE_SANDBOX=yes
USER 1000:1000
WORKDIR /workspace

ENTRYPOINT ["pentabus"]
CMD ["--help"]
