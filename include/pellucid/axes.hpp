// A choice of axes.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace pellucid {

/// `{}` is every axis; `1`, `{0, -1}` and a vector name some. Negative axes count from the end.
struct Axes {
  std::optional<std::vector<int>> chosen;

  Axes() = default;
  Axes(int axis) : chosen(std::vector<int>{axis}) {}
  Axes(std::initializer_list<int> axes) : chosen(axes) {}
  Axes(std::vector<int> axes) : chosen(std::move(axes)) {}
};

}  // namespace pellucid
