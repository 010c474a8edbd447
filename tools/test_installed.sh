#!/bin/sh
# Runs the tests in a folder with no source, so that they can import only the installed package.
# Usage: test_installed.sh PYTHON [PYTEST ARGUMENTS]
set -eu
python=$1
shift
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp -R ./*.md LICENSE pyproject.toml benchmarks docs examples fuzz tests "$folder"
cd "$folder"
[ $# -gt 0 ] || set -- tests --pyargs steepest
# The BLAS threads of two processes would spin against each other.
OPENBLAS_NUM_THREADS=1 "$python" -m pytest --quiet --numprocesses=2 --dist=worksteal "$@"
