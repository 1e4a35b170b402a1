#include "device/ordering_kernels.hpp"

#include <bit>
#include <functional>

#include "core/operation.hpp"
#include "device/key_writer.hpp"

namespace pellucid::device {
namespace {

using ir::Op;
using ir::Value;
using enum Primitive;

class SortWriter : public KeyWriter {
 public:
  using Entry = std::vector<Value>;  ///< Its words, the most significant first.
  using Entries = std::vector<int>;  ///< A buffer for each word.
  using Reader = std::function<Entry(Value index)>;
  static constexpr int per_thread = SortShape::per_thread;

  SortWriter(ir::Kernel& kernel, const SortShape& shape) : KeyWriter(kernel, shape.threads), shape_(shape) {}

  Entries global_entries() { return entries_in({uint64}); }
  Entries result(bool is_last) { return is_last ? Entries{add_buffer({int64})} : global_entries(); }
  /// After the global buffers. A gap after each thread's entries keeps neighbours in different banks.
  void add_tile() {
    tile_ = entries_in({uint64, ir::Buffer::Space::Shared, shape_.tile() + shape_.threads + 1});
  }

  Entry read(const Entries& entries, Value index) {
    return each_word([&](int word) { return load(entries[word], {index}); });
  }
  Entry in_tile(Value index) { return read(tile_, spaced(index)); }
  void put_in_tile(Value index, const Entry& entry) { write(tile_, spaced(index), entry); }

  /// It sorts after every real entry.
  Entry filler() {
    return each_word([&](int /*word*/) { return constant_bits(~Bits{0}, uint64); });
  }
  Entry entry_of(Value key, Value position) {
    position = cast(position, uint64);
    if (shape_.words() == 2) return {key, position};
    return {apply(Or, with(ShiftLeft, cast(key, uint64), 32), position)};
  }
  void write_result(const Entries& result, bool is_last, Value index, const Entry& entry) {
    write(result, index, is_last ? Entry{cast(cast(entry.back(), uint32), int64)} : entry);
  }

  /// Calls `body` on this thread's places in a tile, which lie so that accesses to global memory coalesce.
  void for_each_place(const std::function<void(Value)>& body) {
    for (int turn = 0; turn < per_thread; ++turn) body(with(Add, thread_id(int32), turn * shape_.threads));
  }
  Value first_owned() { return with(Multiply, thread_id(int32), per_thread); }

  /// Of the first `before` entries of the merge of two sorted runs, how many are the first run's.
  Value split(const Reader& reader, Value a, Value a_count, Value b, Value b_count, Value before) {
    const Value low = apply(Maximum, subtract(before, b_count), number(0));
    const Value last_of_b = add(b, with(Subtract, before, 1));
    return partition_point(low, smaller(before, a_count), [&](Value taken) {
      return precedes(reader(add(a, taken)), reader(subtract(last_of_b, taken)));
    });
  }

  /// Batcher's odd-even network, on each `span` of a thread's own entries.
  void sort_owned(int span) {
    std::vector<Entry> own;
    for (int at = 0; at < per_thread; ++at) own.push_back(in_tile(with(Add, first_owned(), at)));
    for (int run = 1; run < std::min(span, per_thread); run *= 2) {
      for (int gap = run; gap > 0; gap /= 2) {
        for (int at = gap % run; at + gap < per_thread; ++at) {
          if ((at - gap % run) / gap % 2 != 0 || at / (2 * run) != (at + gap) / (2 * run)) continue;
          const Value is_in_order = precedes(own[at], own[at + gap]);
          const Entry first = choose(is_in_order, own[at], own[at + gap]);
          own[at + gap] = choose(is_in_order, own[at + gap], own[at]);
          own[at] = first;
        }
      }
    }
    put_owned(own);
  }

  /// Merges two runs that lie side by side in the tile, of which this thread's entries are a part.
  void merge_in_tile(Value start, Value middle, Value end) {
    const Value before = smaller(subtract(first_owned(), start), subtract(end, start));
    const Value taken = split([&](Value index) { return in_tile(index); }, start, subtract(middle, start),
                              middle, subtract(end, middle), before);
    Value a = add(start, taken);
    Value b = add(middle, subtract(before, taken));
    const auto head = [&](Value index, Value limit) {
      return choose(less(index, limit), in_tile(smaller(index, with(Subtract, end, 1))), filler());
    };
    Entry left = head(a, middle);
    Entry right = head(b, end);
    std::vector<Entry> own;
    for (int at = 0; at < per_thread; ++at) {
      const Value takes_left = precedes(left, right);
      own.push_back(choose(takes_left, left, right));
      if (at + 1 == per_thread) break;
      a = select(takes_left, with(Add, a, 1), a);
      b = select(takes_left, b, with(Add, b, 1));
      const Entry next = head(select(takes_left, a, b), select(takes_left, middle, end));
      left = choose(takes_left, next, left);
      right = choose(takes_left, right, next);
    }
    statement(Op::Barrier);
    put_owned(own);
  }

  /// Where the two runs of a tile's merge lie in its row.
  struct Merge {
    Value row_start, a, a_count, b_count;
    Value before;  ///< The entries that earlier tiles of this merge take.
  };
  Merge merge_of(Value tile) {
    const Value length = argument();
    const Value in_row = argument();
    const Value in_run = argument();
    const Value own = apply(Remainder, tile, in_row);
    const Value earlier = apply(Remainder, own, add(in_run, in_run));
    const Value a = with(Multiply, subtract(own, earlier), shape_.tile());
    const Value run = with(Multiply, in_run, shape_.tile());
    const Value a_count = smaller(run, subtract(length, a));
    return {multiply(apply(Divide, tile, in_row), length), a, a_count,
            smaller(run, subtract(subtract(length, a), a_count)), with(Multiply, earlier, shape_.tile())};
  }

 private:
  Entry each_word(const std::function<Value(int)>& make) const {
    Entry entry;
    for (int word = 0; word < shape_.words(); ++word) entry.push_back(make(word));
    return entry;
  }
  Entries entries_in(const ir::Buffer& buffer) {
    return each_word([&](int /*word*/) { return add_buffer(buffer); });
  }
  void write(const Entries& entries, Value index, const Entry& entry) {
    for (std::size_t word = 0; word < entry.size(); ++word) store(entries[word], {index}, entry[word]);
  }
  Value spaced(Value index) {
    return add(index, with(ShiftRight, index, std::countr_zero(unsigned{per_thread})));
  }
  Value precedes(const Entry& a, const Entry& b) {
    const Value first = less(a[0], b[0]);
    return a.size() == 1 ? first : either(first, both(apply(Equal, a[0], b[0]), less(a[1], b[1])));
  }
  Entry choose(Value condition, const Entry& a, const Entry& b) {
    return each_word([&](int word) { return select(condition, a[word], b[word]); });
  }
  void put_owned(const std::vector<Entry>& own) {
    for (int at = 0; at < per_thread; ++at) put_in_tile(with(Add, first_owned(), at), own[at]);
    statement(Op::Barrier);
  }

  SortShape shape_;
  Entries tile_;
};

}  // namespace

ir::Kernel span_sorter(const SortShape& shape, bool is_last) {
  ir::Kernel kernel;
  SortWriter build(kernel, shape);
  const int elements = build.add_buffer({unsigned_like(shape.dtype)});
  const SortWriter::Entries result = build.result(is_last);
  build.add_tile();
  const Value rows = build.argument();
  const Value length = build.argument();
  const Value in_row = build.argument();
  const Value descends = build.with(NotEqual, build.argument(), 0);
  // A group has one span of a long row, or several short rows.
  const bool has_several = shape.span < shape.tile();
  const Value group = build.group_id(int32);
  const Value first_row = has_several ? build.with(Multiply, group, shape.tile() / shape.span)
                                      : build.apply(Divide, group, in_row);
  const Value first_position = build.with(Multiply, build.apply(Remainder, group, in_row), shape.span);
  const auto for_each_element = [&](const std::function<void(Value, Value, Value)>& body, bool fills) {
    build.for_each_place([&](Value place) {
      const Value row = build.add(
          first_row, build.with(ShiftRight, place, std::countr_zero(static_cast<unsigned>(shape.span))));
      const Value position = build.add(first_position, build.with(And, place, shape.span - 1));
      build.begin_if(build.both(build.less(row, rows), build.less(position, length)));
      body(place, position, build.add(build.multiply(row, length), position));
      if (fills) {
        build.statement(Op::Else);
        build.put_in_tile(place, build.filler());
      }
      build.end();
    });
  };

  for_each_element(
      [&](Value place, Value position, Value index) {
        const Value key = build.key_at(elements, index, shape.dtype);
        build.put_in_tile(place,
                          build.entry_of(build.select(descends, build.apply(Not, key), key), position));
      },
      true);
  build.statement(Op::Barrier);
  build.sort_owned(shape.span);
  if (const int rounds =
          std::countr_zero(static_cast<unsigned>(std::max(shape.span / SortShape::per_thread, 1)))) {
    const Value round = build.begin_for(build.number(0), build.number(rounds), build.number(1), ir::Unlikely);
    const Value run = build.apply(ShiftLeft, build.number(SortShape::per_thread), round);
    const Value start = build.apply(And, build.first_owned(), build.apply(Negate, build.add(run, run)));
    const Value middle = build.add(start, run);
    build.merge_in_tile(start, middle, build.add(middle, run));
    build.end();
  }
  for_each_element([&](Value place, Value /*position*/,
                       Value index) { build.write_result(result, is_last, index, build.in_tile(place)); },
                   false);
  return kernel;
}

ir::Kernel merge_splitter(const SortShape& shape) {
  ir::Kernel kernel;
  SortWriter build(kernel, shape);
  const SortWriter::Entries entries = build.global_entries();
  const int splits = build.add_buffer({int32});
  const Value tile = build.global_thread();
  build.begin_if(build.less(tile, build.argument()));
  const auto [row_start, a, a_count, b_count, before] = build.merge_of(tile);
  const Value first = build.add(row_start, a);
  build.store(splits, {tile},
              build.split([&](Value index) { return build.read(entries, index); }, first, a_count,
                          build.add(first, a_count), b_count, before));
  build.end();
  return kernel;
}

ir::Kernel tile_merger(const SortShape& shape, bool is_last) {
  ir::Kernel kernel;
  SortWriter build(kernel, shape);
  const SortWriter::Entries entries = build.global_entries();
  const int splits = build.add_buffer({int32});
  const SortWriter::Entries result = build.result(is_last);
  build.add_tile();
  const Value tile = build.group_id(int32);
  const SortWriter::Merge merge = build.merge_of(tile);
  const Value left = build.subtract(build.add(merge.a_count, merge.b_count), merge.before);
  const Value count = build.smaller(left, build.number(shape.tile()));
  const Value goes_on = build.less(count, left);
  const Value taken = build.load(splits, {tile});
  const Value taken_after =
      build.select(goes_on, build.load(splits, {build.add(tile, build.cast(goes_on, int32))}), merge.a_count);
  const Value middle = build.subtract(taken_after, taken);
  const Value first = build.add(merge.row_start, merge.a);
  const Value a = build.add(first, taken);
  const Value b = build.add(build.add(first, merge.a_count), build.subtract(merge.before, taken_after));

  build.for_each_place([&](Value place) {
    // A place past the end takes the last entry again, so that no load waits for a branch.
    const Value at = build.smaller(place, build.with(Subtract, count, 1));
    build.put_in_tile(place, build.read(entries, build.add(build.select(build.less(at, middle), a, b), at)));
  });
  build.statement(Op::Barrier);
  build.merge_in_tile(build.number(0), middle, count);
  build.for_each_place([&](Value place) {
    build.begin_if(build.less(place, count));
    build.write_result(result, is_last, build.add(build.add(first, merge.before), place),
                       build.in_tile(place));
    build.end();
  });
  return kernel;
}

ir::Kernel binary_searcher(DType dtype, int threads) {
  ir::Kernel kernel;
  KeyWriter build(kernel, threads);
  const int table = build.add_buffer({unsigned_like(dtype)});
  const int keys = build.add_buffer({unsigned_like(dtype)});
  const int places = build.add_buffer({int64});
  const int sample = build.add_buffer(
      {size_of(dtype) == 8 ? uint64 : uint32, ir::Buffer::Space::Shared, static_cast<int>(most_sampled)});
  const Value count = build.argument();
  const Value each_group = build.argument();
  const Value length = build.argument();
  const Value step = build.argument();
  const Value goes_after_equals = build.with(NotEqual, build.argument(), 0);
  const Value sampled = build.apply(Divide, length, step);
  const Value thread = build.thread_id(int32);
  const Value at = build.begin_for(thread, sampled, build.number(threads));
  const Value last_of_step = build.with(Subtract, build.multiply(build.with(Add, at, 1), step), 1);
  build.store(sample, {at}, build.key_at(table, last_of_step, dtype));
  build.end();
  build.statement(Op::Barrier);

  const Value first = build.multiply(build.group_id(int32), each_group);
  const Value element = build.begin_for(
      build.add(first, thread), build.smaller(build.add(first, each_group), count), build.number(threads));
  const Value key = build.key_at(keys, element, dtype);
  // The entries before it are those up to this, unless that has wrapped round.
  const Value bound =
      build.subtract(key, build.cast(build.negate(goes_after_equals), build.type_of(key).dtype));
  const Value is_least = build.less(key, bound);
  const Value steps_before = build.partition_point(build.number(0), sampled, [&](Value entry) {
    return build.apply(LessEqual, build.load(sample, {entry}), bound);
  });
  const Value low = build.multiply(steps_before, step);
  const Value high = build.smaller(build.with(Subtract, build.add(low, step), 1), length);
  const Value place = build.partition_point(low, high, [&](Value entry) {
    return build.apply(LessEqual, build.key_at(table, entry, dtype), bound);
  });
  build.store(places, {element}, build.cast(build.select(is_least, build.number(0), place), int64));
  build.end();
  return kernel;
}

ir::Kernel compactor(int threads) {
  ir::Kernel kernel;
  KeyWriter build(kernel, threads);
  const int per_thread = static_cast<int>(compacted_block) / threads;
  const int flags = build.add_buffer({uint8});
  const int ends = build.add_buffer({int64});
  const int positions = build.add_buffer({int64});
  const int sums = build.add_buffer({int32, ir::Buffer::Space::Shared, threads});
  const int found = build.add_buffer({int32, ir::Buffer::Space::Shared, static_cast<int>(compacted_block)});
  const Value last = build.with(Subtract, build.argument(), 1);
  const Value thread = build.thread_id(int32);
  const Value first = build.with(Multiply, build.global_thread(), per_thread);

  std::vector<Value> is_set;
  Value own = build.number(0);
  for (int at = 0; at < per_thread; ++at) {
    const Value index = build.with(Add, first, at);
    is_set.push_back(build.both(build.apply(LessEqual, index, last),
                                build.with(NotEqual, build.load(flags, {build.smaller(index, last)}), 0)));
    own = build.add(own, build.cast(is_set.back(), int32));
  }
  const Value sum = build.sum_up_to_here(own);
  build.store(sums, {thread}, sum);
  Value place = build.subtract(sum, own);
  for (int at = 0; at < per_thread; ++at) {
    build.begin_if(is_set[at]);
    build.store(found, {place}, build.with(Add, first, at));
    build.end();
    place = build.add(place, build.cast(is_set[at], int32));
  }
  build.statement(Op::Barrier);
  const Value count = build.load(sums, {build.number(threads - 1)});
  const Value start = build.subtract(build.cast(build.load(ends, {build.group_id(int32)}), int32), count);
  const Value at = build.begin_for(thread, count, build.number(threads));
  build.store(positions, {build.add(start, at)}, build.cast(build.load(found, {at}), int64));
  build.end();
  return kernel;
}

}  // namespace pellucid::device
