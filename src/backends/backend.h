/* A back end runs one program: it owns the weights' layout, the scratch memory and the cache's pools. */
#pragma once

#include "backends/gpu/info.h"
#include "program/cache.h"

typedef struct backend backend;
typedef struct gpu_device gpu_device;
struct pool;

typedef struct {
    int threads;
    const char *tier;        /* of kernels: one that the device listed as usable */
    bool weights_are_mapped; /* so their pages can be dropped once they are repacked */
    gpu_device *device;      /* for a back end that has `open`; only `create` needs it */
} backend_options;

/* `requested` is asked between ops, on the caller's thread; it may be NULL. */
typedef struct {
    bool (*requested)(void *user);
    void *user;
} backend_interrupt;

/* The most that the device was measured to do in a second. */
typedef struct {
    double bytes, integer_operations, float_operations;
    double bus_bytes; /* that a discrete card takes from the host */
} backend_peaks;

/* The highest logits of a row, with ties going to the lowest ids, in no particular order. */
enum { SHORTLIST_SIZE = 128 };
typedef struct {
    uint32_t count; /* SHORTLIST_SIZE, or all of a smaller row; 0 if the row has a NaN or +infinity */
    struct {
        int32_t id;
        float logit;
    } items[SHORTLIST_SIZE];
} shortlist;

typedef struct {
    const char *name;
    /* Whether a token's results are the same bits whatever else is in its step. */
    bool is_batch_invariant;

    /* Why it cannot run the program, or NULL. A back end that has every op leaves this out. */
    const char *(*lacks)(const program *p);

    /* Bytes for the weights, for the activations of the largest step, and for an op's piece of a page or slot. */
    size_t (*weight_bytes)(const program *p);
    size_t (*working_bytes)(const program *p, const backend_options *options);
    cache_sizer *cache_bytes;

    /* For a GPU: loads the one driver that `info` names. The device must outlive the back ends made on it. */
    burro_status (*open)(const gpu_info *info, gpu_device **out, burro_error *err);
    void (*close)(gpu_device *device);
    uint64_t (*kernels_digest)(void); /* changes whenever the kernels do */

    /* `p` must outlive the back end. A failed allocation is BURRO_NO_MEMORY and leaves nothing behind. */
    burro_status (*create)(const program *p, const backend_options *options, backend **out, burro_error *err);
    void (*destroy)(backend *self);

    /* Makes a pool's numbers below `count` usable. A unit takes a GPU's memory at once, and the host's when it is first
     * written. Both do nothing for a pool that the program does not use. */
    burro_status (*reserve_units)(backend *self, cache_pool which, size_t count, burro_error *err);
    burro_status (*copy_unit)(backend *self, cache_pool which, size_t from, size_t to, burro_error *err);

    /* Runs one of the program's stretches and waits for it. A step starts with one at the first op, and goes on in
     * order. Adds the time of each op to `op_seconds` unless that is NULL, which is faster on a GPU. An interrupted run
     * is BURRO_CANCELLED, and running the same step again from its start is harmless. After BURRO_DEVICE_FAILED only
     * `destroy` is left to do. */
    burro_status (*run)(backend *self, const step *batch, size_t stretch, backend_interrupt interrupt,
                        double *op_seconds, burro_error *err);

    /* Host memory with the rows of a value that a stretch takes or gives, `stride` floats apart. Write it just before
     * the run that takes it, and read it just after the run that gives it. */
    float *(*handed_rows)(backend *self, value_id id);

    /* One row of the program's result, valid and writable until the next call of this or of `run`. */
    burro_status (*result)(backend *self, size_t output, float **row, burro_error *err);
    /* Of one of the first STEP_MAX_SEQUENCES rows of the result, chosen on the device. NULL if `result` is as cheap. */
    const shortlist *(*shortlist)(backend *self, size_t output);
    /* Threads that are idle between runs, and may all call `result`, whose rows then last. May be left out. */
    struct pool *(*threads)(backend *self);

    backend_peaks (*measure)(backend *self); /* NULL if the back end has no ceiling worth knowing */
    /* Whether an op that counts as floats is done in 16-bit integers, at half the rate of bytes. May be left out. */
    bool (*multiplies_shorts)(const backend *self, const op *o);
} backend_class;

extern const backend_class reference_backend, cpu_backend, vulkan_backend, cuda_backend;

/* The CPU's tiers that this machine can run, fastest first, ending with "plain" and then NULL. `cap` is the name of the
 * highest to allow, or NULL. */
burro_status cpu_usable_tiers(const char *cap, const char *tiers[MAX_TIERS], burro_error *err);
