#include "kernels/neural/layers/gelu.hpp"

#include "core/exponential.hpp"
#include "linalg/vectors.hpp"

namespace steepest::neural {

using namespace STEEPEST_ISA;

namespace {

// For a from 0 to kReach, the normal tail above a is exp(-a^2 / 2) p(u) / (a + kCentre), where
// u = (a - kCentre) / (a + kCentre). p interpolates at Chebyshev's nodes, to about one rounding,
// and its highest power is first. Past kReach the tail is near the least normal number.
template <class T>
struct Tail;

template <>
struct Tail<float> {
  static constexpr float kCentre = 4, kReach = 13;
  static constexpr float kTerms[] = {0.000465740007f, 0.00167278627f, -0.00365068115f,
                                     -0.00760618428f, 0.0604236917f,  -0.186509551f,
                                     0.387135969f,    -0.607897163f,  0.755285145f};
};

template <>
struct Tail<double> {
  static constexpr double kCentre = 5, kReach = 37;
  static constexpr double kTerms[] = {
      2.1123875970883206e-09,  -8.046161248544998e-09, -5.115989736268712e-08,
      4.691996623711735e-08,   4.159584259080339e-07,  -3.4553662213705283e-07,
      -2.7581634800749592e-06, 3.9879139411833225e-06, 1.6676872419162856e-05,
      -4.976585098011143e-05,  -5.937467351322555e-05, 0.0005448998369255106,
      -0.0007978695561489715,  -0.0029933768843682478, 0.020795066813765327,
      -0.06911863869727283,    0.16502036616973564,    -0.3135331566716293,
      0.495305615969989,       -0.6653825028900533,    0.7691930497500629};
};

// The standard normal distribution at x. The tail is found directly, so it keeps its digits.
template <class T>
struct Normal {
  Vector<T> below, density;

  STEEPEST_INLINE explicit Normal(Vector<T> x) {
    constexpr T kReach = Tail<T>::kReach, kCentre = Tail<T>::kCentre;
    constexpr T kPeakDensity = T(0.3989422804014327);
    const Vector<T> a = smaller(larger(x, -x), Vector<T>{} + kReach);
    const Vector<T> bell = a < kReach ? Exponential<T>(a * a * T(-0.5)).value() : 0;
    const Vector<T> inverse = 1 / (a + kCentre), u = (a - kCentre) * inverse;
    Vector<T> polynomial = {};
#pragma GCC unroll 32
    for (const T term : Tail<T>::kTerms) polynomial = polynomial * u + term;
    const Vector<T> tail = bell * (polynomial * inverse);
    below = x < 0 ? tail : 1 - tail;
    density = bell * kPeakDensity;
  }
};

}  // namespace

template <class, class T>
void apply_gelu(const MatrixView<T>& given, const MatrixView<T>& to) {
  fill(to, [x = given](size_t i, size_t j) { return at(x, i, j) * Normal<T>(at(x, i, j)).below; });
}

template <class, class T>
void differentiate_gelu(const MatrixView<T>& given, const MatrixView<T>& gradient,
                        const MatrixView<T>& to) {
  fill(to, [x = given, slopes = gradient](size_t i, size_t j) {
    const Normal<T> normal(at(x, i, j));
    return at(slopes, i, j) * (normal.below + at(x, i, j) * normal.density);
  });
}

#define STEEPEST_INSTANTIATE(T)                                                        \
  template void apply_gelu<Target>(const MatrixView<T>&, const MatrixView<T>&);        \
  template void differentiate_gelu<Target>(const MatrixView<T>&, const MatrixView<T>&, \
                                           const MatrixView<T>&);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::neural
