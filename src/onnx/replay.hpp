// Runs a program: by replaying the plan of an earlier run with such inputs, wherever that is possible.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "base/hash.hpp"
#include "onnx/record.hpp"

namespace pellucid::onnx {

class Replayer {
 public:
  explicit Replayer(const Program& program) : program_(program) {}

  /// See `Model::execute`. Any thread may call it.
  std::vector<NamedArray> execute(const std::vector<Input>& inputs, const RunOptions& options);

 private:
  struct Folded;
  struct Replay;
  /// The latest first.
  template <class Entry>
  using Recent = std::list<std::pair<Hash, std::shared_ptr<Entry>>>;

  template <class Entry, class Make>
  std::shared_ptr<Entry> find_or_make(Recent<Entry>& entries, std::size_t most, Hash key, const Make& make);

  const Program& program_;
  std::mutex mutex_;
  Recent<Folded> folded_;
  Recent<Replay> replays_;
};

}  // namespace pellucid::onnx
