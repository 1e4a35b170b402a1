#include "pellucid/scope.hpp"

#include "base/site.hpp"
#include "graph/window.hpp"

namespace pellucid {

Scope::Scope(std::string name) : outer_(attribution().site.scopes) {
  attribution().site.scopes = std::make_shared<ScopeFrame>(ScopeFrame{std::move(name), outer_});
}
Scope::~Scope() { attribution().site.scopes = std::move(outer_); }

AllowNonfinite::AllowNonfinite() { ++attribution().allow_depth; }
AllowNonfinite::~AllowNonfinite() { --attribution().allow_depth; }

Caller::Caller(Location where) : outermost_(!attribution().has_caller) {
  if (!outermost_) return;
  Attribution& current = attribution();
  current.has_caller = true;
  current.site.where = where;
}

Caller::~Caller() {
  if (!outermost_) return;
  Attribution& current = attribution();
  current.has_caller = false;
  current.site.where = Location::unknown();
}

Operation::Operation(const char* name, Location where, const char* node)
    : caller_(where), outermost_(attribution().site.op == nullptr) {
  if (!outermost_) return;
  Site& site = attribution().site;
  site.op = name;
  site.node = node;
  site.operation = next_operation();
}

Operation::~Operation() noexcept(false) {
  if (!outermost_) return;
  Site& site = attribution().site;
  site.op = nullptr;
  site.node = nullptr;
  site.operation = 0;
}

Composite::Composite(const char* name, Location where) : operation_(name, where) {
  ++attribution().composite_depth;
}
Composite::~Composite() noexcept(false) { --attribution().composite_depth; }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is valid only while the guard lives.
Array Composite::finish(const Array& value, DType dtype) const {
  return graph::finish_composite(value, dtype);
}

}  // namespace pellucid
