#include "kernels/neural/layer.hpp"

#include <map>
#include <stdexcept>
#include <tuple>

#include "core/random.hpp"

namespace steepest::neural {
namespace {

// It is made on first use, since the kernels' files are initialised in no set order.
auto& registry() {
  static std::map<std::string, std::tuple<MakeLayer<float>, MakeLayer<double>>> makers;
  return makers;
}

template <class T>
MakeLayer<T> maker_of(const std::string& kind) {
  const auto found = registry().find(kind);
  if (found == registry().end()) throw std::invalid_argument("no kernel has the name " + kind);
  return std::get<MakeLayer<T>>(found->second);
}

const std::vector<double>& numbers_of(const Settings& settings, const char* name, size_t size) {
  for (const Settings::Entry& entry : settings.entries) {
    if (entry.name == name && entry.numbers.size() == size) return entry.numbers;
  }
  throw std::invalid_argument(std::string("a stage lacks the setting ") + name);
}

size_t as_count(double number) {
  require_fit(0 <= number && number < 0x1p31);
  return static_cast<size_t>(number);
}

template <class T>
bool has_parameters(const Stage<T>& stage) {
  bool found = false;
  each_stage<T>({&stage, 1}, [&](const Stage<T>& own) { found |= !own.parameters.empty(); });
  return found;
}

}  // namespace

double Settings::real(const char* name) const { return numbers_of(*this, name, 1)[0]; }

size_t Settings::count(const char* name) const { return as_count(real(name)); }

Pair Settings::pair(const char* name) const {
  const std::vector<double>& numbers = numbers_of(*this, name, 2);
  return {as_count(numbers[0]), as_count(numbers[1])};
}

void require_fit(bool fits) {
  if (!fits) throw std::invalid_argument("a stage does not fit");
}

void register_layer(const char* kind, MakeLayer<float> of_singles, MakeLayer<double> of_doubles) {
  registry()[kind] = {of_singles, of_doubles};
}

template <class T>
Chain<T>::Chain(const std::vector<Stage<T>>& stages, Tensor<T>& input, Tensor<T>* output)
    : stages_(stages), tensors_{&input} {
  require_fit(!stages.empty());
  for (const Stage<T>& stage : stages) {
    Tensor<T>& from = *tensors_.back();
    Tensor<T>* to = &stage == &stages.back() ? output : nullptr;
    if (!to) {
      own_tensors_.push_back(std::make_unique<Tensor<T>>(stage.output, stage.activation));
      to = own_tensors_.back().get();
    }
    require_fit(from.shape == stage.input && to->shape == stage.output);
    tensors_.push_back(to);
    layers_.push_back(maker_of<T>(stage.kind)(stage, from, *to));
  }
  first_learner_ = std::ranges::find_if(stages, has_parameters<T>) - stages.begin();
}

template <class T>
void Chain<T>::forward(Pass<T>& pass) {
  for (size_t s = 0; s < layers_.size(); ++s) {
    pass.key = random_bits(pass.batch_key, stages_[s].number);
    if (stages_[s].output.is_packed()) layers_[s]->arrange(pass);
    tensors_[s + 1]->make_room_for_values(pass.n_samples);
    if (!layers_[s]->follows_queue()) pass.run_queue();
    layers_[s]->forward(pass);
  }
}

template <class T>
void Chain<T>::backward(Pass<T>& pass, bool input_wanted) {
  const size_t lowest = input_wanted ? 0 : first_learner_;
  for (size_t s = layers_.size(); s-- > lowest;) {
    const bool wanted = input_wanted || s > lowest;
    if (wanted) tensors_[s]->make_room_for_gradient(pass.n_samples);
    if (!layers_[s]->follows_queue()) pass.run_queue();
    layers_[s]->backward(pass, wanted);
  }
}

template class Chain<float>;
template class Chain<double>;

}  // namespace steepest::neural
