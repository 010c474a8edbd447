#!/bin/sh
# Tests the kernels, threads and readers: from Clang, from the wheel with no AVX, and on NEON.
# It runs on x86-64 Linux, with micromamba and Debian's clang, qemu-user and g++-aarch64-linux-gnu.
# Usage: portable.sh [clang] [no-avx] [neon]
set -eu
[ $# -gt 0 ] || set -- clang no-avx neon
export OPENBLAS_NUM_THREADS=1
unset OPENBLAS_CORETYPE
. tools/suites.sh
emulated_tests="$kernel_tests $thread_tests $reader_tests"

for check in "$@"; do
  case $check in
    clang)
      tools/variant.sh clang -DCMAKE_CXX_COMPILER="${CLANG:-clang++}"
      PYTHONPATH=build/clang/site python -m pytest --quiet $emulated_tests $host_tests
      ;;
    no-avx)
      qemu-x86_64 -cpu Nehalem "$(command -v python)" -m pytest --quiet \
        --emulated=baseline $emulated_tests
      ;;
    neon)
      tools/variant.sh neon -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
      arm=$PWD/build/arm
      [ -d "$arm" ] || CONDA_OVERRIDE_GLIBC=2.36 micromamba create --yes --quiet --no-pyc --prefix "$arm" \
        --platform linux-aarch64 --channel conda-forge \
        "python=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')"
      [ -d "$arm/extra" ] || python -m pip install --quiet --target "$arm/extra" --only-binary=:all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        $(python tools/extras.py none) matplotlib pandas pytest hypothesis
      # On qemu's default CPU, which has SME, NumPy's own products raise false warnings.
      PYTHONPATH=build/neon/site:$arm/extra qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu \
        "$arm/bin/python" -m pytest --quiet --emulated=baseline,neon $emulated_tests \
        -k "not twice_the_memory"  # which starts Python anew
      ;;
    *) exit 2 ;;
  esac
done
