// The extension module, and the settings of the core.
#include "bindings/arrays.hpp"
#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/rehearsal.hpp"
#include "kernels/exported/table.hpp"

// threadpoolctl finds the library by these two symbols.
extern "C" PYBIND11_EXPORT int steepest_get_num_threads() { return steepest::thread_count(); }

extern "C" PYBIND11_EXPORT void steepest_set_num_threads(int count) {
  if (steepest::own_threads() != 0) return steepest::set_own_threads(std::max(count, 1));
  steepest::set_process_threads(count);
}

namespace steepest::bindings {

// The files of bindings are compiled as one, so each keeps its names in a namespace of its own.
#define STEEPEST_FAMILIES(each)                                                                \
  each(agents) each(bellman) each(boltzmann) each(buffet) each(coordinate) each(dual)          \
      each(embedding) each(equations) each(gaussians) each(gram) each(graph) each(improvement) \
          each(kmeans) each(labels) each(logistic) each(manifold) each(markov) each(neural)    \
              each(random) each(sgd) each(smooth) each(sparse) each(squares) each(stream)      \
                  each(text) each(topics) each(vectors)
#define STEEPEST_DECLARE(family)     \
  namespace for_##family {           \
    void bind(py::module_ & module); \
  }
#define STEEPEST_BIND(family) for_##family::bind(module);

STEEPEST_FAMILIES(STEEPEST_DECLARE)

void run_python_tasks(size_t n_tasks, py::handle task) {
  without_gil([&] {
    parallel_for(n_tasks, [&](size_t i) {
      const Held held;
      call_python(task, py::make_tuple(i));
    });
  });
}

PYBIND11_MODULE(_native, module) {
  watch_for_signals();
#ifdef __clang__
  module.attr("compiler") = "Clang " __clang_version__;
#else
  module.attr("compiler") = "GCC " __VERSION__;
#endif
  module.attr("c_api") = py::capsule(&exported::table, STEEPEST_CAPSULE);
  module.def("supported_isas", supported_isas);
  module.def("select_isa", select_isa);
  module.def("active_isa", active_isa_name);
  module.def("thread_count", thread_count);
  module.def("own_threads", own_threads);
  module.def("set_process_threads", set_process_threads);
  module.def("set_own_threads", set_own_threads);
  module.def("run_tasks", run_python_tasks);
  module.def("set_rehearsing", [](bool active) { rehearsal().active = active; });
  module.def("rehearsed_jobs", [] { return rehearsal().n_jobs; });
  module.def("rehearsal_savings", [] { return rehearsal().saved_seconds; });
  STEEPEST_FAMILIES(STEEPEST_BIND)
}

}  // namespace steepest::bindings
