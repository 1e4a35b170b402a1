// The entries of a stretch of the tape, and what it knows and keeps of each storage.
#pragma once

#include <c10/util/flat_hash_map.h>
#include <torch/csrc/utils/pybind.h>

namespace torch::jit {
// Its header would treble the time to compile.
py::object toPyObject(c10::IValue ivalue);
}  // namespace torch::jit

namespace pellucid::tape {

using c10::DispatchKey;
using c10::IValue;

/// As `operators.Role`.
enum Role : unsigned {
  Hidden = 1,
  Composite = 2,
  AutocastOnCpu = 4,
  AutocastOnCuda = 8,
  Blank = 16,
  Enters = 32,
  SparesCopy = 64,
  Random = 128,
  Rejects = 256,
  AlwaysDecides = 512,
  Reads = 1024,
  Maps = 2048,
  Asks = 16384,
};

struct Line {
  PyObject* code = nullptr;  ///< Kept alive by `Tape::frames`.
  int instruction = 0;
};

struct Site {
  Line user;
  Line library;
  std::uintptr_t module = 0;
  bool is_pytorchs = false;  ///< Whether PyTorch's own Python made the call.
};

struct View {
  int slot = -1;  ///< Negative for a None in a list.
  int argument = 0;
  bool in_list = false;
  bool is_conj = false;
  bool is_neg = false;
  at::ScalarType dtype = at::kFloat;
  std::int64_t offset = 0;
  c10::SmallVector<std::int64_t, 8> sizes_and_strides;
};

struct Entry {
  py::object described;
  std::vector<IValue> plain;  ///< The arguments, with None where there were tensors.
  c10::SmallVector<View, 3> views;
  c10::SmallVector<View, 1> results;
  Site site;
  std::int64_t next_node = 0;
  std::int64_t in_node = -1;
  bool records_graph = false;
  bool failed = false;
  std::optional<at::Generator> generator;
  std::optional<double> value;

  void clear() {
    described = {};
    plain.clear();
    views.clear();
    results.clear();
    in_node = -1;
    failed = false;
    generator.reset();
    value.reset();
  }
};

/// Entries that are used again keep their buffers, and spare the allocator.
inline std::vector<std::unique_ptr<Entry>>& spare_entries() {
  static auto* const spare = new std::vector<std::unique_ptr<Entry>>;
  return *spare;
}

/// One storage.
struct Slot {
  c10::weak_intrusive_ptr<c10::StorageImpl> weak;  ///< It also keeps the address from being used again.
  c10::Device device;
  at::ScalarType dtype;
  c10::Storage held = {};
  c10::Storage copy = {};  ///< As it was found, if it has since been written.
  std::size_t bytes = 0;
  std::size_t least_weight = 0;  ///< What holding it counts as, however small it is.
  bool is_found = false;
  bool is_blank = false;
  int entered_at = -1;
  int written_at = -1;
  std::int64_t dirty_begin = INT64_MAX;  ///< In bytes.
  std::int64_t dirty_end = 0;

  bool is_written() const { return written_at >= 0; }
};

inline at::Tensor elements_of(const c10::Storage& storage, at::ScalarType dtype, std::int64_t begin,
                              std::int64_t end) {
  const auto size = static_cast<std::int64_t>(c10::elementSize(dtype));
  const c10::DispatchKeySet keys(c10::computeDispatchKey(dtype, at::kStrided, storage.device()));
  at::Tensor flat =
      at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage), keys, c10::scalarTypeToTypeMeta(dtype));
  flat.unsafeGetTensorImpl()->set_sizes_contiguous({end / size - begin / size});
  flat.unsafeGetTensorImpl()->set_storage_offset(begin / size);
  return flat;
}

template <class Visit>
void each_tensor(const IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList() && !value.isIntList()) {
    for (const IValue& item : value.toListRef()) each_tensor(item, visit);
  }
}

inline bool is_plain(const at::Tensor& tensor) {
  return tensor.has_storage() && tensor.layout() == at::kStrided && !tensor.is_meta() &&
         !tensor.key_set().has_any(c10::DispatchKeySet({DispatchKey::Quantized, DispatchKey::NestedTensor,
                                                        DispatchKey::ZeroTensor, DispatchKey::Python}));
}

inline py::object to_python(const Line& line) {
  return line.code == nullptr ? py::object(py::none())
                              : py::make_tuple(py::handle(line.code), line.instruction);
}

inline py::tuple to_python(const Site& site) {
  return py::make_tuple(to_python(site.user), to_python(site.library), site.module);
}

inline py::list to_python(c10::ArrayRef<View> views) {
  py::list all;
  for (const View& view : views) {
    const std::vector<std::int64_t> both(view.sizes_and_strides.begin(), view.sizes_and_strides.end());
    all.append(py::make_tuple(view.slot, view.argument, view.in_list, view.is_conj, view.is_neg, view.dtype,
                              view.offset, both));
  }
  return all;
}

/// The tape from one cut to the next.
struct Segment {
  Segment() = default;
  Segment(const Segment&) = delete;

  ~Segment() {
    constexpr std::size_t most_spare = 1 << 13;
    for (std::unique_ptr<Entry>& entry : entries) {
      if (spare_entries().size() == most_spare) break;
      entry->clear();
      spare_entries().push_back(std::move(entry));
    }
  }

  bool holds = true;  ///< Whether it keeps what it finds alive, and copies what is overwritten.
  std::int64_t copy_allowance = 0;
  std::int64_t bytes_since_poll = 0;
  bool is_novel = false;
  std::vector<std::unique_ptr<Entry>> entries;
  std::vector<Slot> slots;
  ska::flat_hash_map<const void*, int> numbers;
  std::vector<std::pair<int, at::Tensor>> peaks;  ///< The maximum of each tensor that decided something.

  void hold(Slot& slot, const at::Tensor& tensor) {
    slot.is_found = true;
    if (!holds) return;
    slot.held = tensor.storage();
    bytes_since_poll += static_cast<std::int64_t>(std::max(slot.bytes, slot.least_weight));
  }

  /// Gives the slot's number, and whether it is new.
  std::pair<int, bool> slot_of(const at::Tensor& tensor) {
    const c10::Storage& storage = tensor.storage();
    const auto [at, is_new] = numbers.emplace(storage.unsafeGetStorageImpl(), slots.size());
    if (is_new) slots.push_back({storage.getWeakStorageImpl(), tensor.device(), tensor.scalar_type()});
    Slot& slot = slots[at->second];
    slot.bytes = std::max(slot.bytes, storage.nbytes());
    return {at->second, is_new};
  }

  static View view_of(const at::Tensor& tensor, int slot, int argument, bool in_list) {
    View view{slot,
              argument,
              in_list,
              tensor.is_conj(),
              tensor.is_neg(),
              tensor.scalar_type(),
              tensor.storage_offset()};
    view.sizes_and_strides.append(tensor.sizes().begin(), tensor.sizes().end());
    view.sizes_and_strides.append(tensor.strides().begin(), tensor.strides().end());
    return view;
  }

  void mark_written(Slot& slot, const at::Tensor& tensor) const {
    slot.written_at = static_cast<int>(entries.size());
    if (tensor.numel() == 0) return;
    std::int64_t last = tensor.storage_offset();
    for (int axis = 0; axis < tensor.dim(); ++axis) last += (tensor.size(axis) - 1) * tensor.stride(axis);
    slot.dirty_begin = std::min(slot.dirty_begin, tensor.storage_offset() * tensor.element_size());
    slot.dirty_end = std::max(slot.dirty_end, (last + 1) * tensor.element_size());
    slot.dtype = tensor.scalar_type();
  }

  View add_argument(const at::Tensor& tensor, int argument, bool in_list, bool writes, bool spares_copy) {
    const auto [number, is_new] = slot_of(tensor);
    Slot& slot = slots[number];
    // What `empty` made and no operator wrote was filled by code that the tape cannot see, if by any.
    if (is_new || (slot.is_blank && !slot.is_written() && !slot.is_found && !writes)) hold(slot, tensor);
    if (writes && slot.is_found && !slot.is_written() && holds) {
      const auto bytes = static_cast<std::int64_t>(tensor.storage().nbytes());
      if (!(is_new && spares_copy) && bytes <= copy_allowance) {
        slot.copy = elements_of(tensor.storage(), at::kByte, 0, bytes).clone().storage();
        copy_allowance -= bytes;
      }
    }
    if (writes) mark_written(slot, tensor);
    return view_of(tensor, number, argument, in_list);
  }

  View add_result(const at::Tensor& tensor, unsigned roles) {
    if (!is_plain(tensor)) return {};
    const auto [number, is_new] = slot_of(tensor);
    Slot& slot = slots[number];
    if (roles & Enters) {
      // A batch from a loader's worker keeps a file open.
      if (roles & Maps) slot.least_weight = 1 << 20;
      if (is_new) hold(slot, tensor);
      if (is_new) slot.entered_at = static_cast<int>(entries.size());
    } else if (roles & Blank) {
      slot.is_blank = true;
    } else if (is_new || slot.is_written()) {
      mark_written(slot, tensor);
    }
    return view_of(tensor, number, 0, false);
  }

  /// The storage, if anything but the tape still uses it.
  static c10::Storage in_use(const Slot& slot) {
    return slot.weak.use_count() > (slot.held ? 1U : 0U) ? c10::Storage(slot.weak.lock()) : c10::Storage();
  }

  /// Lets go of all memory on devices. The entries can still be read.
  void release() {
    for (Slot& slot : slots) {
      if (slot.is_found) slot.held = slot.copy = {};
    }
    peaks.clear();
  }

  std::int64_t burden() const {
    std::size_t bytes = 0;
    for (const Slot& slot : slots) {
      if (slot.copy) bytes += slot.copy.nbytes();
      if (slot.held && slot.held.use_count() == 1) bytes += std::max(slot.held.nbytes(), slot.least_weight);
    }
    return static_cast<std::int64_t>(bytes);
  }

  /// What it wrote that is still in use: the position of each last write, and the elements.
  std::pair<std::vector<int>, std::vector<at::Tensor>> survivors(const std::vector<at::Tensor>& but) const {
    std::vector<bool> is_left_out(slots.size());
    for (const at::Tensor& tensor : but) {
      const auto at = numbers.find(tensor.storage().unsafeGetStorageImpl());
      if (at != numbers.end()) is_left_out[at->second] = true;
    }
    std::pair<std::vector<int>, std::vector<at::Tensor>> all;
    for (std::size_t number = 0; number < slots.size(); ++number) {
      const Slot& slot = slots[number];
      if (!slot.is_written() || is_left_out[number] || c10::isIntegralType(slot.dtype, true)) continue;
      const c10::Storage storage = in_use(slot);
      const auto end = std::min(slot.dirty_end, static_cast<std::int64_t>(storage ? storage.nbytes() : 0));
      if (end <= slot.dirty_begin) continue;
      all.first.push_back(slot.written_at);
      all.second.push_back(elements_of(storage, slot.dtype, slot.dirty_begin, end));
    }
    return all;
  }

  py::list entered() const {
    py::list all;
    for (const Slot& slot : slots) {
      if (slot.entered_at < 0 || slot.is_written() || c10::isIntegralType(slot.dtype, true)) continue;
      if (const c10::Storage storage = in_use(slot)) all.append(py::make_tuple(storage, slot.entered_at));
    }
    return all;
  }

  py::list export_entries(std::size_t first, std::size_t end) const {
    py::list all;
    for (std::size_t at = first; at < std::min(end, entries.size()); ++at) {
      const Entry& entry = *entries[at];
      py::list plain;
      for (const IValue& value : entry.plain) plain.append(torch::jit::toPyObject(value));
      all.append(py::make_tuple(entry.described, plain, to_python(entry.views), to_python(entry.results),
                                to_python(entry.site), entry.next_node, entry.in_node, entry.records_graph,
                                entry.failed, entry.generator, entry.value));
    }
    return all;
  }

  py::list export_slots() const {
    const auto or_none = [](const c10::Storage& storage) { return storage ? py::cast(storage) : py::none(); };
    py::list all;
    for (const Slot& slot : slots) {
      all.append(py::make_tuple(or_none(c10::Storage(slot.weak.lock())), or_none(slot.copy), slot.device,
                                slot.dtype, slot.bytes, slot.is_found, slot.is_blank, slot.entered_at));
    }
    return all;
  }
};

}  // namespace pellucid::tape
