# Build from the project's root:  docker build -f deploy/Dockerfile -t streamperf .
# BASE is any image with Python 3.11 or later. A collector's must also have your scheduler's commands.
ARG BASE=python:3.13-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY streamperf streamperf
RUN python3 -m venv /opt/streamperf && /opt/streamperf/bin/pip install --no-cache-dir .

FROM $BASE
COPY --from=build /opt/streamperf /opt/streamperf
# A new named volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 streamperf \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp streamperf \
    && install -d -o 10001 -g 10001 /data
ENV PATH=/opt/streamperf/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["streamperf"]
CMD ["--help"]
