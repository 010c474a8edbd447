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

# No extra may move the dependencies under test, though two of them often lag behind the newest.
"$python" -m pip freeze --exclude steepest | tee "$folder/held.txt"
"$python" tools/extras.py test | grep -Ev '^(numba|skl2onnx|scikit-learn)' > "$folder/test.txt"
install --constraint "$folder/held.txt" --requirement "$folder/test.txt"
for package in numba skl2onnx; do
  log=$folder/$package.log
  if ! { install --constraint "$folder/held.txt" --only-binary=:all: "$package" &&
    "$python" -c "import $package"; } > "$log" 2>&1; then
    echo "$package does not work beside these versions, so its tests are skipped. See $log."
    "$python" -m pip uninstall --quiet --yes "$package" >> "$log" 2>&1
  fi
done
tools/test_installed.sh "$python" "$@"
