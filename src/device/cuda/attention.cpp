#include "device/cuda/attention.hpp"

#include <algorithm>

#include "compiler/schedule/rows.hpp"
#include "device/attention_terms.hpp"
#include "profile/host_events.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

/// Four warps. Taller tiles read the keys less often, but wait longer at their barriers.
constexpr int tile_rows = 64;
constexpr int tile_threads = 128;
constexpr int combining_threads = 128;

int padded_width(std::int64_t width) { return static_cast<int>(schedule::divide_up(width, 16) * 16); }

/// `sums += a @ b` by four warps, for `b` of 16 rows. The weights are in registers, and all else in shared
/// memory. Inline assembly has to name each register.
std::string warp_group_product(int columns, DType dtype, bool weighs) {
  const int count = columns / 2;
  std::vector<std::string> places;
  std::vector<std::string> sums;
  for (int at = 0; at < count; ++at) {
    places.push_back(text("%{}", at));
    sums.push_back(text(R"("+f"(sums[{}]))", at));
  }
  return text(R"(
DEVICE void {}(float* sums, {} a, unsigned long long b, int adds) {{
  asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{}, 0;"
               "wgmma.mma_async.sync.aligned.m64n{}k16.f32.{} {{{}}}, {}, %{}, adds, 1, 1, {}; }}"
               : {} : "r"(adds), "l"(b), {});
}}
)",
              weighs ? "add_values" : "add_scores", weighs ? "const unsigned*" : "unsigned long long", count,
              columns, dtype == bfloat16 ? "bf16.bf16" : "f16.f16", join(places, ", "),
              weighs ? text("{{%{}, %{}, %{}, %{}}}", count + 2, count + 3, count + 4, count + 5)
                     : text("%{}", count + 2),
              count + 1, weighs ? "1" : "0, 0", join(sums, ", "),
              weighs ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace

AttentionKernels::AttentionKernels(const CallSignature& call, int architecture, int multiprocessor_count)
    : tiles(call), multiprocessors(multiprocessor_count), has_warp_groups(architecture == 90) {
  const int widths = padded_width(tiles.width) + padded_width(tiles.value_width);
  const int tile_keys = widths > 256 ? 32 : 64;
  resident_groups = widths <= 128 ? 4 : 2;
  shared_bytes = 2 * (tile_rows * padded_width(tiles.width) + 2 * tile_keys * widths) + tile_threads / 32 * 4;
  tiles.cut(tile_rows, tile_keys, std::int64_t{resident_groups} * multiprocessors);
}

std::string AttentionKernels::source() const {
  const AttentionBodies bodies = attention_bodies(tiles);
  std::string code = attention_macros(tiles);
  code += text("#define HAS_WARP_GROUPS {:d}\n#define RESIDENT_GROUPS {}\n#define COMBINING_THREADS {}\n",
               has_warp_groups, resident_groups, combining_threads);
  code += text("#define MULTIPROCESSORS {}\n", multiprocessors);
  code += attention_helpers;
  code += text(R"(
DEVICE Pair scaled(const Arguments& a, Pair score, float& seen) {{
{}return score;
}}
DEVICE Pair masked(const Arguments& a, const Row& row, int key, int ahead, Pair score, float& seen) {{
{}return score;
}}
DEVICE bool row_is_kept(const Arguments& a, const Row& row, int key = 0, int ahead = 0, Pair score = {{}}, float seen = 0) {{
{}}}
)",
               bodies.scaled, bodies.masked, bodies.row_is_kept);
  if (has_warp_groups) {
    code += warp_group_product(tiles.tile_keys, tiles.call.dtype, false);
    code += warp_group_product(padded_width(tiles.value_width), tiles.call.dtype, true);
  }
  return code + attention_kernels;
}

Attentions::Attentions(int device, int architecture, const Nvrtc& nvrtc, KernelCache& cache,
                       const Queue& queue, Recorder& recorder)
    : architecture_(architecture), nvrtc_(nvrtc), cache_(cache), queue_(queue), recorder_(recorder) {
  check(driver().device_attribute(&multiprocessors_, attribute_multiprocessors, device), "describe the GPU");
}

Routine Attentions::routine_for(const CallSignature& call) {
  if (architecture_ < oldest_for_attention || !fits_tiles(call)) return {};
  const AttentionKernels kernels(call, architecture_, multiprocessors_);
  auto run = [this, kernels, loaded = static_cast<const Loaded*>(nullptr)](std::span<const Address> operands,
                                                                           Address result) mutable {
    const Queue::Current current(queue_);
    if (loaded == nullptr) loaded = &load(kernels);
    std::vector<std::uint64_t> words = kernels.tiles.arguments(operands, result);
    void* parameter = words.data();
    launch(kernels.tiles,
           {loaded->attend,
            {static_cast<unsigned>(kernels.tiles.attend_groups()), 1, 1},
            {tile_threads, 1, 1},
            static_cast<unsigned>(kernels.shared_bytes),
            &parameter},
           *loaded);
  };
  return {.run = std::move(run), .scratch_bytes = kernels.tiles.scratch_bytes(), .expect = [this, kernels] {
            expect(kernels);
          }};
}

void Attentions::expect(const AttentionKernels& kernels) {
  std::string source = kernels.source();
  const Hash key = KernelCache::key(nvrtc_.identity(), source);
  const auto [entry, is_new] = loaded_.try_emplace(key.hex());
  if (!is_new) return;
  Loaded& loaded = entry->second;
  loaded.cubin = cache_.load(key).value_or("");
  loaded.is_stored = !loaded.cubin.empty();
  if (loaded.is_stored) return;
  jobs_.emplace_back([this, &loaded, source = std::move(source), is_specific = kernels.has_warp_groups] {
    if (!loaded.module) loaded.cubin = nvrtc_.compile_as_written(source, is_specific);
  });
}

const Attentions::Loaded& Attentions::load(const AttentionKernels& kernels) {
  const std::string source = kernels.source();
  const Hash key = KernelCache::key(nvrtc_.identity(), source);
  Loaded& loaded = loaded_[key.hex()];
  if (loaded.module) return loaded;
  if (loaded.cubin.empty()) {
    const profile::Span span("compile");
    loaded.cubin = nvrtc_.compile_as_written(source, kernels.has_warp_groups);
  }
  if (!std::exchange(loaded.is_stored, true)) cache_.store({&key, 1}, loaded.cubin);
  Module module = nullptr;
  check(driver().load_module(&module, loaded.cubin.data()), "load a kernel");
  std::shared_ptr<OpaqueModule> owned = queue_.own(module, driver().unload_module);
  const auto find = [&](Function& function, const char* name) {
    check(driver().module_function(&function, module, name), "find a kernel");
  };
  find(loaded.attend, "pellucid_attend");
  if (kernels.tiles.is_surveyed) find(loaded.survey, "pellucid_survey");
  if (kernels.tiles.parts > 1) find(loaded.combine, "pellucid_combine");
  check(driver().set_function_attribute(loaded.attend, function_dynamic_shared_bytes, kernels.shared_bytes),
        "give a kernel its shared memory");
  loaded.module = std::move(owned);
  loaded.cubin = {};
  return loaded;
}

void Attentions::launch(const AttentionTiles& tiles, const KernelLaunch& attend, const Loaded& loaded) {
  if (tiles.is_surveyed) {
    recorder_.launch({loaded.survey,
                      {static_cast<unsigned>(tiles.survey_groups()), 1, 1},
                      attend.block,
                      0,
                      attend.parameters});
  }
  recorder_.launch(attend);
  if (tiles.parts == 1) return;
  const auto groups =
      static_cast<unsigned>(schedule::divide_up(tiles.batches * tiles.rows, combining_threads / 32));
  recorder_.launch({loaded.combine, {groups, 1, 1}, {combining_threads, 1, 1}, 0, attend.parameters});
}

}  // namespace pellucid::device::cuda
