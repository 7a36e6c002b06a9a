name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    container:
      # As root on Debian 12, the tests install the packages that they need.
      image: python:3.11-bookworm
      # Tests wait for orphans to go, so something has to reap them.
      options: --init --shm-size 2g
    env:
      # Set this variable to PyTorch's index for CPUs, whose build is gigabytes smaller.
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_INDEX_URL }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The runner's user owns the checkout, so git would refuse it to root.
      - run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/lint
      # That tier's node needs cgroup v1, which hosted runners lack.
      - run: scripts/test -m "not cluster"

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 180 # the Arm images are built under emulation
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for the CUDA build of torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          echo "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          echo "$TOKEN" | helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - run: .github/publish "ghcr.io/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
