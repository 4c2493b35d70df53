# One image for the conductor, the workers and the command line. From the repository's root:
#   docker build -f deploy/Dockerfile -t vm-scheduler:0.2.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY scheduler_worker scheduler_worker
COPY conductor conductor
RUN python -m venv /opt/vm-scheduler \
    && /opt/vm-scheduler/bin/pip install --no-cache-dir .

FROM python:3.11-slim
COPY --from=build /opt/vm-scheduler /opt/vm-scheduler
ENV PATH=/opt/vm-scheduler/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The conductor's API, and a worker's metrics and probes.
EXPOSE 8642 8643
CMD ["conductor", "serve", "--host", "0.0.0.0", "--port", "8642"]
