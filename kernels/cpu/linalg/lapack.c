// A single-threaded library's products are partitioned over the thread pool. A multithreaded one
// gets whole products, because two pools would compete for the cores.
#include "kernels/cpu/linalg/lapack.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "base/system_resources.h"

// Fortran takes every argument by address, and then the length of each string.
typedef const char *string;
typedef const int *integer;
typedef const void *input;

typedef struct {
    void (*gemm)(string, string, integer, integer, integer, input, input, integer, input, integer,
                 input, void *, integer, size_t, size_t);
    void (*trmm)(string, string, string, string, integer, integer, input, input, integer, void *,
                 integer, size_t, size_t, size_t, size_t);
    void (*laset)(string, integer, integer, input, input, void *, integer, size_t);
    // These two exist only for the real types.
    void (*bdsdc)(string, string, integer, void *, void *, void *, integer, void *, integer, void *,
                  int *, void *, int *, int *, size_t, size_t);
    void (*bdsqr)(string, integer, integer, integer, integer, void *, void *, void *, integer,
                  void *, integer, void *, integer, void *, int *, size_t);
} typed_routines;

struct cpu_lapack {
    typed_routines routines[TNC_COMPLEX128 + 1];
    int (*get_thread_count)(void); // null unless the library is OpenBLAS
    void (*set_thread_count)(int); // also null if the process has not allowed it
    bool is_serialized;            // calls that multiply must not overlap
};

// It guards the library's own process-wide state, so all contexts share it.
static pthread_mutex_t library_mutex = PTHREAD_MUTEX_INITIALIZER;

static void unlock_library(const cpu_lapack **lapack) {
    if ((*lapack)->is_serialized)
        pthread_mutex_unlock(&library_mutex);
}

static const cpu_lapack *lock_library(const cpu_lapack *lapack) {
    if (lapack->is_serialized)
        pthread_mutex_lock(&library_mutex);
    return lapack;
}

#define LOCKED_LAPACK TNC_CLEANUP(unlock_library) const cpu_lapack

static tnc_status find_routine(void *library, tnc_dtype dtype, const char *name, void **routine,
                               tnc_error *error) {
    char symbol[16];
    snprintf(symbol, sizeof symbol, "%c%s_", "sdcz"[dtype], name);
    *routine = dlsym(library, symbol);
    return *routine ? TNC_OK : TNC_RUNTIME_ERROR(error, TNC_LAPACK_LIBRARY " lacks %s", symbol);
}

#define FIND(name)                                                                                 \
    TNC_TRY(find_routine(library, dtype, #name, (void **)&lapack->routines[dtype].name, error))

// OpenBLAS maps a buffer of 128 MiB for each concurrent call, and retries forever if an rlimit
// prevents it. So under a tight limit the calls are serialized, and a trivial one maps that buffer.
static tnc_status configure_openblas(cpu_lapack *lapack, void *library, int thread_count,
                                     bool may_set_thread_count, tnc_error *error) {
    int (*get_parallel)(void) = dlsym(library, "openblas_get_parallel");
    if (!get_parallel)
        return TNC_OK;
    double buffer_count = tnc_get_available_address_space() / (129 << 20);
    if (buffer_count < 1)
        return TNC_MEMORY_ERROR(error, "OpenBLAS needs 128 MiB of address space, and the memory "
                                       "limit (ulimit -v or -d) leaves less");
    lapack->get_thread_count = dlsym(library, "openblas_get_num_threads");
    lapack->is_serialized = buffer_count < 16 * thread_count || get_parallel() == 0;
    if (lapack->is_serialized)
        cpu_trmm(&(cpu_linalg){.lapack = lapack}, 'N',
                 (cpu_matrix){TNC_FLOAT64, 1, 1, 1, (char *)&(double){1}},
                 (cpu_matrix){TNC_FLOAT64, 1, 1, 1, (char *)&(double){1}});
    if (may_set_thread_count) {
        void (*set_thread_count)(int) = dlsym(library, "openblas_set_num_threads");
        set_thread_count(1);
        lapack->set_thread_count = lapack->is_serialized ? nullptr : set_thread_count;
    }
    return TNC_OK;
}

tnc_status cpu_lapack_load(int thread_count, bool may_set_thread_count, cpu_lapack **loaded,
                           tnc_error *error) {
    void *library = dlopen(TNC_LAPACK_LIBRARY, RTLD_LAZY);
    if (!library)
        return TNC_RUNTIME_ERROR(error, "a decomposition needs LAPACK, such as OpenBLAS: %s",
                                 dlerror());
    TNC_AUTO_FREE cpu_lapack *lapack = TNC_NEW(cpu_lapack, 1);
    for (tnc_dtype dtype = TNC_FLOAT32; dtype <= TNC_COMPLEX128; dtype++) {
        FIND(gemm);
        FIND(trmm);
        FIND(laset);
        if (tnc_dtype_is_complex(dtype))
            continue;
        FIND(bdsdc);
        FIND(bdsqr);
    }
    TNC_TRY(configure_openblas(lapack, library, thread_count, may_set_thread_count, error));
    *loaded = TNC_MOVE(lapack);
    return TNC_OK;
}

bool cpu_lapack_get_version(char *text, size_t size) {
    void *library = dlopen(TNC_LAPACK_LIBRARY, RTLD_LAZY);
    const char *(*get_config)(void) = library ? dlsym(library, "openblas_get_config") : nullptr;
    char name[32], version[32];
    if (get_config && sscanf(get_config(), "%31s %31s", name, version) == 2)
        snprintf(text, size, "%s %s", name, version);
    else
        snprintf(text, size, "LAPACK");
    return library;
}

// Uses one thread for each 2e6 real multiply-adds, about 0.1 ms.
static int select_thread_count(const cpu_linalg *linalg, tnc_dtype dtype,
                               double multiply_add_count) {
    return (int)fmax(1, fmin(linalg->thread_count,
                             multiply_add_count * (tnc_dtype_is_complex(dtype) ? 4 : 1) / 2e6));
}

// A real number as an element of any type.
typedef union {
    float single_components[2];
    double double_components[2];
} element;

static element make_element(tnc_dtype dtype, double value) {
    return tnc_dtype_is_single(dtype) ? (element){.single_components = {(float)value}}
                                      : (element){.double_components = {value}};
}

typedef struct {
    const cpu_lapack *lapack;
    element alpha, beta;
    char op_a, op_b;
    cpu_matrix a, b, c;
    int task_count;
} gemm_arguments;

static cpu_matrix get_partition(cpu_matrix x, bool splits_rows, int index, int count) {
    int64_t extent = splits_rows ? x.row_count : x.column_count;
    int first = (int)(extent * index / count), length = (int)(extent * (index + 1) / count) - first;
    return splits_rows ? cpu_submatrix(x, first, 0, length, x.column_count)
                       : cpu_submatrix(x, 0, first, x.row_count, length);
}

static void run_gemm_task(void *argument, int64_t index, int) {
    const gemm_arguments *gemm = argument;
    bool splits_rows = gemm->c.row_count > 2 * (int64_t)gemm->c.column_count;
    cpu_matrix a = gemm->a, b = gemm->b,
               c = get_partition(gemm->c, splits_rows, (int)index, gemm->task_count);
    if (splits_rows)
        a = get_partition(a, gemm->op_a == 'N', (int)index, gemm->task_count);
    else
        b = get_partition(b, gemm->op_b != 'N', (int)index, gemm->task_count);
    LOCKED_LAPACK *lapack = lock_library(gemm->lapack);
    lapack->routines[c.dtype].gemm(&gemm->op_a, &gemm->op_b, &c.row_count, &c.column_count,
                                   gemm->op_a == 'N' ? &a.column_count : &a.row_count, &gemm->alpha,
                                   a.values, &a.leading_dimension, b.values, &b.leading_dimension,
                                   &gemm->beta, c.values, &c.leading_dimension, 1, 1);
}

void cpu_gemm(const cpu_linalg *linalg, double alpha, char op_a, cpu_matrix a, char op_b,
              cpu_matrix b, double beta, cpu_matrix c) {
    const cpu_lapack *lapack = linalg->lapack;
    bool is_single_call =
        lapack->is_serialized || (lapack->get_thread_count && lapack->get_thread_count() > 1);
    int count = is_single_call
                    ? 1
                    : select_thread_count(linalg, c.dtype,
                                          (double)a.row_count * a.column_count * c.column_count);
    gemm_arguments gemm = {
        lapack, make_element(c.dtype, alpha), make_element(c.dtype, beta), op_a, op_b, a, b, c,
        count};
    tnc_parallel_for(linalg->thread_pool, count, count, run_gemm_task, &gemm);
}

void cpu_trmm(const cpu_linalg *linalg, char op, cpu_matrix t, cpu_matrix b) {
    element one = make_element(b.dtype, 1);
    LOCKED_LAPACK *lapack = lock_library(linalg->lapack);
    lapack->routines[b.dtype].trmm("L", "U", &op, "N", &b.row_count, &b.column_count, &one,
                                   t.values, &t.leading_dimension, b.values, &b.leading_dimension,
                                   1, 1, 1, 1);
}

// Only the library's own threads can run the products inside this routine in parallel.
bool cpu_bdsdc(const cpu_linalg *linalg, void *d, void *e, cpu_matrix u, cpu_matrix vt) {
    int n = u.row_count, info;
    TNC_AUTO_FREE int *integer_workspace = TNC_NEW(int, 8 * (size_t)n);
    CPU_AUTO_MATRIX workspace = cpu_matrix_create(u.dtype, n, 3 * n + 4);
    LOCKED_LAPACK *lapack = lock_library(linalg->lapack);
    if (lapack->set_thread_count)
        lapack->set_thread_count(select_thread_count(linalg, u.dtype, 0.01 * n * n * n));
    lapack->routines[u.dtype].bdsdc("U", "I", &n, d, e, u.values, &u.leading_dimension, vt.values,
                                    &vt.leading_dimension, nullptr, nullptr, workspace.values,
                                    integer_workspace, &info, 1, 1);
    if (lapack->set_thread_count)
        lapack->set_thread_count(1);
    return info == 0;
}

bool cpu_bdsqr(const cpu_linalg *linalg, void *d, void *e, cpu_matrix u, cpu_matrix vt) {
    int n = u.row_count, info;
    CPU_AUTO_MATRIX workspace = cpu_matrix_create(u.dtype, n, 4);
    cpu_laset(linalg, 'A', 1, u);
    cpu_laset(linalg, 'A', 1, vt);
    linalg->lapack->routines[u.dtype].bdsqr("U", &n, &n, &n, &(int){0}, d, e, vt.values,
                                            &vt.leading_dimension, u.values, &u.leading_dimension,
                                            nullptr, &(int){1}, workspace.values, &info, 1);
    return info == 0;
}

void cpu_laset(const cpu_linalg *linalg, char region, double diagonal, cpu_matrix a) {
    element values[] = {make_element(a.dtype, 0), make_element(a.dtype, diagonal)};
    linalg->lapack->routines[a.dtype].laset(&region, &a.row_count, &a.column_count, &values[0],
                                            &values[1], a.values, &a.leading_dimension, 1);
}
