// Times one workload, unchecked and under nan-check, and prints the result as JSON. bench/run.py drives it.
//
//     pellucid_bench devices
//     pellucid_bench dispatch DEVICE
//     pellucid_bench WORKLOAD DEVICE DTYPE FIRST.npy SECOND.npy OUTPUT.npz
//     pellucid_bench unwritten DEVICE SIDE
#include <cstdio>
#include <functional>
#include <map>
#include <numbers>

#include "../examples/gray_scott.hpp"
#include "base/text.hpp"
#include "device/registry.hpp"
#include "ir/builder.hpp"
#include "timing.hpp"
#include "unwritten.hpp"

namespace pel = pellucid;

namespace {

/// Bytes read and written each second by the device's own copy of `bytes`.
double copy_bandwidth(const pel::Device& device, const pel::Array& contents) {
  const auto backend = pel::device::open_backend(device.name());
  const std::size_t bytes = contents.nbytes();
  const pel::device::Address source = backend->allocate(bytes);
  const pel::device::Address destination = backend->allocate(bytes);
  if (source == 0 || destination == 0) throw std::runtime_error("there is no memory for the copy");
  backend->upload(source, pel::to_host(contents).data, bytes);
  std::vector<double> times(rounds);
  for (double& time : times) {
    time = time_round([&] { backend->copy(destination, source, bytes); }, [&] { backend->wait(); });
  }
  backend->release(source, bytes);
  backend->release(destination, bytes);
  return 2.0 * static_cast<double>(bytes) / median(times);
}

struct Workload {
  /// Records the work from the same inputs each time, and gives its results.
  std::function<std::vector<pel::Array>()> record;
  /// The least that it must read and write.
  std::size_t bytes;
};

Workload bias_gelu(const pel::Array& x, const pel::Array& bias) {
  const auto record = [x, bias] {
    const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const pel::Array y = x + bias;
    return std::vector{0.5 * y * (1.0 + pel::tanh(scale * (y + 0.044715 * y * y * y)))};
  };
  return {record, 2 * x.nbytes()};
}

Workload gray_scott_step(const pel::Array& u, const pel::Array& v) {
  const gray_scott::Fields now{u, v};
  const gray_scott::Fields next{pel::zeros_like(u), pel::zeros_like(v)};
  const auto record = [now, next] {
    gray_scott::step(now, next, 1.0);
    return std::vector{next.u, next.v};
  };
  return {record, 4 * u.nbytes()};
}

Workload softmax_rows(const pel::Array& x, const pel::Array& bias) {
  return {[x, bias] { return std::vector{pel::softmax(x + bias)}; }, 2 * x.nbytes()};
}

const std::map<std::string, Workload (*)(const pel::Array&, const pel::Array&)> workloads = {
    {"bias_gelu", bias_gelu}, {"gray_scott", gray_scott_step}, {"softmax", softmax_rows}};

/// The seconds for each of many launches of a kernel that adds 1 to a word, each waiting for the one before.
double dispatch_seconds(const std::string& device) {
  pel::ir::Kernel kernel;
  pel::ir::Builder build(kernel, 1);
  const int counter = build.add_buffer({pel::int32});
  const pel::ir::Access first{build.constant(0, pel::int32)};
  build.store(counter, first, build.add(build.load(counter, first), build.constant(1, pel::int32)));
  const auto backend = pel::device::open_backend(device);
  const std::vector<const pel::ir::Kernel*> kernels = {&kernel};
  const auto program = backend->compile(kernels).front();
  const std::vector<std::uint64_t> arguments = {backend->allocate(4)};
  constexpr int launches = 1000;
  std::vector<double> times(rounds);
  for (double& time : times) {
    const auto start = [&] {
      for (int launch = 0; launch < launches; ++launch) backend->launch(*program, {1, arguments});
    };
    time = time_round(start, [&] { backend->wait(); }) / launches;
  }
  backend->release(arguments[0], 4);
  return median(times);
}

void measure(const std::vector<std::string>& arguments) {
  const pel::Device device(arguments[1]);
  pel::set_device(device);
  const pel::DType dtype = pel::dtype_named(arguments[2]).value();
  const pel::Array first = pel::astype(pel::load(arguments[3]), dtype);
  const pel::Array second = pel::astype(pel::load(arguments[4]), dtype);
  pel::eval(first, second);
  const Workload workload = workloads.at(arguments[0])(first, second);

  // The two take turns, so that a drift in the machine's speed falls on both.
  std::vector<double> unchecked;
  std::vector<double> checked;
  for (int round = 0; round < 2 * rounds; ++round) {
    const bool check = round % 2 == 1;
    pel::debug().set_nan_check(check);
    (check ? checked : unchecked)
        .push_back(time_round([&] { pel::eval(workload.record()); }, pel::synchronize));
  }

  const std::int64_t launches_before = pel::stats().launches;
  pel::eval(workload.record());
  const std::int64_t launches = pel::stats().launches - launches_before;

  std::vector<pel::NamedArray> outputs;
  bool same = true;
  for (const pel::Array& result : workload.record()) {
    outputs.push_back({std::to_string(outputs.size()), pel::copy(result)});
  }
  pel::debug().set_nan_check(false);
  const std::vector<pel::Array> plain = workload.record();
  pel::eval(plain);  // As it was timed, and not fused with the comparison.
  for (std::size_t number = 0; number < plain.size(); ++number) {
    same = same && pel::all(plain[number] == outputs[number].array).item<bool>();
  }
  pel::save_all(arguments[5], outputs);

  std::puts(
      pel::text(
          R"({{"unchecked": {}, "checked": {}, "bytes": {}, "copy_bandwidth": {}, "launches": {}, "same": {}}})",
          median(unchecked), median(checked), workload.bytes, copy_bandwidth(device, first), launches, same)
          .c_str());
}

void list_devices() {
  for (const pel::DeviceInfo& info : pel::devices()) {
    std::printf("%s\t%d\t%s\n", info.name.c_str(), static_cast<int>(info.available),
                info.description.c_str());
  }
}

}  // namespace

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  try {
    pel::debug().reset();
    if (arguments.size() == 1 && arguments[0] == "devices") {
      list_devices();
    } else if (arguments.size() == 2 && arguments[0] == "dispatch") {
      std::printf("%g\n", dispatch_seconds(arguments[1]));
    } else if (arguments.size() == 6 && workloads.contains(arguments[0])) {
      measure(arguments);
    } else if (arguments.size() == 3 && arguments[0] == "unwritten") {
      report_unwritten(arguments[1], std::stoll(arguments[2]));
    } else {
      throw std::runtime_error("run this through bench/run.py");
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pellucid_bench: %s\n", error.what());
    return 2;
  }
  return 0;
}
