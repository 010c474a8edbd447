#!/bin/sh
# Runs the wheel with no extras, and then the tests on the oldest dependencies that it allows.
set -eu
python=$PWD/build/oldest/bin/python
"$1" -m venv --clear build/oldest
"$python" -m pip install --quiet dist/*.whl
"$python" -I tests/packaging/no_extras.py
"$python" tools/extras.py test oldest > build/oldest.txt
"$python" -m pip install --quiet --requirement build/oldest.txt
tools/test_installed.sh "$python"
