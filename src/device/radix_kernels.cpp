#include "device/radix_kernels.hpp"

#include "device/key_writer.hpp"

namespace pellucid::device {
namespace {

/// The words here are uint32, and indices are int32.
class RadixWriter : public KeyWriter {
 public:
  /// The threads that rank their entries together, with a bit each in a word.
  static constexpr int crew = 32;
  static constexpr int crews = radix_digits / crew;
  static constexpr int tile = radix_tile;
  static constexpr int per_thread = tile / radix_digits;

  struct Entry {
    Value key;
    Value position;
  };

  RadixWriter(ir::Kernel& kernel, DType dtype, bool is_first)
      : KeyWriter(kernel, radix_digits),
        dtype_(dtype),
        is_first_(is_first),
        source_(add_buffer({is_first ? unsigned_like(dtype) : uint64})),
        counts_(add_buffer({int32})),
        batches_(add_buffer({int32})),
        length_(argument()),
        in_row_(argument()),
        chunk_length_(argument()),
        shift_(cast(argument(), uint32)),
        descends_(with(NotEqual, argument(), 0)),
        thread_(thread_id(int32)),
        row_(apply(Divide, group_id(int32), in_row_)),
        chunk_(apply(Remainder, group_id(int32), in_row_)),
        end_(smaller(multiply(with(Add, chunk_, 1), chunk_length_), length_)),
        batches_in_row_(with(Divide, with(Add, in_row_, radix_batch - 1), radix_batch)),
        batch_(with(Divide, chunk_, radix_batch)) {}

  void count_digits() {
    const int seen = shared(int32, radix_digits);
    store(seen, {thread_}, number(0));
    meet();
    const Value start = begin_tiles();
    const std::vector<Entry> own = read_tile(start);
    for (int turn = 0; turn < per_thread; ++turn) {
      begin_if(less(add(start, owned(turn)), end_));
      atomic(Add, seen, digit_of(own[turn].key), number(1));
      end();
    }
    end();
    meet();
    const Value count = load(seen, {thread_});
    store(counts_, {of_chunk(chunk_)}, count);
    atomic(Add, batches_, of_batch(batch_), count);
  }

  void move_entries(bool is_last) {
    const int target = add_buffer({is_last ? int64 : uint64});
    const int words = shared(uint32, 2 * tile);
    const int counts = shared(int32, crews * radix_digits);
    const int offsets = shared(int32, radix_digits);
    const Value next_place = variable(add(multiply(row_, length_), first_place()));
    const Value start = begin_tiles();
    const std::vector<Entry> own = read_tile(start);
    const std::vector<Value> ranks = rank_in_crews(own, words, counts);

    // Each thread turns the counts of its digit into the places in the tile where each crew's entries begin.
    std::vector<Value> before = {number(0)};
    for (int each = 0; each < crews; ++each)
      before.push_back(add(before.back(), load(counts, {with(Add, thread_, each * radix_digits)})));
    const Value first = subtract(sum_up_to_here(before.back()), before.back());
    for (int each = 0; each < crews; ++each)
      store(counts, {with(Add, thread_, each * radix_digits)}, add(first, before[each]));
    store(offsets, {thread_}, subtract(get(next_place), first));
    set(next_place, add(get(next_place), before.back()));
    meet();

    // They pass through shared memory, so that those with one digit are written side by side.
    for (int turn = 0; turn < per_thread; ++turn) {
      const Value place = add(load(counts, {in_crew(own[turn])}), ranks[turn]);
      store(words, {place}, own[turn].key);
      store(words, {with(Add, place, tile)}, own[turn].position);
    }
    meet();
    for (int turn = 0; turn < per_thread; ++turn) {
      const Value place = with(Add, thread_, turn * radix_digits);
      begin_if(less(add(start, place), end_));
      const Value key = load(words, {place});
      const Value position = cast(load(words, {with(Add, place, tile)}), is_last ? int64 : uint64);
      store(target, {add(load(offsets, {digit_of(key)}), place)},
            is_last ? position : apply(Or, with(ShiftLeft, cast(key, uint64), 32), position));
      end();
    }
    meet();
    end();
  }

 private:
  int shared(DType dtype, int size) { return add_buffer({dtype, ir::Buffer::Space::Shared, size}); }
  void meet() { statement(ir::Op::Barrier); }
  Value begin_tiles() { return begin_for(multiply(chunk_, chunk_length_), end_, number(tile), ir::Unlikely); }
  Value digit_of(Value key) {
    return cast(with(And, apply(ShiftRight, key, shift_), radix_digits - 1), int32);
  }
  /// Where this thread's digit is counted.
  Value of_chunk(Value chunk) {
    return add(with(Multiply, add(multiply(row_, in_row_), chunk), radix_digits), thread_);
  }
  Value of_batch(Value batch) {
    return add(with(Multiply, add(multiply(row_, batches_in_row_), batch), radix_digits), thread_);
  }
  Value first_of_crew() { return with(Multiply, with(And, thread_, -crew), per_thread); }
  Value in_crew(const Entry& entry) { return add(first_of_crew(), digit_of(entry.key)); }
  /// A crew has a run of the tile, and takes it a turn at a time.
  Value owned(int turn) { return add(first_of_crew(), with(Add, with(And, thread_, crew - 1), turn * crew)); }

  /// Past the chunk's end the keys are the largest, so those entries stay last.
  std::vector<Entry> read_tile(Value start) {
    std::vector<Entry> own;
    for (int turn = 0; turn < per_thread; ++turn) {
      const Value position = add(start, owned(turn));
      const Value index = add(multiply(row_, length_), smaller(position, with(Subtract, end_, 1)));
      Entry entry{};
      if (is_first_) {
        const Value key = key_at(source_, index, dtype_);
        entry = {select(descends_, apply(Not, key), key), cast(position, uint32)};
      } else {
        const Value word = load(source_, {index});
        entry = {cast(with(ShiftRight, word, 32), uint32), cast(word, uint32)};
      }
      own.push_back({select(less(position, end_), entry.key, constant(~0U, uint32)), entry.position});
    }
    return own;
  }

  /// In its row: where this chunk's entries with this thread's digit begin.
  Value first_place() {
    const Value total = variable(number(0));
    const Value earlier = variable(number(0));
    const Value batch = begin_for(number(0), batches_in_row_, number(1));
    const Value count = load(batches_, {of_batch(batch)});
    set(total, add(get(total), count));
    set(earlier, add(get(earlier), select(less(batch, batch_), count, number(0))));
    end();
    const Value chunk = begin_for(with(Multiply, batch_, radix_batch), chunk_, number(1));
    set(earlier, add(get(earlier), load(counts_, {of_chunk(chunk)})));
    end();
    return add(subtract(sum_up_to_here(get(total)), get(total)), get(earlier));
  }

  Value bits_set(Value word) {
    word = subtract(word, with(And, with(ShiftRight, word, 1), 0x55555555));
    word = add(with(And, word, 0x33333333), with(And, with(ShiftRight, word, 2), 0x33333333));
    word = with(And, add(word, with(ShiftRight, word, 4)), 0x0f0f0f0f);
    return cast(with(ShiftRight, with(Multiply, word, 0x01010101), 24), int32);
  }

  /// How many earlier entries of its crew have each entry's digit. It leaves each crew's counts in `counts`.
  std::vector<Value> rank_in_crews(const std::vector<Entry>& own, int words, int counts) {
    for (int turn = 0; turn < 2 * per_thread; ++turn) {
      const Value place = with(Add, thread_, turn * radix_digits);
      store(words, {place}, constant(0, uint32));
      if (turn < crews) store(counts, {place}, number(0));
    }
    meet();
    const Value bit = apply(ShiftLeft, constant(1, uint32), cast(with(And, thread_, crew - 1), uint32));
    std::vector<Value> ranks;
    for (int turn = 0; turn < per_thread; ++turn) {
      // Turns alternate between two sets of words, so that one is cleared while the other is filled.
      const Value slot = in_crew(own[turn]);
      const Value word = with(Add, slot, turn % 2 * tile);
      atomic(Or, words, word, bit);
      meet();
      const Value alike = load(words, {word});
      ranks.push_back(add(load(counts, {slot}), bits_set(apply(And, alike, with(Subtract, bit, 1)))));
      meet();
      begin_if(apply(LessEqual, with(ShiftRight, alike, 1), with(Subtract, bit, 1)));  // The last of them.
      store(counts, {slot}, with(Add, ranks.back(), 1));
      store(words, {word}, constant(0, uint32));
      end();
    }
    meet();
    return ranks;
  }

  DType dtype_;
  bool is_first_;
  int source_, counts_, batches_;
  Value length_, in_row_, chunk_length_, shift_, descends_;
  Value thread_, row_, chunk_, end_, batches_in_row_, batch_;
};

static_assert(RadixWriter::crew * RadixWriter::per_thread == radix_digits,
              "a crew's run is as long as its counts");

}  // namespace

ir::Kernel digit_counter(DType dtype, bool is_first) {
  ir::Kernel kernel;
  RadixWriter(kernel, dtype, is_first).count_digits();
  return kernel;
}

ir::Kernel digit_mover(DType dtype, bool is_first, bool is_last) {
  ir::Kernel kernel;
  RadixWriter(kernel, dtype, is_first).move_entries(is_last);
  return kernel;
}

}  // namespace pellucid::device
