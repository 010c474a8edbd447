# cython: language_level=3
"""Uses each kind of function in steepest's C-level API, without the GIL."""

from libc.stdint cimport int32_t, int64_t

cimport steepest_capi as api

import numpy as np

api.steepest_import()


def least_mean_squares(X, const double[::1] y, double rate):
    """Take one step of gradient descent on each row of a CSR matrix with no empty row."""
    cdef const int32_t[::1] starts = X.indptr, columns = X.indices
    cdef const double[::1] values = X.data
    cdef double[::1] weights = np.zeros(X.shape[1])
    cdef Py_ssize_t i, k, size
    cdef double error
    with nogil:
        for i in range(y.shape[0]):
            k, size = starts[i], starts[i + 1] - starts[i]
            error = y[i] - api.sparse_dot(size, &columns[k], &values[k], &weights[0])
            api.sparse_update(size, &columns[k], &values[k], rate * error, &weights[0])
    return np.asarray(weights)


def layer(const float[:, ::1] x, const float[:, ::1] weights, const float[::1] bias):
    cdef float[:, ::1] output = np.empty((x.shape[0], bias.shape[0]), np.float32)
    with nogil:
        api.dense_forward32(x.shape[0], x.shape[1], bias.shape[0], &x[0, 0], &weights[0, 0],
                            &bias[0], api.STEEPEST_TANH, &output[0, 0])
    return np.asarray(output)


def value_iteration(mdp, double tol):
    states, _, transitions, own_rewards = mdp.to_pairs()
    cdef int64_t[::1] first_pair = np.searchsorted(states, np.arange(mdp.n_states + 1))
    cdef int64_t[::1] first_entry = transitions.indptr.astype(np.int64)
    cdef int32_t[::1] successors = transitions.indices
    cdef double[::1] chances = transitions.data, rewards = own_rewards
    cdef double[:, ::1] values = np.zeros((2, mdp.n_states))
    cdef double discount = mdp.discount
    cdef int old = 0
    with nogil:
        while api.bellman_backup(values.shape[1], &first_pair[0], &first_entry[0], &successors[0],
                                 &chances[0], &rewards[0], discount, &values[old, 0],
                                 &values[1 - old, 0], NULL) > tol:
            old = 1 - old
    return np.asarray(values[1 - old])
