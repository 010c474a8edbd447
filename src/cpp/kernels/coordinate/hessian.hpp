// The Hessian of a weighted sum of losses, for the coefficients in a working set.
//
// It is B'B, where B is a float32 copy of the working columns, each row times the root of its
// curvature. The rounding only slows a solver a little, as each of its steps starts from exact
// slopes. A free intercept is eliminated by centring B, which leaves a sparse column sparse.
#pragma once

#include "kernels/coordinate/columns.hpp"

namespace steepest::coordinate {

// A coefficient of one score. The column after the last stands for the intercept.
struct Place {
  size_t score, column;
};

// A product with the Hessian is kept as an "image", which is linear in the vector multiplied.
// It is B times that vector, or, once the Hessian is formed, the product itself.
using Image = Array<double>;

// An amount of one member.
struct Term {
  size_t member;
  double amount;
};

class Hessian {
 public:
  struct Member {
    Place place;
    Column copy;           // the column of B, divided by `scale`
    double scale = 0;      // zero for a constant column
    double mean = 0;       // what centring takes from the column
    double along = 0;      // the part of `copy` that lies along the intercept's column
    double curvature = 0;  // the Hessian's diagonal
  };

  // For one score, the weights are the rows' curvatures. For softmax, a row's Hessian is its
  // weight times diag(p) - p p', and the intercepts must be members.
  Hessian(const Columns& columns, const double* weights, MatrixView<const double> probabilities,
          bool fit_intercept);

  void admit(span<const Place> places);

  size_t size() const { return members_.size(); }
  const Member& operator[](size_t m) const { return members_[m]; }
  size_t n_rows() const { return n_rows_; }
  bool has_one_score() const { return shares_.empty(); }
  bool eliminates_intercept() const { return fit_intercept_ && has_one_score(); }
  double total_curvature() const { return totals_[0]; }

  Image zero_image() const { return Image(image_size(), 0.0); }
  void add_member(size_t m, double amount, span<double> image) const;
  // These two use threads.
  Image image_of(span<const double> vector) const;
  Image image_of(span<const Term> terms) const;
  double product_at(size_t m, Image& image) const;
  double quadratic_form(span<const double> vector, const Image& image) const;
  // a' H b, from the images of a and b. The Hessian is not formed.
  double factored_product(const Image& a, const Image& b) const;

  // Work is counted in sparse entries read.
  size_t work_of(size_t m) const {
    return formed_ ? kColumnOverhead + size() / kDenseSpeed : works_[m];
  }
  size_t work_to_form() const;  // SIZE_MAX if the matrix would be too large

  // Each of these two makes earlier images invalid. Entries that were formed before are kept.
  void form();
  void use_factors() { formed_ = false; }
  bool is_formed() const { return formed_; }
  double entry(size_t a, size_t b) const { return gram_[a][b]; }

 private:
  template <class TermOf>
  Image sum_terms(size_t n_terms, const TermOf& term_of) const;
  bool is_stored_whole(size_t j) const;
  void copy_column(Member& member, float* space, Array<float>& spare) const;
  size_t factored_size() const { return roots_.size() + (shares_.empty() ? 1 : n_rows_); }
  size_t image_size() const { return formed_ ? size() : factored_size(); }
  Coupling coupling(size_t score, span<double> image) const;

  const Columns& columns_;
  size_t n_rows_;
  bool fit_intercept_, formed_ = false;
  Array<double> diagonal_, roots_, shares_;  // for each score and row
  std::vector<double> totals_;               // of each score's diagonal
  std::vector<Member> members_;
  std::vector<size_t> works_;  // of each member's copy
  std::vector<Array<float>> storage_;
  std::vector<std::vector<double>> gram_;
};

}  // namespace steepest::coordinate
