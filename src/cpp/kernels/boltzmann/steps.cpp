#include "kernels/boltzmann/steps.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"
#include "core/subnormals.hpp"
#include "kernels/neural/pointwise.hpp"
#include "kernels/neural/product.hpp"

namespace steepest::boltzmann {
namespace {

using neural::Activation;
using neural::Patch;
using neural::Product;

// As in a dense layer, a thread owns some rows of the weights, which stay in its cache. Visible
// states lie transposed, a row for each unit, so that no product needs the weights transposed.
template <class T>
class Stepper {
 public:
  Stepper(const Machine<T>& machine, const Schedule& schedule)
      : m_(machine),
        schedule_(schedule),
        n_chains_(m_.chains.rows),
        width_(m_.weights.columns),
        stride_(neural::padded(2 * n_chains_)),
        n_parts_(std::min(count_parts(m_.weights.rows * width_ * (n_chains_ + 4), 1 << 17),
                          m_.weights.rows)),
        visible_(m_.weights.rows * stride_, T{0}),
        hidden_(2 * n_chains_ * width_),
        transposed_(width_ * stride_, T{0}),
        sums_(n_parts_ * hidden_.size()) {}

  // Columns of visible_ and rows of hidden_ are the chains' first, and then the data's.
  void step(const T* rows, size_t count, uint64_t key) {
    const size_t n_model = schedule_.persistent ? n_chains_ : count, n = n_model + count;
    const auto load = [&](Range own) {
      for (size_t j = own.begin; j < own.end; ++j) {
        for (size_t i = 0; i < count; ++i)
          visible_[j * stride_ + n_model + i] = rows[i * m_.weights.rows + j];
      }
    };
    if (!schedule_.persistent) {
      find_hidden({n_model, n}, load);
      draw_chains(n_model, n_model, random_bits(key, 0));
    }
    for (size_t k = 1; k <= schedule_.n_gibbs_steps; ++k, checkpoint()) {
      const bool last = k == schedule_.n_gibbs_steps;
      const Patch<T> states{transposed_.data(), m_.n_hidden, neural::padded(n_model), stride_};
      STEEPEST_DISPATCH(neural::transpose, Patch<T>{m_.chains.data, n_model, width_, width_},
                        states);
      find_hidden({0, last && schedule_.persistent ? n : n_model}, [&](Range own) {
        draw_visible(own, states, n_model, random_bits(key, 2 * k - 1));
        if (last) load(own);
      });
      draw_chains(0, n_model, random_bits(key, 2 * k));
    }
    update(n_model, n);
  }

 private:
  static T draw(T chance, uint64_t key, uint64_t position) {
    return static_cast<int32_t>(random_bits(key, position) >> 40) * T(0x1p-24) < chance;
  }

  template <class Task>
  void over_parts(const Task& task) {
    parallel_for(n_parts_, [&](size_t part) {
      const FlushSubnormals flush;
      task(part, even_part(m_.weights.rows, part, n_parts_));
    });
  }

  Patch<T> weights(Range own) const {
    return {m_.weights.data + own.begin * width_, own.end - own.begin, width_, width_};
  }

  void draw_visible(Range own, const Patch<T>& states, size_t count, uint64_t key) {
    const Patch<T> chances{&visible_[own.begin * stride_], own.end - own.begin, states.width,
                           stride_};
    for (size_t j = 0; j < chances.rows; ++j)
      std::fill_n(chances.row(j), chances.width, m_.visible_bias[own.begin + j]);
    STEEPEST_DISPATCH(neural::multiply, Product<T>{weights(own).data,
                                                   {width_},
                                                   {1},
                                                   states,
                                                   chances.data,
                                                   {stride_},
                                                   chances.rows,
                                                   nullptr,
                                                   true});
    STEEPEST_DISPATCH(neural::activate, Activation{Activation::sigmoid}, chances);
    for (size_t j = 0; j < chances.rows; ++j) {
      for (size_t i = 0; i < count; ++i)
        chances.row(j)[i] = draw(chances.row(j)[i], key, (own.begin + j) * count + i);
    }
  }

  // Each thread first prepares its own visible units.
  template <class Prepare>
  void find_hidden(Range samples, const Prepare& prepare) {
    const Patch<T> chances{&hidden_[samples.begin * width_], samples.end - samples.begin, width_,
                           width_};
    over_parts([&](size_t part, Range own) {
      prepare(own);
      STEEPEST_DISPATCH(neural::multiply,
                        Product<T>{&visible_[own.begin * stride_ + samples.begin],
                                   {1},
                                   {stride_},
                                   weights(own),
                                   part == 0 ? chances.data : &sums_[part * hidden_.size()],
                                   {width_},
                                   chances.rows,
                                   part == 0 ? m_.hidden_bias : nullptr});
    });
    for (size_t part = 1; part < n_parts_; ++part) {
      STEEPEST_DISPATCH(neural::add,
                        Patch<T>{&sums_[part * hidden_.size()], chances.rows, width_, width_},
                        chances);
    }
    STEEPEST_DISPATCH(neural::activate, Activation{Activation::sigmoid}, chances);
  }

  void draw_chains(size_t first, size_t count, uint64_t key) {
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < m_.n_hidden; ++j) {
        m_.chains.data[i * width_ + j] =
            draw(hidden_[(first + i) * width_ + j], key, i * m_.n_hidden + j);
      }
    }
  }

  void update(size_t n_model, size_t n) {
    const T down = -schedule_.rate / n_model, up = schedule_.rate / (n - n_model);
    for (size_t i = 0; i < n; ++i) {
      T* row = &hidden_[i * width_];
      for (size_t j = 0; j < m_.n_hidden; ++j)
        m_.hidden_bias[j] += row[j] *= i < n_model ? down : up;
      std::fill(row + m_.n_hidden, row + width_, T{0});
    }
    over_parts([&](size_t, Range own) {
      STEEPEST_DISPATCH(neural::multiply, Product<T>{&visible_[own.begin * stride_],
                                                     {stride_},
                                                     {1},
                                                     {hidden_.data(), n, width_, width_},
                                                     weights(own).data,
                                                     {width_},
                                                     own.end - own.begin,
                                                     nullptr,
                                                     true});
      for (size_t j = own.begin; j < own.end; ++j) {
        T model = 0, data = 0;
        for (size_t i = 0; i < n_model; ++i) model += visible_[j * stride_ + i];
        for (size_t i = n_model; i < n; ++i) data += visible_[j * stride_ + i];
        m_.visible_bias[j] += up * data + down * model;
      }
    });
  }

  const Machine<T> m_;
  const Schedule schedule_;
  const size_t n_chains_, width_, stride_, n_parts_;
  Array<T> visible_, hidden_, transposed_, sums_;
};

}  // namespace

template <class T>
void contrastive_steps(const Machine<T>& machine, Block<const T> rows, const Schedule& schedule) {
  Stepper<T> stepper(machine, schedule);
  for (size_t first = 0, t = schedule.n_steps; first < rows.rows; first += machine.chains.rows) {
    stepper.step(rows.data + first * rows.columns, std::min(machine.chains.rows, rows.rows - first),
                 random_bits(schedule.key, t++));
  }
}

template void contrastive_steps(const Machine<float>&, Block<const float>, const Schedule&);
template void contrastive_steps(const Machine<double>&, Block<const double>, const Schedule&);

}  // namespace steepest::boltzmann
