// What the kernels that put elements in order have in common.
#pragma once

#include <functional>

#include "compiler/ir/builder.hpp"
#include "compiler/schedule/teams.hpp"
#include "device/order_keys.hpp"

namespace pellucid::device {

/// A builder of scalar code on int32 indices.
class KeyWriter : public ir::Builder {
 public:
  using Value = ir::Value;
  using enum Primitive;

  KeyWriter(ir::Kernel& kernel, int threads) : Builder(kernel, 1) { kernel.group_size = threads; }

  Value number(int value) { return constant(value, int32); }
  Value argument() { return parameter(add_parameter(int32)); }
  Value smaller(Value a, Value b) { return apply(Minimum, a, b); }
  Value global_thread() {
    return add(with(Multiply, group_id(int32), kernel().group_size), thread_id(int32));
  }

  /// Of an element in a buffer of `unsigned_like(dtype)`. It has 32 bits unless the element has more.
  Value key_at(int buffer, Value index, DType dtype) {
    const OrderKeys rule(dtype);
    const DType word = size_of(dtype) == 8 ? uint64 : uint32;
    const Value bits = cast(load(buffer, {index}), word);
    const Value sign = constant_bits(rule.sign, word);
    if (rule.infinity == 0) return apply(Xor, bits, sign);
    const Value size = apply(And, bits, constant_bits(rule.sign - 1, word));
    const Value key = select(less(bits, sign), apply(Add, sign, size), subtract(sign, size));
    return select(less(constant_bits(rule.infinity, word), size),
                  constant_bits(rule.sign + rule.infinity + 1, word), key);
  }

  /// For each thread of the group, the sum of its `own` and of all earlier threads'. They all meet in it.
  Value sum_up_to_here(Value own) {
    const schedule::Team team{*this, Add, like(own, 0), thread_id(int32), kernel().group_size};
    return team.running_totals(own, variable(like(own, 0)));
  }

  /// The first of `low` to `high` for which `is_before` is false.
  Value partition_point(Value low, Value high, const std::function<Value(Value)>& is_before) {
    const Value first = variable(low);
    const Value end = variable(high);
    begin_for(number(0), number(32), number(1), ir::Unlikely);
    begin_if(apply(LessEqual, get(end), get(first)));
    statement(ir::Op::Break);
    Builder::end();
    const Value middle = add(get(first), with(ShiftRight, subtract(get(end), get(first)), 1));
    const Value goes_up = is_before(middle);
    set(first, select(goes_up, with(Add, middle, 1), get(first)));
    set(end, select(goes_up, get(end), middle));
    Builder::end();
    return get(first);
  }
};

}  // namespace pellucid::device
