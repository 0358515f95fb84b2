# Not run: see docs/clusters.md. From the checkout: docker build -f docs/kuberay/Dockerfile -t balldistill .
FROM python:3.11-slim
# DVC needs git, and KubeRay's probes need wget.
RUN apt-get update && apt-get install -y --no-install-recommends git wget && rm -rf /var/lib/apt/lists/*
COPY requirements.lock /source/
RUN pip install --no-cache-dir --requirement /source/requirements.lock
COPY pyproject.toml README.md LICENSE dvc.yaml /source/
COPY data /source/data
COPY heatmaps /source/heatmaps
COPY teachers /source/teachers
COPY students /source/students
COPY pipelines /source/pipelines
RUN pip install --no-cache-dir --no-deps /source
# Without this file a Ray head asks the cloud providers' metadata addresses who it is.
RUN echo '{}' > /root/ray_bootstrap_config.yaml && git config --system safe.directory /shared/venue
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
