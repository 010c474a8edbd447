# steepest.h describes each function. Call steepest_import() before any other.

from libc.stdint cimport int32_t, int64_t

cdef extern from "steepest.h":
    int STEEPEST_API_VERSION
    int steepest_import() except -1

    enum steepest_activation:
        STEEPEST_IDENTITY
        STEEPEST_RELU
        STEEPEST_TANH
        STEEPEST_SIGMOID

cdef extern from "steepest.h" nogil:
    double sparse_dot "steepest_api->sparse_dot" (
        size_t size, const int32_t* indices, const double* values, const double* weights)

    void sparse_update "steepest_api->sparse_update" (
        size_t size, const int32_t* indices, const double* values, double scale, double* weights)

    double sparse_pair_dot "steepest_api->sparse_pair_dot" (
        size_t a_size, const int32_t* a_indices, const double* a_values,
        size_t b_size, const int32_t* b_indices, const double* b_values)

    void dense_forward "steepest_api->dense_forward" (
        size_t n_rows, size_t n_inputs, size_t n_outputs, const double* x,
        const double* weights, const double* bias, int activation, double* output)

    void dense_forward32 "steepest_api->dense_forward32" (
        size_t n_rows, size_t n_inputs, size_t n_outputs, const float* x,
        const float* weights, const float* bias, int activation, float* output)

    double bellman_backup "steepest_api->bellman_backup" (
        size_t n_states, const int64_t* first_pair, const int64_t* first_entry,
        const int32_t* successors, const double* probabilities, const double* rewards,
        double discount, const double* values, double* new_values, int64_t* choices)
