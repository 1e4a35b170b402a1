// The CUDA text of attention's kernels. device/attention_tiles.hpp says what each does.
//
// A warp has 16 rows. Of each 8 columns, a thread holds two neighbours in row `lane / 4`, and then the same
// two in the row 8 below; the four threads that share those rows are a quad. Shared memory holds each matrix
// in runs of 8 halves, in panels of 2, 4 or 8 runs to a row. Within a row the runs are shuffled by the row's
// number, in the way that sm_90's matrix instructions expect, so that neither a row nor a column has two in
// one bank.
#include "device/cuda/attention.hpp"

namespace pellucid::device::cuda {

const char* const attention_kernels = R"cuda(
constexpr int THREADS = TILE_ROWS * 2, WARPS = THREADS / 32;
constexpr int STEPS = (WIDTH + 15) / 16, VALUE_STEPS = (VALUE_WIDTH + 15) / 16;
constexpr unsigned WHOLE_WARP = ~0u, HEADS_AT_ONCE = 64;
constexpr float LOG2_E = 1.44269504f;

template <int matrix_, int rows_, int width_, int bias_, bool has_factor_, bool has_runs_> struct Matrix {
  static constexpr int matrix = matrix_, rows = rows_, width = width_, bias = bias_, runs = (width + 15) / 16 * 2;
  static constexpr bool has_factor = has_factor_, has_runs = has_runs_;
  static constexpr int panel = runs % 8 == 0 ? 8 : runs % 4 == 0 ? 4 : 2, size = rows * runs;
  // A group moves so many rows of a tile at a time.
  static constexpr int rows_at_once = THREADS / runs >= 8 ? THREADS / runs / 8 * 8 : THREADS / runs;

  DEVICE int unshuffled(unsigned row, unsigned run) { return (run / panel * rows + row) * panel + run % panel; }
  DEVICE int place(unsigned row, unsigned run) { return unshuffled(row, run) ^ row * panel / 8 % panel; }
};
typedef Matrix<QUERIES, TILE_ROWS, WIDTH, QUERIES_BIAS, QUERIES_HAVE_FACTOR, QUERIES_HAVE_RUNS> Queries;
typedef Matrix<KEYS, TILE_KEYS, WIDTH, KEYS_BIAS, KEYS_HAVE_FACTOR, KEYS_HAVE_RUNS> Keys;
typedef Matrix<VALUES, TILE_KEYS, VALUE_WIDTH, VALUES_BIAS, VALUES_HAVE_FACTOR, VALUES_HAVE_RUNS> Values;

DEVICE float largest(float x, int first_lanes, int last_lanes) {
  UNROLLED for (int lanes = first_lanes; lanes <= last_lanes; lanes *= 2) x = fmaxf(x, __shfl_xor_sync(WHOLE_WARP, x, lanes));
  return x;
}
DEVICE float total(float x, int last_lanes) {
  UNROLLED for (int lanes = 1; lanes <= last_lanes; lanes *= 2) x += __shfl_xor_sync(WHOLE_WARP, x, lanes);
  return x;
}
// Each `room` serves once.
DEVICE float largest_in_group(float x, float* room) {
  x = largest(x, 1, 16);
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = x;
  __syncthreads();
  UNROLLED for (int warp = 0; warp < WARPS; ++warp) x = fmaxf(x, room[warp]);
  return x;
}
DEVICE float inf_for_nan(float x) { return x == x ? x : INF; }

DEVICE void give_signs(const Arguments& a, unsigned signs) {
  signs = __reduce_or_sync(WHOLE_WARP, signs);
  if (signs == 0 || a.signs == nullptr || threadIdx.x % 32 != 0 || (*(volatile unsigned*)a.signs & signs) == 0) return;
  atomicAnd((unsigned*)a.signs, ~signs);
  *a.alarm = 0;
}

DEVICE Row batch_at(unsigned number, const Wide* extent, int axes) {
  Row row = {};
  UNROLLED for (int axis = AXES - 1; axis >= 0; --axis) {
    if (axis >= axes) continue;
    row.batch[axis] = axis == 0 ? number : number % unsigned(extent[axis]);
    number /= unsigned(extent[axis]);
  }
  return row;
}
DEVICE Wide number_of(const Row& row, const Wide* extent) {
  Wide number = 0;
  UNROLLED for (int axis = 0; axis < AXES; ++axis) number = number * extent[axis] + (extent[axis] > 1 ? row.batch[axis] : 0);
  return number;
}
// A row past the end repeats the last.
DEVICE Row row_at(const Arguments& a, Row row, int index) {
  row.index = min(index, int(a.rows) - 1);
  if (PACKS_HEADS) {
    row.batch[AXES - 1] = row.index / int(a.queries);
    row.index %= int(a.queries);
  }
  return row;
}

DEVICE const unsigned short* halves_of(const Strided& array, const Row& row) {
  return (const unsigned short*)array.base + row_start(array, row, true);
}
DEVICE unsigned read_pair(const Strided& array, const Row& row, int column, int width) {
  const unsigned short* halves = halves_of(array, row);
  return (column < width ? unsigned(__ldg(halves + column * array.column)) : 0u) |
         (column + 1 < width ? unsigned(__ldg(halves + (column + 1) * array.column)) << 16 : 0u);
}
template <class M> DEVICE uint4 read_run(const Strided& array, const Row& row, int column) {
  if (M::has_runs) return M::width % 16 == 0 || column < M::width ? __ldg((const uint4*)(halves_of(array, row) + column)) : uint4{};
  return {read_pair(array, row, column, M::width), read_pair(array, row, column + 2, M::width),
          read_pair(array, row, column + 4, M::width), read_pair(array, row, column + 6, M::width)};
}
template <class M> DEVICE uint4 read_bias(const Arguments& a, const Row& row, int column) {
  return M::bias < 0 ? uint4{} : read_run<M>(a.array[M::bias < 0 ? 0 : M::bias], row, column);
}
template <class M> DEVICE unsigned after_prologue(const Arguments& a, unsigned pair, unsigned bias) {
  constexpr unsigned ones = IS_BFLOAT16 ? 0x3f803f80 : 0x3c003c00, minus_zeros = 0x80008000;
  if (M::bias >= 0) pair = multiply_add_halves(pair, ones, bias);
  if (M::has_factor) pair = multiply_add_halves(pair, unsigned(a.number[M::matrix]) * 0x10001u, minus_zeros);
  return pair;
}
template <class M> DEVICE uint4 after_prologue(const Arguments& a, uint4 run, uint4 bias) {
  return {after_prologue<M>(a, run.x, bias.x), after_prologue<M>(a, run.y, bias.y),
          after_prologue<M>(a, run.z, bias.z), after_prologue<M>(a, run.w, bias.w)};
}
template <class M> DEVICE uint4 whole_run(const Arguments& a, const Row& row, int column) {
  return after_prologue<M>(a, read_run<M>(a.array[M::matrix], row, column), read_bias<M>(a, row, column));
}
DEVICE float squares(unsigned bits) {
  const Pair pair = unpacked<IS_BFLOAT16>(bits);
  return fmaf(pair.x, pair.x, pair.y * pair.y);
}
DEVICE float squares(uint4 run) { return squares(run.x) + squares(run.y) + squares(run.z) + squares(run.w); }

// Calls `visit(rows_on, place)` for this thread's runs of a tile, which lie below one another.
template <class M, class Visit> DEVICE void for_own_runs(int first_place, Visit visit) {
  const unsigned row = threadIdx.x / M::runs;
  UNROLLED for (int rows_on = 0; rows_on < M::rows; rows_on += M::rows_at_once) {
    const bool is_idle = M::rows_at_once * M::runs < THREADS && row >= M::rows_at_once;
    if (is_idle || (rows_on + M::rows_at_once > M::rows && row + rows_on >= M::rows)) continue;
    visit(rows_on, M::rows_at_once % 8 == 0 ? first_place + rows_on * M::panel : M::place(row + rows_on, threadIdx.x % M::runs));
  }
}

// Brings tiles of keys or of values into shared memory.
template <class M> struct Mover {
  const Arguments& a;
  Row row;  // This thread's first.
  int column, place;
  const char* first;
  uint4 bias;

  __device__ Mover(const Arguments& a, const Row& batch) : a(a), row(batch), column(threadIdx.x % M::runs * 8) {
    row.index = threadIdx.x / M::runs;
    place = M::place(row.index, column / 8);
    first = (const char*)(halves_of(a.array[M::matrix], row) + column);
    bias = read_bias<M>(a, batch, column);
    keep(place);
    keep(first);
  }
  __device__ void start(int tile, uint4* runs) const {
    const Wide row_bytes = 2 * a.array[M::matrix].row;
    const char* corner = first + tile * TILE_KEYS * row_bytes;
    const int rows_left = M::width % 16 == 0 || column < M::width ? KEY_COUNT - tile * TILE_KEYS - row.index : 0;
    for_own_runs<M>(place, [&](int rows_on, int own) {
      if (M::has_runs) return start_copy(runs + own, corner + rows_on * row_bytes, rows_on < rows_left);
      Row below = row;
      below.index += tile * TILE_KEYS + rows_on;
      runs[own] = rows_on < rows_left ? read_run<M>(a.array[M::matrix], below, column) : uint4{};
    });
  }
  __device__ void finish(uint4* runs) const {
    if (M::bias >= 0 || M::has_factor) for_own_runs<M>(place, [&](int, int own) { runs[own] = after_prologue<M>(a, runs[own], bias); });
  }
};

#if HAS_WARP_GROUPS
// How a product finds its operand: the start, the distances between panels and between 8 rows, and the shuffle.
template <class M> DEVICE unsigned long long descriptor(const uint4* first) {
  constexpr unsigned long long panels = M::rows * M::panel, rows = 8 * M::panel, shuffle = M::panel == 8 ? 1 : M::panel == 4 ? 2 : 3;
  return (shared_address(first) >> 4 & 0x3fff) | (M::matrix == VALUES ? panels : 1) << 16 | rows << 32 | shuffle << 62;
}
// The queries come from shared memory too: ptxas 13.0 overwrites an operand in registers that a loop needs again.
DEVICE void multiply_keys(float (&scores)[TILE_KEYS / 2], const uint4* queries, const uint4* keys) {
  const unsigned long long left = descriptor<Queries>(queries), right = descriptor<Keys>(keys);
  begin_products();
  UNROLLED for (int step = 0; step < STEPS; ++step)
    add_scores(scores, left + Queries::unshuffled(0, 2 * step), right + Keys::unshuffled(0, 2 * step), step);
  commit_products();
}
DEVICE void weigh_values(float (&sums)[8 * VALUE_STEPS], unsigned (&weights)[TILE_KEYS / 4], const uint4* values) {
  const unsigned long long right = descriptor<Values>(values);
  begin_products();
  UNROLLED for (int step = 0; step < TILE_KEYS / 16; ++step) add_values(sums, weights + 4 * step, right + Values::unshuffled(16 * step, 0), 1);
  commit_products();
}
constexpr int ROWS_OF_PRODUCT = 64;
#else
DEVICE void multiply_keys(float (&scores)[TILE_KEYS / 2], const uint4* queries, const uint4* keys) {
  const int lane = threadIdx.x % 32;
  UNROLLED for (int at = 0; at < TILE_KEYS / 2; ++at) scores[at] = 0;
  UNROLLED for (int step = 0; step < STEPS; ++step) {
    unsigned a[4], b[4];
    load_blocks<false>(a, queries + Queries::place(lane % 16, 2 * step + lane / 16));
    UNROLLED for (int group = 0; group < TILE_KEYS / 16; ++group) {
      load_blocks<false>(b, keys + Keys::unshuffled(16 * group, 0) + Keys::place(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
      add_product(scores + 8 * group, a, b);
      add_product(scores + 8 * group + 4, a, b + 2);
    }
  }
}
DEVICE void weigh_values(float (&sums)[8 * VALUE_STEPS], unsigned (&weights)[TILE_KEYS / 4], const uint4* values) {
  const int lane = threadIdx.x % 32;
  UNROLLED for (int step = 0; step < TILE_KEYS / 16; ++step) {
    UNROLLED for (int group = 0; group < VALUE_STEPS; ++group) {
      unsigned b[4];
      load_blocks<true>(b, values + Values::unshuffled(16 * step, 0) + Values::place(lane % 16, 2 * group + lane / 16));
      add_product(sums + 8 * group, weights + 4 * step, b);
      add_product(sums + 8 * group + 4, weights + 4 * step, b + 2);
    }
  }
}
constexpr int ROWS_OF_PRODUCT = 16;
#endif

// exp(score - peak). One rounding less would overflow for wider scores, whose masks may be -3e38.
DEVICE float weight_of(float score, float peak) {
  return power_of_two(SCORES_ARE_FLOAT16 ? fmaf(score, LOG2_E, -(peak * LOG2_E)) : (score - peak) * LOG2_E);
}
// What turns weights that were taken below one peak into those below a higher one.
DEVICE float decay(float old_peak, float peak) {
  return power_of_two(SCORES_ARE_FLOAT16 ? old_peak * LOG2_E - peak * LOG2_E : (old_peak - peak) * LOG2_E);
}
DEVICE float usable(float peak) { return peak == -INF ? 0.f : peak; }

// Turns a row's sums into its results. A NaN or +Inf among its scores has made `weight` NaN, and if they are
// all -Inf it is 0. Either way the softmax is NaN.
struct Ending {
  float factor;
  bool is_dropped;
  __device__ Ending(const Arguments& a, const Row& row, float weight, unsigned& signs) {
    const bool is_kept = row_is_kept(a, row), is_zeroed = ZEROES_NANS && !(weight > 0);
    if (is_zeroed) signs |= IN_WEIGHTS;
    factor = is_kept && !is_zeroed ? 1 / weight : 0.f;
    is_dropped = (!is_kept || is_zeroed) && weight != weight;
  }
  __device__ unsigned operator()(float x, float y, float& seen) const {
    const unsigned bits = is_dropped ? 0u : packed<IS_BFLOAT16>({x * factor, y * factor});
    seen = __uint_as_float(multiply_add_halves(bits, 0, __float_as_uint(seen)));
    return bits;
  }
  static __device__ bool has_seen_bad(float seen) { return (__float_as_uint(seen) & 0x7fff7fff) != 0; }
};
DEVICE void write_pair(const Arguments& a, const Row& row, int column, unsigned bits) {
  unsigned short* halves = (unsigned short*)halves_of(a.array[RESULT], row) + column;
  if (column < VALUE_WIDTH) halves[0] = bits;
  if (column + 1 < VALUE_WIDTH) halves[1] = bits >> 16;
}
DEVICE float* partial_of(const Arguments& a, Wide row, int part) { return a.partial + (row * a.parts + part) * (VALUE_WIDTH + 2); }

#if IS_SURVEYED
template <class M> DEVICE float largest_squares(const Arguments& a, Row row, int tile) {
  float most = 0;
  for (int first = 0; first < TILE_KEYS; first += THREADS / 4) {
    row.index = min(tile * TILE_KEYS + min(first + int(threadIdx.x) / 4, TILE_KEYS - 1), KEY_COUNT - 1);
    float sum = 0;
    UNROLLED for (int run = 0; run < M::runs; run += 4) {
      if (run + threadIdx.x % 4 < M::runs) sum += squares(whole_run<M>(a, row, 8 * (run + threadIdx.x % 4)));
    }
    most = fmaxf(most, inf_for_nan(total(sum, 2)));
  }
  return most;
}

// For a tile of the mask, and scores of 0: the highest result, the least of its rows' highest, and whether it
// changes any score. For a tile of keys: the largest squared length, or Inf if it or its values are not finite.
extern "C" __global__ void __launch_bounds__(THREADS) pellucid_survey(const __grid_constant__ Arguments a) {
  __shared__ float room[3][WARPS];
  const int tile = blockIdx.x % unsigned(a.key_tiles), lane = threadIdx.x % 32;
  if (blockIdx.x >= a.mask_tiles) {
    const Row batch = batch_at((blockIdx.x - unsigned(a.mask_tiles)) / unsigned(a.key_tiles), a.key_extent, AXES);
    const float keys = largest_squares<Keys>(a, batch, tile), values = largest_squares<Values>(a, batch, tile);
    const float most = largest_in_group(values < INF ? keys : INF, room[0]);
    if (threadIdx.x == 0) a.survey[blockIdx.x].x = most;
    return;
  }
  const unsigned line = blockIdx.x / unsigned(a.key_tiles);
  const Row batch = batch_at(line / unsigned(a.row_tiles), a.mask_extent, AXES);
  float highest = -INF, least = INF, seen = 0, unused = 0;
  bool changes = false;
  UNROLLED for (int half = 0; half < 2; ++half) {
    const Row row = row_at(a, batch, line % unsigned(a.row_tiles) * TILE_ROWS + threadIdx.x / 32 * 16 + lane / 4 + 8 * half);
    float peak = -INF;
    UNROLLED for (int block = 0; block < TILE_KEYS / 8; ++block) {
      const int first = tile * TILE_KEYS + lane % 4 * 2, key = first + 8 * block;
      const Pair zero = masked(a, row, first, 8 * block, {0, 0}, seen), one = masked(a, row, first, 8 * block, {1, 1}, unused);
      if (key < KEY_COUNT) peak = fmaxf(peak, inf_for_nan(zero.x)), changes |= (zero.x != 0) | (one.x != 1);
      if (key + 1 < KEY_COUNT) peak = fmaxf(peak, inf_for_nan(zero.y)), changes |= (zero.y != 0) | (one.y != 1);
    }
    highest = fmaxf(highest, peak);
    least = fminf(least, largest(peak, 1, 2));
  }
  const float4 found = {largest_in_group(highest, room[0]), -largest_in_group(-least, room[1]), largest_in_group(changes, room[2]), 0};
  if (threadIdx.x == 0) a.survey[blockIdx.x] = found;
  give_signs(a, is_bad(seen) ? IN_MASKS : 0);
}

// Goes through the tiles, but for those that would add exactly nothing, and hide no NaN or Inf.
struct Walk {
  const float4* tiles;
  float bar;  // A tile whose mask is all below it has no weight. NaN if none may be left out.
  int first, end;
  unsigned needed = 0, masked = 0;  // Of the 32 tiles from `first`.

  __device__ Walk(const Arguments& a, const Row& batch, int row_tile, int begin, int end, const uint4* queries, float* room)
      : first(begin - 32), end(end) {
    tiles = a.survey + (number_of(batch, a.mask_extent) * a.row_tiles + row_tile) * a.key_tiles;
    const float4* lengths = a.survey + a.mask_tiles + number_of(batch, a.key_extent) * a.key_tiles;
    float key = 0, floor = -INF, query = 0, seen = 0;
    for (int tile = threadIdx.x % 32; tile < a.key_tiles; tile += 32) key = fmaxf(key, lengths[tile].x), floor = fmaxf(floor, tiles[tile].y);
    __syncthreads();
    UNROLLED for (int run = 0; run < Queries::runs; run += 2) query += squares(queries[Queries::place(threadIdx.x / 2, run + threadIdx.x % 2)]);
    query = largest_in_group(inf_for_nan(total(query, 1)), room);
    const float product = sqrtf(query) * sqrtf(largest(key, 1, 16)) * 1.01f;
    const float score = fabsf(scaled(a, {product, 1}, seen).x);
    floor = largest(floor, 1, 16);
    bar = a.is_thorough || is_bad(floor) ? -INF : floor - fabsf(floor) / 16 - 2.25f * score - 128;
    if (is_bad(seen) || is_bad(score)) bar = INF - INF;
  }
  __device__ int next(bool& is_masked) {
    while (needed == 0) {
      if (first + 32 >= end) return end;
      first += 32;
      const int own = first + threadIdx.x % 32;
      const float4 tile = tiles[min(own, end - 1)];
      needed = __ballot_sync(WHOLE_WARP, own < end && !(tile.x <= bar));
      masked = __ballot_sync(WHOLE_WARP, tile.z != 0);
    }
    const int bit = __ffs(needed) - 1;
    needed &= needed - 1;
    is_masked = masked >> bit & 1;
    return first + bit;
  }
};
#else
struct Walk {
  int tile;
  __device__ Walk(const Arguments&, const Row&, int, int begin, int, const uint4*, float*) : tile(begin) {}
  __device__ int next(bool& is_masked) { return is_masked = IS_MASKED, tile++; }
};
#endif

// While a warp takes the softmax of one tile, the matrix cores weigh the values of the tile before, and the keys
// of the next are on their way.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_GROUPS) pellucid_attend(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) uint4 stages[];
  uint4 *const queries = stages, *const keys = queries + Queries::size, *const values = keys + 2 * Keys::size;
  const int lane = threadIdx.x % 32, column = lane % 4 * 2, warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
  const unsigned parts = IS_SPLIT ? a.parts : 1, part = blockIdx.x % parts, row_tiles = a.row_tiles;
  unsigned task = blockIdx.x / parts, number = task / row_tiles, row_tile = task % row_tiles;
  if (IS_SURVEYED) {
    // Under a causal mask the last rows take longest, so they start first, for as many heads as the cache holds.
    // If all start at once, every other round of multiprocessors takes them backwards, which evens out the work.
    const unsigned dealt = task / MULTIPROCESSORS * MULTIPROCESSORS;
    if (!IS_SPLIT && task / MULTIPROCESSORS % 2 != 0 && gridDim.x <= RESIDENT_GROUPS * MULTIPROCESSORS)
      task = min(dealt + MULTIPROCESSORS, gridDim.x) - 1 - (task - dealt);
    const unsigned first = task / row_tiles / HEADS_AT_ONCE * HEADS_AT_ONCE, place = task - first * row_tiles;
    const unsigned heads = min(+HEADS_AT_ONCE, unsigned(a.batches) - first);
    number = first + place % heads;
    row_tile = row_tiles - 1 - place / heads;
  }
  const Row batch = batch_at(number, a.extent, AXES - PACKS_HEADS);
  const int first_row = row_tile * TILE_ROWS + warp * 16 + lane / 4;
  const Row rows[2] = {row_at(a, batch, first_row), row_at(a, batch, first_row + 8)};
  const int share = (unsigned(a.key_tiles) + parts - 1) / parts, begin = part * share, end = min(int(a.key_tiles), begin + share);
  const Mover<Keys> key_mover(a, batch);
  const Mover<Values> value_mover(a, batch);
  key_mover.start(begin, keys);
  value_mover.start(a.key_tiles, values + Values::size);  // Zeros, for the tile before the first.
  for_own_runs<Queries>(Queries::place(threadIdx.x / Queries::runs, threadIdx.x % Queries::runs), [&](int rows_on, int place) {
    const Row row = row_at(a, batch, row_tile * TILE_ROWS + threadIdx.x / Queries::runs + rows_on);
    queries[place] = whole_run<Queries>(a, row, threadIdx.x % Queries::runs * 8);
  });
  Walk walk(a, batch, row_tile, begin, end, queries, (float*)(values + 2 * Values::size));
  bool is_masked = false, is_next_masked = false;
  int tile = walk.next(is_masked), stage = 0;
  if (tile != begin) {
    finish_copies();
    key_mover.start(tile, keys);
  }

  float sums[8 * VALUE_STEPS] = {}, peaks[2] = {-INF, -INF}, totals[2] = {}, seen_in_scores = 0, seen_in_masks = 0;
  unsigned weights[TILE_KEYS / 4] = {};
  while (tile < end) {
    const int next = walk.next(is_next_masked);
    finish_copies();
    key_mover.finish(keys + stage * Keys::size);
    value_mover.finish(values + (1 - stage) * Values::size);
    publish_to_matrix_cores();
    __syncthreads();

    float scores[TILE_KEYS / 2];
    pin(scores), pin(sums), pin(weights);
    multiply_keys(scores, queries + Queries::unshuffled(warp * 16 / ROWS_OF_PRODUCT * ROWS_OF_PRODUCT, 0), keys + stage * Keys::size);
    weigh_values(sums, weights, values + (1 - stage) * Values::size);
    key_mover.start(next < end ? next : a.key_tiles, keys + (1 - stage) * Keys::size);
    value_mover.start(tile, values + stage * Values::size);
    await_products<1>();
    pin(scores);

    const int first_key = tile * TILE_KEYS + column;
    UNROLLED for (int at = 0; at < TILE_KEYS / 2; at += 2) {
      const Pair pair = scaled(a, {scores[at], scores[at + 1]}, seen_in_scores);
      scores[at] = pair.x, scores[at + 1] = pair.y;
    }
    if (is_masked) {
      UNROLLED for (int at = 0; at < TILE_KEYS / 2; at += 2) {
        const Pair pair = masked(a, rows[at / 2 % 2], first_key, at / 4 * 8, {scores[at], scores[at + 1]}, seen_in_masks);
        scores[at] = pair.x, scores[at + 1] = pair.y;
      }
    }
    if ((tile + 1) * TILE_KEYS > KEY_COUNT) {
      UNROLLED for (int at = 0; at < TILE_KEYS / 2; ++at) {
        if (at / 4 * 8 + at % 2 >= KEY_COUNT - first_key) scores[at] = -INF;
      }
    }
    float factors[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      float peak = peaks[half];
      UNROLLED for (int at = 2 * half; at < TILE_KEYS / 2; at += 4) peak = fmaxf(peak, fmaxf(scores[at], scores[at + 1]));
      peak = largest(peak, 1, 2);
      factors[half] = decay(peaks[half], usable(peak));
      peaks[half] = peak;
      totals[half] *= factors[half];
      UNROLLED for (int at = 2 * half; at < TILE_KEYS / 2; at += 4) {
        scores[at] = weight_of(scores[at], usable(peak)), scores[at + 1] = weight_of(scores[at + 1], usable(peak));
        totals[half] += scores[at] + scores[at + 1];
      }
    }

    pin(scores);
    await_products<0>();
    pin(sums), pin(weights);
    UNROLLED for (int at = 0; at < 8 * VALUE_STEPS; ++at) sums[at] *= factors[at / 2 % 2];
    UNROLLED for (int at = 0; at < TILE_KEYS / 4; ++at) weights[at] = packed<IS_BFLOAT16>({scores[2 * at], scores[2 * at + 1]});
    tile = next, is_masked = is_next_masked, stage = 1 - stage;
  }
  finish_copies();
  value_mover.finish(values + (1 - stage) * Values::size);
  publish_to_matrix_cores();
  __syncthreads();
  pin(sums), pin(weights);
  weigh_values(sums, weights, values + (1 - stage) * Values::size);
  await_products<0>();
  pin(sums);

  unsigned signs = (is_bad(seen_in_scores) ? IN_SCORES : 0) | (is_bad(seen_in_masks) ? IN_MASKS : 0);
  float seen_in_result = 0;
  UNROLLED for (int half = 0; half < 2; ++half) {
    const float weight = total(totals[half], 2);
    const bool is_inside = first_row + 8 * half < a.rows;
    if (IS_SPLIT) {
      float* partial = partial_of(a, number * a.rows + first_row + 8 * half, part);
      if (is_inside && column == 0) partial[VALUE_WIDTH] = peaks[half], partial[VALUE_WIDTH + 1] = weight;
      UNROLLED for (int at = 0; at < 4 * VALUE_STEPS; ++at) {
        const int own = at / 2 * 8 + column + at % 2;
        if (is_inside && own < VALUE_WIDTH) partial[own] = sums[at / 2 * 4 + 2 * half + at % 2];
      }
      continue;
    }
    const Ending ending(a, rows[half], weight, signs);
    UNROLLED for (int step = 0; step < VALUE_STEPS; ++step) {
      const float* own = sums + 8 * step + 2 * half;
      const unsigned left = ending(own[0], own[1], seen_in_result), right = ending(own[4], own[5], seen_in_result);
      if (RESULT_HAS_RUNS) {
        // Neighbours trade pairs, so that a quad writes a whole sector at once.
        const bool is_odd = lane % 2 != 0;
        const unsigned traded = __shfl_xor_sync(WHOLE_WARP, is_odd ? left : right, 1);
        const int first = 16 * step + (is_odd ? column + 6 : column);
        if (is_inside && first < VALUE_WIDTH)
          *(uint2*)(halves_of(a.array[RESULT], rows[half]) + first) = {is_odd ? traded : left, is_odd ? right : traded};
      } else if (is_inside) {
        write_pair(a, rows[half], 16 * step + column, left);
        write_pair(a, rows[half], 16 * step + column + 8, right);
      }
    }
  }
  give_signs(a, signs | (Ending::has_seen_bad(seen_in_result) ? IN_RESULT : 0));
}

#if IS_SPLIT
// A warp for each row. There are no more parts than it has threads.
extern "C" __global__ void __launch_bounds__(COMBINING_THREADS) pellucid_combine(const __grid_constant__ Arguments a) {
  const unsigned lane = threadIdx.x % 32, number = blockIdx.x * (COMBINING_THREADS / 32) + threadIdx.x / 32;
  if (number >= a.batches * a.rows) return;
  const Row row = row_at(a, batch_at(number / unsigned(a.rows), a.extent, AXES - PACKS_HEADS), number % unsigned(a.rows));
  const bool has_part = lane < a.parts;
  const float peak = has_part ? partial_of(a, number, lane)[VALUE_WIDTH] : -INF;
  const float weight = has_part ? partial_of(a, number, lane)[VALUE_WIDTH + 1] : 0.f;
  const float factor = decay(peak, usable(largest(peak, 1, 16)));
  unsigned signs = 0;
  float seen = 0;
  const Ending ending(a, row, total(weight * factor, 16), signs);
  UNROLLED for (int first = 0; first < VALUE_WIDTH; first += 64) {
    const int column = first + 2 * lane;
    Pair sum = {0, 0};
    _Pragma("unroll 8") for (int part = 0; part < int(a.parts); ++part) {
      const float* partial = partial_of(a, number, part) + column;
      const float share = __shfl_sync(WHOLE_WARP, factor, part);
      sum.x = fmaf(column < VALUE_WIDTH ? partial[0] : 0.f, share, sum.x);
      sum.y = fmaf(column + 1 < VALUE_WIDTH ? partial[1] : 0.f, share, sum.y);
    }
    write_pair(a, row, column, ending(sum.x, sum.y, seen));
  }
  give_signs(a, signs | (Ending::has_seen_bad(seen) ? IN_RESULT : 0));
}
#endif
)cuda";

}  // namespace pellucid::device::cuda
