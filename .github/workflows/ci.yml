name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: gcc:16-trixie
    timeout-minutes: 60
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - name: Install CMake, and nvcc so that the CUDA code compiles
        run: |
          apt-get update -qq
          apt-get install -y -qq python3-venv
          python3 -m venv /opt/cmake
          /opt/cmake/bin/pip install -q 'cmake==4.4.*'
          ln -s /opt/cmake/bin/cmake /opt/cmake/bin/ctest /usr/local/bin
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian13/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb
          apt-get update -qq
          apt-get install -y -qq cuda-minimal-build-13-2 libcurand-dev-13-2
          echo /usr/local/cuda-13.2/bin >> "$GITHUB_PATH"
      - uses: actions/checkout@v7
      - run: .ci/run
