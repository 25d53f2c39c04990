# The image for amd64 and arm64, and the Home Assistant add-on. See docs/guides/container.md.

# LiteRT and ONNX Runtime have no build for a newer Python.
ARG BASE_IMAGE=docker.io/library/python:3.14-slim-trixie
# Only Home Assistant's Supervisor sets this, which selects the add-on's stage.
ARG BUILD_ARCH

FROM ${BASE_IMAGE} AS build
ARG EXTRAS=camera,notify,worker
COPY . /source
RUN python3 -m venv /opt/edgeguard \
    && /opt/edgeguard/bin/pip install --only-binary=:all: --no-cache-dir "/source[${EXTRAS}]"
RUN mkdir /opt/edgeguard/models \
    && { /opt/edgeguard/bin/edgeguard download --directory /opt/edgeguard/models \
    || echo "WARNING: the image has no second opinion. Build it again, or run 'edgeguard download' in a container."; } \
    && chmod --recursive a+rX /opt/edgeguard/models

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libportaudio2 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 edgeguard \
    && useradd --uid 10001 --gid 10001 --groups audio,video --home-dir /var/lib/edgeguard edgeguard \
    && install --directory --owner=edgeguard --group=edgeguard --mode=700 /var/lib/edgeguard
COPY --from=build /opt/edgeguard /opt/edgeguard
ENV PATH=/opt/edgeguard/bin:$PATH \
    EDGEGUARD_MODELS=/opt/edgeguard/models \
    PYTHONUNBUFFERED=1 \
    PYTHONFAULTHANDLER=1
EXPOSE 8130

# It starts as root, because only root can read the Supervisor's options and socket. start.py then drops to edgeguard.
FROM runtime AS edgeguard-addon
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libasound2-plugins \
    && rm -rf /var/lib/apt/lists/*
COPY addon /opt/addon
ENV STATE_DIRECTORY=/data/state
# The Supervisor's watchdog restarts an unhealthy add-on, and one failed camera must not interrupt the other places.
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s CMD ["edgeguard", "status", "--liveness"]
WORKDIR /opt
CMD ["python", "-m", "addon.start"]

FROM runtime AS edgeguard
ENV STATE_DIRECTORY=/var/lib/edgeguard
VOLUME /var/lib/edgeguard
USER 10001
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s \
    CMD ["edgeguard", "status", "-c", "/etc/edgeguard/edgeguard.yaml"]
WORKDIR /var/lib/edgeguard
ENTRYPOINT ["edgeguard"]
CMD ["run", "-c", "/etc/edgeguard/edgeguard.yaml"]

FROM edgeguard${BUILD_ARCH:+-addon}
