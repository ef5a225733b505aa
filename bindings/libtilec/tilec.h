/* libtilec: compile and launch tile kernels from C.
 *
 * A function that can fail returns NULL, or else a message to pass to tilec_free.
 * Every function is safe from any thread. None works in the child of a fork.
 */
#ifndef TILEC_H
#define TILEC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever this header, or the JSON of tilec_describe, does so incompatibly. */
#define TILEC_ABI 1
int tilec_abi(void);

/* A device, a kernel, a prepared launch, a bound call, a job, a checkpoint or a set of arrays. 0 is none. */
typedef uint64_t tilec_handle;

typedef enum {
    TILEC_TENSOR,
    TILEC_INTEGER,
    TILEC_REAL,
    /* A tensor [..., N, K] in the packed layout. Its shape is given as that of its dense memory,
     * [..., N / 16, K / e, 16, e], with e elements in 16 bytes. K / e is a multiple of 4. */
    TILEC_PRESHUFFLED,
    /* Has no name or value, and starts each group of a grouped launch. tilec_run, tilec_start_run,
     * tilec_plan, tilec_candidates and tilec_bind take groups. */
    TILEC_GROUP
} tilec_kind;

typedef union {
    void *data; /* a tensor's first element */
    int64_t integer;
    double real;
} tilec_value;

/* A tensor, a scalar, or a size that no tensor gives. */
typedef struct {
    const char *name;
    tilec_kind kind;
    tilec_value value;
    /* The rest is for tensors. */
    const char *type; /* as the language spells it: "f16", "f8e4m3", "u4" */
    size_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL is row-major */
} tilec_arg;

/* Any member may be NULL. */
typedef struct {
    const char *source;     /* the text to read in place of the named file */
    const char *kernel;     /* which, of a file that has several */
    const char *schedule;   /* a declared schedule */
    const char *const *set; /* "TC=f32", "block.k=64", ... and last NULL */
    /* Gets each of the compiler's warnings. By default they go to standard error. */
    void (*warn)(const char *message);
} tilec_options;

/* Opens "hip:0", "cuda:0", "emu:gfx942" or "interp". NULL is $TILEC_DEVICE, else the first usable GPU, else the emulator. */
char *tilec_open(const char *name, tilec_handle *device);

/* Finds a stdlib name, a .tile file, or the manifest of a built object. Options may be NULL. */
char *tilec_load(const char *name, const tilec_options *options, tilec_handle *kernel);

/* Gives text, to pass to tilec_free, that holds a kernel's options and every file that it was read from. */
char *tilec_save(tilec_handle kernel, char **text);

/* Loads a saved kernel, in any process. Warn is as in tilec_options. */
typedef void (*tilec_warn)(const char *message);
char *tilec_restore(const char *text, tilec_warn warn, tilec_handle *kernel);

/* Gives JSON, to pass to tilec_free, that has each argument's name and access. With a device
 * and the inputs, whose data is not looked at, it also has each one's type and shape. */
char *tilec_describe(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count, char **json);

/* Gives JSON, to pass to tilec_free, on what a launch would take: its "variant", the declared "schedule"
 * that it follows, whether it is "tuned", and the bytes of its "workspace". Outputs may be left out, and
 * data is never touched; if that is NULL, it is taken to be aligned. */
char *tilec_plan(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count, char **json);

/* Gives the text of `tilec explain` for that variant, to pass to tilec_free. */
char *tilec_explain(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count, char **text);

/* Gives the schedules that are worth timing for such a launch, each as a kernel that takes no other, and first
 * the untuned one. room is the length of candidates, and gets the number that were found. */
char *tilec_candidates(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count,
                       tilec_handle *candidates, size_t *room);

/* Keeps a candidate as the winner, with the time of one launch. Kernels that are loaded later take it. */
char *tilec_store(tilec_handle candidate, double microseconds);

/* Runs on tensors in host memory, outputs included: copies them to the device, launches,
 * waits, and copies back what was written. */
char *tilec_run(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count);

/* Fixes the names, types, shapes and strides of a launch's arguments, outputs included. */
char *tilec_prepare(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count, tilec_handle *launch);

/* Enqueues a prepared launch on a CUstream or hipStream_t, which may be capturing; NULL is the
 * default stream. There is a value for each argument of tilec_prepare, in its order, and tensors
 * lie in the device's memory. The first launch compiles, unless the cache has the code. */
char *tilec_launch(tilec_handle launch, void *stream, const tilec_value *values);

/* Is tilec_launch for a caller with its own allocator, and never compiles or allocates. Two more
 * values follow the arguments': a workspace in the device's memory, aligned to 256 bytes, and its
 * size, which may be 0. If the workspace is too small or the code is not loaded, nothing is
 * launched and the message is TILEC_NOT_READY: finish tilec_start_compile, and try again. */
#define TILEC_NOT_READY "the launch is not ready"
char *tilec_try_launch(tilec_handle launch, void *stream, const tilec_value *values);

/* Is tilec_try_launch for tensors of other shapes, so that one prepared launch serves every size. After
 * the workspace's size, the values go on with each tensor's shape and then its strides, unless it was
 * prepared without any. The launch keeps them. If the workspace is too small, workspace_bytes gets the
 * size that it needs, and otherwise stays as it is. */
char *tilec_try_launch_shapes(tilec_handle launch, void *stream, const tilec_value *values, int64_t *workspace_bytes);

/* Compiles for tensors in the device's memory, outputs included, and fixes their addresses. The workspace has
 * tilec_plan's size, and is the call's until that is released; with 0 bytes, tilec allocates it. The table of a
 * grouped launch is copied there now, so no stream may still be using it. */
char *tilec_bind(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count,
                 void *workspace, size_t bytes, tilec_handle *bound);

/* Enqueues a bound call on a stream, which may be capturing. */
char *tilec_launch_bound(tilec_handle bound, void *stream);

/* A job is long work on another thread, which also gets the warnings. Releasing a job stops it,
 * and returns at once. */

/* Starts tilec_run. Host memory is read now, and written by the tilec_wait that gives the result, 0. */
char *tilec_start_run(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count, tilec_handle *job);

/* Starts to compile and load the code for a launch's values. The result is its workspace's size. */
char *tilec_start_compile(tilec_handle launch, const tilec_value *values, tilec_handle *job);

/* Starts to compile and load, in parallel, the code for each of some values of one size. The arguments
 * are an example, as for tilec_describe: tensors of any value of that size, whose data may be NULL and
 * is never touched, or other sizes. The result is 0. */
char *tilec_start_precompile(tilec_handle kernel, tilec_handle device, const tilec_arg *args, size_t count,
                             const char *size, const int64_t *values, size_t value_count, tilec_handle *job);

/* Waits for a job's result, which is -1 if the time passes first. */
char *tilec_wait(tilec_handle job, int milliseconds, int64_t *result);

/* Opens a model's folder as it was published: config.json, and one or many .safetensors files. */
char *tilec_open_checkpoint(const char *folder, tilec_handle *checkpoint);

/* Gives JSON, to pass to tilec_free, that has the "config" and the tensors' "names". */
char *tilec_describe_checkpoint(tilec_handle checkpoint, char **json);

/* Reads one tensor as it is stored, to an array of the same name. */
char *tilec_read_tensor(tilec_handle checkpoint, const char *name, tilec_handle *arrays);

/* Reads linear layers that share an input of type "f16", "bf16" or "f32" as one, to the arguments of a stdlib kernel.
 * The names end with NULL. If there is an array "order", column k of the weights multiplies x[m, order[k]]. */
char *tilec_read_layer(tilec_handle checkpoint, const char *type, const char *const *names, tilec_handle *arrays);

/* Reads the experts NAME.0 to NAME.(count - 1) for the stdlib's moe, given what each calls its three projections. */
char *tilec_read_experts(tilec_handle checkpoint, const char *type, const char *name, int count,
                         const char *gate, const char *up, const char *down, tilec_handle *arrays);

/* Gives JSON, to pass to tilec_free, that has the type and shape of each of the "arrays". For a layer it also has
 * the "kernel", and the parameters to "set". */
char *tilec_describe_arrays(tilec_handle arrays, char **json);

/* Copies an array, row-major, to host memory of just its size. */
char *tilec_copy_array(tilec_handle arrays, const char *name, void *to, size_t bytes);

/* Releases any handle. */
char *tilec_release(tilec_handle handle);

void tilec_free(char *text);

#ifdef __cplusplus
}
#endif
#endif
