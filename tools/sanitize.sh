#!/bin/sh
# Runs the pool under ThreadSanitizer, and the kernels and readers under AddressSanitizer and UBSan.
# Usage: sanitize.sh [PYTEST ARGUMENTS]
set -eu
mkdir -p build
c++ -std=c++20 -O1 -g -fsanitize=thread -Isrc/cpp tests/native/pool.cpp src/cpp/core/pool.cpp \
  src/cpp/core/rehearsal.cpp src/cpp/core/array.cpp -o build/pool
# ThreadSanitizer needs the addresses that randomisation may take.
setarch "$(uname -m)" --addr-no-randomize build/pool

. tools/suites.sh
. tools/sanitized.sh
[ $# -gt 0 ] || set -- $kernel_tests $thread_tests $reader_tests $host_tests
# The sanitizer holds on to freed memory, so a measured peak means nothing. It also cannot live under
# the cap on addresses of the process that reads a workbook, which loads none of our C++.
workbooks="xlsx or sheet or unreadable_form"
sanitized python -m pytest --quiet --numprocesses=2 --dist=worksteal --capture=sys \
  -k "not cython and not twice_the_memory and not ($workbooks)" "$@"
