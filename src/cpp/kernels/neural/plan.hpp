// The description of a network, which _backends/neural/plan.py makes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/array.hpp"
#include "linalg/elementwise.hpp"

namespace steepest::neural {

using linalg::Activation, linalg::kPad, linalg::padded;

// A vector is 1 by 1, and a sequence has a height of 1.
struct Shape {
  size_t height, width, channels;

  size_t pixels() const { return height * width; }
  size_t size() const { return pixels() * channels; }
  bool is_packed() const { return width == 0; }  // each sample has its own length
  bool is_ids() const { return channels == 0; }
  bool operator==(const Shape&) const = default;
};

using Pair = std::array<size_t, 2>;

// A layer's own numbers. Each getter throws if the setting is missing or of another form.
struct Settings {
  struct Entry {
    std::string name;
    std::vector<double> numbers;
  };
  std::vector<Entry> entries;

  double real(const char* name) const;
  size_t count(const char* name) const;
  Pair pair(const char* name) const;
};

// An array that is learnt, as a matrix whose columns are its last axis. The model owns its memory.
template <class T>
struct Parameter {
  T* values;
  T* first;
  T* second;
  T* gradient;
  size_t rows, columns, stride;
  bool penalized;
  uint8_t* touched;  // if it is lazy: whether each row has a gradient that waits for its step

  MatrixView<T> view() const { return {values, rows, padded(columns), stride}; }
  MatrixView<T> gradient_view() const { return {gradient, rows, padded(columns), stride}; }
};

template <class T>
struct Stage {
  std::string kind;
  size_t number;  // among all of the network's stages
  Shape input, output;
  Activation activation;  // of the output
  Settings settings;
  std::vector<Parameter<T>> parameters;
  std::vector<span<T>> statistics;
  std::vector<std::vector<Stage>> branches;
  bool takes_sparse;
  std::shared_ptr<void> callback;  // of a layer that is written in Python
};

template <class T>
struct Model {
  std::vector<Stage<T>> stages;
};

// Calls visit(stage) on each of these stages, and on those in their branches.
template <class T, class Visit>
void each_stage(span<const Stage<T>> stages, const Visit& visit) {
  for (const Stage<T>& stage : stages) {
    visit(stage);
    for (const auto& branch : stage.branches) each_stage<T>(branch, visit);
  }
}

}  // namespace steepest::neural
