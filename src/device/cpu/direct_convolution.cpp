// A task is a stretch of the result's pixels and some blocks of its outputs. It lists where each tap of each
// pixel lies, with a row of zeros for the pads, and then goes through those tiles once for each block.
#include "device/cpu/direct_convolution.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/schedule/rows.hpp"
#include "core/convolution.hpp"
#include "device/cpu/convolution_tiles.hpp"
#include "device/host_backend.hpp"

namespace pellucid::device {
namespace {

class DirectConvolution {
 public:
  using Word = ConvolutionTile::Word;

  DirectConvolution(const CallSignature& call, TileKernel kernel, int threads)
      : convolution_(Convolution::from(call.attributes)),
        kernel_(kernel),
        has_bias_(call.operands.size() > 2),
        taps_(convolution_.taps()),
        depth_(convolution_.depth / (call.id == OperationId::ByteConv ? 2 : 1)),
        pixels_(element_count(call.shape) / convolution_.outputs()),
        zeros_(depth_) {
    using schedule::divide_up;
    // The channels of a stretch stay in the second cache, beside one block of weights.
    constexpr std::int64_t stretch_words = 1 << 15;
    constexpr std::int64_t most_tiles = 32;
    const std::int64_t tiles = divide_up(pixels_, tile_pixels);
    const std::int64_t fitting =
        std::clamp<std::int64_t>(stretch_words / tile_pixels / std::max(depth_, taps_), 4, most_tiles);
    stretch_ = divide_up(tiles, divide_up(tiles, fitting)) * tile_pixels;
    stretches_ = divide_up(pixels_, stretch_) * convolution_.groups;
    const std::int64_t turns = divide_up(convolution_.blocks(), kernel_.blocks);
    blocks_in_task_ = divide_up(turns, threads == 1 ? 1 : divide_up(std::int64_t{8} * threads, stretches_)) *
                      kernel_.blocks;
    shares_ = divide_up(convolution_.blocks(), blocks_in_task_);
  }

  std::int64_t tasks() const { return stretches_ * shares_; }

  void run(std::span<const Address> operands, Address result, std::int64_t first, std::int64_t end) const {
    std::vector<const Word*> rows(stretch_ * taps_);
    for (std::int64_t task = first; task < end; ++task) {
      const std::int64_t group = task / shares_ % convolution_.groups;
      const std::int64_t first_pixel = task / shares_ / convolution_.groups * stretch_;
      const std::int64_t count = std::min(stretch_, pixels_ - first_pixel);
      if (task == first || task % shares_ == 0)
        list_rows(host_pointer<const Word>(operands[0]) + group * depth_, first_pixel, count, rows);
      const std::int64_t first_block = task % shares_ * blocks_in_task_;
      const std::int64_t end_block = std::min(first_block + blocks_in_task_, convolution_.blocks());
      for (std::int64_t block = first_block; block < end_block; block += kernel_.blocks)
        run_block(operands, host_pointer<Word>(result) + first_pixel * convolution_.outputs(), rows, count,
                  group, block);
    }
  }

 private:
  static constexpr std::int64_t widest_tile = std::int64_t{2} * direct_filter_block;

  void list_rows(const Word* image, std::int64_t first_pixel, std::int64_t count,
                 std::vector<const Word*>& rows) const {
    const Shape places = convolution_.result_shape();
    Shape index = unravel(first_pixel * convolution_.outputs(), places);
    std::ranges::fill(rows, zeros_.data());
    const auto is_one_to_one = [](const Convolution::Axis& axis) {
      return axis.size == 1 && axis.stride == 1 && axis.before + axis.after == 0;
    };
    if (std::ranges::all_of(convolution_.axes, is_one_to_one)) {
      for (std::int64_t pixel = 0; pixel < count; ++pixel)
        rows[pixel] = image + (first_pixel + pixel) * convolution_.groups * depth_;
      return;
    }
    for (std::int64_t pixel = 0; pixel < count; ++pixel) {
      list_taps(image, index, 0, index[0], 0,
                &rows[pixel / tile_pixels * tile_pixels * taps_ + pixel % tile_pixels]);
      for (std::size_t axis = index.size() - 2; ++index[axis] == places[axis] && axis > 0; --axis)
        index[axis] = 0;
    }
  }

  /// `pixel` and `tap` are numbered as far as the axes before this one go.
  void list_taps(const Word* image, const Shape& index, std::size_t number, std::int64_t pixel,
                 std::int64_t tap, const Word** rows) const {
    const Convolution::Axis axis = convolution_.axes[number];
    const bool is_last = number + 1 == convolution_.axes.size();
    const std::int64_t words = convolution_.groups * depth_;
    std::int64_t position = index[number + 1] * axis.stride - axis.before;
    for (std::int64_t step = 0; step < axis.size; ++step, position += axis.dilation) {
      if (position < 0 || position >= axis.extent) continue;
      if (is_last) {
        rows[(tap * axis.size + step) * tile_pixels] = image + (pixel * axis.extent + position) * words;
      } else {
        list_taps(image, index, number + 1, pixel * axis.extent + position, tap * axis.size + step, rows);
      }
    }
  }

  void run_block(std::span<const Address> operands, Word* result, const std::vector<const Word*>& rows,
                 std::int64_t count, std::int64_t group, std::int64_t block) const {
    const std::int64_t stride = convolution_.outputs();
    const std::int64_t block_words = taps_ * depth_ * direct_filter_block;
    const std::int64_t whole = std::int64_t{kernel_.blocks} * direct_filter_block;
    const std::int64_t outputs = std::min(whole, convolution_.width - block * direct_filter_block);
    const std::int64_t first_output = group * convolution_.width + block * direct_filter_block;
    std::array<Word, widest_tile> start = {};
    if (has_bias_)
      std::memcpy(start.data(), host_pointer<const Word>(operands[2]) + first_output, outputs * sizeof(Word));
    std::array<Word, tile_pixels * widest_tile> spare = {};
    const Word* const filter =
        host_pointer<const Word>(operands[1]) + (group * convolution_.blocks() + block) * block_words;
    for (std::int64_t pixel = 0; pixel < count; pixel += tile_pixels) {
      Word* const place = result + pixel * stride + first_output;
      const bool is_whole = outputs == whole && pixel + tile_pixels <= count;
      kernel_.run({&rows[pixel * taps_], taps_, depth_, filter,
                   outputs > direct_filter_block ? block_words : 0, start.data(),
                   is_whole ? place : spare.data(), is_whole ? stride : widest_tile});
      for (std::int64_t row = 0; !is_whole && row < std::min<std::int64_t>(tile_pixels, count - pixel); ++row)
        std::memcpy(place + row * stride, &spare[row * widest_tile], outputs * sizeof(Word));
    }
  }

  Convolution convolution_;
  TileKernel kernel_;
  bool has_bias_;
  std::int64_t taps_;
  std::int64_t depth_;  ///< In words.
  std::int64_t pixels_;
  std::vector<Word> zeros_;
  std::int64_t stretch_ = 0;    ///< Its pixels.
  std::int64_t stretches_ = 0;  ///< Of all groups.
  std::int64_t blocks_in_task_ = 0;
  std::int64_t shares_ = 0;  ///< The tasks of one stretch.
};

}  // namespace

Routine direct_convolution(const CallSignature& call, ThreadPool& pool) {
  constexpr double least_parallel_products = 1 << 19;
  const Convolution convolution = Convolution::from(call.attributes);
  const TileKernel kernel = tile_kernel(call.id == OperationId::ByteConv);
  if (kernel.run == nullptr || convolution.block != direct_filter_block) return {};
  if (call.id == OperationId::Conv && (convolution.is_thin() || call.dtype != float32)) return {};
  const bool is_small = static_cast<double>(element_count(call.shape)) *
                            static_cast<double>(convolution.taps() * convolution.depth) <
                        least_parallel_products;
  return {[direct = DirectConvolution(call, kernel, is_small ? 1 : pool.threads()), is_small, &pool](
              std::span<const Address> operands, Address result) {
    const auto run = [&](std::int64_t first, std::int64_t end) { direct.run(operands, result, first, end); };
    is_small ? run(0, direct.tasks()) : pool.run(direct.tasks(), run);
  }};
}

}  // namespace pellucid::device
