/* The C-level API of steepest. Call steepest_import() once, with the GIL, in each C file.
 *
 * The functions then need no GIL, run on the calling thread, and use the instruction set that
 * steepest chose. They check nothing: arrays must be contiguous, aligned and as long as stated,
 * indices must be in range, and an output must not overlap an input.
 */
#ifndef STEEPEST_H
#define STEEPEST_H

#include <stddef.h>
#include <stdint.h>

/* A later version only adds functions at the end of the table. */
#ifndef STEEPEST_API_VERSION
#define STEEPEST_API_VERSION 1
#endif

enum steepest_activation {
  STEEPEST_IDENTITY = 0,
  STEEPEST_RELU = 1,
  STEEPEST_TANH = 2,
  STEEPEST_SIGMOID = 3
};

typedef struct {
  int64_t version;

  /* Returns the sum of values[k] * weights[indices[k]]. */
  double (*sparse_dot)(size_t size, const int32_t* indices, const double* values,
                       const double* weights);

  /* Adds scale * values[k] to weights[indices[k]]. An index may repeat. */
  void (*sparse_update)(size_t size, const int32_t* indices, const double* values, double scale,
                        double* weights);

  /* Returns the dot product of two sparse vectors, whose indices rise strictly. */
  double (*sparse_pair_dot)(size_t a_size, const int32_t* a_indices, const double* a_values,
                            size_t b_size, const int32_t* b_indices, const double* b_values);

  /* output = activation(x weights + bias). The shapes are (n_rows, n_inputs) for x,
   * (n_inputs, n_outputs) for the weights, and (n_rows, n_outputs) for the output. */
  void (*dense_forward)(size_t n_rows, size_t n_inputs, size_t n_outputs, const double* x,
                        const double* weights, const double* bias, int activation, double* output);
  void (*dense_forward32)(size_t n_rows, size_t n_inputs, size_t n_outputs, const float* x,
                          const float* weights, const float* bias, int activation, float* output);

  /* One Bellman sweep. State s has the pairs from first_pair[s] to before first_pair[s + 1]; a
   * state with none is worth 0. The next three arrays are a CSR matrix with a row for each pair.
   * `choices`, which may be NULL, gets the place of each state's first best pair among its own.
   * Returns the largest change of a value, or NaN if memory ran out. */
  double (*bellman_backup)(size_t n_states, const int64_t* first_pair, const int64_t* first_entry,
                           const int32_t* successors, const double* probabilities,
                           const double* rewards, double discount, const double* values,
                           double* new_values, int64_t* choices);
} steepest_table;

#define STEEPEST_CAPSULE "steepest._native.c_api"

#ifndef STEEPEST_TABLE_ONLY
#include <Python.h>

static const steepest_table* steepest_api = NULL;

/* Returns 0, or -1 with an exception set. */
static inline int steepest_import(void) {
  PyObject* module = PyImport_ImportModule("steepest._native");
  PyObject* capsule = module ? PyObject_GetAttrString(module, "c_api") : NULL;
  const steepest_table* table =
      capsule ? (const steepest_table*)PyCapsule_GetPointer(capsule, STEEPEST_CAPSULE) : NULL;
  Py_XDECREF(capsule);
  Py_XDECREF(module);
  if (!table) return -1;
  if (table->version < STEEPEST_API_VERSION) {
    PyErr_Format(PyExc_ImportError,
                 "This module needs version %d of steepest's C-level API, but the installed "
                 "steepest has version %d. Upgrade steepest.",
                 STEEPEST_API_VERSION, (int)table->version);
    return -1;
  }
  steepest_api = table;
  return 0;
}
#endif

#endif
