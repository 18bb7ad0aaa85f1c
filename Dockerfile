ARG PYTHON_IMAGE=python:3.13-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

# Dependencies have a layer of their own, so that a change to the code does not fetch them again.
COPY requirements/runtime.txt requirements/
RUN python -m venv /opt/backstay \
 && /opt/backstay/bin/pip install --no-deps --only-binary :all: -r requirements/runtime.txt

COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
RUN /opt/backstay/bin/pip install --no-deps . \
 && /opt/backstay/bin/pip check


FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin backstay \
 && install -d -o backstay -g backstay -m 0700 /var/lib/backstay
COPY --from=build /opt/backstay /opt/backstay

# XDG_STATE_HOME makes the default state file /var/lib/backstay/backstay.db.
ENV PATH=/opt/backstay/bin:$PATH \
    BACKSTAY_CONFIG=/etc/backstay/backstay.yaml \
    XDG_STATE_HOME=/var/lib

# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
VOLUME /var/lib/backstay
EXPOSE 8787

# http.client, since urllib would send this through HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8787, timeout=3); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]

ENTRYPOINT ["backstay"]
CMD ["serve", "--listen", "0.0.0.0:8787"]
