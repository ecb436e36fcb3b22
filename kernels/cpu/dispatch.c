#include "kernels/cpu/dispatch.h"

#include <stdlib.h>
#include <string.h>

extern const cpu_scalar_kernels cpu_scalar_0, cpu_scalar_1, cpu_scalar_2, cpu_scalar_3,
    cpu_scalar_4;

const cpu_scalar_kernels *cpu_get_scalar_kernels(tnc_dtype dtype) {
    static const cpu_scalar_kernels *const kernels[] = {&cpu_scalar_0, &cpu_scalar_1, &cpu_scalar_2,
                                                        &cpu_scalar_3, &cpu_scalar_4};
    return kernels[dtype];
}

#define FOR_EACH_DTYPE(prefix) prefix##_0, prefix##_1, prefix##_2, prefix##_3
#define DEFINE_ISA(isa)                                                                            \
    extern const cpu_vector_kernels FOR_EACH_DTYPE(cpu_vector_##isa);                              \
    extern const struct cpu_panel_kernels FOR_EACH_DTYPE(cpu_panel_##isa);                         \
    static const cpu_isa isa = {                                                                   \
        #isa, {FOR_EACH_DTYPE(&cpu_vector_##isa)}, {FOR_EACH_DTYPE(&cpu_panel_##isa)}}

DEFINE_ISA(portable);
#ifdef __x86_64__
DEFINE_ISA(avx2);
DEFINE_ISA(avx512);
#endif

const cpu_isa *cpu_select_isa(const char *name) {
    const cpu_isa *supported[] = {
#ifdef __x86_64__
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") ? &avx512
                                                                                 : nullptr,
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &avx2 : nullptr,
#endif
        &portable};
    name = name ? name : getenv(tnc_cpu_backend.kernel_variable);
    for (size_t i = 0; i < sizeof supported / sizeof *supported; i++)
        if (supported[i] && (!name || !*name || strcmp(name, supported[i]->name) == 0))
            return supported[i];
    return nullptr;
}
