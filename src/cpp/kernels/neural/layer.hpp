// What a layer's kernel implements, how it is found by name, and a list of layers.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// Throws unless a stage is one that its kernel can run within its arrays.
void require_fit(bool fits);

template <class T>
class Layer {
 public:
  Layer(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : stage_(stage), input_(input), output_(output) {}
  virtual ~Layer() = default;

  // Says where each sample of a packed output starts, before room is made for it.
  virtual void arrange(Pass<T>&) { output_.starts() = input_.starts(); }

  // Whether its passes may start while work is queued, as they touch tensors only within tasks.
  virtual bool follows_queue() const { return false; }

  virtual void forward(Pass<T>& pass) = 0;

  // Writes the input's gradient if it is wanted. It leaves the output's gradient as it is, and does
  // not read the output's values, which an activation or a sum may have changed.
  virtual void backward(Pass<T>& pass, bool input_wanted) = 0;

 protected:
  // Returns a parameter that must have this many rows and columns.
  const Parameter<T>& parameter(size_t place, size_t rows, size_t columns) const {
    const Parameter<T>& own = stage_.parameters.at(place);
    require_fit(own.rows == rows && own.columns == columns);
    return own;
  }

  const Stage<T>& stage_;
  Tensor<T>& input_;
  Tensor<T>& output_;
};

template <class T>
using MakeLayer = std::unique_ptr<Layer<T>> (*)(const Stage<T>&, Tensor<T>&, Tensor<T>&);

void register_layer(const char* kind, MakeLayer<float> of_singles, MakeLayer<double> of_doubles);

// A kernel's file defines one of these at namespace scope.
template <template <class> class Kernel>
struct Registration {
  explicit Registration(const char* kind) { register_layer(kind, make<float>, make<double>); }

  template <class T>
  static std::unique_ptr<Layer<T>> make(const Stage<T>& stage, Tensor<T>& input,
                                        Tensor<T>& output) {
    return std::make_unique<Kernel<T>>(stage, input, output);
  }
};

// Layers that follow one another, and the tensors between them.
template <class T>
class Chain {
 public:
  // The last layer writes to `output`, if one is given.
  Chain(const std::vector<Stage<T>>& stages, Tensor<T>& input, Tensor<T>* output = nullptr);

  Tensor<T>& input() { return *tensors_.front(); }
  Tensor<T>& output() { return *tensors_.back(); }

  void forward(Pass<T>& pass);
  void backward(Pass<T>& pass, bool input_wanted);

 private:
  span<const Stage<T>> stages_;
  std::vector<std::unique_ptr<Tensor<T>>> own_tensors_;
  std::vector<Tensor<T>*> tensors_;
  std::vector<std::unique_ptr<Layer<T>>> layers_;
  size_t first_learner_ = 0;  // the first layer with parameters in it
};

}  // namespace steepest::neural
