// The CUDA text that attention's kernels and their printed masks stand on: the arguments, inline PTX, and
// arithmetic on pairs of scores.
#include "device/cuda/attention.hpp"

namespace pellucid::device::cuda {

const char* const attention_helpers = R"cuda(
#define DEVICE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#if IS_BFLOAT16
#define HALF "bf16"
#else
#define HALF "f16"
#endif
typedef long long Wide;
typedef float2 Pair;

struct Strided { Wide base, batch[AXES], row, column; };
struct Arguments {
  Strided array[ARRAYS];
  Wide extent[AXES], mask_extent[AXES], key_extent[AXES];
  Wide batches, queries, rows, keys, row_tiles, key_tiles, parts, mask_tiles;
  float4* survey;
  float* partial;
  unsigned long long *signs, *alarm;
  Wide is_thorough, number[NUMBERS];
};
struct Row { int batch[AXES], index; };

#define NUMBER(n) a.number[n]
#define REAL(n) __uint_as_float(unsigned(a.number[n]))
#define BASE(n) a.array[n].base
#define COLUMN_STRIDE(n) a.array[n].column
#define ROW_START(n, row, varies) row_start(a.array[n], row, varies)
#define KEY_COUNT int(a.keys)
#define INF __int_as_float(0x7f800000)

DEVICE Wide row_start(const Strided& array, const Row& row, bool varies) {
  Wide start = varies ? row.index * array.row : 0;
  UNROLLED for (int axis = 0; axis < AXES; ++axis) start += row.batch[axis] * array.batch[axis];
  return start;
}

// BEGIN PTX
template <bool is_bfloat16> DEVICE unsigned packed(Pair pair) {
  unsigned bits;
  if (is_bfloat16) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(pair.x), "f"(pair.y));
  else asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(pair.x), "f"(pair.y));
  return bits;
}
template <bool is_bfloat16> DEVICE Pair unpacked(unsigned bits) {
  Pair pair = {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000u)};
  if (!is_bfloat16)
    asm("{ .reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }" : "=f"(pair.x), "=f"(pair.y) : "r"(bits));
  return pair;
}
DEVICE unsigned multiply_add_halves(unsigned x, unsigned y, unsigned z) {
  asm("fma.rn." HALF "x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}
DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }
DEVICE void start_copy(uint4* to, const char* from, bool is_inside) {  // Or else of zeros.
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared_address(to)), "l"(from), "r"(is_inside ? 16 : 0) : "memory");
}
// Hides where it came from, or the compiler would work it out again in each turn of a loop.
DEVICE void keep(const char*& pointer) { asm volatile("" : "+l"(pointer)); }
DEVICE void keep(int& number) { asm volatile("" : "+r"(number)); }
// Likewise, or it would keep an address for each of the loads that follow from this one.
DEVICE Wide opaque(Wide address) {
  asm("mov.b64 %0, %0;" : "+l"(address));
  return address;
}
// Or else 0. With no branch around it, the compiler sees when two are the same.
template <int bytes> DEVICE unsigned load_if(bool is_inside, Wide address) {
  unsigned bits = 0;
#define LOAD_IF(type) asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc." type " %0, [%1]; }" : "+r"(bits) : "l"(address), "r"(int(is_inside)))
  if (bytes == 1) LOAD_IF("u8");
  else if (bytes == 2) LOAD_IF("u16");
  else LOAD_IF("u32");
  return bits;
}
DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#if HAS_WARP_GROUPS
DEVICE void publish_to_matrix_cores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
// These keep the compiler from moving the uses of a register across the products that are under way.
template <int count> DEVICE void pin(float (&registers)[count]) {
  UNROLLED for (int at = 0; at < count; ++at) asm volatile("" : "+f"(registers[at]) :: "memory");
}
template <int count> DEVICE void pin(unsigned (&registers)[count]) {
  UNROLLED for (int at = 0; at < count; ++at) asm volatile("" : "+r"(registers[at]) :: "memory");
}
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int unfinished> DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(unfinished) : "memory"); }
#else
DEVICE void publish_to_matrix_cores() {}
template <class T> DEVICE void pin(T&) {}
template <int unfinished> DEVICE void await_products() {}
template <bool transposes> DEVICE void load_blocks(unsigned* b, const uint4* run) {
  if (transposes)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(shared_address(run)) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(shared_address(run)) : "memory");
}
DEVICE void add_product(float* sums, const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif
// END PTX

DEVICE Pair pair_of(float x, float y) { return {x, y}; }
DEVICE Pair rounded_float16(Pair pair) { return unpacked<false>(packed<false>(pair)); }
DEVICE Pair rounded_bfloat16(Pair pair) { return unpacked<true>(packed<true>(pair)); }
DEVICE Pair rounded_product(Pair pair, float factor) {
  return unpacked<IS_BFLOAT16>(multiply_add_halves(packed<IS_BFLOAT16>(pair), packed<IS_BFLOAT16>({factor, factor}), 0x80008000));
}
DEVICE float tanh_of(float x) { return tanhf(x); }
template <class T> DEVICE T ordered(T x) { return x; }
DEVICE unsigned long long wrapping(Wide x) { return x; }
#define PLACE Wide base, Wide start, Wide further, bool has_pairs, bool is_inside
template <int bytes> DEVICE unsigned element(PLACE) {
  const Wide first = opaque(base + start * bytes);
  if (bytes == 4 || !has_pairs) return load_if<bytes>(is_inside, first + further * bytes);
  return load_if<2 * bytes>(is_inside, first + further / 2 * 2 * bytes) >> further % 2 * 8 * bytes & ~0u >> (32 - 8 * bytes);
}
#define ELEMENT(bytes) element<bytes>(base, start, further, has_pairs, is_inside)
DEVICE bool load_bool(PLACE) { return ELEMENT(1) != 0; }
DEVICE int load_int32(PLACE) { return ELEMENT(4); }
DEVICE Wide load_int64(PLACE) { return is_inside ? __ldg((const Wide*)opaque(base + start * 8) + further) : 0; }
DEVICE float load_float32(PLACE) { return __uint_as_float(ELEMENT(4)); }
DEVICE float load_float16(PLACE) { return unpacked<false>(ELEMENT(2)).x; }
DEVICE float load_bfloat16(PLACE) { return unpacked<true>(ELEMENT(2)).x; }

// `seen` stays finite while all that it is shown is. Scores past 1e19 may spoil it too, which does no harm.
DEVICE bool is_bad(float seen) { return !(fabsf(seen) < INF); }
DEVICE void see(Pair pair, float& seen) { seen = fmaf(pair.x, pair.y, seen); }
DEVICE void see_birth(Pair result, Pair first, Pair second, float& seen) {
  seen = fmaf(fminf(first.x, second.x) == -INF ? 0.f : result.x, 0.f, seen);
  seen = fmaf(fminf(first.y, second.y) == -INF ? 0.f : result.y, 0.f, seen);
}
)cuda";

}  // namespace pellucid::device::cuda
