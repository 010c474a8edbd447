#include "kernels/coordinate/hessian.hpp"

#include <cmath>
#include <numeric>

namespace steepest::coordinate {
namespace {

// If the mean explains more of a column's squares than this, it is subtracted before rounding.
constexpr double kMostlyMean = 0.5;
// If it explains less than this, the column is centred already.
constexpr double kCentred = 1e-20;
// If centring leaves less of them than this, it leaves only rounding.
constexpr double kConstant = 1e-28;
constexpr size_t kLargestGram = 2048;
constexpr size_t kRowGrain = 1 << 12;  // square roots worth a thread

size_t work_of_column(const Column& column) {
  return kColumnOverhead + (column.rows != nullptr ? column.size : column.size / kDenseSpeed);
}

}  // namespace

Hessian::Hessian(const Columns& columns, const double* weights,
                 MatrixView<const double> probabilities, bool fit_intercept)
    : columns_(columns), n_rows_(columns.n_rows()), fit_intercept_(fit_intercept) {
  const size_t n_scores = std::max<size_t>(probabilities.rows, 1);
  diagonal_.resize(n_scores * n_rows_);
  roots_.resize(n_scores * n_rows_);
  shares_.resize(probabilities.rows * n_rows_);
  for (size_t k = 0; k < n_scores; ++k) {
    std::vector<double> sums(count_parts(n_rows_, kRowGrain));
    parallel_for(sums.size(), [&](size_t part) {
      const auto [begin, end] = even_part(n_rows_, part, sums.size());
      double total = 0;
      for (size_t i = begin, at = k * n_rows_ + begin; i < end; ++i, ++at) {
        diagonal_[at] = weights[i];
        roots_[at] = std::sqrt(weights[i]);
        if (!shares_.empty()) {
          const double p = probabilities.row(k)[i];
          shares_[at] = std::sqrt(p);
          diagonal_[at] *= p * (1 - p);
          roots_[at] *= shares_[at];
        }
        total += diagonal_[at];
      }
      sums[part] = total;
    });
    totals_.push_back(std::accumulate(sums.begin(), sums.end(), 0.0));
  }
}

bool Hessian::is_stored_whole(size_t j) const {
  return j == columns_.n_columns() || columns_.size_of(j) * kDenseSpeed >= n_rows_;
}

void Hessian::admit(span<const Place> places) {
  const size_t first = size();
  std::vector<size_t> starts{0};
  members_.resize(first + places.size());
  works_.resize(size());
  for (const Place& place : places) {
    const size_t j = place.column;
    starts.push_back(starts.back() + (is_stored_whole(j) ? n_rows_ : columns_.size_of(j)));
  }
  float* space = storage_.emplace_back(starts.back()).data();
  std::vector<Array<float>> spares(places.size());
  for_each_item(
      places.size(), [&](size_t k) { return starts[k + 1] - starts[k]; },
      [&](size_t k) {
        Member& member = members_[first + k];
        member.place = places[k];
        copy_column(member, space + starts[k], spares[k]);
        works_[first + k] = work_of_column(member.copy);
      });
  for (Array<float>& spare : spares) {
    if (!spare.empty()) storage_.push_back(std::move(spare));
  }
  formed_ = false;
}

// Writes the copy into `space`, or into `spare` if a short column must be centred in every row.
void Hessian::copy_column(Member& member, float* space, Array<float>& spare) const {
  const auto [score, j] = member.place;
  const double* diagonal = diagonal_.data() + score * n_rows_;
  const double total = totals_[score];
  const bool is_intercept = j == columns_.n_columns();
  Array<double> whole(is_intercept ? n_rows_ : 0, 1.0);
  Column column = is_intercept ? as_column(whole.data(), n_rows_) : columns_[j];

  const Moments raw = STEEPEST_DISPATCH(moments, column, diagonal);
  const double mean = fit_intercept_ && !is_intercept && total > 0 ? raw.sum / total : 0;
  if (column.rows != nullptr &&
      (is_stored_whole(j) || mean * raw.sum > kMostlyMean * raw.squares)) {
    whole.assign(n_rows_, 0.0);
    STEEPEST_DISPATCH(add, column, 1.0, whole.data());
    column = as_column(whole.data(), n_rows_);
    if (!is_stored_whole(j)) {
      spare.resize(n_rows_);
      space = spare.data();
    }
  }

  Moments left = raw;
  if (column.rows == nullptr && mean * raw.sum > kCentred * raw.squares) {
    const double origin = std::exchange(column.origin, column.origin + mean);
    member.mean = column.origin - origin;
    left = STEEPEST_DISPATCH(moments, column, diagonal);
  }
  member.curvature = left.squares;
  if (eliminates_intercept() && total > 0) {
    member.mean = mean;
    member.curvature -= left.sum / total * left.sum;
  }
  member.copy = {column.rows, space, true, column.size};
  if (!(member.curvature > kConstant * raw.squares)) {
    member.curvature = 0;
    member.copy.size = 0;
    return;
  }
  member.scale = std::sqrt(member.curvature);
  const double* roots = roots_.data() + score * n_rows_;
  const double sum = STEEPEST_DISPATCH(copy_scaled, column, 1 / member.scale, roots, space);
  if (eliminates_intercept()) member.along = sum / std::sqrt(total);
}

Coupling Hessian::coupling(size_t score, span<double> image) const {
  return {image.data() + score * n_rows_, shares_.data() + score * n_rows_,
          image.data() + roots_.size()};
}

void Hessian::add_member(size_t m, double amount, span<double> image) const {
  if (formed_) return add_scaled(gram_[m], amount, image.data());
  const Member& member = members_[m];
  amount *= member.scale;
  if (shares_.empty()) {
    STEEPEST_DISPATCH(add, member.copy, amount, image.data());
    image.back() += amount * member.along;
  } else {
    STEEPEST_DISPATCH(coupled_add, member.copy, amount, coupling(member.place.score, image));
  }
}

template <class TermOf>
Image Hessian::sum_terms(size_t n_terms, const TermOf& term_of) const {
  Image image(image_size());
  if (!formed_ && has_one_score() && columns_.is_dense() && is_tall(n_rows_)) {
    const auto member = [&](size_t k) -> const Member& { return members_[term_of(k).member]; };
    const auto amount = [&](size_t k) { return term_of(k).amount * member(k).scale; };
    sum_by_rows(
        n_terms, [&](size_t k) { return member(k).copy; }, amount, span(image).first(n_rows_));
    image.back() = 0;
    for (size_t k = 0; k < n_terms; ++k) image.back() += amount(k) * member(k).along;
    return image;
  }
  const auto work = [&](size_t k) { return work_of(term_of(k).member) * (term_of(k).amount != 0); };
  const auto add_term = [&](size_t k, span<double> table) {
    const auto [m, amount] = term_of(k);
    if (amount != 0) add_member(m, amount, table);
  };
  sum_items(n_terms, work, add_term, image);
  return image;
}

Image Hessian::image_of(span<const double> vector) const {
  return sum_terms(size(), [&](size_t m) { return Term{m, vector[m]}; });
}

Image Hessian::image_of(span<const Term> terms) const {
  return sum_terms(terms.size(), [&](size_t k) { return terms[k]; });
}

double Hessian::product_at(size_t m, Image& image) const {
  if (formed_) return image[m];
  const Member& member = members_[m];
  if (shares_.empty()) {
    const double uncentred = STEEPEST_DISPATCH(dot, member.copy, image.data());
    return member.scale * (uncentred - member.along * image.back());
  }
  const Coupling own = coupling(member.place.score, image);
  return member.scale * STEEPEST_DISPATCH(coupled_dot, member.copy, own);
}

double Hessian::quadratic_form(span<const double> vector, const Image& image) const {
  return formed_ ? inner(vector, image.data()) : factored_product(image, image);
}

double Hessian::factored_product(const Image& a, const Image& b) const {
  const auto own = span(a).first(roots_.size()), common = span(a).subspan(roots_.size());
  return inner(own, b.data()) - inner(common, b.data() + own.size());
}

size_t Hessian::work_to_form() const {
  if (size() > kLargestGram) return SIZE_MAX;
  size_t work = 0, row_work = 0;
  for (size_t m = 0; m < size(); ++m) {
    row_work += works_[m];
    if (m >= gram_.size()) work += row_work + factored_size() / kDenseSpeed;
  }
  return work;
}

void Hessian::form() {
  const size_t known = gram_.size();
  gram_.resize(size());
  std::vector<size_t> row_work(size());
  for (size_t m = 0; m < size(); ++m) {
    gram_[m].resize(size());
    row_work[m] = work_of(m);
  }
  std::partial_sum(row_work.begin(), row_work.end(), row_work.begin());
  for_each_item(
      size() - known, [&](size_t k) { return row_work[known + k]; },
      [&](size_t k) {
        const size_t a = known + k;
        Image image = zero_image();
        add_member(a, 1, image);
        for (size_t b = 0; b <= a; ++b) gram_[a][b] = gram_[b][a] = product_at(b, image);
      });
  formed_ = true;
}

}  // namespace steepest::coordinate
