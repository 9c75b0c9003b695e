# For Jetson Orin and Thor with JetPack 7.2 or later. On the Jetson, from the repository root:
#   docker build -f deploy/jetson7.Dockerfile -t reidkit:jetson7 .
# These run NVIDIA's ordinary Arm images. This one brings CUDA 13.2, and TensorRT 10.16 for the system's Python.
FROM nvcr.io/nvidia/tensorrt:26.05-py3

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml hatch_build.py README.md LICENSE /src/
COPY configs /src/configs
COPY export /src/export
COPY reidkit /src/reidkit
RUN python3 -m venv --system-site-packages /opt/reidkit \
    && /opt/reidkit/bin/pip install --no-cache-dir --upgrade pip \
    && /opt/reidkit/bin/pip install --no-cache-dir "/src[jetpack7]"

# CUDA also needs the host's group render, whose number differs from box to box: give it with --group-add.
RUN useradd --non-unique --uid 1000 --groups video reidkit \
    && install -d -o reidkit -g reidkit /cache /runs
USER 1000
ENV PATH=/opt/reidkit/bin:$PATH \
    REIDKIT_CACHE=/cache \
    CUDA_CACHE_PATH=/cache/cuda \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=all
VOLUME ["/cache", "/runs"]

# The first start builds the engines, which takes minutes.
HEALTHCHECK --interval=30s --timeout=10s --start-period=15m \
    CMD ["python3", "-c", "import os, urllib.request as u; os.environ['no_proxy'] = '*'; u.urlopen('http://127.0.0.1:9108/health')"]
ENTRYPOINT ["reidkit"]
CMD ["serve", "--config", "/site/site.yaml", "--out", "/runs/site", "--host", "0.0.0.0", "--metrics", "9108"]
