#include "device/cpu/ordering.hpp"

#include <cstring>
#include <limits>
#include <numeric>

#include "compiler/schedule/rows.hpp"
#include "device/cpu/radix_sort.hpp"
#include "device/host_backend.hpp"
#include "device/order_keys.hpp"

namespace pellucid::device {
namespace {

/// A shorter row is sorted by one thread, in its cache.
constexpr std::int64_t longest_alone = 1 << 16;
/// The elements for which it pays to wake a thread.
constexpr std::int64_t least_shared = 1 << 13;

/// Runs `body(first, end)` over `count` pieces of `size` elements each.
template <class Body>
void share_out(ThreadPool& pool, std::int64_t count, std::int64_t size, const Body& body) {
  count* size < least_shared ? body(0, count) : pool.run(count, body);
}

/// Reads elements as their keys.
template <class Word>
class KeyReader {
 public:
  KeyReader(const CallSignature::Operand& operand, Address buffer, bool descends)
      : rule_(operand.dtype),
        size_(size_of(operand.dtype)),
        elements_(buffer + operand.layout.offset * size_),
        flip_(descends ? ~Word{0} : 0) {}

  /// Calls `visit(at, key)` for `count` elements from `first` on.
  template <class Visit>
  void read(std::int64_t first, std::int64_t count, const Visit& visit) const {
    if (size_ == 1) return read_as<std::uint8_t>(first, count, visit);
    if (size_ == 2) return read_as<std::uint16_t>(first, count, visit);
    size_ == 4 ? read_as<std::uint32_t>(first, count, visit) : read_as<Word>(first, count, visit);
  }

 private:
  template <class Stored, class Visit>
  void read_as(std::int64_t first, std::int64_t count, const Visit& visit) const {
    const Stored* elements = host_pointer<const Stored>(elements_) + first;
    const auto sign = static_cast<Word>(rule_.sign);
    const auto infinity = static_cast<Word>(rule_.infinity);
    const Word flip = flip_;
    if (infinity == 0) {
      for (std::int64_t at = 0; at < count; ++at) visit(at, elements[at] ^ sign ^ flip);
      return;
    }
    for (std::int64_t at = 0; at < count; ++at) {
      const Word size = elements[at] & (sign - 1);
      // With masks, since a branch on the sign could not be predicted.
      const Word negative = Word{0} - static_cast<Word>(elements[at] >= sign);
      const Word key = sign + ((size ^ negative) - negative);
      visit(at, (size > infinity ? sign + infinity + 1 : key) ^ flip);
    }
  }

  OrderKeys rule_;
  std::size_t size_;
  Address elements_;
  Word flip_;
};

template <class Word>
class Sorter {
 public:
  using Entry = Keyed<Word>;

  Sorter(const CallSignature& call, std::span<const Address> operands, Address result, ThreadPool& pool)
      : keys_(call.operands[0], operands[0], call.attributes[0] != 0),
        length_(call.shape.back()),
        rows_(element_count(call.shape) / length_),
        order_(host_pointer<std::int64_t>(result)),
        scratch_(host_pointer<Entry>(operands.back())),
        pool_(pool) {}

  void run() {
    if (length_ > longest_alone) {
      for (std::int64_t row = 0; row < rows_; ++row) {
        if (!take_if_in_order(row)) sort_together(row);
      }
      return;
    }
    share_out(pool_, rows_, length_, [&](std::int64_t first, std::int64_t end) {
      std::vector<Entry> room(2 * length_);
      const std::span entries = std::span(room).first(length_);
      for (std::int64_t row = first; row < end; ++row) {
        if (take_if_in_order(row)) continue;
        keys_.read(row * length_, length_, [into = room.data()](std::int64_t at, Word key) {
          into[at] = {key, static_cast<Word>(at)};
        });
        finish(entries, std::span(room).last(length_), row * length_);
      }
    });
  }

 private:
  /// A row that is out of order nearly always shows it in its first few keys.
  bool take_if_in_order(std::int64_t row) const {
    constexpr std::int64_t longest_piece = 1024;
    std::array<Word, longest_piece + 1> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::int64_t first = 0, count = 8; first + 1 < length_; first += count, count = longest_piece) {
      count = std::min(count, length_ - first - 1);
      keys_.read(row * length_ + first, count + 1, [&](std::int64_t at, Word key) { piece[at] = key; });
      Word descents = 0;
      for (std::int64_t at = 0; at < count; ++at) descents += piece[at] > piece[at + 1] ? 1 : 0;
      if (descents != 0) return false;
    }
    std::iota(order_ + row * length_, order_ + (row + 1) * length_, std::int64_t{0});
    return true;
  }

  void finish(std::span<Entry> entries, std::span<Entry> spare, std::int64_t first) const {
    radix_sort(entries, spare);
    std::ranges::transform(entries, order_ + first,
                           [](const Entry& entry) { return static_cast<std::int64_t>(entry.position); });
  }

  /// Deals a row out by its leading bits into buckets that fit a cache, and then sorts each.
  void sort_together(std::int64_t row) {
    constexpr int leading_bits = 15;
    constexpr std::int64_t bucket_size = 1 << 14;
    const std::int64_t threads = std::min<std::int64_t>(pool_.threads(), length_ / longest_alone + 1);
    const std::int64_t each = schedule::divide_up(length_, threads);
    const auto for_each_share = [&](const auto& work) {
      pool_.run(threads, [&](std::int64_t first, std::int64_t end) {
        for (std::int64_t share = first; share < end; ++share) {
          work(share, [&](const auto& visit) {
            keys_.read(row * length_ + share * each, std::min(each, length_ - share * each), visit);
          });
        }
      });
    };

    std::vector<Word> extremes(2 * threads);
    for_each_share([&](std::int64_t share, const auto& read) {
      Word low = std::numeric_limits<Word>::max();
      Word high = 0;
      read([&](std::int64_t /*at*/, Word key) {
        low = std::min(low, key);
        high = std::max(high, key);
      });
      extremes[2 * share] = low;
      extremes[2 * share + 1] = high;
    });
    const Word lowest = std::ranges::min(extremes);
    const Word range = std::ranges::max(extremes) - lowest;
    const int shift = std::max(static_cast<int>(std::bit_width(range)) - leading_bits, 0);
    const std::size_t bins = (range >> shift) + 1;
    std::vector<std::vector<Word>> counts(threads);
    for_each_share([&](std::int64_t share, const auto& read) {
      counts[share].resize(bins);
      read(
          [=, own = counts[share].data()](std::int64_t /*at*/, Word key) { ++own[(key - lowest) >> shift]; });
    });

    // A bucket is a run of bins. Within it, each share's entries follow those of the share before.
    std::vector<std::uint16_t> bucket_of(bins);
    std::vector<std::vector<std::int64_t>> places(threads, std::vector<std::int64_t>(1));
    std::vector<std::int64_t> starts = {0};
    std::int64_t filled = 0;
    for (std::size_t bin = 0; bin < bins; ++bin) {
      bucket_of[bin] = static_cast<std::uint16_t>(starts.size() - 1);
      for (std::int64_t share = 0; share < threads; ++share) {
        places[share].back() += counts[share][bin];
        filled += counts[share][bin];
      }
      if (filled - starts.back() < bucket_size && bin + 1 < bins) continue;
      std::int64_t next = starts.back();
      for (std::vector<std::int64_t>& own : places) {
        next += std::exchange(own.back(), next);
        own.push_back(0);
      }
      starts.push_back(filled);
    }
    for_each_share([&](std::int64_t share, const auto& read) {
      read([=, into = scratch_, own = places[share].data(), buckets = bucket_of.data()](std::int64_t at,
                                                                                        Word key) {
        into[own[buckets[(key - lowest) >> shift]]++] = {key, static_cast<Word>(share * each + at)};
      });
    });
    pool_.run(std::ssize(starts) - 1, [&](std::int64_t first, std::int64_t end) {
      std::vector<Entry> spare;
      for (std::int64_t bucket = first; bucket < end; ++bucket) {
        const std::span entries(scratch_ + starts[bucket], scratch_ + starts[bucket + 1]);
        spare.resize(std::max(spare.size(), entries.size()));
        finish(entries, spare, row * length_ + starts[bucket]);
      }
    });
  }

  KeyReader<Word> keys_;
  std::int64_t length_;
  std::int64_t rows_;
  std::int64_t* order_;
  Entry* scratch_;
  ThreadPool& pool_;
};

template <class Word>
void search(const CallSignature& call, std::span<const Address> operands, Address result, ThreadPool& pool) {
  // Several searches advance together, so that each hides the others' loads.
  constexpr std::int64_t together = 16;
  const KeyReader<Word> keys(call.operands[1], operands[1], false);
  const KeyReader<Word> entries(call.operands[0], operands[0], false);
  const std::int64_t count = element_count(call.shape);
  const std::int64_t length = call.operands[0].layout.size();
  const bool goes_after_equals = call.attributes[0] != 0;
  const auto search_with = [&](const auto& key_at) {
    share_out(
        pool, schedule::divide_up(count, together), together, [&](std::int64_t first, std::int64_t end) {
          for (std::int64_t start = first * together; start < std::min(end * together, count);
               start += together) {
            std::array<Word, together> own{};
            std::array<std::int64_t, together> places{};
            const std::int64_t active = std::min(together, count - start);
            keys.read(start, active, [&](std::int64_t at, Word key) { own[at] = key; });
            for (std::int64_t left = length; left > 0; left /= 2) {
              const std::int64_t step = left - left / 2;
              for (std::int64_t at = 0; at < together; ++at) {
                const Word entry = key_at(places[at] + step - 1);
                places[at] +=
                    step * static_cast<std::int64_t>(goes_after_equals ? entry <= own[at] : entry < own[at]);
              }
            }
            std::copy_n(places.begin(), active, host_pointer<std::int64_t>(result) + start);
          }
        });
  };
  if (length > 8 * count) {  // Few of its entries will be looked at.
    return search_with([&](std::int64_t at) {
      Word found = 0;
      entries.read(at, 1, [&](std::int64_t /*at*/, Word key) { found = key; });
      return found;
    });
  }
  std::vector<Word> table(length);
  entries.read(0, length, [&](std::int64_t at, Word key) { table[at] = key; });
  search_with([&](std::int64_t at) { return table[at]; });
}

/// A bit for each of the first 64 flags, if there are so many.
std::uint64_t as_bits(const std::uint8_t* flags, std::int64_t count) {
  std::array<std::uint64_t, 8> words{};
  std::memcpy(words.data(), flags, count >= 64 ? 64 : count);
  constexpr std::uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
  std::uint64_t bits = 0;
  for (std::size_t at = 0; at < words.size(); ++at) {
    // Any byte but 0 sets its top bit, and the product gathers the eight.
    const std::uint64_t tops = (((words[at] & low_bits) + low_bits) | words[at]) & ~low_bits;
    bits |= (tops >> 7) * 0x0102040810204080 >> 56 << 8 * at;
  }
  return bits;
}

/// Writes the positions of the set bits with no branch, and gives their end. It may write eight more.
std::int64_t* write_many(std::uint64_t bits, std::int64_t start, std::int64_t* place) {
  struct Byte {
    std::array<std::int64_t, 8> positions;
    std::int64_t count;
  };
  static constexpr auto bytes = [] {
    std::array<Byte, 256> all{};
    for (std::size_t byte = 0; byte < all.size(); ++byte) {
      for (std::size_t rest = byte; rest != 0; rest &= rest - 1)
        all[byte].positions[all[byte].count++] = std::countr_zero(rest);
    }
    return all;
  }();
  for (int first = 0; first < 64; first += 8) {
    const Byte& byte = bytes[bits >> first & 0xff];
    for (std::size_t at = 0; at < byte.positions.size(); ++at) place[at] = start + first + byte.positions[at];
    place += byte.count;
  }
  return place;
}

void compact(const CallSignature& call, std::span<const Address> operands, Address result, ThreadPool& pool) {
  const auto* flags = host_pointer<const std::uint8_t>(operands[0]) + call.operands[0].layout.offset;
  const auto* ends = host_pointer<const std::int64_t>(operands[1]) + call.operands[1].layout.offset;
  auto* found = host_pointer<std::int64_t>(result);
  share_out(pool, call.operands[1].layout.size(), compacted_block, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t block = first; block < end; ++block) {
      std::int64_t* place = found + (block == 0 ? 0 : ends[block - 1]);
      const std::int64_t* const last = found + ends[block];
      const bool is_dense = last - place > compacted_block / 4;
      const std::int64_t stop = std::min((block + 1) * compacted_block, call.operands[0].layout.size());
      for (std::int64_t start = block * compacted_block; start < stop && place < last; start += 64) {
        std::uint64_t bits = as_bits(flags + start, stop - start);
        if (is_dense && last - place >= 64 + 8) place = write_many(std::exchange(bits, 0), start, place);
        for (; bits != 0; bits &= bits - 1) *place++ = start + std::countr_zero(bits);
      }
    }
  });
}

}  // namespace

Routine threaded_ordering(const CallSignature& call, ThreadPool& pool) {
  const bool sorts = call.id == OperationId::Argsort;
  const bool is_wide = size_of(call.operands[0].dtype) == 8 || (sorts && call.shape.back() >> 32 != 0);
  Routine routine{[call, &pool, sorts, is_wide](std::span<const Address> operands, Address result) {
    if (call.id == OperationId::Compact) return compact(call, operands, result, pool);
    if (!sorts)
      return (is_wide ? search<std::uint64_t> : search<std::uint32_t>)(call, operands, result, pool);
    is_wide ? Sorter<std::uint64_t>(call, operands, result, pool).run()
            : Sorter<std::uint32_t>(call, operands, result, pool).run();
  }};
  if (sorts && call.shape.back() > longest_alone)
    routine.scratch_bytes = call.shape.back() * (is_wide ? 16 : 8);
  return routine;
}

}  // namespace pellucid::device
