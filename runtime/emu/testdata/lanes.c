// Each CASE is a kernel that computes one value for each thread. Built for the host, the
// program runs them all on the inputs that it reads, and prints their results in order.
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef _Float16 f16;
#define VECTOR(name, type, n) typedef type name __attribute__((ext_vector_type(n)))
VECTOR(f16x2, f16, 2); VECTOR(i16x2, i16, 2); VECTOR(u16x2, u16, 2); VECTOR(f32x2, float, 2);
VECTOR(bf16x2, __bf16, 2); VECTOR(u8x4, u8, 4); VECTOR(i8x4, i8, 4); VECTOR(u8x8, u8, 8); VECTOR(u32x4, u32, 4); VECTOR(u32x16, u32, 16);

enum { THREADS = 2048 };
typedef struct { u64 a, b, c; } Input;
#define INLINE static inline __attribute__((always_inline))
#define AS(type, x) ({ union { u64 bits; type value; } u = {x}; u.value; })
#define BITS(x) ({ union { u64 bits; __typeof__(x) value; } u = {0}; u.value = x; u.bits; })

// The sign and payload of a NaN are left open, and so is the sign of a zero from min or max.
INLINE u64 F(float x) { return x != x ? 1 : BITS(x); }
INLINE u64 D(double x) { return x != x ? 1 : BITS(x); }
INLINE u64 H(f16 x) { return x != x ? 1 : BITS(x); }
INLINE u64 B(__bf16 x) { return (BITS(x) & 0x7fff) > 0x7f80 ? 1 : BITS(x); }
INLINE u64 B2(bf16x2 x) { return B(x.x) | B(x.y) << 16; }
INLINE u64 H2(f16x2 x) { return H(x.x) | H(x.y) << 16; }
INLINE u64 F2(f32x2 x) { return F(x.x) | F(x.y) << 32; }
INLINE u64 MIX(u64 a, u64 b) { return a * 0x9e3779b97f4a7c15 + b; }
#define FMA __builtin_elementwise_fma
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define ABS __builtin_elementwise_abs

#define BODY(name, type, ...) \
    INLINE u64 name##_of(const Input *in, u32 i) { \
        type a = AS(type, in[i].a), b = AS(type, in[i].b), c = AS(type, in[i].c); \
        return ({ __VA_ARGS__; }); \
    }
#ifdef __AMDGCN__
// The uniform twin of a case has one input for each workgroup, and so compiles to scalar code.
#define CASE(name, type, ...) BODY(name, type, __VA_ARGS__) \
    __attribute__((amdgpu_kernel, visibility("default"))) void name(const Input *restrict in, u64 *restrict out) { \
        u32 i = __builtin_amdgcn_workgroup_id_x() * 128 + __builtin_amdgcn_workitem_id_x(); \
        out[i] = name##_of(in, i); \
    } \
    __attribute__((amdgpu_kernel, visibility("default"))) void name##_uniform(const Input *restrict in, u64 *restrict out) { \
        u32 i = __builtin_amdgcn_workgroup_id_x(); \
        out[i] = name##_of(in, i); \
    }
#else
#include <stdio.h>
static Input inputs[THREADS];
__attribute__((constructor(101))) static void read_inputs(void) { fread(inputs, sizeof inputs, 1, stdin); }
// Older C libraries lack the rounding to bf16 that clang calls.
f16 to_bf16(float x) __asm__("__truncsfbf2");
f16 to_bf16(float x) { u32 b = BITS(x); return AS(f16, x != x ? 0x7fc0 : (b + 0x7fff + (b >> 16 & 1)) >> 16); }
int main(void) { return 0; }
#define CASE(name, type, ...) BODY(name, type, __VA_ARGS__) \
    __attribute__((constructor(1000 + __LINE__))) static void name(void) { \
        printf(#name); \
        for (u32 i = 0; i < THREADS; i++) printf(" %llx", name##_of(inputs, i)); \
        printf("\n"); \
    }
#endif

CASE(add_logic, u32, MIX(MIX(a + b + c, (a << 3) + b), MIX((a & b) | c, (a ^ b) + c)) ^ (a & ~b | ~a & c) ^ ~(a ^ c) ^ (b - 77))
CASE(shifts, u32, MIX(MIX(a << (b & 31), a >> (c & 31)), MIX((i32)a >> (b & 31), __builtin_rotateright32(a, c))))
CASE(fields, u32, MIX(MIX(a >> 5 & 0x7f, (i32)(a << 7) >> 20), MIX(a >> (b & 15) & ((1u << (c & 15)) - 1), (i8)a + (i16)b)))
CASE(counts, u32, MIX(MIX(__builtin_popcount(a), __builtin_clzg(b, 32)), MIX(__builtin_ctzg(c, 32), __builtin_bitreverse32(a))))
CASE(products, u32, MIX(MIX(a * b, (u64)a * c >> 32), MIX((i64)(i32)a * (i32)b + c, (a & 0xffffff) * (b & 0xffffff) + c)))
CASE(signed_24, i32, MIX((a << 8 >> 8) * (b << 8 >> 8) + c, (i64)(a << 8 >> 8) * (c << 8 >> 8)))
CASE(divide_u32, u32, b ? MIX(MIX(a / b, a % b), MIX(a / 7, c % 1000)) : 0)
CASE(divide_i32, i32, b && b != -1 ? MIX(MIX(a / b, a % b), c / 12) : 0)
CASE(divide_small, u32, (u8)b ? MIX((u16)a / (u8)b, (i16)a % (i8)b) : 0)
CASE(extremes, i32, MIX(MIX(MIN(MIN(a, b), c), MAX(MAX((u32)a, (u32)b), (u32)c)), MIX(MIN(MAX(a, -128), 127), ABS(c | 1) + MAX(MIN(a, b), c))))
CASE(saturating, i32, MIX(MIX(__builtin_elementwise_add_sat(a, b), __builtin_elementwise_sub_sat(a, c)), MIX(__builtin_elementwise_add_sat((u32)a, (u32)b), __builtin_elementwise_sub_sat((u32)a, (u32)c))))
CASE(compare_32, i32, (a < b) | (a <= c) << 1 | (a == b) << 2 | (b != c) << 3 | ((u32)a > (u32)b) << 4 | ((u32)a >= (u32)c) << 5 | (a > -300) << 6 | ((u32)b < 40000) << 7)
CASE(add_64, u64, (a + b - c) ^ ((a << 2) + c) ^ (b - 0x12345) ^ (c + 0xfffffff0) ^ (a & 0xffffffff80000000))
CASE(shift_64, u64, MIX(a << (b & 63), a >> (c & 63)) ^ (i64)a >> (b & 63) ^ (a >> 13 & 0xffffffffff))
CASE(count_64, u64, MIX(__builtin_popcountll(a), __builtin_clzg(b, 64)) ^ __builtin_ctzg(c, 64) ^ __builtin_bswap64(a) ^ __builtin_bitreverse64(b))
CASE(multiply_64, u64, a * b + c ^ (u64)((unsigned __int128)a * c >> 64))
CASE(divide_64, u64, b >> (c & 63) ? MIX(a / (b >> (c & 63)), (i64)a % (i64)(b >> 1 | 1)) : a / 10)
CASE(compare_64, i64, (a < b) | (a == c) << 1 | ((u64)a >= (u64)b) << 2 | (a > -100000) << 3 | (b < 0x80000000) << 4 | (u64)MAX(a, c) << 5)
CASE(shorts, u16, MIX(MIX((u16)(a + b), (u16)((u32)a * b + c)), MIX((u16)(a << (b & 15)), (u16)((i16)a >> (c & 15)))) ^ MIN(a, b) ^ MAX((i16)a, (i16)c) ^ (a < b))
CASE(packed_shorts, i16x2, MIX(MIX(BITS(a + b.yx), BITS(a * b - c)), MIX(BITS(MAX(a, c.xx)), BITS(a >> (b & 15)))) ^ BITS(__builtin_elementwise_add_sat(a, b)) ^ BITS((c + (i16x2){1, -2})))
CASE(bytes, u8x4, MIX(MIX(BITS(a + b), BITS(a.wzxy * c)), MIX(BITS(((u8x4){a.y, b.w, 0, c.x})), BITS(MAX(a, b) >> 2))))
CASE(byte_dot, i8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + c.x)
CASE(byte_shuffle, u8x8, BITS(__builtin_shufflevector(a, b, 0, 9, 2, 15, 7, 7, 12, 1)))
CASE(add_f32, float, MIX(MIX(F(a + b), F(a - c)), MIX(F(a * -b), F(ABS(a) * 0.5f - 3.25f))))
CASE(fma_f32, float, MIX(MIX(F(FMA(a, b, c)), F(FMA(-a, 1.7f, ABS(b)))), F(FMA(b, c, 9.5f))))
CASE(divide_f32, float, MIX(F(a / b), F(1 / c)))
CASE(sqrt_f32, float, F(__builtin_elementwise_sqrt(a)))
CASE(round_f32, float, MIX(MIX(F(__builtin_floorf(a)), F(__builtin_ceilf(a))), MIX(F(__builtin_rintf(b)), F(__builtin_truncf(c)))) ^ F(__builtin_copysignf(a, b == b ? b : 1)))
CASE(order_f32, float, a += 0, b += 0, c += 0; MIX(MIX(F(__builtin_fminf(a, b)), F(__builtin_fmaxf(__builtin_fmaxf(a, b), c))), MIX(F(__builtin_fminf(__builtin_fmaxf(a * b, 0), 1) + 0), F(__builtin_fminf(__builtin_fmaxf(c, -240), 240)))))
CASE(compare_f32, float, (a < b) | !(a <= c) << 1 | (a == b) << 2 | (b != c) << 3 | __builtin_isunordered(a, c) << 4 | __builtin_islessgreater(a, b) << 5 | !(b > 2) << 6 | __builtin_isnormal(a) << 7 | __builtin_isfpclass(b, 0x94) << 8)
CASE(scale_f32, float, int e; float m = __builtin_frexpf(b, &e); MIX(F(__builtin_ldexpf(a, (i8)BITS(c))), __builtin_isfinite(b) ? MIX(F(m), e) : 0))
CASE(to_integer, float, MIX(MIX(ABS(a) < 2e9f ? (i32)a : 0, b >= 0 && b < 4e9f ? (u32)b : 0), ABS(c) < 9e18f ? (i64)c : 0))
CASE(to_float, u64, MIX(MIX(F((i32)a), F((u32)b)), MIX(F((u8)(c >> 16)), F((i8)(c >> 8)))) ^ MIX(F(a), F((i64)b)) ^ MIX(H((i16)a), H((u8)b)))
CASE(packed_f32, f32x2, MIX(MIX(F2(a * b.yx), F2(FMA(a, -b, c.xx))), F2(c + 1)))
CASE(narrow, f32x2, MIX(H(a.x), H2(__builtin_convertvector(b, f16x2))))
CASE(arithmetic_f16, f16, MIX(MIX(H(a + b), H(a * c)), MIX(H(-ABS(a) - b), H(b * (f16)0.5 + (f16)3.3))) ^ (a < b) ^ (b >= c) << 1)
CASE(divide_f16, f16, H(a / b))
CASE(packed_f16, f16x2, MIX(MIX(H2(a + b.yx), H2(a * -c.yy)), H2((b - (f16)1024) * (f16x2){1, 2})))
CASE(mixed, f16x2, float s = AS(float, in[i].c); MIX(F(FMA((float)a.y, s, -(float)b.x)), MIX(H(FMA((float)a.x, (float)b.y, s)), F(b.y))))
CASE(brain, f32x2, MIX(MIX(B(a.x), B2(__builtin_convertvector(b, bf16x2))), F(AS(bf16x2, in[i].c).y * a.y)))
CASE(saturate_pairs, i32, MIX(BITS(((i16x2){CLAMP(a, -32768, 32767), CLAMP(b, -32768, 32767)})), BITS(((u8x4){CLAMP(a >> 20, 0, 255), CLAMP(b >> 20, 0, 255), CLAMP(b >> 22, -128, 127), CLAMP(c >> 22, -128, 127)}))))
CASE(distances, u32, MIX(MAX(a, b) - MIN(a, b) + c, (u16)(MAX((u16)a, (u16)b) - MIN((u16)a, (u16)b)) + c))
CASE(nibbles, u32, f16x2 s = AS(f16x2, c); MIX(H2((AS(f16x2, a >> 4 & 0xf000f | 0x64006400) - (f16)1032) * s), MIX(H((f16)((i32)(b << 8) >> 28) * s.y), F((a >> 12 & 15) - (float)(u8)b))))
CASE(order_f16, f16x2, a += 0, b += 0; MIX(H2(MAX(a, b) + 0), H(MIN(MAX(a.y, (f16)-448), (f16)448) + 0)) ^ H2(FMA(AS(f16x2, in[i].a & 0x3f003f00), (f16x2)2, c)))
CASE(doubles, double, MIX(MIX(D(a + b), D(FMA(a, -b, c))), MIX(D(a * 3.0), F(c))) ^ D(AS(float, in[i].a)) ^ (a < b) ^ D((i64)in[i].b))
CASE(divide_f64, u64, MIX(D((double)(i64)a / (b | 1)), D(__builtin_elementwise_sqrt((double)c))))
CASE(loops, u32, u32 n = 0; for (u32 x = (a & 63) + 1; x != 1 && n != (b & 127); n++) x = x & 1 ? 3 * x + 1 : x / 2; n)
CASE(branches, u32, u32 r = c; switch (a & 7) { case 0: r = b / (c | 1); break; case 3: r = in[b % THREADS].c; break; case 4: if (b & 1) break; default: r ^= in[c % THREADS].a; } r)
CASE(narrow_loads, u32, const Input *p = in + a % THREADS; MIX(MIX(((u8 *)p)[b & 15], ((i8 *)p)[c & 15]), MIX(((i16 *)p)[b & 7], BITS(((u16x2){((u16 *)p)[c & 7], ((u16 *)in)[b & 1023]})))))
CASE(wide_loads, u32, u32x4 v; __builtin_memcpy(&v, (u8 *)in + a % 4000, 16); MIX(MIX(v.x, v.y), MIX(v.z, v.w)))
CASE(stack, u32, u16 t[200]; _Pragma("nounroll") for (u32 k = 0; k < 200; k++) t[k] = a * k; t[b % 200] = c; t[c % 200] + t[a % 200])
CASE(indexed, u32, u32x16 v; for (u32 k = 0; k < 16; k++) v[k] = a * k + b; v[in[0].a & 15] = c; MIX(v[in[1].a & 15], v[c & 15]))

__attribute__((noinline)) static u32 called(u32 a, u32 b) { return a * 3 + (b >> 2); }
static const u16 primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};
CASE(call_and_table, u32, called(a, b) + primes[c & 15])
