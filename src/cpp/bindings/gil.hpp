// Running kernels without the global interpreter lock.
#pragma once

#include <pybind11/pybind11.h>

namespace steepest::bindings {

class Released {
 public:
  Released() : state_(PyEval_SaveThread()) {}
  Released(const Released&) = delete;
  ~Released();

 private:
  PyThreadState* state_;
};

template <class Call>
auto without_gil(const Call& call) {
  const Released released;
  return call();
}

// A kernel calls back into Python with these two, which are safe on a daemon thread at exit.
class Held {
 public:
  Held();
  Held(const Held&) = delete;
  ~Held() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

pybind11::object call_python(pybind11::handle function, const pybind11::tuple& arguments);

// Makes checkpoint() run Python's signal handlers, so that Ctrl-C ends a kernel.
void watch_for_signals();

}  // namespace steepest::bindings
