#include "core/array.hpp"

#include <algorithm>
#include <atomic>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

// Clang has its own way to tell of AddressSanitizer.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define STEEPEST_ADDRESS_SANITIZER
#endif
#endif

namespace steepest {
namespace {

constexpr size_t kCacheLine = 64;

#if defined(__SANITIZE_ADDRESS__) || defined(STEEPEST_ADDRESS_SANITIZER)
// Spare bytes round a block would hide an overrun.
void* allocate_small(size_t bytes) { return ::operator new(bytes, std::align_val_t{kCacheLine}); }
void release_small(void* block) { ::operator delete(block, std::align_val_t{kCacheLine}); }
#else
// glibc's aligned allocation can fail to reuse a freed block of the same size (its bug 14581), and
// then a task's scratch space grows each thread's heap at every step. So this aligns a plain block,
// and notes the shift in the byte before it.
void* allocate_small(size_t bytes) {
  auto* start = static_cast<uint8_t*>(::operator new(bytes + kCacheLine));
  const size_t shift = kCacheLine - reinterpret_cast<uintptr_t>(start) % kCacheLine;
  start[shift - 1] = static_cast<uint8_t>(shift);
  return start + shift;
}

void release_small(void* block) {
  auto* aligned = static_cast<uint8_t*>(block);
  ::operator delete(aligned - aligned[-1]);
}
#endif

#ifdef __linux__
constexpr size_t kHugePage = size_t{2} << 20;

size_t whole_pages(size_t bytes) { return (bytes + kHugePage - 1) / kHugePage * kHugePage; }

// Maps one huge page too many, then trims both ends so that the rest is aligned.
void* map_pages(size_t bytes) {
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t head = whole_pages(address) - address;
  char* block = static_cast<char*>(mapped) + head;
  if (head != 0) munmap(mapped, head);
  munmap(block + bytes, kHugePage - head);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

// The latest blocks to be released. A solver asks for the same sizes at every step, and new pages
// cost more than a pass over them. A thread that finds the shelf busy goes without it.
class Shelf {
 public:
  void* take(size_t bytes) {
    if (busy_.exchange(true)) return nullptr;
    void* found = nullptr;
    for (size_t i = count_; i-- > 0 && found == nullptr;) {
      if (blocks_[i].bytes == bytes) found = remove(i).start;
    }
    // The caller will map new pages. As many old ones go, so that the shelf adds little to a peak.
    if (found == nullptr) shrink_to(std::max(total_, kLeast + bytes) - bytes);
    busy_ = false;
    return found;
  }

  void put(void* start, size_t bytes) {
    if (bytes > kCapacity / 2 || busy_.exchange(true)) {
      munmap(start, bytes);
      return;
    }
    shrink_to(kCapacity - bytes);
    blocks_[count_++] = {start, bytes};
    total_ += bytes;
    busy_ = false;
  }

 private:
  static constexpr size_t kCapacity = size_t{64} << 20, kLeast = size_t{8} << 20;

  struct Pages {
    void* start;
    size_t bytes;
  };

  Pages remove(size_t i) {
    const Pages pages = blocks_[i];
    std::copy(blocks_ + i + 1, blocks_ + count_--, blocks_ + i);
    total_ -= pages.bytes;
    return pages;
  }

  void shrink_to(size_t bytes) {
    while (total_ > bytes) {
      const Pages oldest = remove(0);
      munmap(oldest.start, oldest.bytes);
    }
  }

  std::atomic<bool> busy_{false};
  Pages blocks_[kCapacity / kHugePage];
  size_t count_ = 0, total_ = 0;
} shelf;
#endif

}  // namespace

void* allocate_bytes(size_t bytes) {
#ifdef __linux__
  if (bytes >= kHugePage) {
    void* kept = shelf.take(whole_pages(bytes));
    return kept != nullptr ? kept : map_pages(whole_pages(bytes));
  }
#endif
  return allocate_small(bytes);
}

void release_bytes(void* block, [[maybe_unused]] size_t bytes) noexcept {
#ifdef __linux__
  if (bytes >= kHugePage) return shelf.put(block, whole_pages(bytes));
#endif
  release_small(block);
}

void discard_bytes([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) noexcept {
#ifdef __linux__
  if (bytes >= kHugePage) madvise(block, bytes / kHugePage * kHugePage, MADV_DONTNEED);
#endif
}

}  // namespace steepest
