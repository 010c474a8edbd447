#!/bin/sh
# Builds for one Python, runs the package with no extras, and then runs the tests.
# Usage: versions.sh oldest|newest PYTHON [PYTEST ARGUMENTS]
set -eu
age=$1
folder=$PWD/build/$age
python=$folder/bin/python
"$2" -m venv --clear "$folder"
shift 2
install() { "$python" -m pip install --quiet --disable-pip-version-check "$@"; }

"$python" tools/extras.py none "$age" > "$folder/own.txt"
install --requirement "$folder/own.txt" --config-settings=cmake.define.STEEPEST_THIS_CPU=ON .
"$python" -I tests/packaging/no_extras.py

# No extra may move the dependencies under test. Numba often refuses the newest NumPy for a while.
"$python" -m pip freeze --exclude steepest | tee "$folder/held.txt"
"$python" tools/extras.py test | grep -v '^numba' > "$folder/test.txt"
install --constraint "$folder/held.txt" --requirement "$folder/test.txt"
install --constraint "$folder/held.txt" --only-binary=:all: numba 2> "$folder/numba.log" ||
  echo "Numba does not install beside these versions ($folder/numba.log), so its tests are skipped."
tools/test_installed.sh "$python" "$@"
