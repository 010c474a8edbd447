#!/bin/sh
# Fuzzes each parser for some seconds, on the sanitized build. A find is kept in build/fuzz.
set -eu
. tools/sanitized.sh
for target in tokens vectors mdp model table; do
  mkdir -p "build/fuzz/$target"
  sanitized python -m fuzz "$target" "build/fuzz/$target" -max_total_time="${1:-60}" -timeout=20 \
    -rss_limit_mb=4000 -verbosity=0 -print_final_stats=1 -artifact_prefix="build/fuzz/$target-"
done
