name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    # No GPU is needed, but the PyTorch environments take 17 GB of disk, on top of the image.
    # The repository variable CI_RUNNER can name a runner with more room.
    runs-on: ${{ vars.CI_RUNNER || 'ubuntu-24.04' }}
    # Ubuntu with the CUDA toolkit in /usr/local/cuda. The make targets install the rest.
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 90
    steps:
      # The tests list the checkout's files with git, and the container's user does not own them.
      - name: Install git and make
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends git make
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
