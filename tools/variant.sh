#!/bin/sh
# Builds the package with other compilers or flags, and for this CPU only, into build/NAME/site.
# Usage: variant.sh NAME [CMAKE ARGUMENTS]
set -eu
folder=build/$1
shift
cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DSTEEPEST_WERROR=ON -DSTEEPEST_THIS_CPU=ON \
  -DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" "$@"
cmake --build "$folder"
rm -rf "$folder/site"
mkdir "$folder/site"
cp -R src/python/steepest "$folder/site"
rm -f "$folder"/site/steepest/_native*.so
cp "$folder"/_native*.so "$folder/site/steepest/_native.so"
mkdir "$folder/site/steepest-0.dist-info"
printf 'Name: steepest\nVersion: 0\n' > "$folder/site/steepest-0.dist-info/METADATA"
