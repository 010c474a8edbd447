# Source this. It builds under AddressSanitizer and UBSan, and defines `sanitized COMMAND`.
flags="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
tools/variant.sh sanitize -DSTEEPEST_WERROR=OFF -DCMAKE_CXX_FLAGS_RELEASE="$flags" -DCMAKE_CXX_FLAGS=-w

# Python itself is not instrumented and never frees some memory, so leaks have a test of their own.
sanitized() {
  LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
    PYTHONPATH="$PWD/build/sanitize/site" PYTHONMALLOC=malloc OPENBLAS_NUM_THREADS=1 "$@"
}
