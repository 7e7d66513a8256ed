# The controller, the recorder and the helpers in a workflow's pods. From the repository's root: make image
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev make
WORKDIR /source
COPY . .
RUN make executor && python3 -m pip wheel --constraint constraints.txt --wheel-dir build/wheels .

FROM $BASE
# ssh refuses to run as a UID with no name, and a workflow may choose any. libnss-unknown names them all.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git libnss-unknown openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/build/executor/ /
# The base has no bytecode for the standard library, and a read-only root cannot gain it later.
RUN --mount=type=bind,from=build,source=/source/build/wheels,target=/wheels \
    python3 -m pip install --no-cache-dir --no-compile --no-index /wheels/*.whl \
    && python3 -m compileall -q -j0 -x '/tests?/' --invalidation-mode unchecked-hash /usr/local/lib/python3.*
# A number, so that pods with `runAsNonRoot` accept the image.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tiphys"]
