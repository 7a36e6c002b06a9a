# The trial image. From the repository's root:
#   docker build -f trial_image/Dockerfile -t nasop-trial:0.1.0 .
ARG BASE=python:3.11-slim

FROM $BASE AS package
WORKDIR /src
COPY requirements/constraints.txt requirements/install.sh lists/
RUN pip install --no-cache-dir -c lists/constraints.txt hatchling
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
    lists = p['optional-dependencies'] | {'core': p['dependencies']}; \
    [print(*v, sep='\n', file=open(f'lists/{k}.txt', 'w')) for k, v in lists.items()]"
COPY . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation --root /package .

FROM $BASE
COPY --from=package /src/lists /opt/nasop
RUN sh /opt/nasop/install.sh core.txt "scipy.optimize, scipy.stats"
# Up to here it is the same as the operator's image, so that the two share their layers.
# pip's usual index has the CUDA build of torch, which also runs without a GPU. For the much
# smaller CPU build, or another CUDA version, pass the index URL that PyTorch gives for it.
ARG TORCH_INDEX_URL=""
# Debian packages, for the CUDA build alone. Leave it empty for a BASE with a compiler of its own.
ARG COMPILER="gcc libc6-dev"
COPY trial_image/install-torch.sh /opt/nasop/
RUN sh /opt/nasop/install-torch.sh "$TORCH_INDEX_URL" "$COMPILER"
RUN sh /opt/nasop/install.sh export.txt "onnx, onnxruntime"
RUN sh /opt/nasop/install.sh pretrained.txt "huggingface_hub, tokenizers"
# torch looks up the user's name, and this user has no entry in /etc/passwd.
ENV PYTHONUNBUFFERED=1 HOME=/tmp USER=nasop
# GKE mounts the GPU driver here, and leaves it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
CMD ["python", "-m", "nasop_trial"]
# Last, so that a change to the source rebuilds one small layer.
COPY --from=package /package /
