#include "bindings/gil.hpp"

#include <atomic>
#include <chrono>
#include <thread>

#include "core/pool.hpp"

namespace steepest::bindings {
namespace {

namespace py = pybind11;

std::atomic<unsigned long> main_thread;

// Only the main thread runs signal handlers, so no other waits for the lock.
void raise_pending_signal() {
  if (PyThread_get_thread_ident() != main_thread) return;
  py::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

[[noreturn]] void wait_for_exit() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

// An exiting interpreter ends a daemon thread that asks for the lock, by unwinding its stack.
// Unwinding on through destructors would crash the process, so the thread waits here for the exit.
template <class Call>
auto never_unwinding(const Call& call) {
  try {
    return call();
  } catch (...) {
    wait_for_exit();
  }
}

}  // namespace

Released::~Released() {
  never_unwinding([&] { PyEval_RestoreThread(state_); });
}

Held::Held() {
  if (!Py_IsInitialized()) wait_for_exit();
  state_ = never_unwinding(PyGILState_Ensure);
}

py::object call_python(py::handle function, const py::tuple& arguments) {
  PyObject* result =
      never_unwinding([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void watch_for_signals() {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  const py::object register_at_fork =
      py::getattr(py::module_::import("os"), "register_at_fork", py::none());
  if (!register_at_fork.is_none()) {
    register_at_fork(py::arg("after_in_child") =
                         py::cpp_function([] { main_thread = PyThread_get_thread_ident(); }));
  }
  set_interrupt_check(raise_pending_signal);
}

}  // namespace steepest::bindings
