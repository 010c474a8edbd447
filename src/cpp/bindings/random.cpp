#include "core/random.hpp"

#include "bindings/arrays.hpp"

namespace steepest::bindings::for_random {

void bind(py::module_& module) {
  module.def("random_bits", [](uint64_t key, uint64_t start, size_t size) {
    return to_numpy(without_gil([&] {
      Array<uint64_t> bits(size);
      for (size_t i = 0; i < size; ++i) bits[i] = random_bits(key, start + i);
      return bits;
    }));
  });
  module.def("random_permutation", [](uint64_t key, uint64_t start, size_t size) {
    return to_numpy(without_gil([&] {
      Array<int64_t> order(size);
      random_permutation(key, start, order);
      return order;
    }));
  });
}

}  // namespace steepest::bindings::for_random
