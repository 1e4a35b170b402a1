// Which thread has which element of a cooperative matrix is the driver's secret. So a subgroup's scores go to
// shared memory, where each thread takes a part of one row, and its weights come back the same way.
#include "device/vulkan/matrix_attention.hpp"

#include "compiler/schedule/rows.hpp"
#include "device/attention_terms.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

constexpr const char* attention_helpers = R"glsl(
#define Pair vec2
#define pair_of vec2
#define INF uintBitsToFloat(0x7f800000u)
#define FIELD(array, at) argument((array) * (AXES + 3) + (at))
#define BASE(array) FIELD(array, 0)
#define COLUMN_STRIDE(array) FIELD(array, AXES + 2)
#define ROW_START row_start
#define EXTENTS (ARRAYS * (AXES + 3))
#define MASK_EXTENTS (EXTENTS + AXES)
#define KEY_EXTENTS (EXTENTS + 2 * AXES)
#define AFTER(at) argument(EXTENTS + 3 * AXES + (at))
#define BATCHES int(AFTER(0))
#define QUERY_COUNT int(AFTER(1))
#define ROW_COUNT int(AFTER(2))
#define KEY_COUNT int(AFTER(3))
#define ROW_TILES int(AFTER(4))
#define KEY_TILES int(AFTER(5))
#define PARTS (IS_SPLIT != 0 ? int(AFTER(6)) : 1)
#define MASK_TILES int(AFTER(7))
#define SURVEY(at) AT(vec4, AFTER(8) + 16 * Wide(at))
#define PARTIAL(row, part, at) AT(float, AFTER(9) + 4 * ((Wide(row) * PARTS + (part)) * (VALUE_WIDTH + 2) + (at)))
#define SIGNS AFTER(10)
#define ALARM AFTER(11)
#define IS_THOROUGH (AFTER(12) != 0)
#define NUMBER(at) AFTER(13 + (at))
#define REAL(at) uintBitsToFloat(uint(NUMBER(at)))
#define wrapping(x) (x)

#define argument(number) arguments[number]
// Some lie in memory, and would be loaded again after each barrier.
Wide arguments[EXTENTS + 3 * AXES + 13 + NUMBERS];
void read_arguments() {
  UNROLLED for (int number = 0; number < arguments.length(); ++number) arguments[number] = word(number);
}

struct Row { int batch[AXES]; int index; };

Wide row_start(int array, Row row, bool varies) {
  Wide start = varies ? row.index * FIELD(array, AXES + 1) : 0;
  UNROLLED for (int axis = 0; axis < AXES; ++axis) start += row.batch[axis] * FIELD(array, 1 + axis);
  return start;
}
// A driver may drop a rounding that it can see to be widened again.
Pair rounded_float16(Pair pair) { return unpacked(packed_pair(pair) ^ HIDDEN_ZERO); }
float rounded_bfloat16(float x) {
  const uint bits = floatBitsToUint(x);
  return isnan(x) ? x : uintBitsToFloat((bits + 0x7fffu + (bits >> 16 & 1u)) & 0xffff0000u);
}
Pair rounded_bfloat16(Pair pair) { return Pair(rounded_bfloat16(pair.x), rounded_bfloat16(pair.y)); }
Pair rounded_product(Pair pair, float factor) { return unpacked(packFloat2x16(unpackFloat2x16(packed_pair(pair) ^ HIDDEN_ZERO) * float16_t(factor)) ^ HIDDEN_ZERO); }
float tanh_of(float x) { return abs(x) > 10.0 ? sign(x) : abs(x) < 0.01 ? x - x * x * x / 3.0 : tanh(x); }
int ordered(bool x) { return int(x); }
int ordered(int x) { return x; }
Wide ordered(Wide x) { return x; }
float ordered(float x) { return x; }
#define PLACE Wide base, Wide start, Wide further, bool has_pairs, bool is_inside
// Past the last key it gives the array's first element.
#define ELEMENT(Type, bytes, at) READ(Type, is_inside ? base + bytes * start + bytes * (at) : base)
uint half_at(PLACE) {
  if (has_pairs) return ELEMENT(uint, 2, further / 2 * 2) >> int(further % 2) * 16 & 0xffffu;
  return uint(ELEMENT(uint16_t, 2, further));
}
bool load_bool(PLACE) { return uint(ELEMENT(uint8_t, 1, further)) != 0u; }
int load_int32(PLACE) { return int(ELEMENT(uint, 4, further)); }
Wide load_int64(PLACE) { return ELEMENT(int64_t, 8, further); }
float load_float32(PLACE) { return ELEMENT(float, 4, further); }
float load_float16(PLACE) { return unpacked(half_at(base, start, further, has_pairs, is_inside)).x; }
float load_bfloat16(PLACE) { return uintBitsToFloat(half_at(base, start, further, has_pairs, is_inside) << 16); }

// `seen` stays finite while all that it is shown is. Scores past 1e19 may spoil it too, which does no harm.
bool is_bad(float x) { return (floatBitsToUint(x) & 0x7f800000u) == 0x7f800000u; }
void see(Pair pair, inout float seen) { seen = fma(pair.x, pair.y, seen); }
void see_birth(Pair result, Pair first, Pair second, inout float seen) {
  const Pair least = min(first, second);
  const float zero = uintBitsToFloat(HIDDEN_ZERO);
  seen = fma(least.x == -INF ? 0.0 : result.x, zero, fma(least.y == -INF ? 0.0 : result.y, zero, seen));
}
)glsl";

constexpr const char* attention_kernels = R"glsl(
const int SHARERS = LANES / CORE_ROWS;  // The threads that have one row.
const int KEY_RUNS = (WIDTH + 15) / 16 * 2, VALUE_RUNS = (VALUE_WIDTH + 15) / 16 * 2;
const int OWN_RUNS = TILE_KEYS / 8 / SHARERS;  // Of scores.
const ivec3 WIDTHS = ivec3(WIDTH, WIDTH, VALUE_WIDTH), BIASES = ivec3(QUERIES_BIAS, KEYS_BIAS, VALUES_BIAS);
const bvec3 HAVE_FACTORS = bvec3(QUERIES_HAVE_FACTOR, KEYS_HAVE_FACTOR, VALUES_HAVE_FACTOR);
const bvec3 HAVE_RUNS = bvec3(QUERIES_HAVE_RUNS, KEYS_HAVE_RUNS, VALUES_HAVE_RUNS);
// Neighbouring threads take neighbouring rows, which begin in different banks.
#define OWN_ROW (LANE % CORE_ROWS)
#define SHARE (LANE / CORE_ROWS)

float largest(float x, int first_lanes) {
  UNROLLED for (int lanes = first_lanes; lanes < LANES; lanes *= 2) x = max(x, subgroupShuffleXor(x, lanes));
  return x;
}
float total(float x) {
  UNROLLED for (int lanes = CORE_ROWS; lanes < LANES; lanes *= 2) x += subgroupShuffleXor(x, lanes);
  return x;
}
shared float highs[3][THREADS / LANES];
// Each `room` serves once.
float largest_in_group(float x, int room) {
  x = largest(x, 1);
  if (LANE == 0) highs[room][SUBGROUP] = x;
  barrier();
  UNROLLED for (int other = 0; other < THREADS / LANES; ++other) x = max(x, highs[room][other]);
  return x;
}
float inf_for_nan(float x) { return isnan(x) ? INF : x; }

void give_signs(uint signs) {
  UNROLLED for (int lanes = 1; lanes < LANES; lanes *= 2) signs |= subgroupShuffleXor(signs, lanes);
  if (signs == 0u || SIGNS == 0 || LANE != 0) return;
  atomicAnd(AT(uint, SIGNS), ~signs);
  atomicAnd(AT(uint, ALARM), 0u);
}

Row batch_at(int number, int extents, int axes) {
  Row row;
  row.index = 0;
  UNROLLED for (int axis = AXES - 1; axis >= 0; --axis) {
    row.batch[axis] = axis < axes ? number % int(argument(extents + axis)) : 0;
    if (axis < axes) number /= int(argument(extents + axis));
  }
  return row;
}
int number_of(Row row, int extents) {
  int number = 0;
  UNROLLED for (int axis = 0; axis < AXES; ++axis) number = number * int(argument(extents + axis)) + min(row.batch[axis], int(argument(extents + axis)) - 1);
  return number;
}
// A row past the end repeats the last.
Row row_at(Row row, int index) {
  row.index = min(index, ROW_COUNT - 1);
  if (PACKS_HEADS != 0) {
    row.batch[AXES - 1] = row.index / QUERY_COUNT;
    row.index %= QUERY_COUNT;
  }
  return row;
}

uvec4 read_run(int matrix, int array, Row row, int column) {
  const Wide first = BASE(array) + 2 * row_start(array, row, array == matrix);
  if (!HAVE_RUNS[matrix]) return gathered(first + 2 * column * COLUMN_STRIDE(array), COLUMN_STRIDE(array), WIDTHS[matrix] - column);
  return column < WIDTHS[matrix] ? READ(uvec4, first + 2 * column) : uvec4(0);
}
uvec4 after_prologue(int matrix, uvec4 run, Row row, int column) {
  const uvec4 bias = BIASES[matrix] >= 0 ? read_run(matrix, max(BIASES[matrix], 0), row, column) : run;
  UNROLLED for (int at = 0; at < 4; ++at) {
    f16vec2 pair = unpackFloat2x16(run[at]);
    if (BIASES[matrix] >= 0) pair += unpackFloat2x16(bias[at]);
    if (HAVE_FACTORS[matrix]) pair *= unpackFloat2x16(uint(NUMBER(matrix))).x;
    run[at] = packFloat2x16(pair);
  }
  return run;
}
uvec4 whole_run(int matrix, Row row, int column) { return after_prologue(matrix, read_run(matrix, matrix, row, column), row, column); }
float squares(uvec4 run) {
  float sum = 0.0;
  UNROLLED for (int at = 0; at < 4; ++at) sum += dot(unpacked(run[at]), unpacked(run[at]));
  return sum;
}

// exp(score - peak), where the peak may be -Inf only if the score is.
float weight_of(float score, float peak) { return exp2((score - (peak == -INF ? 0.0 : peak)) * 1.44269504); }

// Writes up to 8 results of a row. A NaN or +Inf among its scores has made `weight` NaN, and if they are all
// -Inf it is 0. Either way the softmax is NaN.
void finish_run(Row row, int column, float weight, vec4 low, vec4 high, inout uint signs) {
  const bool is_empty = weight == 0.0, is_zeroed = ZEROES_NANS != 0 && (is_empty || isnan(weight));
  const bool has_weights = row_is_kept(row) && !is_zeroed;
  const float factor = !has_weights ? uintBitsToFloat(HIDDEN_ZERO) : is_empty ? INF : 1.0 / weight;
  low *= factor;
  high *= factor;
  uvec4 run = uvec4(packed_pair(low.xy), packed_pair(low.zw), packed_pair(high.xy), packed_pair(high.zw));
  if (!has_weights && isnan(weight)) run = uvec4(0);
  const uvec4 carries = (run & 0x7c007c00u) + 0x04000400u;
  if (((carries.x | carries.y | carries.z | carries.w) & 0x80008000u) != 0u) signs |= IN_RESULT;
  if (is_zeroed) signs |= IN_WEIGHTS;
  const Wide address = BASE(RESULT) + 2 * (row_start(RESULT, row, true) + column);
  if (RESULT_HAS_RUNS != 0) AT(uvec4, address) = run;
  else scatter(address, run, VALUE_WIDTH - column);
}

#ifdef SURVEY_KERNEL
float squared_length(int matrix, Row row) {
  float sum = 0.0;
  for (int column = SHARE * 8; column < WIDTHS[matrix]; column += SHARERS * 8) sum += squares(whole_run(matrix, row, column));
  return inf_for_nan(total(sum));
}

// For a tile of the mask, and scores of 0: the highest result, the least of its rows' highest, and whether it
// changes any score. For a tile of keys: the largest squared length, or Inf if it or its values are not finite.
void main() {
  read_arguments();
  const int tile = GROUP % KEY_TILES;
  if (GROUP >= MASK_TILES) {
    Row row = batch_at((GROUP - MASK_TILES) / KEY_TILES, KEY_EXTENTS, AXES);
    float most = 0.0;
    for (int first = 0; first < TILE_KEYS; first += TILE_ROWS) {
      row.index = min(tile * TILE_KEYS + min(first + SUBGROUP * CORE_ROWS + OWN_ROW, TILE_KEYS - 1), KEY_COUNT - 1);
      const float key = squared_length(KEYS, row), value = squared_length(VALUES, row);
      most = max(most, is_bad(value) ? INF : key);
    }
    most = largest_in_group(most, 0);
    if (THREAD == 0) SURVEY(GROUP) = vec4(most);
    return;
  }
  const int line = GROUP / KEY_TILES;
  const Row batch = batch_at(line / ROW_TILES, MASK_EXTENTS, AXES);
  float highest = -INF, least = INF, seen = 0.0, unused = 0.0, changes = 0.0;
  // Here four threads share a row, so that their loads lie together.
  for (int first = 0; first < TILE_ROWS; first += THREADS / 4) {
    const Row row = row_at(batch, line % ROW_TILES * TILE_ROWS + min(first + THREAD / 4, TILE_ROWS - 1));
    float peak = -INF;
    UNROLLED for (int block = 0; block < TILE_KEYS / 8; ++block) {
      const int first_key = tile * TILE_KEYS + LANE % 4 * 2, key = first_key + 8 * block;
      const Pair zero = masked(row, first_key, 8 * block, Pair(0.0), seen), one = masked(row, first_key, 8 * block, Pair(1.0), unused);
      UNROLLED for (int side = 0; side < 2; ++side) {
        if (key + side >= KEY_COUNT) continue;
        peak = max(peak, inf_for_nan(zero[side]));
        if (!(zero[side] == 0.0 && one[side] == 1.0)) changes = 1.0;
      }
    }
    UNROLLED for (int lanes = 1; lanes < 4; lanes *= 2) peak = max(peak, subgroupShuffleXor(peak, lanes));
    highest = max(highest, peak);
    least = min(least, peak);
  }
  const vec4 found = vec4(largest_in_group(highest, 0), -largest_in_group(-least, 1), largest_in_group(changes, 2), 0.0);
  if (THREAD == 0) SURVEY(GROUP) = found;
  give_signs(is_bad(seen) ? IN_MASKS : 0);
}
#endif

#ifdef ATTEND_KERNEL
// Each line has one run more than it needs, so that neighbouring lines begin in different banks.
const int SCORE_PITCH = TILE_KEYS / 4 + 1, WEIGHT_PITCH = TILE_KEYS / 8 + 1, SUM_PITCH = CORE_COLUMNS / 4 + 1;
const int KEY_OWN = (TILE_KEYS * KEY_RUNS + THREADS - 1) / THREADS, VALUE_OWN = (TILE_KEYS * VALUE_RUNS + THREADS - 1) / THREADS;
shared uvec4 keys[TILE_KEYS * (KEY_RUNS + 1)], values[TILE_KEYS * (VALUE_RUNS + 1)];
shared uvec4 rooms[TILE_ROWS * max(SCORE_PITCH, WEIGHT_PITCH + SUM_PITCH)];

// This thread's run of a tile of keys or values, without its prologue. Past the last row it repeats that one.
uvec4 fetch(int matrix, int runs, Wide start, int tile, int place) {
  const int column = place % runs * 8;
  const Wide first = start + 2 * min(tile * TILE_KEYS + place / runs, KEY_COUNT - 1) * FIELD(matrix, AXES + 1);
  if (!HAVE_RUNS[matrix]) return gathered(first + 2 * column * COLUMN_STRIDE(matrix), COLUMN_STRIDE(matrix), WIDTHS[matrix] - column);
  return WIDTHS[matrix] % 16 == 0 || column < WIDTHS[matrix] ? READ(uvec4, first + 2 * column) : uvec4(0);
}
// Tiles that would add exactly nothing, and hide no NaN or Inf, are left out. Those are at most `bar`.
int first_needed(int tile, int end, int first_tile, float bar, bool may_skip) {
  for (; IS_SURVEYED != 0 && may_skip && tile < end; tile += LANES) {
    const int own = tile + LANE;
    const bool is_needed = own >= end || SURVEY(first_tile + min(own, end - 1)).x > bar;
    const int found = LANES - int(largest(is_needed ? float(LANES - LANE) : 0.0, 1));
    if (found < LANES) return tile + found;
  }
  return min(tile, end);
}

void main() {
  read_arguments();
  const int part = GROUP % PARTS, task = GROUP / PARTS;
  int number = task / ROW_TILES, row_tile = task % ROW_TILES;
  if (IS_SURVEYED != 0) {
    // Under a causal mask the last rows take longest, so they start first, for as many heads as the cache holds.
    const int first = number / 32 * 32, heads = min(32, BATCHES - first), place = task - first * ROW_TILES;
    number = first + place % heads;
    row_tile = ROW_TILES - 1 - place / heads;
  }
  const Row batch = batch_at(number, EXTENTS, AXES - PACKS_HEADS);
  const int own_row = row_tile * TILE_ROWS + SUBGROUP * CORE_ROWS + OWN_ROW;
  const Row row = row_at(batch, own_row);
  const int room = SUBGROUP * (rooms.length() / (THREADS / LANES)), factor_room = room + CORE_ROWS * WEIGHT_PITCH;

  Left queries[KEY_RUNS * 8 / CORE_DEPTH];
  float query = 0.0;
  UNROLLED for (int first = 0; first < KEY_RUNS; first += TILE_KEYS / 4) {
    const int count = min(TILE_KEYS / 4, KEY_RUNS - first);
    UNROLLED for (int at = 0; at < count; at += SHARERS) {
      if (at + SHARE >= count) continue;
      const uvec4 run = whole_run(QUERIES, row, 8 * (first + at + SHARE));
      rooms[room + OWN_ROW * SCORE_PITCH + at + SHARE] = run;
      query += squares(run);
    }
    subgroup_barrier();
    UNROLLED for (int at = 0; at < count; at += CORE_DEPTH / 8)
      coopMatLoadNV(queries[(first + at) * 8 / CORE_DEPTH], rooms, room + at, SCORE_PITCH, false);
    subgroup_barrier();
  }

  int first_tile = 0;
  float bar = -INF;
  bool may_skip = false;
  if (IS_SURVEYED != 0) {
    first_tile = (number_of(batch, MASK_EXTENTS) * ROW_TILES + row_tile) * KEY_TILES;
    const int lengths = MASK_TILES + number_of(batch, KEY_EXTENTS) * KEY_TILES;
    float key = 0.0, ground = -INF, seen = 0.0;
    for (int tile = LANE; tile < KEY_TILES; tile += LANES) {
      key = max(key, SURVEY(lengths + tile).x);
      ground = max(ground, SURVEY(first_tile + tile).y);
    }
    query = largest_in_group(inf_for_nan(total(query)), 0);
    key = largest(key, 1);
    ground = largest(ground, 1);
    const float score = abs(scaled(Pair(sqrt(query) * sqrt(key) * 1.01, 1.0), seen).x);
    may_skip = !(is_bad(query) || is_bad(key) || is_bad(seen) || is_bad(score));
    if (!IS_THOROUGH && !is_bad(ground)) bar = ground - abs(ground) / 16.0 - 2.25 * score - 128.0;
  }

  const int share = (KEY_TILES + PARTS - 1) / PARTS, end = min(KEY_TILES, (part + 1) * share);
  int tile = first_needed(part * share, end, first_tile, bar, may_skip);
  const Wide first_key_run = BASE(KEYS) + 2 * row_start(KEYS, batch, false), first_value_run = BASE(VALUES) + 2 * row_start(VALUES, batch, false);
  uvec4 next_keys[KEY_OWN], next_values[VALUE_OWN];
#define FETCH(which) \
  UNROLLED for (int at = 0; at < KEY_OWN; ++at) next_keys[at] = fetch(KEYS, KEY_RUNS, first_key_run, which, at * THREADS + THREAD); \
  UNROLLED for (int at = 0; at < VALUE_OWN; ++at) next_values[at] = fetch(VALUES, VALUE_RUNS, first_value_run, which, at * THREADS + THREAD);
  FETCH(tile)
  Sums sums[VALUE_RUNS * 8 / CORE_COLUMNS];
  UNROLLED for (int at = 0; at < sums.length(); ++at) sums[at] = Sums(0.0);
  float peak = -INF, weight = 0.0, seen_in_scores = 0.0, seen_in_masks = 0.0;
  while (tile < end) {
    UNROLLED for (int at = 0; at < KEY_OWN; ++at) {
      const int run = at * THREADS + THREAD;
      if (TILE_KEYS * KEY_RUNS % THREADS == 0 || run < TILE_KEYS * KEY_RUNS) keys[run + run / KEY_RUNS] = after_prologue(KEYS, next_keys[at], batch, run % KEY_RUNS * 8);
    }
    UNROLLED for (int at = 0; at < VALUE_OWN; ++at) {
      const int run = at * THREADS + THREAD;
      if (TILE_KEYS * VALUE_RUNS % THREADS == 0 || run < TILE_KEYS * VALUE_RUNS) values[run + run / VALUE_RUNS] = after_prologue(VALUES, next_values[at], batch, run % VALUE_RUNS * 8);
    }
    barrier();
    const int next = first_needed(tile + 1, end, first_tile, bar, may_skip);
    const bool is_masked = IS_SURVEYED != 0 ? SURVEY(first_tile + tile).z != 0.0 : IS_MASKED != 0;
    FETCH(next)

    UNROLLED for (int first = 0; first < TILE_KEYS; first += CORE_COLUMNS) {
      Sums products = Sums(0.0);
      UNROLLED for (int at = 0; at < queries.length(); ++at) {
        Right factor;
        coopMatLoadNV(factor, keys, first * (KEY_RUNS + 1) + at * CORE_DEPTH / 8, KEY_RUNS + 1, true);
        products = coopMatMulAddNV(queries[at], factor, products);
      }
      coopMatStoreNV(products, rooms, room + first / 4, SCORE_PITCH, false);
    }
    subgroup_barrier();
    const int first_key = tile * TILE_KEYS + SHARE * OWN_RUNS * 8;
    Pair scores[OWN_RUNS * 4];
    UNROLLED for (int at = 0; at < OWN_RUNS * 2; ++at) {
      const vec4 products = uintBitsToFloat(rooms[room + OWN_ROW * SCORE_PITCH + SHARE * OWN_RUNS * 2 + at]);
      scores[2 * at] = scaled(products.xy, seen_in_scores);
      scores[2 * at + 1] = scaled(products.zw, seen_in_scores);
    }
    if (is_masked) {
      UNROLLED for (int at = 0; at < OWN_RUNS * 4; ++at) scores[at] = masked(row, first_key, 2 * at, scores[at], seen_in_masks);
    }
    if ((tile + 1) * TILE_KEYS > KEY_COUNT) {
      UNROLLED for (int at = 0; at < OWN_RUNS * 8; ++at) {
        if (first_key + at >= KEY_COUNT) scores[at / 2][at % 2] = -INF;
      }
    }
    const float old_peak = peak;
    UNROLLED for (int at = 0; at < OWN_RUNS * 4; ++at) peak = max(peak, max(scores[at].x, scores[at].y));
    peak = largest(peak, CORE_ROWS);
    const float decay = weight_of(old_peak, peak);
    weight *= decay;
    subgroup_barrier();
    UNROLLED for (int at = 0; at < OWN_RUNS; ++at) {
      uvec4 run;
      UNROLLED for (int each = 0; each < 4; ++each) {
        const Pair pair = Pair(weight_of(scores[4 * at + each].x, peak), weight_of(scores[4 * at + each].y, peak));
        weight += pair.x + pair.y;
        run[each] = packed_pair(pair);
      }
      rooms[room + OWN_ROW * WEIGHT_PITCH + SHARE * OWN_RUNS + at] = run;
    }
    UNROLLED for (int at = 0; at < CORE_COLUMNS / 4; at += SHARERS) {
      if (at + SHARE < CORE_COLUMNS / 4) rooms[factor_room + OWN_ROW * SUM_PITCH + at + SHARE] = uvec4(floatBitsToUint(decay));
    }
    subgroup_barrier();

    Sums decays;
    coopMatLoadNV(decays, rooms, factor_room, SUM_PITCH, false);
    UNROLLED for (int at = 0; at < sums.length(); ++at) sums[at] = TIMES_EACH(sums[at], decays);
    UNROLLED for (int first = 0; first < TILE_KEYS; first += CORE_DEPTH) {
      Left weights;
      coopMatLoadNV(weights, rooms, room + first / 8, WEIGHT_PITCH, false);
      UNROLLED for (int at = 0; at < sums.length(); ++at) {
        Right factor;
        coopMatLoadNV(factor, values, first * (VALUE_RUNS + 1) + at * CORE_COLUMNS / 8, VALUE_RUNS + 1, false);
        sums[at] = coopMatMulAddNV(weights, factor, sums[at]);
      }
    }
    barrier();
    tile = next;
  }

  weight = total(weight);
  uint signs = (is_bad(seen_in_scores) ? IN_SCORES : 0) | (is_bad(seen_in_masks) ? IN_MASKS : 0);
  const bool is_inside = own_row < ROW_COUNT;
  if (IS_SPLIT != 0 && is_inside && SHARE == 0) {
    PARTIAL(number * ROW_COUNT + own_row, part, VALUE_WIDTH) = peak;
    PARTIAL(number * ROW_COUNT + own_row, part, VALUE_WIDTH + 1) = weight;
  }
  UNROLLED for (int at = 0; at < sums.length(); ++at) {
    coopMatStoreNV(sums[at], rooms, room, SUM_PITCH, false);
    subgroup_barrier();
    UNROLLED for (int first = 0; first < CORE_COLUMNS / 8; first += SHARERS) {
      const int run = first + SHARE, column = at * CORE_COLUMNS + 8 * run, own = room + OWN_ROW * SUM_PITCH + 2 * run;
      if (!is_inside || run >= CORE_COLUMNS / 8 || column >= VALUE_WIDTH) continue;
      const vec4 low = uintBitsToFloat(rooms[own]), high = uintBitsToFloat(rooms[own + 1]);
      if (IS_SPLIT == 0) finish_run(row, column, weight, low, high, signs);
      UNROLLED for (int each = 0; each < 8 * IS_SPLIT; ++each) {
        if (column + each < VALUE_WIDTH) PARTIAL(number * ROW_COUNT + own_row, part, column + each) = each < 4 ? low[each % 4] : high[each % 4];
      }
    }
    subgroup_barrier();
  }
  give_signs(signs);
}
#endif

#ifdef COMBINE_KERNEL
// A thread for each run of the result.
void main() {
  read_arguments();
  const int RUNS = (VALUE_WIDTH + 7) / 8, place = GROUP * THREADS + THREAD, number = place / RUNS, column = place % RUNS * 8;
  uint signs = 0u;
  if (number < BATCHES * ROW_COUNT) {
    float peak = -INF, weight = 0.0;
    // Several parts are loaded at a time. Past the last they repeat it, and count for nothing.
    const int AT_ONCE = 8;
    for (int first = 0; first < PARTS; first += AT_ONCE) {
      UNROLLED for (int ahead = 0; ahead < AT_ONCE; ++ahead) peak = max(peak, PARTIAL(number, min(first + ahead, PARTS - 1), VALUE_WIDTH));
    }
    vec4 sums[2] = vec4[2](vec4(0.0), vec4(0.0));
    for (int first = 0; first < PARTS; first += AT_ONCE) {
      float loaded[AT_ONCE][10];
      UNROLLED for (int at = 0; at < AT_ONCE * 10; ++at) {
        const int each = at % 10;
        loaded[at / 10][each] = PARTIAL(number, min(first + at / 10, PARTS - 1), each < 8 ? min(column + each, VALUE_WIDTH - 1) : VALUE_WIDTH + each - 8);
      }
      UNROLLED for (int ahead = 0; ahead < AT_ONCE; ++ahead) {
        const bool counts = first + ahead < PARTS;
        const float decay = weight_of(loaded[ahead][8], peak);
        weight += counts ? loaded[ahead][9] * decay : 0.0;
        UNROLLED for (int each = 0; each < 8; ++each) sums[each / 4][each % 4] += counts && column + each < VALUE_WIDTH ? loaded[ahead][each] * decay : 0.0;
      }
    }
    finish_run(row_at(batch_at(number / ROW_COUNT, EXTENTS, AXES - PACKS_HEADS), number % ROW_COUNT), column, weight, sums[0], sums[1], signs);
  }
  give_signs(signs);
}
#endif
)glsl";

}  // namespace

std::optional<MatrixAttention> MatrixAttention::choose(const CallSignature& call, const MatrixCores& cores,
                                                       const Capabilities& capabilities) {
  constexpr int subgroups = 4;
  constexpr std::int64_t wanted_groups = 512;
  if (call.dtype != float16 || !fits_tiles(call)) return std::nullopt;
  MatrixAttention chosen{AttentionTiles(call), cores};
  const int rows = subgroups * cores.rows;
  const std::int64_t runs =
      2 * (schedule::divide_up(chosen.tiles.width, 16) + schedule::divide_up(chosen.tiles.value_width, 16));
  const int keys = std::max(32, 8 * cores.subgroup_size / cores.rows);
  if (16 * (keys * (runs + 2) + rows * std::max(keys / 4 + 1, keys / 8 + 6) + subgroups) >
      capabilities.shared_bytes)
    return std::nullopt;
  chosen.tiles.cut(rows, keys, wanted_groups);
  return chosen;
}

std::vector<MatrixAttention::Kernel> MatrixAttention::kernels(int push_words) const {
  const AttentionBodies bodies = attention_bodies(tiles);
  const std::string common = cores.preamble(group_size(), push_words) + attention_macros(tiles) +
                             attention_helpers +
                             text(R"(
Pair scaled(Pair score, inout float seen) {{
{}return score;
}}
Pair masked(Row row, int key, int ahead, Pair score, inout float seen) {{
{}return score;
}}
bool row_is_kept(Row row) {{
const int key = 0, ahead = 0;
const Pair score = Pair(0.0);
float seen = 0.0;
{}}}
)",
                                  bodies.scaled, bodies.masked, bodies.row_is_kept);
  const auto source = [&](const char* name) {
    return text("{}#define {}_KERNEL\n{}", common, name, attention_kernels);
  };
  std::vector<Kernel> all;
  if (tiles.is_surveyed) all.push_back({"attention survey", source("SURVEY"), tiles.survey_groups()});
  all.push_back({"attention", source("ATTEND"), tiles.attend_groups()});
  const std::int64_t runs = tiles.batches * tiles.rows * schedule::divide_up(tiles.value_width, 8);
  if (tiles.parts > 1)
    all.push_back({"attention combine", source("COMBINE"), schedule::divide_up(runs, group_size())});
  return all;
}

}  // namespace pellucid::device::vulkan
