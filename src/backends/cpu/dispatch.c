/* Which tiers this processor can run. */
#include <strings.h>

#include "backends/backend.h"
#include "backends/cpu/kernels.h"

typedef struct {
    const char *name;
    const cpu_kernels *kernels;
    bool (*is_usable)(void);
} tier;

static bool always(void)
{
    return true;
}

extern const cpu_kernels kernels_plain;

#if defined(__x86_64__)
#include <cpuid.h>

extern const cpu_kernels kernels_avx512, kernels_avx_vnni, kernels_avx2;

/* __builtin_cpu_supports also asks whether the system saves the registers. Not every compiler's knows F16C and
 * AVX-VNNI. */
static bool has_avx2(void)
{
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &a, &b, &c, &d) &&
           (c & bit_F16C);
}

static bool has_avx_vnni(void)
{
    enum { AVX_VNNI_BIT = 1 << 4 };
    unsigned a = 0, b = 0, c = 0, d = 0;
    return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & AVX_VNNI_BIT);
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

static const tier all_tiers[] = {
    {"avx512", &kernels_avx512, has_avx512},
    {"avx-vnni", &kernels_avx_vnni, has_avx_vnni},
    {"avx2", &kernels_avx2, has_avx2},
    {"plain", &kernels_plain, always},
};

#elif defined(__aarch64__)
#include <sys/auxv.h>

extern const cpu_kernels kernels_neon_dot, kernels_neon;

static bool has_dot_product(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static const tier all_tiers[] = {
    {"neon-dot", &kernels_neon_dot, has_dot_product},
    {"neon", &kernels_neon, always},
    {"plain", &kernels_plain, always},
};

#else
static const tier all_tiers[] = {{"plain", &kernels_plain, always}};
#endif

static size_t find_tier(const char *name)
{
    size_t i = 0;
    while (i < COUNT_OF(all_tiers) && strcasecmp(all_tiers[i].name, name) != 0)
        i++;
    return i;
}

burro_status cpu_usable_tiers(const char *cap, const char *tiers[MAX_TIERS], burro_error *err)
{
    const size_t first = cap ? find_tier(cap) : 0;
    if (first == COUNT_OF(all_tiers)) {
        strbuf known = {0};
        for (size_t i = 0; i < COUNT_OF(all_tiers); i++)
            strbuf_format(&known, "%s%s", i ? ", " : "", all_tiers[i].name);
        error_write(err, BURRO_INVALID, "\"%s\" is not a kernel tier of this processor; use one of %s", cap,
                    known.data);
        strbuf_free(&known);
        return BURRO_INVALID;
    }
    for (size_t i = first; i < COUNT_OF(all_tiers); i++) {
        if (all_tiers[i].is_usable())
            *tiers++ = all_tiers[i].name;
    }
    *tiers = NULL;
    return BURRO_OK;
}

const cpu_kernels *cpu_kernels_named(const char *name)
{
    return all_tiers[find_tier(name)].kernels;
}
