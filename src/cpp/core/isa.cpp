#include "core/isa.hpp"

#include <atomic>
#include <stdexcept>

#ifdef STEEPEST_HAS_AVX2
#include <cpuid.h>
#endif

namespace steepest {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512", "neon"};

#ifdef STEEPEST_HAS_AVX2
// The registers that the operating system saves when it switches threads, as bits of XCR0.
constexpr unsigned kAvxState = 0x06;     // XMM and YMM
constexpr unsigned kAvx512State = 0xE6;  // those, the masks and ZMM

// The CPU is asked directly, since clang-cl does not link what __builtin_cpu_supports needs.
struct Features {
  unsigned basic = 0;     // ECX of CPUID's leaf 1
  unsigned extended = 0;  // EBX of its leaf 7
  unsigned saved_state = 0;
};

Features read_features() {
  Features cpu;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx)) cpu.basic = ecx;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) cpu.extended = ebx;
  // XGETBV is an illegal instruction unless the operating system has turned it on.
  if (cpu.basic & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(cpu.saved_state), "=d"(edx) : "c"(0));
  return cpu;
}

bool has_all(unsigned bits, unsigned needed) { return (bits & needed) == needed; }

bool runs_avx2(const Features& cpu) {
  return has_all(cpu.saved_state, kAvxState) && has_all(cpu.basic, bit_AVX | bit_FMA) &&
         has_all(cpu.extended, bit_AVX2 | bit_BMI | bit_BMI2);
}

[[maybe_unused]] bool runs_avx512(const Features& cpu) {
  return runs_avx2(cpu) && has_all(cpu.saved_state, kAvx512State) &&
         has_all(cpu.extended, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}
#endif

std::vector<Isa> detect() {
  std::vector<Isa> found{Isa::baseline};
#ifdef STEEPEST_HAS_AVX2
  // CPUID is slow in a virtual machine, so it is read once.
  static const Features cpu = read_features();
  if (runs_avx2(cpu)) found.push_back(Isa::avx2);
#endif
#ifdef STEEPEST_HAS_AVX512
  if (runs_avx512(cpu)) found.push_back(Isa::avx512);
#endif
#ifdef STEEPEST_HAS_NEON
  found.push_back(Isa::neon);
#endif
  return found;
}

const char* name_of(Isa isa) { return kNames[static_cast<int>(isa)]; }

std::atomic<Isa> active{detect().back()};

}  // namespace

std::vector<std::string> supported_isas() {
  std::vector<std::string> names;
  for (Isa isa : detect()) names.emplace_back(name_of(isa));
  return names;
}

void select_isa(const std::string& name) {
  std::string known;
  for (Isa isa : detect()) {
    if (name == name_of(isa)) {
      active = isa;
      return;
    }
    known += (known.empty() ? "" : ", ") + std::string(name_of(isa));
  }
  throw std::invalid_argument("this CPU and build have no instruction set '" + name +
                              "'. Choose from " + known + ".");
}

Isa active_isa() { return active.load(std::memory_order_relaxed); }

std::string active_isa_name() { return name_of(active_isa()); }

}  // namespace steepest
