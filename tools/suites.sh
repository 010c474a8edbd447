# Source this. It names the tests that reach native code, for the builds that cannot afford them all.
kernel_tests="tests/parity tests/kernels tests/neural/test_gradients.py tests/latent/test_samplers.py
  tests/text/test_review_terms.py"
# These compare 1, 3, 16 and 64 threads, on data that is large enough to be cut so many ways.
thread_tests="$(echo tests/*/test_*threads*.py) tests/latent/test_long_sequences.py
  tests/text/test_stream_parts.py"
reader_tests="$(echo tests/mdp/test_files_*.py) tests/embedding/test_vectors.py"
# These need the extras, or start Python anew, which an emulated CPU cannot do.
host_tests="tests/core/test_fuzz.py tests/cli/test_forms.py tests/cli/test_table.py
  tests/model_files/test_released.py tests/model_files/test_damage.py tests/packaging/test_c_api.py
  tests/mdp/test_files.py tests/mdp/test_model.py tests/text/test_vectorizers.py"
