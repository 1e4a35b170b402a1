#include "device/vulkan/matrix_product.hpp"

#include <array>

#include "compiler/schedule/rows.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

/// A slab keeps its operand's own order, in runs of 8 halves. Each line has one run more than it needs, so
/// that neighbouring lines begin in different banks.
constexpr const char* product_source = R"glsl(
const int A_LINES = A_IS_TRANSPOSED ? DEPTH : ROWS, A_RUNS = (A_IS_TRANSPOSED ? ROWS : DEPTH) / 8;
const int B_LINES = B_IS_TRANSPOSED ? COLUMNS : DEPTH, B_RUNS = (B_IS_TRANSPOSED ? DEPTH : COLUMNS) / 8;
const int A_OWN = (A_LINES * A_RUNS + THREADS - 1) / THREADS, B_OWN = (B_LINES * B_RUNS + THREADS - 1) / THREADS;
const int B_START = A_LINES * (A_RUNS + 1), STAGE = B_START + B_LINES * (B_RUNS + 1);
const int DOWN = ROWS / SUBGROUPS_DOWN / CORE_ROWS, ACROSS = COLUMNS / SUBGROUPS_ACROSS / CORE_COLUMNS;
const int SUM_PITCH = CORE_COLUMNS / 4 + 1, SUM_ROOM = THREADS / LANES * CORE_ROWS * SUM_PITCH;
shared uvec4 slabs[STAGES * STAGE > SUM_ROOM ? STAGES * STAGE : SUM_ROOM];

// This thread's run in a slab whose first element is at `corner`, and which has so many lines and halves left.
uvec4 fetch(int place, int lines, int runs, bool has_runs, Wide corner, Wide leading, int lines_left, int left) {
  const int line = place / runs, first = place % runs * 8;
  const Wide address = corner + 2 * (line * leading + first);
  uvec4 run = uvec4(0);
  if (line < min(lines, lines_left) && first < left) run = has_runs ? READ(uvec4, address) : gathered(address, 1, left - first);
  return run;
}
// Where it is in a slab that has its whole depth. What lies past the other edge repeats, and is never stored.
uint offset_of(int place, int lines, int runs, Wide leading, int lines_left, int left) {
  return 2u * uint(min(place / runs, min(lines, lines_left) - 1) * int(leading) + min(place % runs * 8, left - 8));
}

#if AXES > 0
// The left operand's rows are a convolution's windows, and its batch is the groups. Each axis has one more
// argument. All the runs of a thread are at one place in their windows.
const int SIZE = 0, STRIDE = 1, DILATION = 2, BEFORE = 3;
int extent_of(int axis) { return int(word(11 + axis)); }
ivec4 window_corners[A_OWN];  // By axis, and last as a position in the image.
void find_windows(int top, int m, int channels) {
  UNROLLED for (int at = 0; at < A_OWN; ++at) {
    uint rest = uint(min(top + (at * THREADS + THREAD) / A_RUNS, m - 1));
    int position = 0, pitch = channels;
    UNROLLED for (int axis = AXES - 1; axis >= 0; --axis) {
      const uint places = uint(word(11 + axis) >> 32), further = rest / places;
      window_corners[at][axis] = int(rest - further * places) * WINDOW[axis][STRIDE] - WINDOW[axis][BEFORE];
      position += window_corners[at][axis] * pitch;
      pitch *= extent_of(axis);
      rest = further;
    }
    window_corners[at].w = position + int(rest) * pitch;
  }
}
// The same for the place of a window's term.
ivec4 place_in_window(int term, int depth, int channels) {
  uint tap = uint((float(term) + 0.5) * (1.0 / float(depth)));
  ivec4 place = ivec4(0, 0, 0, term - int(tap) * depth);
  int pitch = channels;
  UNROLLED for (int axis = AXES - 1; axis >= 0; --axis) {
    place[axis] = int(tap % uint(WINDOW[axis][SIZE])) * WINDOW[axis][DILATION];
    place.w += place[axis] * pitch;
    pitch *= extent_of(axis);
    tap /= uint(WINDOW[axis][SIZE]);
  }
  return place;
}
uvec4 fetch_from_image(Wide image, ivec4 place, bool is_inside) {
  UNROLLED for (int axis = 0; axis < AXES; ++axis) is_inside = is_inside && uint(place[axis]) < uint(extent_of(axis));
  uvec4 run = uvec4(0);
  if (is_inside) run = READ(uvec4, image + 2u * uint(place.w));
  return run;
}
#endif

void main() {
  const int m = int(word(0)), n = int(word(1)), k = int(word(2));
  const Wide a_leading = word(4), b_leading = word(7);
  // Groups go down a band of 8 tiles before they go across, so those that run together share their operands.
  const int tiles_down = (m + ROWS - 1) / ROWS, tiles_across = (n + COLUMNS - 1) / COLUMNS;
  const int batch = GROUP / (tiles_down * tiles_across), tile = GROUP % (tiles_down * tiles_across);
  const int band = tile / (8 * tiles_across) * 8, height = min(8, tiles_down - band), place = tile - band * tiles_across;
  const int top = (band + place % height) * ROWS, left = place / height * COLUMNS;
  Wide a = word(3) + 2 * (batch * word(5) + top * (A_IS_TRANSPOSED ? 1 : a_leading));
  Wide b = word(6) + 2 * (batch * word(8) + left * (B_IS_TRANSPOSED ? b_leading : 1));
  const int own_top = SUBGROUP / SUBGROUPS_ACROSS * DOWN * CORE_ROWS, own_left = SUBGROUP % SUBGROUPS_ACROSS * ACROSS * CORE_COLUMNS;

  Sums sums[DOWN * ACROSS];
  UNROLLED for (int at = 0; at < DOWN * ACROSS; ++at) sums[at] = Sums(0.0);
  uvec4 next_a[A_OWN], next_b[B_OWN];
#define A_LEFT(rest) A_IS_TRANSPOSED ? rest : m - top, A_IS_TRANSPOSED ? m - top : rest
#define B_LEFT(rest) B_IS_TRANSPOSED ? n - left : rest, B_IS_TRANSPOSED ? rest : n - left
#if AXES > 0
  const int depth = SPLITS_WINDOW ? int(a_leading) : k / TAPS, first_term = SPLITS_WINDOW ? batch * k : 0;
  const Wide image = word(3) + (SPLITS_WINDOW ? 0 : 2 * batch * depth);
  find_windows(top, m, int(a_leading));
#define FETCH_A(rest) { \
    const int term = k - (rest) + THREAD % A_RUNS * 8; \
    const ivec4 place = place_in_window(first_term + term, depth, int(a_leading)); \
    UNROLLED for (int at = 0; at < A_OWN; ++at) next_a[at] = fetch_from_image(image, window_corners[at] + place, term < k); \
  }
  // The groups' results lie side by side.
  const int pitch = int(a_leading) / depth * n, first_output = batch * n;
  const Wide first_result = SPLITS_WINDOW ? Wide(batch) * m * n : first_output;
#else
  uint a_offsets[A_OWN];
  UNROLLED for (int at = 0; at < A_OWN; ++at) a_offsets[at] = offset_of(at * THREADS + THREAD, A_LINES, A_RUNS, a_leading, A_LEFT(DEPTH));
#define FETCH_A(rest) \
  UNROLLED for (int at = 0; at < A_OWN; ++at) \
    next_a[at] = IS_EVEN ? READ(uvec4, a + a_offsets[at]) : fetch(at * THREADS + THREAD, A_LINES, A_RUNS, A_HAS_RUNS, a, a_leading, A_LEFT(rest));
  const int pitch = n, first_output = 0;
  const Wide first_result = Wide(batch) * m * n;
#endif
  uint b_offsets[B_OWN];
  UNROLLED for (int at = 0; at < B_OWN; ++at) b_offsets[at] = offset_of(at * THREADS + THREAD, B_LINES, B_RUNS, b_leading, B_LEFT(DEPTH));
  // Past the last slab it fetches that one again, which costs less than a branch.
#define FETCH(rest) \
  if (IS_EVEN && rest <= 0) a -= 2 * DEPTH * (A_IS_TRANSPOSED ? a_leading : 1), b -= 2 * DEPTH * (B_IS_TRANSPOSED ? 1 : b_leading); \
  FETCH_A(rest) \
  UNROLLED for (int at = 0; at < B_OWN; ++at) \
    next_b[at] = IS_EVEN ? READ(uvec4, b + b_offsets[at]) : fetch(at * THREADS + THREAD, B_LINES, B_RUNS, B_HAS_RUNS, b, b_leading, B_LEFT(rest)); \
  a += 2 * DEPTH * (A_IS_TRANSPOSED ? a_leading : 1); \
  b += 2 * DEPTH * (B_IS_TRANSPOSED ? 1 : b_leading);
  // Where the run `at * THREADS` further on goes, after one at `first` that is `THREAD` runs into a slab.
#define FURTHER(first, at, runs) (THREADS % runs == 0 ? first + at * (THREADS + THREADS / runs) : first - THREAD / runs + at * THREADS + (at * THREADS + THREAD) / runs)
  const int first_a = THREAD + THREAD / A_RUNS, first_b = B_START + THREAD + THREAD / B_RUNS;
#define STORE(stage) \
  UNROLLED for (int at = 0; at < A_OWN; ++at) { \
    if (A_LINES * A_RUNS % THREADS == 0 || at * THREADS + THREAD < A_LINES * A_RUNS) slabs[stage + FURTHER(first_a, at, A_RUNS)] = next_a[at]; \
  } \
  UNROLLED for (int at = 0; at < B_OWN; ++at) { \
    if (B_LINES * B_RUNS % THREADS == 0 || at * THREADS + THREAD < B_LINES * B_RUNS) slabs[stage + FURTHER(first_b, at, B_RUNS)] = next_b[at]; \
  }
  // The factors of one step are loaded while those of the step before are multiplied.
  Left lefts[2 * DOWN];
  Right rights[2 * ACROSS];
#define A_PLACE(row, inner) (A_IS_TRANSPOSED ? (inner) * (A_RUNS + 1) + (row) / 8 : (row) * (A_RUNS + 1) + (inner) / 8)
#define B_PLACE(column, inner) (B_IS_TRANSPOSED ? (column) * (B_RUNS + 1) + (inner) / 8 : (inner) * (B_RUNS + 1) + (column) / 8)
  const int own_a = A_PLACE(own_top, 0), own_b = B_START + B_PLACE(own_left, 0);
#define LOAD(step) \
  UNROLLED for (int i = 0; i < DOWN; ++i) \
    coopMatLoadNV(lefts[(step) % 2 * DOWN + i], slabs, stage + own_a + A_PLACE(i * CORE_ROWS, (step) * CORE_DEPTH), A_RUNS + 1, A_IS_TRANSPOSED); \
  UNROLLED for (int j = 0; j < ACROSS; ++j) \
    coopMatLoadNV(rights[(step) % 2 * ACROSS + j], slabs, stage + own_b + B_PLACE(j * CORE_COLUMNS, (step) * CORE_DEPTH), B_RUNS + 1, B_IS_TRANSPOSED);
#define MULTIPLY(step) \
  UNROLLED for (int at = 0; at < DOWN * ACROSS; ++at) \
    sums[at] = coopMatMulAddNV(lefts[(step) % 2 * DOWN + at / ACROSS], rights[(step) % 2 * ACROSS + at % ACROSS], sums[at]);

  const int LAST_STEP = DEPTH / CORE_DEPTH - 1;
  int stage = 0;
  FETCH(k)
  STORE(0)
  FETCH(k - DEPTH)
  barrier();
  LOAD(0)
  for (int rest = k - 2 * DEPTH; rest > -2 * DEPTH; rest -= DEPTH) {
    UNROLLED for (int step = 0; step < LAST_STEP; ++step) {
      LOAD(step + 1)
      if (STAGES == 2 && step == 0) {
        STORE(STAGE - stage)
        FETCH(rest)
      }
      MULTIPLY(step)
    }
    barrier();
    if (STAGES == 2) {
      stage = STAGE - stage;
      LOAD(0)
      MULTIPLY(LAST_STEP)
    } else {
      STORE(0)
      FETCH(rest)
      MULTIPLY(LAST_STEP)
      barrier();
      LOAD(0)
    }
  }
  barrier();

  // Which thread has which sum is the driver's secret, so they pass through shared memory.
  const int room = SUBGROUP * CORE_ROWS * SUM_PITCH, RUNS = CORE_COLUMNS / 8;
  UNROLLED for (int at = 0; at < DOWN * ACROSS; ++at) {
    coopMatStoreNV(sums[at], slabs, room, SUM_PITCH, false);
    subgroup_barrier();
    UNROLLED for (int first = 0; first < CORE_ROWS * RUNS; first += LANES) {
      const int run = first + LANE, row = top + own_top + at / ACROSS * CORE_ROWS + run / RUNS;
      const int column = left + own_left + at % ACROSS * CORE_COLUMNS + run % RUNS * 8;
      if (run >= CORE_ROWS * RUNS || row >= m || column >= n) continue;
      const int own = room + run / RUNS * SUM_PITCH + run % RUNS * 2;
      vec4 low = uintBitsToFloat(slabs[own]), high = uintBitsToFloat(slabs[own + 1]);
      if (HAS_BIAS) {
        const Wide biases = word(10) + 2 * (first_output + column);
        const uvec4 bias = RESULT_HAS_RUNS ? READ(uvec4, biases) : gathered(biases, 1, n - column);
        low += vec4(unpacked(bias.x), unpacked(bias.y));
        high += vec4(unpacked(bias.z), unpacked(bias.w));
      }
      const Wide address = word(9) + (IS_WIDE ? 4 : 2) * (first_result + Wide(row) * pitch + column);
      const uvec4 halves = uvec4(packed_pair(low.xy), packed_pair(low.zw), packed_pair(high.xy), packed_pair(high.zw));
      if (!IS_WIDE && RESULT_HAS_RUNS) {
        AT(uvec4, address) = halves;
      } else if (!IS_WIDE) {
        scatter(address, halves, n - column);
      } else if (RESULT_HAS_RUNS) {
        AT(vec4, address) = low;
        AT(vec4, address + 16) = high;
      } else {
        UNROLLED for (int each = 0; each < 8; ++each) {
          if (column + each < n) AT(float, address + 4 * each) = each < 4 ? low[each % 4] : high[each % 4];
        }
      }
    }
    subgroup_barrier();
  }
}
)glsl";

/// In each layout of the operands.
int most_shared_bytes(const MatrixProduct& kernel) {
  const auto slab = [&](int lines) { return lines * kernel.depth + 8 * std::max(lines, kernel.depth); };
  return 2 * kernel.stages * (slab(kernel.rows) + slab(kernel.columns));
}

bool has_runs(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return matrix.address % 16 == 0 &&
         (matrix.leading | matrix.batch_stride | (matrix.transposed ? rows : columns)) % 8 == 0;
}

}  // namespace

MatrixProduct MatrixProduct::choose(const Product& product, const Capabilities& capabilities) {
  // A larger tile reads less, but must leave enough groups to fill the device and must not be mostly empty. A
  // deeper slab hides more of the wait for memory, which matters most to few groups.
  struct Choice {
    MatrixProduct tile;
    std::int64_t fewest_groups, fewest_columns, fewest_terms;
  };
  static const std::array<Choice, 8> choices = {{
      {{128, 256, 32, 2, 4, 1}, 256, 192, 256},
      {{128, 128, 64, 2, 4, 1}, 90, 65, 512},
      {{128, 128, 32, 2, 2, 1}, 90, 65, 0},
      {{128, 64, 64, 2, 2, 1}, 90, 33, 33},
      {{64, 64, 128, 2, 4, 1}, 40, 33, 128},
      {{256, 32, 32, 4, 1, 1}, 90, 0, 0},
      {{32, 32, 128, 2, 2, 2}, 0, 0, 128},
      {{32, 32, 32, 2, 2, 2}, 0, 0, 0},
  }};
  const auto suits = [&](const Choice& choice) {
    const MatrixProduct& tile = choice.tile;
    const bool is_filled =
        (2 * product.m > tile.rows || tile.rows == 32) &&
        (tile.columns < 256 || 4 * product.n >= 3 * schedule::divide_up(product.n, 256) * 256);
    return most_shared_bytes(tile) <= capabilities.shared_bytes && is_filled &&
           tile.groups(product) >= choice.fewest_groups && product.n >= choice.fewest_columns &&
           product.k >= choice.fewest_terms;
  };
  MatrixProduct kernel = std::find_if(choices.begin(), choices.end() - 1, suits)->tile;
  kernel.a_is_transposed = product.a.transposed;
  kernel.b_is_transposed = product.b.transposed;
  kernel.a_has_runs = has_runs(product.a, product.m, product.k);
  kernel.b_has_runs = has_runs(product.b, product.k, product.n);
  kernel.is_even = kernel.a_has_runs && kernel.b_has_runs && product.k % kernel.depth == 0 &&
                   std::max(product.a.leading, product.b.leading) < 1 << 22;
  kernel.result_has_runs = product.n % 8 == 0;
  kernel.is_wide = product.is_wide;
  kernel.has_bias = product.bias.has_value();
  return kernel;
}

std::string MatrixProduct::source(const MatrixCores& cores, int push_words) const {
  std::string windows = text("#define AXES {}\n", window.size());
  if (!window.empty()) {
    std::int64_t taps = 1;
    std::vector<std::string> axes;
    for (const auto& [size, stride, dilation, before] : window) {
      taps *= size;
      axes.push_back(text("ivec4({}, {}, {}, {})", size, stride, dilation, before));
    }
    windows += text("const bool SPLITS_WINDOW = {};\n", splits_window);
    windows += text("const int TAPS = {};\nconst ivec4 WINDOW[AXES] = {{{}}};", taps, join(axes, ", "));
  }
  return cores.preamble(group_size(cores), push_words) + windows +
         text(R"(
const int ROWS = {}, COLUMNS = {}, DEPTH = {}, SUBGROUPS_DOWN = {}, SUBGROUPS_ACROSS = {}, STAGES = {};
const bool A_IS_TRANSPOSED = {}, B_IS_TRANSPOSED = {}, A_HAS_RUNS = {}, B_HAS_RUNS = {}, RESULT_HAS_RUNS = {};
const bool IS_WIDE = {}, HAS_BIAS = {}, IS_EVEN = {};)",
              rows, columns, depth, subgroups_down, subgroups_across, stages, a_is_transposed,
              b_is_transposed, a_has_runs, b_has_runs, result_has_runs, is_wide, has_bias, is_even) +
         product_source;
}

std::int64_t MatrixProduct::groups(const Product& product) const {
  return product.batch * schedule::divide_up(product.m, rows) * schedule::divide_up(product.n, columns);
}

std::vector<std::uint64_t> MatrixProduct::arguments(const Product& product) {
  std::vector<std::uint64_t> words;
  for (const std::int64_t extent : {product.m, product.n, product.k}) words.push_back(extent);
  for (const Matrix& matrix : {product.a, product.b}) {
    words.push_back(matrix.address);
    for (const std::int64_t stride : {matrix.leading, matrix.batch_stride}) words.push_back(stride);
  }
  words.insert(words.end(), {product.result, product.bias.value_or(0)});
  return words;
}

}  // namespace pellucid::device::vulkan
