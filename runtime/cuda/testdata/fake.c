// A CUDA driver for tests. The real header checks each signature and gives each symbol its versioned name.
#include <cuda.h>
#include <stdio.h>

#define FIRST_CURRENT (-1)
#define DEFAULT_SHARED (48 << 10)
#define WRONG_CONTEXT CUDA_ERROR_INVALID_CONTEXT
#define INVALID_VALUE CUDA_ERROR_INVALID_VALUE
#define OUT_OF_MEMORY CUDA_ERROR_OUT_OF_MEMORY
#define NOT_FOUND CUDA_ERROR_NOT_FOUND
#define CAPTURE_UNSUPPORTED CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
#define CAPTURE_INVALIDATED CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
#define DEFAULT_STREAM_JOINS_CAPTURES 1
#define NEWEST_VERSION 13000
#include "fake.h"

static char contexts[DEVICES];

// Handles differ from ordinals, so that mixing them up shows.
enum { FIRST_HANDLE = 40 };
#define DEVICE(d) REQUIRE((d) >= FIRST_HANDLE && (d) < FIRST_HANDLE + DEVICES, CUDA_ERROR_INVALID_DEVICE)

CUresult cuDriverGetVersion(int *v) { *v = version; return 0; }
CUresult cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
CUresult cuGetErrorString(CUresult code, const char **text) { *text = explain(code); return 0; }
CUresult cuDeviceGetCount(int *count) { *count = DEVICES; return 0; }
CUresult cuDeviceGet(CUdevice *d, int ordinal) { *d = FIRST_HANDLE + ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice d) { DEVICE(d); snprintf(name, size, "Fake %d", d - FIRST_HANDLE); return 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice d) { DEVICE(d); *bytes = 80ull << 30; return 0; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice d) {
    DEVICE(d);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = d == FIRST_HANDLE ? 9 : 8; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = d == FIRST_HANDLE ? 0 : 9; return 0;
    default: return INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *c, CUdevice d) { DEVICE(d); *c = (CUcontext)&contexts[d - FIRST_HANDLE]; live++; return 0; }
CUresult cuDevicePrimaryCtxRelease(CUdevice d) { DEVICE(d); live--; return 0; }
CUresult cuCtxGetCurrent(CUcontext *c) { *c = current < 0 ? NULL : (CUcontext)&contexts[current]; return 0; }
CUresult cuCtxSetCurrent(CUcontext c) { current = c ? (char *)c - contexts : -1; return 0; }

CUresult cuMemAlloc(CUdeviceptr *p, size_t bytes) { return allocate(p, bytes); }
CUresult cuMemFree(CUdeviceptr p) { return release((void *)p); }
CUresult cuMemAllocAsync(CUdeviceptr *p, size_t bytes, CUstream s) { OURS(s); return allocate(p, bytes); }
CUresult cuMemFreeAsync(CUdeviceptr p, CUstream s) { OURS(s); return release((void *)p); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t n) { OUR_MEMORY(to); return copy(NULL, (void *)to, from, n); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t n) { OUR_MEMORY(from); return copy(NULL, to, (void *)from, n); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t n, CUstream s) { return copy(s, (void *)to, from, n); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t n, CUstream s) { OUR_MEMORY(from); return copy(s, to, (void *)from, n); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s) { return copy(s, (void *)to, (void *)from, n); }

static uint64_t pool_keeps;
int fake_pool_keeps(void) { return pool_keeps; }
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice d) { DEVICE(d); *pool = (CUmemoryPool)&pool_keeps; return 0; }
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
    *(uint64_t *)pool = *(cuuint64_t *)value;
    return 0;
}

CUresult cuModuleLoadDataEx(CUmodule *m, const void *image, unsigned count, CUjit_option *options, void **values) {
    UNSAFE();
    REQUIRE(version >= 12040, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    if (strcmp(image, ".entry add") == 0) return create(m);
    char *log = NULL;
    size_t size = 0;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = (size_t)values[i];
    }
    snprintf(log, size, "line 1: cannot parse '%s'", (const char *)image);
    return CUDA_ERROR_INVALID_PTX;
}
CUresult cuModuleUnload(CUmodule m) { return destroy(m); }
CUresult cuModuleGetFunction(CUfunction *f, CUmodule m, const char *name) { return get_function(f, m, name); }

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f) {
    OURS(f);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_NUM_REGS || attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, INVALID_VALUE);
    *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 168 : 72;
    return 0;
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
    OURS(f);
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
        REQUIRE(current == 0, INVALID_VALUE); // only the first card is a Hopper
        return 0;
    }
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 227 << 10, INVALID_VALUE);
    ((object *)f)->shared_limit = value;
    return 0;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream s, void **params, void **extra) {
    REQUIRE(!extra, INVALID_VALUE);
    return launch(f, s, (unsigned[]){gx, gy, gz}, (unsigned[]){bx, by, bz}, shared, 0, params[0]);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **params, void **extra) {
    REQUIRE(!extra && c->numAttrs == 1 && c->attrs[0].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, INVALID_VALUE);
    return launch(f, c->hStream, (unsigned[]){c->gridDimX, c->gridDimY, c->gridDimZ}, (unsigned[]){c->blockDimX, c->blockDimY, c->blockDimZ},
                  c->sharedMemBytes, c->attrs[0].value.programmaticStreamSerializationAllowed, params[0]);
}

CUresult cuStreamCreate(CUstream *s, unsigned flags) { REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE); return create(s); }
CUresult cuStreamDestroy(CUstream s) { return destroy(s); }
CUresult cuStreamSynchronize(CUstream s) { return synchronize(s); }
CUresult cuStreamWaitEvent(CUstream s, CUevent e, unsigned flags) { OURS(s); OURS(e); return flags ? INVALID_VALUE : 0; }
CUresult cuEventCreate(CUevent *e, unsigned flags) { REQUIRE(flags == CU_EVENT_DEFAULT, INVALID_VALUE); return create(e); }
CUresult cuEventDestroy(CUevent e) { return destroy(e); }
CUresult cuEventRecord(CUevent e, CUstream s) { return record(e, s); }
CUresult cuEventSynchronize(CUevent e) { return synchronize(e); }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) { return elapsed(ms, start, end); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return exchange_mode(mode); }
CUresult cuStreamBeginCapture(CUstream s, CUstreamCaptureMode mode) { return begin_capture(s, mode == CU_STREAM_CAPTURE_MODE_RELAXED); }
CUresult cuStreamEndCapture(CUstream s, CUgraph *g) { return end_capture(s, g); }
CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *status) {
    REQUIRE(s || !find_captures(BLOCKING_CAPTURE, 0), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    *status = s && ((object *)s)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return 0;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *e, CUgraph g, unsigned long long flags) { return flags ? INVALID_VALUE : clone_nodes(e, g); }
CUresult cuGraphDestroy(CUgraph g) { return destroy(g); }
CUresult cuGraphExecDestroy(CUgraphExec e) { return destroy(e); }
CUresult cuGraphLaunch(CUgraphExec e, CUstream s) { return replay(e, s); }

// The map is a description in words.
CUresult cuTensorMapEncodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address, const cuuint64_t *extents,
                                 const cuuint64_t *strides, const int *lower, const int *upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t *spacing, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    OURS(NULL);
    REQUIRE(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && swizzle == CU_TENSOR_MAP_SWIZZLE_128B && address != NULL, INVALID_VALUE);
    REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_256B, INVALID_VALUE);
    REQUIRE(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE && spacing[0] == 1 && spacing[rank - 1] == 1, INVALID_VALUE);
    char *text = memset(map, 0, sizeof *map);
    text += sprintf(text, "%u channels of %u pixels", channels, pixels);
    for (cuuint32_t i = 1; i + 1 < rank; i++) {
        text += sprintf(text, ", %d to %d past %llu in %us by %llu", lower[i - 1], upper[i - 1], (unsigned long long)extents[i], spacing[i],
                        (unsigned long long)strides[i - 1]);
    }
    return 0;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address, const cuuint64_t *extents,
                                const cuuint64_t *strides, const cuuint32_t *box, const cuuint32_t *spacing, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    OURS(NULL);
    REQUIRE((uintptr_t)map % _Alignof(CUtensorMap) == 0 && (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0, INVALID_VALUE);
    REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_256B, INVALID_VALUE);
    REQUIRE(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, INVALID_VALUE);
    static const int bits[] = {[CU_TENSOR_MAP_DATA_TYPE_UINT8] = 8, [CU_TENSOR_MAP_DATA_TYPE_UINT16] = 16,
                               [CU_TENSOR_MAP_DATA_TYPE_UINT32] = 32, [CU_TENSOR_MAP_DATA_TYPE_UINT64] = 64};
    static const int spans[] = {[CU_TENSOR_MAP_SWIZZLE_32B] = 32, [CU_TENSOR_MAP_SWIZZLE_64B] = 64, [CU_TENSOR_MAP_SWIZZLE_128B] = 128};
    char *text = memset(map, 0, sizeof *map);
    text += sprintf(text, "u%d at %p swizzle %d", bits[type], address, spans[swizzle]);
    for (cuuint32_t i = 0; i < rank; i++) {
        REQUIRE(spacing[i] == 1, INVALID_VALUE);
        text += sprintf(text, ", %u of %llu", box[i], (unsigned long long)extents[i]);
        if (i > 0) text += sprintf(text, " by %llu", (unsigned long long)strides[i - 1]);
    }
    return 0;
}
