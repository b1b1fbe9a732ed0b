/* A back end runs one program: it owns the weights' layout, the scratch memory and the KV pages. */
#pragma once

#include "program/program.h"

typedef struct backend backend;

typedef struct {
    int threads;
    const char *tier;        /* of kernels: one that the back end listed as usable */
    bool weights_are_mapped; /* so their pages can be dropped once they are repacked */
} backend_options;

/* `requested` is asked between ops, on the caller's thread; it may be NULL. */
typedef struct {
    bool (*requested)(void *user);
    void *user;
} backend_interrupt;

/* The most that the device was measured to do in a second. */
typedef struct {
    double bytes, integer_operations, float_operations;
} backend_peaks;

typedef struct {
    const char *name;
    /* Bytes for the weights, for the activations of the largest step, and for each KV page. */
    size_t (*weight_bytes)(const program *p);
    size_t (*working_bytes)(const program *p, int threads);
    size_t (*page_bytes)(const program *p);

    /* `p` must outlive the back end. */
    burro_status (*create)(const program *p, const backend_options *options, backend **out, burro_error *err);
    void (*destroy)(backend *self);

    /* Makes the page numbers below `count` usable. A page takes memory when it is first written. */
    burro_status (*reserve_pages)(backend *self, size_t count, burro_error *err);

    /* Allocates nothing. Adds the time of each op to `op_seconds`. Returns false if it was interrupted; running the
     * same tokens again is harmless. */
    bool (*run)(backend *self, const step *batch, backend_interrupt interrupt, double *op_seconds);

    /* One row of the program's result, valid and writable until the next run. */
    float *(*result)(backend *self, size_t output);

    backend_peaks (*measure)(backend *self); /* NULL if the back end has no ceiling worth knowing */
} backend_class;

extern const backend_class reference_backend, cpu_backend;

/* The CPU's tiers that this machine can run, fastest first, ending with "plain" and then NULL. `cap` is the name of the
 * highest to allow, or NULL. */
enum { MAX_TIERS = 8 };
burro_status cpu_usable_tiers(const char *cap, const char *tiers[MAX_TIERS], burro_error *err);
