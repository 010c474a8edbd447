#!/bin/sh
# Fuzzes each parser for some seconds, twice. A find is kept in build/fuzz.
# The sanitizer hides coverage from Atheris, so the inputs are first grown on the wheel.
set -eu
. tools/sanitized.sh
for target in tokens vectors mdp model table; do
  mkdir -p "build/fuzz/$target"
  for run in env sanitized; do
    $run python -m fuzz "$target" "build/fuzz/$target" -max_total_time="${1:-60}" -timeout=20 \
      -rss_limit_mb=4000 -verbosity=0 -print_final_stats=1 -artifact_prefix="build/fuzz/$target-"
  done
done
