#include "evaluation.hpp"

namespace pellucid::fused {

Evaluation::Evaluation(const Program& program, const Origin& origin)
    : program_(program), observer_(graph_, origin), executor_(graph_, observer_) {
  for (const Instruction& instruction : program.instructions) values_.push_back(instruction.fixed);
  // With the lookups first, most reasons to decline come before any work.
  for (const bool is_lookup : {true, false}) {
    for (int slot = 0; slot < std::ssize(program.instructions); ++slot) {
      const Instruction& instruction = program.instructions[slot];
      const bool is_computed = instruction.opcode != Opcode::fixed && instruction.opcode < Opcode::store;
      if (is_computed && instruction.is_lookup == is_lookup) computed_slots_.push_back(slot);
    }
  }
}

void Evaluation::clear() {
  gain_ = 0;
  executor_.clear();
  observer_.clear();
  graph_.clear();
}

// The caller keeps the object alive.
Value Evaluation::value_of(PyObject* object) {
  if (PyArray_CheckExact(object)) return array_value(graph_.array(object));
  const Value value = plain_value(object);
  if (is_inexact(value.type)) {
    // The checker sees a NaN only in the original statement.
    require(!is_nan(value));
    if (Observer::has_veto()) observer_.note_scalar(object);
  }
  return value;
}

Value Evaluation::result_of_numpy(PyObject* object) {
  Value value = value_of(object);
  value.is_temporary = value.kind == Kind::array;
  return value;
}

Value Evaluation::scalar_value(int type, const Element& element) {
  const Value value{.kind = Kind::scalar, .type = type, .element = element};
  require(!is_nan(value));
  return value;
}

Value Evaluation::read_element(const Node& memory, char* address) {
  ++gain_;
  return scalar_value(memory.type, executor_.read_element(memory, address));
}

// As in NumPy, a result without axes is a scalar, and has a scalar's arithmetic.
Value Evaluation::value_of(Node& computed) {
  gain_ += computed.size < least_size_for_vector_functions ? 2 : 3;
  if (computed.ndim > 0) return array_value(computed, true);
  return scalar_value(computed.type, executor_.materialize(computed).element);
}

Node& Evaluation::memory_of(const Value& value) {
  require(value.kind == Kind::array);
  return executor_.materialize(*value.node);
}

Value Evaluation::step(const Instruction& instruction, PyObject* const* arguments) {
  switch (instruction.opcode) {
    case Opcode::argument: return value_of(arguments[instruction.argument]);
    case Opcode::attribute: return attribute(operand(instruction, 0), instruction);
    case Opcode::item: return item(operand(instruction, 0), operand(instruction, 1));
    case Opcode::operation:
      return operate(instruction.operation, operand(instruction, 0),
                     instruction.operands.size() > 1 ? &operand(instruction, 1) : nullptr);
    case Opcode::call: return call(instruction);
    case Opcode::target_item:
      return target_item(operand(instruction, 0), operand(instruction, 1), instruction.is_updated);
    case Opcode::target_attribute: return target_attribute(operand(instruction, 0), instruction);
    default: {
      Value named = operand(instruction, 0);
      named.is_temporary = false;
      return named;
    }
  }
}

Reference Evaluation::finish(const Value& value) {
  if (value.kind == Kind::array) {
    require(value.is_temporary);
    return Reference(Py_NewRef(memory_of(value).owner));
  }
  require(value.is_element() && (gain_ != 0 || executor_.has_run()));
  if (Observer::has_veto()) observer_.ask_veto({});
  return box(value);
}

void Evaluation::assign(const Value& target, const Value& value, bool can_mend) {
  require(target.kind == Kind::array && value.is_numeric());
  Node& memory = *target.node;
  require(memory.form == Form::memory);
  gain_ += 2;
  if (memory.ndim > 0) return executor_.write(memory, node_for(value, memory.type), can_mend);
  require(value.is_element());
  executor_.write_element(memory, convert_element(value, memory.type));
}

void Evaluation::update(const Instruction& instruction, bool can_mend) {
  const Value& target = operand(instruction, 0);
  const Value& change = operand(instruction, 1);
  require(target.kind == Kind::array && target.node->form == Form::memory && change.is_numeric());
  Node& memory = *target.node;
  if (memory.ndim == 0) {
    require(change.is_element());
    const Value before = read_element(memory, memory.data);
    return assign(target, operate_on_elements(instruction.operation, before, &change), can_mend);
  }
  // NumPy does a lone operation in one pass too, and has no need to be able to take it back.
  constexpr npy_intp most_for_lone_update = 1024;
  if (memory.size <= most_for_lone_update || (change.kind == Kind::array && change.node->is_pending())) {
    gain_ += 2;
  } else {
    require(executor_.has_run() || settings.hooks->delegate != Py_None);
  }
  Node& result = instruction.operation == Operator::power
                     ? power(target, change)
                     : apply(ufuncs[instruction.operation], std::array{&target, &change});
  if (result.type != memory.type) {
    const Reference from(reinterpret_cast<PyObject*>(PyArray_DescrFromType(result.type)));
    require(PyArray_CanCastTypeTo(reinterpret_cast<PyArray_Descr*>(from.get()),
                                  PyArray_DESCR(as_array(graph_.object_of(memory))),
                                  NPY_SAME_KIND_CASTING) != 0);
  }
  executor_.write(memory, result, can_mend);
}

Reference Evaluation::run(PyObject* const* arguments, bool can_mend) {
  const Instruction& last = program_.instructions.back();
  const int updated = last.opcode == Opcode::update ? last.operands[0] : -1;
  for (const int slot : computed_slots_) {
    const Instruction& instruction = program_.instructions[slot];
    const Value& value = *new (&values_[slot]) Value(step(instruction, arguments));
    require(!instruction.must_be_numeric || value.is_numeric());
    require(slot != updated || value.kind == Kind::array);  // Now, before the change has cost anything.
    if (instruction.uses > 1 && value.kind == Kind::array) value.node->uses += instruction.uses - 1;
  }
  if (last.opcode == Opcode::store) {
    assign(operand(last, 0), operand(last, 1), can_mend);
  } else if (last.opcode == Opcode::update) {
    update(last, can_mend);
  } else {
    return finish(values_.back());
  }
  return nullptr;
}

}  // namespace pellucid::fused
