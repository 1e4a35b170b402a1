// Elements become signed integers that order as they do. Short rows go straight through a sorting network. A
// long one is first dealt out into buckets by its leading bits, as often as it takes.
#include "device/cpu/value_sort.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>

#include "compiler/schedule/rows.hpp"
#include "device/cpu/sorting_network.hpp"
#include "device/host_backend.hpp"
#include "device/order_keys.hpp"

namespace pellucid::device {
namespace {

/// A shorter row is sorted by one thread.
constexpr std::int64_t longest_alone = 1 << 17;
/// The elements for which it pays to wake a thread.
constexpr std::int64_t least_shared = 1 << 13;

/// Between the bits of elements and their keys. Both zeros have one key, and so have all NaNs.
template <class Key>
class Coder {
 public:
  Coder(DType dtype, bool descends)
      : infinity_(static_cast<Key>(OrderKeys(dtype).infinity)),
        flip_((is_unsigned_integer(dtype) ? sign : 0) ^ (descends ? -1 : 0)) {}

  /// Gives whether some key does not tell what its element was.
  bool encode(const Key* elements, Key* keys, std::int64_t count) const {
    const Key flip = flip_;
    const Key infinity = infinity_;
    if (infinity == 0) {
      for (std::int64_t at = 0; at < count; ++at) keys[at] = elements[at] ^ flip;
      return false;
    }
    Key is_lossy = 0;
    for (std::int64_t at = 0; at < count; ++at) {
      const Key size = elements[at] & ~sign;
      const Key negative = elements[at] >> (bits - 1);
      const Key is_nan = (infinity - size) >> (bits - 1);
      is_lossy |= is_nan | (negative & (size - 1));
      keys[at] = ((((size ^ negative) - negative) & ~is_nan) | (~sign & is_nan)) ^ flip;
    }
    return is_lossy < 0;
  }

  void decode(Key* keys, std::int64_t count) const {
    const Key flip = flip_;
    const Key has_sign_bit = infinity_ == 0 ? 0 : -1;
    for (std::int64_t at = 0; at < count; ++at) {
      const Key key = keys[at] ^ flip;
      const Key negative = key >> (bits - 1) & has_sign_bit;
      keys[at] = ((key ^ negative) - negative) | (negative & sign);
    }
  }

  /// Gives the zeros and the NaNs of a sorted row their own bits again, in the order in which they came.
  void restore(const Key* elements, Key* sorted, std::int64_t length) const {
    const auto is_zero = [](Key element) { return (element & ~sign) == 0; };
    const auto is_nan = [this](Key element) { return (element & ~sign) > infinity_; };
    std::copy_if(elements, elements + length, std::find_if(sorted, sorted + length, is_zero), is_zero);
    std::copy_if(elements, elements + length, std::find_if(sorted, sorted + length, is_nan), is_nan);
  }

 private:
  static constexpr int bits = 8 * sizeof(Key);
  static constexpr Key sign = std::numeric_limits<Key>::min();

  Key infinity_;  ///< 0 for integers.
  Key flip_;
};

/// Sorts the keys of one row, in place.
template <class Key>
class BucketSorter {
 public:
  using Network = SortingNetwork<Key>;
  using Run = Network::Run;
  /// The network's time for each key grows with the length of its run.
  static constexpr std::int64_t longest_run = sizeof(Key) == 4 ? 8192 : 512;

  /// `spare` is as long as the row.
  BucketSorter(Key* keys, Key* spare) : keys_(keys), spare_(spare) {}

  void sort(std::int64_t length, Network& network) const {
    finish(deal({keys_, keys_, length}, 1, [](const auto& work) { work(0); }), network);
  }

  void sort(std::int64_t length, ThreadPool& pool) const {
    const std::int64_t shares = std::min<std::int64_t>(pool.threads(), length / longest_alone + 1);
    const std::vector<Run> buckets = deal({keys_, keys_, length}, shares, [&](const auto& work) {
      pool.run(shares, [&](std::int64_t first, std::int64_t end) {
        for (std::int64_t share = first; share < end; ++share) work(share);
      });
    });
    const std::int64_t lanes = Network::lanes;
    pool.run(schedule::divide_up(std::ssize(buckets), lanes), [&](std::int64_t first, std::int64_t end) {
      Network network;
      finish(std::span(buckets).first(std::min(end * lanes, std::ssize(buckets))).subspan(first * lanes),
             network);
    });
  }

 private:
  using Word = std::make_unsigned_t<Key>;

  /// The buckets come from the shortest to the longest, so those that share the network are about as long.
  void finish(std::span<const Run> buckets, Network& network) const {
    for (; !buckets.empty() && buckets.back().length > longest_run;
         buckets = buckets.first(buckets.size() - 1))
      finish(deal(buckets.back(), 1, [](const auto& work) { work(0); }), network);
    while (!buckets.empty()) {
      const std::size_t count = std::min(buckets.size(), Network::lanes);
      network.sort(buckets.last(count));
      buckets = buckets.first(buckets.size() - count);
    }
  }

  /// Moves the keys of `run` to the same part of the other array, and gives the buckets that need sorting.
  template <class ForEachShare>
  std::vector<Run> deal(const Run& run, std::int64_t shares, const ForEachShare& for_each_share) const {
    const std::int64_t each = schedule::divide_up(run.length, shares);
    const auto share_of = [&](std::int64_t share) {
      return std::span(run.from + share * each, std::min(each, run.length - share * each));
    };
    std::vector<Key> extremes(2 * shares);
    for_each_share([&](std::int64_t share) {
      Key low = run.from[0];
      Key high = low;
      for (const Key key : share_of(share)) {
        low = std::min(low, key);
        high = std::max(high, key);
      }
      extremes[2 * share] = low;
      extremes[2 * share + 1] = high;
    });
    const auto lowest = static_cast<Word>(std::ranges::min(extremes));
    const Word range = static_cast<Word>(std::ranges::max(extremes)) - lowest;
    if (range == 0) {
      std::fill_n(run.to, run.length, run.from[0]);
      return {};
    }
    const int leading_bits =
        std::min(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(run.length))) - 3, 16);
    const int shift = std::max(static_cast<int>(std::bit_width(range)) - leading_bits, 0);
    const auto bin_of = [=](Key key) { return (static_cast<Word>(key) - lowest) >> shift; };
    const std::size_t bins = (range >> shift) + 1;
    std::vector<std::vector<std::uint32_t>> counts(shares);
    for_each_share([&](std::int64_t share) {
      counts[share].resize(bins);
      std::uint32_t* const own = counts[share].data();
      for (const Key key : share_of(share)) ++own[bin_of(key)];
    });
    const auto count_in = [&](std::size_t bin) {
      std::int64_t count = 0;
      for (const std::vector<std::uint32_t>& own : counts) count += own[bin];
      return count;
    };
    if (shift == 0) {  // Each bin has one key.
      Key* place = run.to;
      for (std::size_t bin = 0; bin < bins; ++bin)
        place = std::fill_n(place, count_in(bin), static_cast<Key>(lowest + bin));
      return {};
    }

    // A bucket is a run of bins. Within it, each share's keys follow those of the share before.
    const std::int64_t wanted = std::max<std::int64_t>(run.length / 512, 128);
    Key* const other = run.from == run.to ? spare_ + (run.to - keys_) : run.to;
    std::vector<Run> buckets = {{other, run.to, 0}};
    std::vector<std::uint16_t> bucket_of(bins);
    std::vector<std::vector<std::int64_t>> places(shares, std::vector<std::int64_t>(1));
    for (std::size_t bin = 0; bin < bins; ++bin) {
      const std::int64_t count = count_in(bin);
      if (const Run last = buckets.back(); count > 0 && last.length > 0 && last.length + count > wanted) {
        buckets.push_back({last.from + last.length, last.to + last.length, 0});
        for (std::vector<std::int64_t>& own : places) own.push_back(0);
      }
      bucket_of[bin] = static_cast<std::uint16_t>(buckets.size() - 1);
      buckets.back().length += count;
      for (std::int64_t share = 0; share < shares; ++share) places[share].back() += counts[share][bin];
    }
    std::int64_t next = 0;
    for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
      for (std::vector<std::int64_t>& own : places) next += std::exchange(own[bucket], next);
    }
    for_each_share([&](std::int64_t share) {
      scatter(share_of(share), other,
              [bin_of, own = places[share].data(), numbers = bucket_of.data()](Key key) {
                return own[numbers[bin_of(key)]]++;
              });
    });
    std::ranges::sort(buckets, {}, &Run::length);
    return buckets;
  }

  /// A load may have to wait until the places of all earlier stores are known, so four keys are read at once.
  template <class PlaceOf>
  static void scatter(std::span<const Key> keys, Key* into, const PlaceOf& place_of) {
    std::size_t at = 0;
    for (; at + 4 <= keys.size(); at += 4) {
      const std::array held = {keys[at], keys[at + 1], keys[at + 2], keys[at + 3]};
      const std::array places = {place_of(held[0]), place_of(held[1]), place_of(held[2]), place_of(held[3])};
      for (std::size_t each = 0; each < held.size(); ++each) into[places[each]] = held[each];
    }
    for (; at < keys.size(); ++at) into[place_of(keys[at])] = keys[at];
  }

  Key* keys_;
  Key* spare_;
};

template <class Key>
class RowSorter {
 public:
  RowSorter(const CallSignature& call, std::span<const Address> operands, Address result)
      : coder_(call.dtype, call.attributes[0] != 0),
        elements_(host_pointer<const Key>(operands[0]) + call.operands[0].layout.offset),
        sorted_(host_pointer<Key>(result)),
        scratch_(host_pointer<Key>(operands.back())),
        length_(call.shape.back()),
        rows_(element_count(call.shape) / length_) {}

  void run(ThreadPool& pool) const {
    if (length_ > longest_alone) {
      for (std::int64_t row = 0; row < rows_; ++row) sort_together(row, pool);
      return;
    }
    const bool is_short = length_ <= BucketSorter<Key>::longest_run && (rows_ >= lanes / 2 || length_ <= 256);
    const std::int64_t each = is_short ? lanes * schedule::divide_up(64, length_) : 1;
    const auto sort_batches = [&](std::int64_t first, std::int64_t end) {
      Network network;
      std::vector<Key> spare(is_short ? 0 : length_);
      for (std::int64_t row = first * each; row < std::min(end * each, rows_); row += each) {
        const std::int64_t start = row * length_;
        const std::int64_t stop = std::min(row + each, rows_) * length_;
        const bool is_lossy = coder_.encode(elements_ + start, sorted_ + start, stop - start);
        is_short ? sort_short_rows(start, stop, network)
                 : BucketSorter<Key>(sorted_ + start, spare.data()).sort(length_, network);
        coder_.decode(sorted_ + start, stop - start);
        for (std::int64_t at = start; is_lossy && at < stop; at += length_)
          coder_.restore(elements_ + at, sorted_ + at, length_);
      }
    };
    const std::int64_t batches = schedule::divide_up(rows_, each);
    if (rows_ * length_ < least_shared) return sort_batches(0, batches);
    pool.run(batches, sort_batches);
  }

 private:
  using Network = SortingNetwork<Key>;
  static constexpr std::int64_t lanes = Network::lanes;

  void sort_short_rows(std::int64_t start, std::int64_t stop, Network& network) const {
    while (start < stop) {
      std::array<typename Network::Run, lanes> runs{};
      std::size_t count = 0;
      for (; count < lanes && start < stop; start += length_)
        runs[count++] = {sorted_ + start, sorted_ + start, length_};
      network.sort(std::span(runs).first(count));
    }
  }

  void sort_together(std::int64_t row, ThreadPool& pool) const {
    const Key* const elements = elements_ + row * length_;
    Key* const keys = sorted_ + row * length_;
    std::atomic<bool> is_lossy = false;
    pool.run(length_, [&](std::int64_t first, std::int64_t end) {
      if (coder_.encode(elements + first, keys + first, end - first)) is_lossy = true;
    });
    BucketSorter<Key>(keys, scratch_).sort(length_, pool);
    pool.run(length_,
             [&](std::int64_t first, std::int64_t end) { coder_.decode(keys + first, end - first); });
    if (is_lossy) coder_.restore(elements, keys, length_);
  }

  Coder<Key> coder_;
  const Key* elements_;
  Key* sorted_;
  Key* scratch_;
  std::int64_t length_;
  std::int64_t rows_;
};

}  // namespace

Routine value_sort(const CallSignature& call, ThreadPool& pool) {
  const std::size_t size = size_of(call.dtype);
  if (size < 4 || call.shape.back() >> 32 != 0) return {};
  Routine routine{[call, &pool, size](std::span<const Address> operands, Address result) {
    size == 4 ? RowSorter<std::int32_t>(call, operands, result).run(pool)
              : RowSorter<std::int64_t>(call, operands, result).run(pool);
  }};
  if (call.shape.back() > longest_alone) routine.scratch_bytes = call.shape.back() * size;
  return routine;
}

}  // namespace pellucid::device
