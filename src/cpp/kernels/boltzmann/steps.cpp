#include "kernels/boltzmann/steps.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"
#include "core/subnormals.hpp"
#include "linalg/elementwise.hpp"
#include "linalg/product.hpp"

namespace steepest::boltzmann {
namespace {

using linalg::Activation;
using linalg::Product;

constexpr size_t kGrain = 1 << 17;  // multiplications worth a thread

// As in a dense layer, a thread owns some rows of the weights, which stay in its cache. Visible
// states lie transposed, a row for each unit, so that no product needs the weights transposed.
template <class T>
class Stepper {
 public:
  Stepper(const Machine<T>& machine, const Schedule& schedule)
      : machine_(machine),
        schedule_(schedule),
        n_chains_(machine_.chains.rows),
        width_(machine_.weights.columns),
        stride_(linalg::padded(2 * n_chains_)),
        n_parts_(std::min(count_parts(machine_.weights.rows * width_ * (n_chains_ + 4), kGrain),
                          machine_.weights.rows)),
        visible_(machine_.weights.rows * stride_, T{0}),
        hidden_(2 * n_chains_ * width_),
        transposed_(width_ * stride_, T{0}),
        sums_(n_parts_ * hidden_.size()) {}

  // Columns of visible_ and rows of hidden_ are the chains' first, and then the data's.
  void step(const T* rows, size_t count, uint64_t key) {
    const size_t n_model = schedule_.persistent ? n_chains_ : count, n = n_model + count;
    const auto load = [&](Range own) {
      for (size_t j = own.begin; j < own.end; ++j) {
        for (size_t i = 0; i < count; ++i)
          visible_[j * stride_ + n_model + i] = rows[i * machine_.weights.rows + j];
      }
    };
    if (!schedule_.persistent) {
      find_hidden({n_model, n}, load);
      draw_chains(n_model, n_model, random_bits(key, 0));
    }
    for (size_t k = 1; k <= schedule_.n_gibbs_steps; ++k, checkpoint()) {
      const bool last = k == schedule_.n_gibbs_steps;
      const MatrixView<T> states{transposed_.data(), machine_.n_hidden, linalg::padded(n_model),
                                 stride_};
      STEEPEST_DISPATCH(linalg::transpose, machine_.chains.some_rows(0, n_model), states);
      find_hidden({0, last && schedule_.persistent ? n : n_model}, [&](Range own) {
        draw_visible(own, states, n_model, random_bits(key, 2 * k - 1));
        if (last) load(own);
      });
      draw_chains(0, n_model, random_bits(key, 2 * k));
    }
    update(n_model, n);
  }

 private:
  static T draw(T probability, uint64_t key, uint64_t position) {
    return static_cast<int32_t>(random_bits(key, position) >> 40) * T(0x1p-24) < probability;
  }

  template <class Task>
  void over_parts(const Task& task) {
    parallel_for(n_parts_, [&](size_t part) {
      const FlushSubnormals flush;
      task(part, even_part(machine_.weights.rows, part, n_parts_));
    });
  }

  MatrixView<T> weights(Range own) const { return machine_.weights.some_rows(own.begin, own.end); }

  void draw_visible(Range own, const MatrixView<T>& states, size_t count, uint64_t key) {
    const MatrixView<T> probabilities{&visible_[own.begin * stride_], own.end - own.begin,
                                      states.columns, stride_};
    for (size_t j = 0; j < probabilities.rows; ++j)
      std::fill_n(probabilities.row(j), probabilities.columns,
                  machine_.visible_bias[own.begin + j]);
    STEEPEST_DISPATCH(linalg::multiply, Product<T>{.a = weights(own).data,
                                                   .a_rows = {width_},
                                                   .a_depth = {1},
                                                   .b = states,
                                                   .c = probabilities.data,
                                                   .c_rows = {stride_},
                                                   .n_rows = probabilities.rows,
                                                   .adds = true});
    STEEPEST_DISPATCH(linalg::activate, Activation{Activation::sigmoid}, probabilities);
    for (size_t j = 0; j < probabilities.rows; ++j) {
      for (size_t i = 0; i < count; ++i)
        probabilities.row(j)[i] = draw(probabilities.row(j)[i], key, (own.begin + j) * count + i);
    }
  }

  // Each thread first prepares its own visible units.
  template <class Prepare>
  void find_hidden(Range samples, const Prepare& prepare) {
    const MatrixView<T> probabilities{&hidden_[samples.begin * width_], samples.end - samples.begin,
                                      width_};
    over_parts([&](size_t part, Range own) {
      prepare(own);
      STEEPEST_DISPATCH(
          linalg::multiply,
          Product<T>{.a = &visible_[own.begin * stride_ + samples.begin],
                     .a_rows = {1},
                     .a_depth = {stride_},
                     .b = weights(own),
                     .c = part == 0 ? probabilities.data : &sums_[part * hidden_.size()],
                     .c_rows = {width_},
                     .n_rows = probabilities.rows,
                     .bias = part == 0 ? machine_.hidden_bias : nullptr});
    });
    for (size_t part = 1; part < n_parts_; ++part) {
      STEEPEST_DISPATCH(linalg::add,
                        MatrixView<T>{&sums_[part * hidden_.size()], probabilities.rows, width_},
                        probabilities);
    }
    STEEPEST_DISPATCH(linalg::activate, Activation{Activation::sigmoid}, probabilities);
  }

  void draw_chains(size_t first, size_t count, uint64_t key) {
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < machine_.n_hidden; ++j) {
        machine_.chains.row(i)[j] =
            draw(hidden_[(first + i) * width_ + j], key, i * machine_.n_hidden + j);
      }
    }
  }

  void update(size_t n_model, size_t n) {
    const T down = -schedule_.rate / n_model, up = schedule_.rate / (n - n_model);
    for (size_t i = 0; i < n; ++i) {
      T* row = &hidden_[i * width_];
      for (size_t j = 0; j < machine_.n_hidden; ++j) {
        row[j] *= i < n_model ? down : up;
        machine_.hidden_bias[j] += row[j];
      }
      std::fill(row + machine_.n_hidden, row + width_, T{0});
    }
    over_parts([&](size_t, Range own) {
      STEEPEST_DISPATCH(linalg::multiply, Product<T>{.a = &visible_[own.begin * stride_],
                                                     .a_rows = {stride_},
                                                     .a_depth = {1},
                                                     .b = {hidden_.data(), n, width_},
                                                     .c = weights(own).data,
                                                     .c_rows = {width_},
                                                     .n_rows = own.end - own.begin,
                                                     .adds = true});
      for (size_t j = own.begin; j < own.end; ++j) {
        T model = 0, data = 0;
        for (size_t i = 0; i < n_model; ++i) model += visible_[j * stride_ + i];
        for (size_t i = n_model; i < n; ++i) data += visible_[j * stride_ + i];
        machine_.visible_bias[j] += up * data + down * model;
      }
    });
  }

  const Machine<T> machine_;
  const Schedule schedule_;
  const size_t n_chains_, width_, stride_, n_parts_;
  Array<T> visible_, hidden_, transposed_, sums_;
};

}  // namespace

template <class T>
void contrastive_steps(const Machine<T>& machine, MatrixView<const T> rows,
                       const Schedule& schedule) {
  Stepper<T> stepper(machine, schedule);
  for (size_t first = 0, t = schedule.n_steps; first < rows.rows; first += machine.chains.rows) {
    stepper.step(rows.row(first), std::min(machine.chains.rows, rows.rows - first),
                 random_bits(schedule.key, t++));
  }
}

template <class T>
void unit_chances(MatrixView<T> fields, const T* bias) {
  const size_t width = linalg::padded(fields.columns);
  Array<T> padded(width, T{0});
  for (size_t i = 0; i < fields.rows; ++i) {
    T* row = fields.row(i);
    for (size_t j = 0; j < fields.columns; ++j) padded[j] = row[j] + bias[j];
    STEEPEST_DISPATCH(linalg::activate, Activation{Activation::sigmoid},
                      MatrixView<T>{padded.data(), 1, width});
    std::copy_n(padded.data(), fields.columns, row);
  }
}

template void unit_chances(MatrixView<float>, const float*);
template void unit_chances(MatrixView<double>, const double*);
template void contrastive_steps(const Machine<float>&, MatrixView<const float>, const Schedule&);
template void contrastive_steps(const Machine<double>&, MatrixView<const double>, const Schedule&);

}  // namespace steepest::boltzmann
