#include <map>
#include <numeric>

#include "core/draws.hpp"
#include "core/random.hpp"
#include "kernels/topics/corpus.hpp"

namespace steepest::topics {
namespace {

constexpr double kNearUnderflow = 1e-200;  // a smaller product goes into its logarithm
constexpr size_t kFirstMovableLevel = 2;   // a node at level 1 has only the root for a parent

// The logarithm of a product of many factors, at the cost of few logarithms.
class LogProduct {
 public:
  void multiply(double factor) {
    product_ *= factor;
    if (product_ < kNearUnderflow || product_ > 1 / kNearUnderflow)
      log_ += std::log(std::exchange(product_, 1));
  }
  double log() const { return log_ + std::log(product_); }

 private:
  double log_ = 0, product_ = 1;
};

struct Node {
  int64_t number = 0;
  Node* parent = nullptr;
  size_t level = 0;
  int64_t n_documents = 0, n_tokens = 0;
  Array<int32_t> counts;
  double log =
      0;  // of the probability of the path to here, with the present document's words on it
};

class Tree {
 public:
  Tree(const TreePrior& prior, const Tokens& tokens, int64_t* paths)
      : prior_(prior),
        tokens_(tokens),
        paths_(paths),
        depth_(prior.etas.size()),
        path_(depth_),
        in_level_(depth_),
        weights_(depth_),
        groups_(depth_) {
    for (size_t d = 0; d + 1 < tokens.starts.size(); ++d) place(d, 1);
    next_number_ = nodes_.rbegin()->first + 1;
  }

  void resample(size_t d, uint64_t key, uint64_t position) {
    place(d, -1);
    choose_path(d, random_uniform(key, position));
    place(d, 1);
    for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
      count(i, -1);
      weigh_levels(i);
      tokens_.topics[i] = draw_weighted(weights_, random_uniform(key, ++position));
      count(i, 1);
    }
  }

  // Offers a new place to each subtree that begins at one level. Such a move changes neither the
  // subtrees' documents nor their order, so the choice of moves does not depend on their outcomes.
  void regraft_subtrees(uint64_t key, uint64_t position) {
    if (depth_ <= kFirstMovableLevel) return;
    const size_t n_documents = tokens_.starts.size() - 1;
    const auto level = kFirstMovableLevel + static_cast<size_t>(random_uniform(key, position++) *
                                                                (depth_ - kFirstMovableLevel));
    std::map<int64_t, size_t> places;
    std::vector<std::vector<size_t>> subtrees;
    for (size_t d = 0; d < n_documents; ++d) {
      const auto [entry, is_new] = places.try_emplace(paths_[d * depth_ + level], subtrees.size());
      if (is_new) subtrees.emplace_back();
      subtrees[entry->second].push_back(d);
    }
    for (const auto& documents : subtrees)
      regraft(documents, level, key, position + 2 * documents[0], position + 2 * n_documents);
  }

 private:
  // A Metropolis-Hastings move. The tokens' levels suit the old ancestors, so the proposal draws
  // them again. Either state is weighed by its joint chance over the chance of drawing its levels.
  void regraft(span<const size_t> documents, size_t level, uint64_t key, uint64_t position,
               uint64_t token_position) {
    std::vector<int64_t> old_paths;
    std::vector<int32_t> old_levels;
    for (size_t d : documents) {
      for (size_t l = 0; l < depth_; ++l) old_paths.push_back(paths_[d * depth_ + l]);
      for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
        old_levels.push_back(tokens_.topics[i]);
      }
    }
    double log_ratio = 0;
    for (size_t k = documents.size(); k-- > 0;) log_ratio -= unseat(documents[k]);
    propose_paths(documents, level, random_uniform(key, position));
    for (size_t d : documents) log_ratio += seat(d, key, token_position);
    if (random_uniform(key, position + 1) < std::exp(log_ratio)) return;

    for (size_t d : documents) place(d, -1);
    auto old_node = old_paths.begin();
    auto old_level = old_levels.begin();
    for (size_t d : documents) {
      for (size_t l = 0; l < depth_; ++l) paths_[d * depth_ + l] = *old_node++;
      for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
        tokens_.topics[i] = *old_level++;
      }
      place(d, 1);
    }
  }

  // Hangs a subtree that is out of the tree below any higher node, each as likely as the next.
  // New nodes fill the levels between, and new numbers keep each child's above its parent's.
  void propose_paths(span<const size_t> documents, size_t level, double uniform) {
    std::vector<const Node*> choices;
    for (const auto& [number, node] : nodes_) {
      if (node.level < level) choices.push_back(&node);
    }
    const Node* stem = choices[static_cast<size_t>(uniform * choices.size())];
    std::map<int64_t, int64_t> numbers;
    for (size_t d : documents) {
      int64_t* path = paths_ + d * depth_;
      for (const Node* node = stem; node; node = node->parent) path[node->level] = node->number;
      for (size_t l = stem->level + 1; l < depth_; ++l) {
        const auto [entry, is_new] = numbers.try_emplace(path[l], next_number_);
        next_number_ += is_new;
        path[l] = entry->second;
      }
    }
  }

  // Adds the document, and draws each token's level given those before. Returns the log weight.
  double seat(size_t d, uint64_t key, uint64_t position) {
    enter(d, 1);
    LogProduct weight = path_prior();
    for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
      weight.multiply(weigh_levels(i));
      tokens_.topics[i] = draw_weighted(weights_, random_uniform(key, position + i));
      count(i, 1);
    }
    return weight.log();
  }

  // Takes the document away. Returns the log weight that `seat` would have given its levels.
  double unseat(size_t d) {
    enter(d, 0);
    for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
      ++in_level_[tokens_.topics[i]];
    }
    LogProduct weight = path_prior();
    for (int64_t i = tokens_.starts[d + 1]; i-- > tokens_.starts[d];) {
      count(i, -1);
      weight.multiply(weigh_levels(i));
    }
    enter(d, -1);
    prune();
    return weight.log();
  }

  // The chance of the present document's path, given the other documents in the tree.
  LogProduct path_prior() const {
    LogProduct chance;
    for (size_t l = 1; l < depth_; ++l) {
      const int64_t others = path_[l]->n_documents - 1;
      chance.multiply((others ? others : prior_.gamma) /
                      (path_[l - 1]->n_documents - 1 + prior_.gamma));
    }
    return chance;
  }

  // Sets the weights of the levels for a token that is not counted, and returns their sum.
  double weigh_levels(size_t token) {
    for (size_t l = 0; l < depth_; ++l) {
      weights_[l] = (in_level_[l] + prior_.alpha) *
                    (path_[l]->counts[tokens_.words[token]] + prior_.etas[l]) /
                    (path_[l]->n_tokens + prior_.n_words * prior_.etas[l]);
    }
    return std::accumulate(weights_.begin(), weights_.end(), 0.0);
  }

  void count(size_t token, int by) {
    Node& node = *path_[tokens_.topics[token]];
    node.counts[tokens_.words[token]] += by;
    node.n_tokens += by;
    in_level_[tokens_.topics[token]] += by;
  }

  // Adds the document and its tokens to its path, or takes them away.
  void place(size_t d, int by) {
    enter(d, by);
    for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) count(i, by);
    prune();
  }

  // Makes the document the present one, and adds `by` to the size of each node on its path, making
  // what nodes are missing.
  void enter(size_t d, int by) {
    checkpoint();
    std::ranges::fill(in_level_, 0);
    for (size_t l = 0; l < depth_; ++l) {
      const int64_t number = paths_[d * depth_ + l];
      Node* node = &nodes_[number];
      path_[l] = node;
      Node* parent = l == 0 ? nullptr : path_[l - 1];
      if (node->counts.empty())
        *node = {number, parent, l, 0, 0, Array<int32_t>(prior_.n_words, 0)};
      if (node->parent != parent || node->level != l)
        throw std::invalid_argument("the paths form no tree");
      node->n_documents += by;
    }
  }

  void prune() {
    for (size_t l = 1; l < depth_; ++l) {
      if (const int64_t number = path_[l]->number; path_[l]->n_documents == 0) nodes_.erase(number);
    }
  }

  // The log probability of the words at a level, under a node's counts or under none.
  double log_likelihood(size_t level, const Node* node) const {
    const double eta = prior_.etas[level];
    double total = prior_.n_words * eta + (node ? node->n_tokens : 0);
    LogProduct chance;
    for (const auto& [word, n_earlier] : groups_[level])
      chance.multiply((eta + n_earlier + (node ? node->counts[word] : 0)) / total++);
    return chance.log();
  }

  // A node that is no leaf stands for a new branch below it.
  void choose_path(size_t d, double uniform) {
    for (auto& group : groups_) group.clear();
    for (int64_t i = tokens_.starts[d]; i < tokens_.starts[d + 1]; ++i) {
      auto& group = groups_[tokens_.topics[i]];
      const bool repeats = !group.empty() && group.back().first == tokens_.words[i];
      group.emplace_back(tokens_.words[i], repeats ? group.back().second + 1 : 0);
    }
    std::vector<double> fresh_below(depth_, 0.0), logs;
    for (size_t l = depth_ - 1; l > 0; --l)
      fresh_below[l - 1] = fresh_below[l] + log_likelihood(l, nullptr);
    std::vector<const Node*> choices;
    for (auto& [number, node] : nodes_) {
      if (const Node* parent = node.parent) {
        node.log = parent->log + std::log(node.n_documents / (parent->n_documents + prior_.gamma)) +
                   log_likelihood(node.level, &node);
      }
      const double branching = std::log(prior_.gamma / (node.n_documents + prior_.gamma));
      logs.push_back(node.log +
                     (node.level + 1 < depth_ ? branching + fresh_below[node.level] : 0));
      choices.push_back(&node);
    }
    const Node* node = choices[draw_from_logs(logs, uniform)];
    for (size_t l = node->level + 1; l < depth_; ++l) paths_[d * depth_ + l] = next_number_++;
    for (; node; node = node->parent) paths_[d * depth_ + node->level] = node->number;
  }

  const TreePrior prior_;
  const Tokens tokens_;
  int64_t* const paths_;
  const size_t depth_;
  std::map<int64_t, Node> nodes_;
  int64_t next_number_ = 0;
  // Of the present document: its nodes, its tokens at each, and the levels' weights for one token.
  std::vector<Node*> path_;
  std::vector<int64_t> in_level_;
  std::vector<double> weights_;
  // At each level: each token's word, and how often that came before.
  std::vector<std::vector<std::pair<int32_t, int32_t>>> groups_;
};

}  // namespace

void tree_sweep(const TreePrior& prior, const Tokens& tokens, int64_t* paths, uint64_t key,
                uint64_t position) {
  Tree tree(prior, tokens, paths);
  const size_t n_documents = tokens.starts.size() - 1;
  for (size_t d = 0; d < n_documents; ++d) tree.resample(d, key, position + d + tokens.starts[d]);
  tree.regraft_subtrees(key, position + n_documents + tokens.starts.back());
}

}  // namespace steepest::topics
