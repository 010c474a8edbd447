#!/bin/sh
# Fuzzes each parser for some seconds, twice. A find is kept in build/fuzz.
# The sanitizer hides coverage from Atheris, so the inputs are first grown on the installed package.
# Usage: fuzz.sh [SECONDS [TARGET ...]]
set -eu
seconds=${1:-60}
[ $# -eq 0 ] || shift
targets=${*:-$(python -c 'from fuzz.targets import TARGETS; print(*TARGETS)')}
. tools/sanitized.sh

failed=
for target in $targets; do
  mkdir -p "build/fuzz/$target"
  for run in env sanitized; do
    echo "Fuzzing $target ($run)"
    $run python -m fuzz "$target" "build/fuzz/$target" -max_total_time="$seconds" -timeout=20 \
      -rss_limit_mb=4000 -verbosity=0 -print_final_stats=1 -artifact_prefix="build/fuzz/$target-" ||
      failed="$failed $target"
  done
done
[ -z "$failed" ] || { echo "These failed:$failed" >&2; exit 1; }
