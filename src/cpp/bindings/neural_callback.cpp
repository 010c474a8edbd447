// A layer that is written in Python. _backends/neural/callback.py is the other side.
#include "bindings/arrays.hpp"
#include "kernels/neural/layer.hpp"

namespace steepest::bindings::for_neural_callback {
namespace {

using neural::Pass, neural::Tensor;

template <class T>
py::array_t<T> unpadded(const MatrixView<T>& matrix, size_t channels) {
  py::array_t<T> array({matrix.rows, channels});
  T* to = array.mutable_data();
  for (size_t i = 0; i < matrix.rows; ++i) std::copy_n(matrix.row(i), channels, to + i * channels);
  return array;
}

template <class T>
void copy_into(const MatrixView<T>& matrix, size_t channels, const py::array& array) {
  const T* from = sized<const T>(array, matrix.rows * channels);
  for (size_t i = 0; i < matrix.rows; ++i)
    std::copy_n(from + i * channels, channels, matrix.row(i));
  neural::clear_padding(matrix, channels);
}

template <class T>
class Callback final : public neural::Layer<T> {
 public:
  Callback(const neural::Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : neural::Layer<T>(stage, input, output), gradients_(stage.parameters.size()) {
    neural::require_fit(stage.callback && (stage.input.is_packed() || !stage.output.is_packed()));
  }

  ~Callback() override {
    const py::gil_scoped_acquire acquired;
    backward_ = {};
  }

  void forward(Pass<T>& pass) override {
    const MatrixView<T> y = output_.values(pass.samples());
    {
      const Held held;
      const py::handle function(static_cast<PyObject*>(stage_.callback.get()));
      const auto x = unpadded(input_.values(pass.samples()), stage_.input.channels);
      const py::tuple result =
          call_python(function, py::make_tuple(x, starts(pass), pass.training, pass.key));
      copy_into(y, stage_.output.channels, result[0].cast<py::array>());
      backward_ = result[1];
    }
    output_.finish_values(y);
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    {
      const Held held;
      const auto gradient = unpadded(output_.gradient(pass.samples()), stage_.output.channels);
      const py::list found = call_python(backward_, py::make_tuple(gradient));
      if (input_wanted) {
        copy_into(input_.gradient(pass.samples()), stage_.input.channels,
                  found[0].cast<py::array>());
      }
      for (size_t p = 0; p < gradients_.size(); ++p) {
        copy_into(gradient_of(p), stage_.parameters[p].columns, found[p + 1].cast<py::array>());
      }
    }
    if (input_wanted) input_.finish_gradient(input_.gradient(pass.samples()));
    if (pass.learning == neural::Learning::none) return;
    pass.run(1, [&](size_t, auto& part) {
      for (size_t p = 0; p < gradients_.size(); ++p) {
        pass.learn(stage_.parameters[p], gradient_of(p), 0, 0, part);
      }
    });
  }

 private:
  using neural::Layer<T>::stage_, neural::Layer<T>::input_, neural::Layer<T>::output_;

  py::array starts(const Pass<T>& pass) const {
    py::array_t<int64_t> array(static_cast<py::ssize_t>(pass.n_samples + 1));
    int64_t* to = array.mutable_data();
    for (size_t i = 0; i <= pass.n_samples; ++i) to[i] = static_cast<int64_t>(input_.start(i));
    return array;
  }

  MatrixView<T> gradient_of(size_t place) {
    MatrixView<T> view = stage_.parameters[place].view();
    view.data = neural::grown(gradients_[place], view.rows * view.stride);
    return view;
  }

  py::object backward_;  // of the last forward pass
  std::vector<Array<T>> gradients_;
};

const neural::Registration<Callback> registration("python");

}  // namespace
}  // namespace steepest::bindings::for_neural_callback
