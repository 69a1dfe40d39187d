#!/usr/bin/env bash
# Installs what a make target needs and lacks: Debian packages, then Python's into .venv.
# Usage: scripts/setup.sh demo|dev|arm
set -euo pipefail
cd "$(dirname "$0")/.."

group=$1
# GCC 16 and CMake 4.4 are taken from PATH. Debian's older g++ is for nvcc.
packages=(ca-certificates g++ libfmt-dev libhwy-dev ninja-build python3-dev python3-venv)
as_root=()
((EUID == 0)) || as_root=(sudo)
if [[ $group == arm ]]; then
  "${as_root[@]}" dpkg --add-architecture arm64
  packages+=(qemu-user libc6-dev:arm64 libfmt-dev:arm64 libhwy-dev:arm64)
  [[ -d build/arm-gcc ]] ||
    micromamba create -qy -p "$PWD/build/arm-gcc" -c conda-forge 'gxx_impl_linux-aarch64>=15'
  group=dev
fi
if [[ $group == dev ]]; then
  packages+=(libcli11-dev nlohmann-json3-dev libbenchmark-dev libgmock-dev)
  packages+=(clang-22 clang-format-22 clang-tidy-22 libclang-rt-22-dev libomp-22-dev b3sum xxhash)
  packages+=(openmpi-bin mpich iproute2)
elif command -v nvidia-smi >/dev/null; then
  group=gpu-demo
fi

if command -v apt-get >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>&1) == installed* ]] || missing+=("$package")
  done
  if ((${#missing[@]})); then
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  fi
else
  echo "This isn't Debian, so install the likes of these yourself: ${packages[*]}"
fi

stamp=.venv/installed-$group
if [[ ! $stamp -nt pyproject.toml ]]; then
  echo "Installing the '$group' dependency group into .venv"
  [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
  .venv/bin/pip install -q 'pip>=25.1' # The first with dependency groups.
  .venv/bin/pip install -q --no-compile --group "$group"
  touch "$stamp"
fi
