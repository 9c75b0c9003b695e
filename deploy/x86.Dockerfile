# For x86-64 with an NVIDIA GPU. From the repository root:
#   docker build -f deploy/x86.Dockerfile -t reidkit:x86 .
# pip brings TensorRT, and the NVIDIA Container Toolkit brings the host's driver.
FROM python:3.14-slim

# gpu for TensorRT, gpu-cuda12 where nvidia-smi shows CUDA 12, or rtx for TensorRT-RTX.
ARG EXTRA=gpu

COPY pyproject.toml hatch_build.py README.md LICENSE /src/
COPY configs /src/configs
COPY export /src/export
COPY reidkit /src/reidkit
RUN python3 -m venv /opt/reidkit \
    && /opt/reidkit/bin/pip install --no-cache-dir "/src[${EXTRA}]"

RUN useradd --uid 1000 --groups video reidkit \
    && install -d -o reidkit -g reidkit /cache /runs
USER 1000
ENV PATH=/opt/reidkit/bin:$PATH \
    REIDKIT_CACHE=/cache \
    CUDA_CACHE_PATH=/cache/cuda \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
VOLUME ["/cache", "/runs"]

# The first start builds the engines, which takes minutes.
HEALTHCHECK --interval=30s --timeout=10s --start-period=15m \
    CMD ["python3", "-c", "import os, urllib.request as u; os.environ['no_proxy'] = '*'; u.urlopen('http://127.0.0.1:9108/health')"]
ENTRYPOINT ["reidkit"]
CMD ["serve", "--config", "/site/site.yaml", "--out", "/runs/site", "--host", "0.0.0.0", "--metrics", "9108"]
