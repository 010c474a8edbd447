#!/bin/sh
# Runs the pool under ThreadSanitizer, and the kernels' tests under AddressSanitizer and UBSan.
set -eu
mkdir -p build
c++ -std=c++20 -O1 -g -fsanitize=thread -Isrc/cpp tests/native/pool.cpp src/cpp/core/pool.cpp \
  src/cpp/core/rehearsal.cpp src/cpp/core/array.cpp -o build/pool
# ThreadSanitizer needs the addresses that randomisation may take.
setarch "$(uname -m)" --addr-no-randomize build/pool

. tools/sanitized.sh
sanitized python -m pytest --quiet --numprocesses=2 --capture=sys \
  tests/parity tests/kernels tests/packaging/test_c_api.py tests/model_files/test_released.py \
  tests/text/test_vectorizers.py tests/mdp/test_model.py tests/neural/test_gradients.py \
  tests/latent/test_samplers.py -k "not cython"
