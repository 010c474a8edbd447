#include <numeric>
#include <optional>
#include <variant>

#include "bindings/neural_arguments.hpp"

namespace steepest::bindings::for_neural {
namespace {

using neural::Learning;
using neural::Network;

constexpr const char* kNotFinite =
    "X contains NaN, infinity or a value too large for the network's dtype.";

// Its members are read and changed only with the GIL held.
template <class T>
class TypedEngine {
 public:
  explicit TypedEngine(neural::Model<T> model) : model_(std::move(model)) {}

  py::array predict(const py::handle& X) {
    const auto input = input_of<T>(X, model_.stages.front());
    py::array_t<T> outputs({input.n_rows, model_.stages.back().output.size()});
    if (input.n_rows == 0) return outputs;
    T* to = outputs.mutable_data();
    auto spares = std::exchange(spares_, {});
    const bool finite = without_gil([&] { return neural::predict(model_, spares, input, to); });
    spares_ = std::move(spares);
    require(finite, kNotFinite);
    return outputs;
  }

  py::array forward(const py::object& X, bool training, uint64_t key) {
    const Claim claim(*this);
    load(X);
    py::array_t<T> outputs({rows_.size(), model_.stages.back().output.size()});
    without_gil([&, to = outputs.mutable_data()] {
      network_->forward(training, key);
      network_->read_output(to);
    });
    has_pass_ = true;
    return outputs;
  }

  // Stands in for the forward pass of a network of one stage.
  void recall(const py::object& X, const py::array& outputs) {
    const Claim claim(*this);
    load(X);
    network_->write_output(like_outputs(outputs));
    has_pass_ = true;
  }

  py::object backward(const py::array& gradient, bool accumulate, bool input_wanted) {
    const Claim claim(*this);
    require(has_pass_, "backward needs the batch of a forward pass. Call forward first.");
    require(!input_wanted || has_input_gradient(), "sparse rows and ids have no gradient");
    const T* from = like_outputs(gradient);
    py::array_t<T> result({input_wanted * rows_.size(), model_.stages.front().input.size()});
    without_gil([&, to = result.mutable_data()] {
      require(network_->write_output_gradient(from), "gradient contains NaN or infinity.");
      network_->backward(accumulate ? Learning::accumulate : Learning::none, input_wanted);
      if (input_wanted) network_->read_input_gradient(to);
    });
    return input_wanted ? py::object(result) : py::none();
  }

  void update(const py::tuple& optimizer, double rate, uint64_t t, double unit) {
    const Claim claim(*this);
    const auto training = training_of(optimizer);
    has_pass_ = false;
    without_gil([&] { network_->update(training, rate, t, unit, thread_count()); });
  }

  py::tuple descend(const py::object& aim, double unit, const std::optional<py::tuple>& optimizer,
                    double rate, uint64_t t, bool input_wanted) {
    const Claim claim(*this);
    require(std::exchange(has_pass_, false), "descend needs the batch of a forward pass.");
    require(!input_wanted || has_input_gradient(), "sparse rows and ids have no gradient");
    const bool is_goal = py::isinstance<py::tuple>(aim);
    const auto targets = is_goal ? targets_of<T>(aim, rows_.size(), model_.stages.back().output)
                                 : neural::Targets<T>{};
    const py::array gradient = is_goal ? py::array() : aim.cast<py::array>();
    const T* from = is_goal ? nullptr : like_outputs(gradient);
    const auto training = optimizer ? training_of(*optimizer) : neural::Training{};
    py::array_t<T> result({input_wanted * rows_.size(), model_.stages.front().input.size()});
    const double loss = without_gil([&, to = result.mutable_data()] {
      const double found = is_goal ? network_->find_loss(targets, rows_.data(), unit)
                           : network_->write_output_gradient(from) ? 0
                                                                   : NAN;
      if (optimizer) network_->descend(training, rate, t, unit, input_wanted);
      if (!optimizer) network_->backward(Learning::none, input_wanted);
      if (input_wanted) network_->read_input_gradient(to);
      return found;
    });
    return py::make_tuple(loss, result);
  }

  std::pair<double, double> train(const py::handle& X, const py::tuple& goal,
                                  const py::tuple& optimizer, const py::array& rows,
                                  size_t batch_size, const py::array& step_rates, uint64_t n_steps,
                                  uint64_t key) {
    const Claim claim(*this);
    const auto input = input_of<T>(X, model_.stages.front());
    const auto targets = targets_of<T>(goal, input.n_rows, model_.stages.back().output);
    const auto training = training_of(optimizer);
    const auto order = indices_below(rows, input.n_rows);
    const auto rates = span_of<const double>(step_rates);
    require(0 < batch_size && batch_size <= order.size() &&
                rates.size() == (order.size() - 1) / batch_size + 1,
            "each batch needs its rate");
    has_pass_ = false;
    const auto totals = without_gil([&] {
      return network_->train(input, targets, order, batch_size, training, rates, n_steps, key);
    });
    return {totals.loss, totals.penalty};
  }

  double accumulate(const py::handle& X, const py::tuple& goal, const py::array& rows,
                    size_t batch_size, double unit) {
    const Claim claim(*this);
    const auto input = input_of<T>(X, model_.stages.front());
    const auto targets = targets_of<T>(goal, input.n_rows, model_.stages.back().output);
    const auto chosen = indices_below(rows, input.n_rows);
    require(0 < batch_size && batch_size <= chosen.size(), "a batch must fit the rows");
    has_pass_ = false;
    return without_gil(
        [&] { return network_->accumulate(input, targets, chosen, batch_size, unit); });
  }

 private:
  // The sole use of network_, which holds one batch.
  struct Claim {
    explicit Claim(TypedEngine& engine) : busy(engine.busy_) {
      if (busy) throw std::runtime_error("Another thread is training this network.");
      if (!engine.network_) engine.network_ = std::make_unique<Network<T>>(engine.model_);
      busy = true;
    }
    ~Claim() { busy = false; }
    bool& busy;
  };

  void load(const py::object& X) {
    const auto input = input_of<T>(X, model_.stages.front());
    require(input.n_rows > 0, "X has no rows.");
    has_pass_ = false;
    sparse_batch_ = input.sparse.starts ? X : py::object();
    rows_.resize(input.n_rows);
    std::iota(rows_.begin(), rows_.end(), 0);
    require(without_gil([&] { return network_->load(input, rows_, thread_count()); }), kNotFinite);
  }

  bool has_input_gradient() const {
    return !sparse_batch_ && !model_.stages.front().input.is_ids();
  }

  const T* like_outputs(const py::array& array) const {
    const T* data = rows_of<T>(array, model_.stages.back().output.size());
    require(static_cast<size_t>(array.shape(0)) == rows_.size(),
            "an array has the wrong number of rows");
    return data;
  }

  const neural::Model<T> model_;
  std::unique_ptr<Network<T>> network_;
  std::vector<std::unique_ptr<Network<T>>> spares_;
  std::vector<int64_t> rows_;
  py::object sparse_batch_;
  bool busy_ = false, has_pass_ = false;
};

struct Engine {
  explicit Engine(const py::object& own_model) : model(own_model) {
    with_float_type(model.attr("arrays"), [&]<class T>(T) {
      typed = std::make_unique<TypedEngine<T>>(model_of<T>(model));
    });
  }

  py::object model;  // which owns the arrays
  std::variant<std::unique_ptr<TypedEngine<float>>, std::unique_ptr<TypedEngine<double>>> typed;
};

// Makes a method of Engine from the same method of both typed engines.
template <class Result, class... Arguments, class OfDoubles>
auto either(Result (TypedEngine<float>::*of_singles)(Arguments...), OfDoubles of_doubles) {
  return [=](Engine& engine, Arguments... arguments) {
    if (engine.typed.index() == 0) return (*std::get<0>(engine.typed).*of_singles)(arguments...);
    return (*std::get<1>(engine.typed).*of_doubles)(arguments...);
  };
}

}  // namespace

void bind(py::module_& module) {
  using Singles = TypedEngine<float>;
  using Doubles = TypedEngine<double>;
  py::class_<Engine>(module, "Engine")
      .def(py::init<const py::object&>())
      .def("predict", either(&Singles::predict, &Doubles::predict))
      .def("forward", either(&Singles::forward, &Doubles::forward))
      .def("recall", either(&Singles::recall, &Doubles::recall))
      .def("backward", either(&Singles::backward, &Doubles::backward))
      .def("update", either(&Singles::update, &Doubles::update))
      .def("descend", either(&Singles::descend, &Doubles::descend))
      .def("accumulate", either(&Singles::accumulate, &Doubles::accumulate))
      .def("train", either(&Singles::train, &Doubles::train));
}

}  // namespace steepest::bindings::for_neural
