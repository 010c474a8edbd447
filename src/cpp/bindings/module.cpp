// The extension module, and the settings of the core.
#include "bindings/arrays.hpp"
#include "core/isa.hpp"
#include "core/pool.hpp"

// threadpoolctl finds the library by these two symbols.
extern "C" PYBIND11_EXPORT int steepest_get_num_threads() { return steepest::thread_count(); }

extern "C" PYBIND11_EXPORT void steepest_set_num_threads(int count) {
  if (steepest::own_threads() != 0) return steepest::set_own_threads(std::max(count, 1));
  steepest::set_process_threads(count);
}

namespace steepest::bindings {

void bind_bellman(py::module_& module);
void bind_buffet(py::module_& module);
void bind_gaussians(py::module_& module);
void bind_markov(py::module_& module);
void bind_topics(py::module_& module);
void bind_dual(py::module_& module);
void bind_embedding(py::module_& module);
void bind_logistic(py::module_& module);
void bind_manifold(py::module_& module);
void bind_neural(py::module_& module);
void bind_random(py::module_& module);
void bind_sgd(py::module_& module);
void bind_sparse(py::module_& module);
void bind_text(py::module_& module);

PYBIND11_MODULE(_native, module) {
  watch_for_signals();
#ifdef __clang__
  module.attr("compiler") = "Clang " __clang_version__;
#else
  module.attr("compiler") = "GCC " __VERSION__;
#endif
  module.def("supported_isas", supported_isas);
  module.def("select_isa", select_isa);
  module.def("active_isa", active_isa_name);
  module.def("thread_count", thread_count);
  module.def("own_threads", own_threads);
  module.def("set_process_threads", set_process_threads);
  module.def("set_own_threads", set_own_threads);
  bind_random(module);
  bind_sparse(module);
  bind_dual(module);
  bind_sgd(module);
  bind_text(module);
  bind_neural(module);
  bind_logistic(module);
  bind_bellman(module);
  bind_embedding(module);
  bind_manifold(module);
  bind_buffet(module);
  bind_gaussians(module);
  bind_markov(module);
  bind_topics(module);
}

}  // namespace steepest::bindings
