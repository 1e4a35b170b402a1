// The engine for a convolution is the first that cuDNN's heuristic proposes which keeps our rules of
// numerics. None is timed, so the choice and the bits are the same in every run.
#include "device/cuda/cudnn.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/convolution.hpp"
#include "device/cuda/convolution_trial.hpp"
#include "device/cuda/cudnn_api.hpp"
#include "device/cuda/toolkit.hpp"
#include "pellucid/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace cudnn {
namespace {

constexpr int most_proposals = 64;
constexpr std::size_t most_plans = 4096;
/// An engine that needs more than this beyond twice its operands and result is writing windows.
constexpr std::size_t spare_workspace = std::size_t{32} << 20;

/// The operands are numbered from 0.
constexpr std::int64_t result_number = 3;
constexpr std::int64_t sum_number = 4;

std::vector<std::string> candidates(const Nvrtc& nvrtc) {
  std::vector<std::string> paths = toolkit_candidates("cudnn", 9);
  const std::string folder = nvrtc.path().substr(0, nvrtc.path().rfind('/'));
  paths.insert(paths.begin(), folder + "/../../cudnn/lib/libcudnn.so.9");
  return paths;
}

int type_number(DType dtype) { return dtype == float16 ? 2 : dtype == bfloat16 ? 9 : 0; }

/// `shape` has the channels last, as its memory has. cuDNN wants to be told of them second.
Descriptor tensor(const Api& api, std::int64_t number, DType dtype, Shape shape) {
  Strides strides = Layout::row_major(shape).strides;
  for (Shape* list : {&shape, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
  return api.make(Kind::Tensor, {{TensorType, Type::Data, type_number(dtype)},
                                 {TensorShape, Type::Integer, shape},
                                 {TensorStrides, Type::Integer, strides},
                                 {TensorNumber, Type::Integer, number},
                                 {TensorAlignment, Type::Integer, std::int64_t{16}},
                                 {TensorIsVirtual, Type::Boolean, std::uint8_t{number == sum_number}}});
}

/// The graph comes last, after all that it is made of.
std::vector<Descriptor> graph_of(const Api& api, void* library, const CallSignature& call) {
  using Axis = Convolution::Axis;
  Convolution convolution = Convolution::from(call.attributes);
  if (convolution.axes.size() == 1) convolution.axes.insert(convolution.axes.begin(), Axis());
  std::vector<Descriptor> parts;
  const auto kept = [&](Descriptor part) { return parts.emplace_back(std::move(part)); };
  const bool has_bias = call.operands.size() > 2;
  const Descriptor result = kept(tensor(api, result_number, call.dtype, convolution.result_shape()));
  const Descriptor sum =
      has_bias ? kept(tensor(api, sum_number, float32, convolution.result_shape())) : result;
  Shape filter = convolution.list(&Axis::size);
  filter.insert(filter.begin(), convolution.outputs());
  filter.push_back(convolution.depth);
  const Descriptor stepping = kept(
      api.make(Kind::Convolution, {{ConvolutionPrecision, Type::Data, type_number(float32)},
                                   {ConvolutionMode, Type::ConvolutionMode, cross_correlation},
                                   {SpatialRank, Type::Integer, std::int64_t{std::ssize(convolution.axes)}},
                                   {Dilations, Type::Integer, convolution.list(&Axis::dilation)},
                                   {WindowStrides, Type::Integer, convolution.list(&Axis::stride)},
                                   {PadsBefore, Type::Integer, convolution.list(&Axis::before)},
                                   {PadsAfter, Type::Integer, convolution.list(&Axis::after)}}));
  std::vector operations = {
      kept(api.make(Kind::ForwardOperation,
                    {{ForwardAlpha, Type::Float, 1.0F},
                     {ForwardBeta, Type::Float, 0.0F},
                     {ForwardConvolution, stepping},
                     {ForwardImage, kept(tensor(api, 0, call.dtype, convolution.image_shape()))},
                     {ForwardFilter, kept(tensor(api, 1, call.dtype, filter))},
                     {ForwardResult, sum}}))
          .get()};
  if (has_bias) {
    Shape bias(filter.size(), 1);
    bias.back() = convolution.outputs();
    const Descriptor addition =
        kept(api.make(Kind::Pointwise, {{PointwiseMode, Type::PointwiseMode, pointwise_add},
                                        {PointwisePrecision, Type::Data, type_number(float32)}}));
    operations.push_back(
        kept(api.make(Kind::PointwiseOperation, {{PointwiseFunction, addition},
                                                 {PointwiseFirst, sum},
                                                 {PointwiseSecond, kept(tensor(api, 2, call.dtype, bias))},
                                                 {PointwiseResult, result}}))
            .get());
  }
  kept(api.make(Kind::Graph,
                {{GraphLibrary, Type::Library, library}, {GraphOperations, Type::Descriptor, operations}}));
  return parts;
}

bool keeps_rules(const Api& api, const Descriptor& engine, DType dtype) {
  const std::vector<int> room(32);
  const auto is_harmless = [&](int note) {
    // float32 on tensor cores is TF32.
    return note == PassesNanOn || (note == UsesTensorCores && dtype != float32);
  };
  // To compile an engine takes longer than a whole model's first run.
  return std::ranges::all_of(api.values_in(engine, EngineNumericalNotes, Type::NumericalNote, room),
                             is_harmless) &&
         std::ranges::count(api.values_in(engine, EngineBehaviourNotes, Type::BehaviourNote, room),
                            compiles_at_run_time) == 0;
}

struct Plan {
  std::vector<Descriptor> parts;  ///< The plan itself is the last.
  std::size_t operands = 0;
  std::size_t workspace_bytes = 0;
};

}  // namespace
}  // namespace cudnn

struct Cudnn::State {
  using Plan = cudnn::Plan;
  using Key = std::tuple<DType, std::size_t, std::vector<double>>;

  /// The mutex is held, and the context is current, in all of these.
  void load() {
    const SharedLibrary file = first_that_serves(paths, [&](SharedLibrary& each) { return api.bind(each); });
    if (!file.usable()) throw Error(ErrorKind::Device, "cuDNN did not load: " + file.failure());
    Stream stream = nullptr;
    check(driver().create_stream(&stream, stream_non_blocking), "create a stream");
    trial_stream = queue->own(stream, driver().destroy_stream);
    void* made = nullptr;
    api.require(api.create(&made));
    library = queue->own(made, api.destroy);
  }

  void execute(const Plan& plan, std::span<const Address> operands, Address result, Stream stream) const {
    using namespace cudnn;
    Shape numbers = {0, 1, 2};
    numbers.resize(plan.operands);
    numbers.push_back(result_number);
    std::vector addresses(operands.begin(), operands.begin() + std::ssize(numbers) - 1);
    addresses.push_back(result);
    const Descriptor arguments =
        api.make(Kind::Arguments,
                 {{ArgumentNumbers, Type::Integer, numbers},
                  {ArgumentAddresses, Type::Pointer, addresses},
                  {ArgumentWorkspace, Type::Pointer, plan.workspace_bytes > 0 ? operands.back() : 0}});
    api.require(api.set_stream(library.get(), stream));
    api.require(api.execute(library.get(), plan.parts.back().get(), arguments.get()));
  }

  TrialBench bench_for(const Plan& plan) const {
    Stream stream = trial_stream.get();
    const auto allocate = [](std::size_t bytes) {
      Address address = 0;
      check(driver().allocate(&address, bytes), "allocate memory to try a convolution");
      return std::shared_ptr<const Address>(new Address(address), [](const Address* held) {
        driver().free(*held);
        delete held;
      });
    };
    return {allocate,
            [=](Address place, std::uint8_t byte, std::size_t bytes) {
              check(driver().fill(place, byte, bytes, stream), "fill memory");
            },
            [=](Address place, const void* source, std::size_t bytes) {
              check(driver().upload(place, source, bytes, stream), "copy to the GPU");
            },
            [=](void* copy, Address place, std::size_t bytes) {
              check(driver().download(copy, place, bytes, stream), "copy from the GPU");
              check(driver().wait_for_stream(stream), "try a convolution");
            },
            [=, this, &plan](std::span<const Address> operands, Address result) {
              execute(plan, operands, result, stream);
            }};
  }

  std::shared_ptr<const Plan> choose(const CallSignature& call) const {
    using namespace cudnn;
    std::vector<Descriptor> parts = graph_of(api, library.get(), call);
    parts.push_back(api.make(Kind::Heuristic, {{HeuristicGraph, parts.back()},
                                               {HeuristicMode, Type::HeuristicMode, quick_heuristic}}));
    std::int64_t elements = element_count(call.shape);
    for (const CallSignature::Operand& operand : call.operands) elements += operand.layout.size();
    std::set<std::int64_t> failed;
    for (const Descriptor& proposal :
         api.descriptors_in(parts.back(), HeuristicResults, Kind::Configuration, most_proposals)) {
      const Descriptor engine = api.descriptors_in(proposal, ConfigurationEngine, Kind::Engine, 1).at(0);
      const std::int64_t number = api.values_in(engine, EngineNumber, Type::Integer, Shape(1)).at(0);
      if (failed.contains(number) || !keeps_rules(api, engine, call.dtype)) continue;
      Plan plan{parts, call.operands.size()};
      try {
        plan.parts.insert(plan.parts.end(),
                          {proposal, api.make(Kind::Plan, {{PlanLibrary, Type::Library, library.get()},
                                                           {PlanConfiguration, proposal}})});
      } catch (const Error&) {
        continue;  // The heuristic proposes some that do not take these extents.
      }
      plan.workspace_bytes =
          api.values_in(plan.parts.back(), PlanWorkspaceBytes, Type::Integer, Shape(1)).at(0);
      if (plan.workspace_bytes > spare_workspace + 2 * elements * size_of(call.dtype)) continue;
      const bool passes = passes_trial(call, plan.workspace_bytes, bench_for(plan));
      log(LogLevel::Debug, text("cuDNN's engine {} {} for a convolution of {} that gives {}", number,
                                passes ? "serves" : "mishandles an Inf or a NaN",
                                to_string(call.dtype, call.operands[0].layout.shape), to_string(call.shape)));
      if (passes) return std::make_shared<const Plan>(std::move(plan));
      failed.insert(number);
    }
    throw Error(ErrorKind::Unsupported, "none of cuDNN's engines will do");
  }

  std::shared_ptr<const Plan> plan_for(const CallSignature& call) {
    const Key key{call.dtype, call.operands.size(), call.attributes};
    // A trial frees memory, which waits for the whole GPU. A capture holds that mutex as it takes ours.
    const std::lock_guard none_captures(Recorder::capturing());
    const std::lock_guard held(mutex);
    if (const auto known = plans.find(key); known != plans.end()) return known->second;
    if (plans.size() == cudnn::most_plans) plans.clear();
    const Queue::Current current(*queue);
    std::shared_ptr<const Plan>& plan = plans[key];
    const bool is_first = !std::exchange(tried_to_load, true);
    try {
      if (is_first) load();
      if (library) plan = choose(call);
    } catch (const Error& error) {
      log(library ? LogLevel::Debug : LogLevel::Warning,
          text("a convolution of {} writes its windows to memory: {}",
               to_string(call.dtype, call.operands[0].layout.shape), error.message()));
    }
    return plan;
  }

  std::vector<std::string> paths;
  std::shared_ptr<Queue> queue;
  Recorder& recorder;
  std::mutex mutex = {};
  bool tried_to_load = false;
  cudnn::Api api = {};
  std::shared_ptr<OpaqueStream> trial_stream = nullptr;
  std::shared_ptr<void> library = nullptr;
  std::map<Key, std::shared_ptr<const Plan>> plans = {};  ///< Null for a convolution that it declines.
};

std::string Cudnn::why_absent(const Nvrtc& nvrtc) { return why_none_of(cudnn::candidates(nvrtc)); }

Cudnn::Cudnn(const Nvrtc& nvrtc, std::shared_ptr<Queue> queue, Recorder& recorder)
    : state_(new State{cudnn::candidates(nvrtc), std::move(queue), recorder}) {}

Cudnn::~Cudnn() = default;

Routine Cudnn::routine_for(const CallSignature& call) {
  const Convolution convolution = Convolution::from(call.attributes);
  if (!(is_half(call.dtype) || call.dtype == float32) || convolution.axes.size() > 3 ||
      convolution.is_thin() ||
      std::ranges::any_of(call.operands, [&](const auto& operand) { return operand.dtype != call.dtype; }))
    return {};
  // cuDNN 9.19 has given NaNs in the wrong places for such a one.
  if (convolution.axes.size() == 3 && convolution.groups > 1) return {};
  const std::shared_ptr<const cudnn::Plan> plan = state_->plan_for(call);
  if (!plan) return {};
  const auto run = [state = state_.get(), plan](std::span<const Address> operands, Address result) {
    const Queue::Current current(*state->queue);
    state->recorder.give(
        [state, plan, addresses = std::vector(operands.begin(), operands.end()), result](Stream stream) {
          const std::lock_guard held(state->mutex);
          state->execute(*plan, addresses, result, stream);
        });
  };
  return {run, false, plan->workspace_bytes};
}

}  // namespace pellucid::device::cuda
