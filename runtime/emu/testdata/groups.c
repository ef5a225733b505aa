// Kernels whose 128 threads work together. Each reads words and writes words.
typedef unsigned u32;
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
#define KERNEL(name) __attribute__((amdgpu_kernel, visibility("default"))) void name(const u32 *in, u32 *out)
#define SHARED static __attribute__((address_space(3), loader_uninitialized, aligned(16)))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

// Each workgroup transposes 32 x 32 halves, which come in 16 bytes at a time and leave in pairs.
KERNEL(transpose) {
    SHARED unsigned short tile[32][40];
    *(__attribute__((address_space(3))) u32x4 *)&tile[THREAD / 4][THREAD % 4 * 8] = ((const u32x4 *)in)[GROUP * 128 + THREAD];
    BARRIER;
    for (u32 i = THREAD; i < 512; i += 128) out[GROUP * 512 + i] = tile[i % 16 * 2][i / 16] | (u32)tile[i % 16 * 2 + 1][i / 16] << 16;
}

// Each workgroup sums 128 words: in rows by DPP, then across two rows by a swizzle, then through LDS.
KERNEL(sum) {
    SHARED u32 parts[4];
    u32 x = in[GROUP * 128 + THREAD];
    x += __builtin_amdgcn_update_dpp(0u, x, 0xb1, 15, 15, 1);
    x += __builtin_amdgcn_update_dpp(0u, x, 0x4e, 15, 15, 1);
    x += __builtin_amdgcn_ds_bpermute((THREAD ^ 4) * 4, x);
    x += __builtin_amdgcn_update_dpp(0u, x, 0x128, 15, 15, 1);
    x += __builtin_amdgcn_ds_swizzle(x, 0x401f);
    if (THREAD % 32 == 0) parts[THREAD / 32] = x;
    BARRIER;
    if (THREAD == 0) out[GROUP] = parts[0] + parts[1] + parts[2] + parts[3];
}

// Counts the words by their low four bits, in LDS first. Then come their total as a float, and their maximum.
KERNEL(histogram) {
    SHARED u32 bins[16];
    u32 x = in[GROUP * 128 + THREAD];
    if (THREAD < 16) bins[THREAD] = 0;
    BARRIER;
    __scoped_atomic_fetch_add(&bins[x & 15], 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    BARRIER;
    if (THREAD < 16) __scoped_atomic_fetch_add(&out[THREAD], bins[THREAD], __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    __scoped_atomic_fetch_add((float *)&out[16], x & 15, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    __scoped_atomic_fetch_max(&out[17], x, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

// The last of four workgroups to finish adds up what they all have stored, as a split sum does.
KERNEL(handover) {
    SHARED u32 ticket;
    u32 *parts = out + 256;
    parts[GROUP * 128 + THREAD] = in[GROUP * 128 + THREAD] * 3;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    BARRIER;
    if (THREAD == 0) ticket = __scoped_atomic_fetch_add(&out[128], 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE);
    BARRIER;
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    if (ticket == 3) out[THREAD] = parts[THREAD] + parts[128 + THREAD] + parts[256 + THREAD] + parts[384 + THREAD];
}
