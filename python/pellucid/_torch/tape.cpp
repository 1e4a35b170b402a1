// Records the operators that PyTorch runs, and holds no intermediate. `standin.py` does the same in Python.
//
// It observes through RecordFunction, as the profiler does, and so changes nothing about how an operator is
// dispatched. Of the calls that nest for one line of Python, it keeps the outermost that runs a kernel.
// The interpreter's lock guards all state.
#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/SequenceNumber.h>
#include <ATen/ops/amax.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/profiler/orchestration/observer.h>

#include <cmath>

#include "segment.hpp"

namespace {

using namespace pellucid::tape;

/// As `sites.Frame`.
enum Frame : int { User, Library, Plumbing, ModuleCall, Engine };

struct Operator {
  py::object described;
  unsigned roles = 0;
  std::uint64_t written = 0;   ///< A bit for each argument.
  std::uint64_t deciding = 0;  ///< The same.
  int training = -1;           ///< The argument, if any, that must be true for it to write.
  std::size_t arguments = 0;
  std::size_t returns = 0;
};

struct Tape {
  py::object describe;  ///< (name, overload) -> Operator
  py::object classify;  ///< code -> Frame
  py::object notify;    ///< (Role or 0 for a poll, Operator, tensor or None)
  py::object fail;      ///< (what went wrong)
  py::str self = "self";
  std::shared_ptr<Segment> segment = std::make_shared<Segment>();
  std::unordered_map<const char*, Operator> operators;
  ska::flat_hash_map<PyObject*, Frame> frames;
  ska::flat_hash_set<std::size_t> seen;  ///< Hashes of a site, an operator and a dtype.
  std::optional<at::CallbackHandle> callback;

  const Operator* operator_of(const at::RecordFunction& call) {
    // The name lives in the overload's schema, so its address stands for the overload.
    if (const auto at = operators.find(call.name()); at != operators.end()) return &at->second;
    const auto name = call.operator_name();
    if (!name) return nullptr;
    const py::object described = describe(name->name, name->overload_name);
    const Operator made{described,
                        described.attr("roles").cast<unsigned>(),
                        described.attr("written").cast<std::uint64_t>(),
                        described.attr("deciding").cast<std::uint64_t>(),
                        described.attr("training").cast<int>(),
                        call.num_inputs(),
                        call.num_outputs()};
    return &operators.emplace(call.name(), made).first->second;
  }

  Site site() {
    Site site;
    auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (frame && (site.user.code == nullptr || site.module == 0)) {
      auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
      const auto code = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
      auto known = frames.find(code.ptr());
      if (known == frames.end()) {
        const auto kind = static_cast<Frame>(classify(code).cast<int>());
        known = frames.emplace(code.inc_ref().ptr(), kind).first;
      }
      const Frame kind = known->second;
      if (kind == Engine) break;
      site.is_pytorchs |= kind == Plumbing && raw == PyEval_GetFrame();
      if (kind == User && site.user.code == nullptr) site.user = {code.ptr(), PyFrame_GetLasti(raw)};
      if (kind == Library && site.user.code == nullptr && site.library.code == nullptr)
        site.library = {code.ptr(), PyFrame_GetLasti(raw)};
      if (kind == ModuleCall && site.module == 0) {
        const auto locals = py::reinterpret_steal<py::object>(PyFrame_GetLocals(raw));
        site.module = reinterpret_cast<std::uintptr_t>(py::object(locals[self]).ptr());
      }
      frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
    }
    return site;
  }

  std::unique_ptr<Entry> begin(const py::object& described) {
    constexpr int thread_shift = 40;
    if (spare_entries().empty()) spare_entries().push_back(std::make_unique<Entry>());
    std::unique_ptr<Entry> made = std::move(spare_entries().back());
    spare_entries().pop_back();
    Entry& entry = *made;
    entry.described = described;
    entry.site = site();
    entry.next_node = static_cast<std::int64_t>(at::RecordFunction::currentThreadId() << thread_shift |
                                                at::sequence_number::peek());
    if (const auto node = torch::autograd::get_current_node()) {
      constexpr std::uint64_t sequence_mask = (1ULL << thread_shift) - 1;
      entry.in_node = static_cast<std::int64_t>(node->thread_id() << thread_shift |
                                                (node->sequence_nr() & sequence_mask));
    }
    entry.records_graph = at::GradMode::is_enabled();
    return made;
  }

  void append(Segment& to, std::unique_ptr<Entry> entry) {
    if (!entry->results.empty()) {
      const Site& at = entry->site;
      const std::size_t key =
          c10::get_hash(at.user.code, at.user.instruction, at.library.code, at.library.instruction,
                        static_cast<int>(entry->results[0].dtype));
      to.is_novel |= seen.insert(key).second;
    }
    to.entries.push_back(std::move(entry));
  }

  void poll_if_due() {
    constexpr std::size_t entries_between = 2048;
    constexpr std::int64_t bytes_between = 1 << 26;
    if (segment->entries.size() % entries_between != 0 && segment->bytes_since_poll < bytes_between) return;
    segment->bytes_since_poll = 0;
    notify(0, py::none(), py::none());
  }
};

Tape* tape = nullptr;  // Never freed: it holds Python's objects, and would outlive the interpreter.

/// Excluding this key, which no tensor has on Linux, pauses the tape. Autograd's threads inherit it.
constexpr DispatchKey pause_key = DispatchKey::Metal;

/// Whether this thread is inside a call that the tape has dealt with, and how much of it is to be seen.
enum class Inside { Nothing, AboveAutograd, Kernel };

struct Nesting {
  Inside inside = Inside::Nothing;
  unsigned calls = 0;
};
thread_local Nesting this_thread;

/// What one thread knows of an operator, so that most calls need no lock.
struct Known {
  const Operator* op = nullptr;
  int nested_calls = 0;  ///< In the last of its calls that was not silenced.
};

struct Call : at::ObserverContext {
  Call(Known& what, Nesting now) : known(what), outer(now) {}

  Known& known;
  Nesting outer;
  bool silences = false;
  int exceptions = 0;
  std::shared_ptr<Segment> segment;
  std::unique_ptr<Entry> entry;              ///< Null if it is not recorded.
  c10::SmallVector<at::Tensor, 2> subjects;  ///< The arguments that decide something.
};

struct Lock {
  PyGILState_STATE state = PyGILState_Ensure();
  ~Lock() { PyGILState_Release(state); }
};

/// PyTorch would print an exception from a callback, and go on.
template <class Work>
void guarded(const Work& work) {
  const c10::impl::ExcludeDispatchKeyGuard paused(pause_key);
  try {
    work();
  } catch (py::error_already_set& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) return static_cast<void>(PyErr_SetInterrupt());
    tape->fail(error.what());
  } catch (const std::exception& error) {
    tape->fail(error.what());
  }
}

at::Generator generator_of(c10::ArrayRef<IValue> arguments) {
  std::optional<c10::Device> device;
  for (const IValue& value : arguments) {
    if (value.isGenerator()) return value.toGenerator();
    if (value.isDevice()) device = value.toDevice();
    if (!device) each_tensor(value, [&](const at::Tensor& tensor) { device = tensor.device(); });
  }
  return at::globalContext().defaultGenerator(device.value_or(at::kCPU));
}

at::Tensor peak_of(const at::Tensor& tensor) {
  const c10::impl::ExcludeDispatchKeyGuard unseen(c10::autograd_dispatch_keyset.add(DispatchKey::Python));
  return at::amax(tensor.is_complex() ? at::view_as_real(tensor.is_conj() ? tensor.conj() : tensor) : tensor);
}

/// Not so those of a test for NaN or Inf: `x != x`, `x == inf`, or a comparison with `equal_nan`.
void find_subjects(Call& call, c10::ArrayRef<IValue> arguments) {
  const Operator& op = *call.known.op;
  if (op.roles & Asks) {
    const IValue& other = arguments[1];
    if (other.isSameIdentity(arguments[0]) || (other.isDouble() && !std::isfinite(other.toDouble())) ||
        (arguments.size() > 2 && arguments.back().isBool() && arguments.back().toBool()))
      return;
  }
  for (std::size_t at = 0; op.deciding >> at != 0; ++at) {
    if ((op.deciding >> at & 1) == 0 || !arguments[at].isTensor()) continue;
    const at::Tensor& tensor = arguments[at].toTensor();
    if (tensor.defined() && (tensor.is_floating_point() || tensor.is_complex()) && tensor.numel() > 0 &&
        tensor.element_size() > 1 && !tensor.unsafeGetTensorImpl()->is_wrapped_number())
      call.subjects.push_back(op.written >> at & 1 ? peak_of(tensor) : tensor);
  }
}

void record_arguments(Call& call, c10::ArrayRef<IValue> arguments) {
  const Operator& op = *call.known.op;
  const at::Tensor first =
      !arguments.empty() && arguments[0].isTensor() ? arguments[0].toTensor() : at::Tensor();
  const bool has_floats = first.defined() && first.is_floating_point() && first.numel() > 0;
  if ((op.roles & Rejects) && has_floats) tape->notify(static_cast<int>(Rejects), op.described, first);
  std::unique_ptr<Entry> made = tape->begin(op.described);
  Entry& entry = *made;
  if (op.deciding != 0 && entry.in_node < 0) find_subjects(call, arguments);
  if (op.roles & Random) entry.generator = generator_of(arguments).clone();
  const std::shared_ptr<Segment> segment = tape->segment;
  const std::uint64_t written = op.training < 0 || arguments[op.training].toBool() ? op.written : 0;
  entry.plain.resize(arguments.size());
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const IValue& value = arguments[at];
    const int number = static_cast<int>(at);
    const auto add = [&](const at::Tensor& tensor) {
      // A copy of each batch norm's counter would cost a launch, and explain nothing.
      const bool is_counter = entry.site.is_pytorchs && tensor.dim() == 0 && !tensor.is_floating_point();
      entry.views.push_back(segment->add_argument(tensor, number, value.isList(),
                                                  at < 64 && (written >> at & 1),
                                                  (op.roles & SparesCopy) || is_counter));
    };
    bool has_tensors = false;
    each_tensor(value, [&](const at::Tensor& tensor) {
      has_tensors |= value.isList() || !tensor.unsafeGetTensorImpl()->is_wrapped_number();
    });
    if (op.roles & Enters) continue;
    if (!has_tensors) {
      entry.plain[at] = value;
    } else if (!value.isList()) {
      if (!(op.roles & Blank)) add(value.toTensor());
    } else {
      for (const IValue& item : value.toListRef()) {
        const std::size_t before = entry.views.size();
        each_tensor(item, add);
        if (entry.views.size() == before) entry.views.push_back({-1, number, true});
      }
    }
  }
  call.entry = std::move(made);
  call.segment = segment;
  call.exceptions = std::uncaught_exceptions();
}

Known* known_as(const at::RecordFunction& function) {
  thread_local ska::flat_hash_map<const char*, std::unique_ptr<Known>> all;
  if (const auto at = all.find(function.name()); at != all.end()) return at->second.get();
  const Lock lock;
  const Operator* op = nullptr;
  guarded([&] { op = tape->operator_of(function); });
  return op == nullptr ? nullptr : all.emplace(function.name(), new Known{op}).first->second.get();
}

std::unique_ptr<at::ObserverContext> on_entry(const at::RecordFunction& function) {
  Nesting& nesting = this_thread;
  ++nesting.calls;
  if (nesting.inside == Inside::Kernel) return nullptr;
  const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
  // `torch.tensor` excludes DeferredInit while it fills a tensor by hand.
  if (local.excluded_.has(pause_key) || local.excluded_.has(DispatchKey::DeferredInit)) return nullptr;
  const bool is_below_autograd = local.excluded_.has(DispatchKey::AutogradFunctionality);
  if (nesting.inside == Inside::AboveAutograd && is_below_autograd) return nullptr;
  // A thread that Python does not know, such as a communicator's, must not wait for the lock.
  Known* const known = PyGILState_GetThisThreadState() == nullptr ? nullptr : known_as(function);
  if (known == nullptr || (known->op->roles & Composite)) return nullptr;

  const Operator& op = *known->op;
  const auto arguments = function.inputs().slice(function.inputs().size() - op.arguments);
  c10::DispatchKeySet keys = local.included_;
  bool are_plain = true;
  bool has_subclass = false;
  for (const IValue& value : arguments) {
    each_tensor(value, [&](const at::Tensor& tensor) {
      keys = keys | tensor.key_set();
      has_subclass |= tensor.key_set().has(DispatchKey::Python);
      are_plain &= is_plain(tensor);
    });
  }
  keys = keys - local.excluded_;
  // Each of these makes the call again, with other tensors.
  if (has_subclass || keys.has(DispatchKey::Functionalize) ||
      keys.has(DispatchKey::FuncTorchDynamicLayerFrontMode) ||
      ((op.roles & AutocastOnCpu) && keys.has(DispatchKey::AutocastCPU)) ||
      ((op.roles & AutocastOnCuda) && keys.has(DispatchKey::AutocastCUDA)))
    return nullptr;

  auto call = std::make_unique<Call>(*known, nesting);
  if (are_plain && !(op.roles & Hidden)) {
    const Lock lock;
    guarded([&] { record_arguments(*call, arguments); });
  }
  // Autograd makes calls of its own: it clones what a write would spoil, and runs hooks on what it saves.
  const bool sees_autograd = call->entry && !is_below_autograd && at::GradMode::is_enabled() &&
                             (op.written != 0 || at::SavedTensorDefaultHooks::get_hooks());
  nesting.inside = sees_autograd ? Inside::AboveAutograd : Inside::Kernel;
  // Turning the callbacks off and on costs about as much as two calls of them.
  call->silences = known->nested_calls > 2 && !sees_autograd && !torch::profiler::impl::profilerEnabled();
  if (call->silences) at::enableRecordFunction(false);
  return call;
}

void record_results(Call& call, const std::vector<IValue>& outputs) {
  const Operator& op = *call.known.op;
  Entry& entry = *call.entry;
  Segment& segment = *call.segment;
  entry.failed = std::uncaught_exceptions() > call.exceptions || outputs.size() < op.returns;
  bool decides = (op.roles & AlwaysDecides) != 0;
  for (std::size_t at = outputs.size() - op.returns; !entry.failed && at < outputs.size(); ++at) {
    if ((op.roles & Reads) && outputs[at].isDouble()) entry.value = outputs[at].toDouble();
    each_tensor(outputs[at], [&](const at::Tensor& tensor) {
      entry.results.push_back(segment.add_result(tensor, op.roles));
      decides |= c10::isIntegralType(tensor.scalar_type(), true);
    });
  }
  if (decides && !entry.failed && !call.subjects.empty()) {
    for (const at::Tensor& subject : call.subjects)
      segment.peaks.emplace_back(segment.entries.size(), peak_of(subject));
  }
  const bool is_bad_read = entry.value && !std::isfinite(*entry.value);
  const bool failed = entry.failed;
  tape->append(segment, std::move(call.entry));
  if (is_bad_read) tape->notify(static_cast<int>(Reads), op.described, py::none());
  if (!failed && call.outer.inside == Inside::Nothing) tape->poll_if_due();
}

void on_exit(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context == nullptr) return;
  Call& call = *static_cast<Call*>(context);
  Nesting& nesting = this_thread;
  nesting.inside = call.outer.inside;
  if (call.silences) {
    at::enableRecordFunction(true);
  } else {
    call.known.nested_calls = static_cast<int>(nesting.calls - call.outer.calls);
  }
  if (!call.entry) return;
  const Lock lock;
  // After a cut by another thread, the next segment finds the results.
  if (call.segment == tape->segment) guarded([&] { record_results(call, function.outputs()); });
  call.entry.reset();
  call.segment.reset();
}

/// After a first `cut`.
void start(py::object describe, py::object classify, py::object notify, py::object fail) {
  tape->describe = std::move(describe);
  tape->classify = std::move(classify);
  tape->notify = std::move(notify);
  tape->fail = std::move(fail);
  tape->seen.clear();
  tape->callback = at::addGlobalCallback(at::RecordFunctionCallback(on_entry, on_exit)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

void stop() {
  if (tape->callback) at::removeCallback(*std::exchange(tape->callback, std::nullopt));
  tape->segment = std::make_shared<Segment>();
}

std::shared_ptr<Segment> cut(bool holds, std::int64_t copy_allowance) {
  constexpr std::size_t usual_slots = 1024;
  if (tape == nullptr) tape = new Tape;
  tape->segment = std::make_shared<Segment>();
  tape->segment->holds = holds;
  tape->segment->copy_allowance = copy_allowance;
  tape->segment->slots.reserve(usual_slots);
  tape->segment->numbers.reserve(usual_slots);
  return tape->segment;
}

/// An entry that is no operator, such as a compiled region that has run. Gives its position.
std::size_t add(Segment& segment, const py::object& described, const std::vector<at::Tensor>& tensors,
                const std::vector<bool>& writes, const std::vector<at::Tensor>& results) {
  std::unique_ptr<Entry> made = tape->begin(described);
  Entry& entry = *made;
  for (std::size_t at = 0; at < tensors.size(); ++at) {
    entry.views.push_back(segment.add_argument(tensors[at], static_cast<int>(at), false, false, true));
    if (at < writes.size() && writes[at])
      segment.mark_written(segment.slots[entry.views.back().slot], tensors[at]);
  }
  for (const at::Tensor& result : results) entry.results.push_back(segment.add_result(result, 0));
  tape->append(segment, std::move(made));
  return segment.entries.size() - 1;
}

}  // namespace

PYBIND11_MODULE(pellucid_tape, module) {
  py::class_<Segment, std::shared_ptr<Segment>>(module, "Segment")
      .def("__len__", [](const Segment& self) { return self.entries.size(); })
      .def_readonly("is_novel", &Segment::is_novel)
      .def_readonly("peaks", &Segment::peaks)
      .def("add", add)
      .def("burden", &Segment::burden)
      .def("survivors", &Segment::survivors)
      .def("entered", &Segment::entered)
      .def("export_entries", &Segment::export_entries)
      .def("export_slots", &Segment::export_slots)
      .def("release", &Segment::release);
  module.def("start", start).def("stop", stop).def("cut", cut);
}
