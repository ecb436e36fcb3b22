// The accuracy of the FP16x3 kernel beside an FP32 loop. It runs on the emulator, which rounds as
// tensor cores do, or on a GPU if the argument is the path of the real plug-in.
#include "base/memory.h"
#include "base/random.h"
#include "kernels/cuda/model/offline_backend.h"
#include "tests/check.h"
#include <complex.h>
#include <dlfcn.h>
#include <libgen.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static const tnc_backend *cuda;
static tnc_random generator = {1};

// Row-major matrices. A real product uses the real parts.
typedef struct {
    tnc_dtype dtype;
    int m, n, k;
    float complex *a, *b, *out;
    tnc_status status; // of the last run
} product;

static void free_product(product *p) {
    TNC_FREE_ALL(p->a, p->b, p->out);
}

static float draw_normal(void) {
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += tnc_random_uniform(&generator);
    return (float)sum;
}

static float draw_positive(void) {
    return (float)tnc_random_uniform(&generator);
}

static float draw_zero(void) {
    return 0;
}

static float draw_integer(void) {
    return roundf(20 * draw_normal());
}

static product create_product(tnc_dtype dtype, int m, int n, int k, float (*draw)(void)) {
    product p = {dtype,
                 m,
                 n,
                 k,
                 TNC_NEW(float complex, m *k),
                 TNC_NEW(float complex, k *n),
                 TNC_NEW(float complex, m *n),
                 TNC_OK};
    for (int i = 0; i < (m + n) * k; i++) {
        float re = draw(), im = dtype == TNC_COMPLEX64 ? draw() : 0;
        *(i < m * k ? &p.a[i] : &p.b[i - m * k]) = re + im * I;
    }
    return p;
}

static void require_success(tnc_status status, const tnc_error *error) {
    if (status == TNC_OK)
        return;
    printf("Bail out! %s\n", error->message);
    exit(1);
}

static void run_product(product *p, const char *kernel_name) {
    int64_t m = p->m, n = p->n, k = p->k, unit = p->dtype == TNC_COMPLEX64 ? 1 : 2;
    tnc_axis axes[] = {
        {m, {k * unit, 0, n * unit}, -1}, {n, {0, unit, unit}, -1}, {k, {unit, n * unit, 0}, -1}};
    tnc_op op = {.primitive = TNC_CONTRACT,
                 .dtype = p->dtype,
                 .out_dtype = p->dtype,
                 .alpha = {1, 0},
                 .operand = {{0, 0}, {1, 0}, {2, 0}},
                 .axis_count = 3,
                 .axes = axes};
    tnc_error error;
    tnc_device *device;
    tnc_executable *executable;
    void *host[] = {p->a, p->b, p->out}, *bases[3];
    size_t bytes[] = {8 * m * k, 8 * k * n, 8 * m * n};
    tnc_device_options options = {
        .kernel_name = kernel_name, .max_multiprocessors = 1, .is_under_test = true};
    require_success(cuda->open(&options, &device, &error), &error);
    for (int i = 0; i < 3; i++) {
        require_success(cuda->allocate(device, bytes[i], &bases[i], &error), &error);
        require_success(cuda->upload(device, bases[i], host[i], bytes[i], &error), &error);
    }
    tnc_op_group group = {.ops = &op, .op_count = 1};
    require_success(cuda->create_executable(device, &group, 1, 0, &executable, &error), &error);
    require_success(cuda->run(device, executable, 0, 1, bases, &error), &error);
    p->status = cuda->synchronize(device, &error);
    require_success(cuda->download(device, p->out, bases[2], bytes[2], &error), &error);
    cuda->destroy_executable(device, executable);
    for (int i = 0; i < 3; i++)
        cuda->release(device, bases[i]);
    cuda->close(device);
}

// Each element's error is divided by the 2-norm of its terms and its result, so that small elements
// count as much as large ones.
typedef struct {
    double error, loop_error; // root mean squares
    double bias;              // the mean relative change of the results' magnitude
} accuracy;

static accuracy measure_accuracy(product *p) {
    run_product(p, "fp16x3");
    accuracy result = {};
    double weight = 0;
    for (int i = 0; i < p->m * p->n; i++) {
        double complex exact = 0;
        double norm = 0;
        float re = 0, im = 0;
        for (int k = 0; k < p->k; k++) {
            float complex x = p->a[i / p->n * p->k + k], y = p->b[k * p->n + i % p->n];
            exact += (double complex)x * y;
            norm = hypot(norm, cabs((double complex)x * y));
            re = fmaf(-cimagf(x), cimagf(y), fmaf(crealf(x), crealf(y), re));
            im = fmaf(cimagf(x), crealf(y), fmaf(crealf(x), cimagf(y), im));
        }
        norm = fmax(hypot(norm, cabs(exact)), 1e-300);
        double complex error = (p->out[i] - exact) / norm;
        result.error = hypot(result.error, cabs(error));
        result.loop_error = hypot(result.loop_error, cabs((re + im * I) - exact) / norm);
        result.bias += creal(error * conj(exact / norm));
        weight += pow(cabs(exact) / norm, 2);
    }
    result.error /= sqrt(p->m * p->n);
    result.loop_error /= sqrt(p->m * p->n);
    result.bias /= weight;
    return result;
}

// Whether the last result is bit for bit that of a tile kernel.
static bool is_fallback_result(product *p) {
    TNC_AUTO_FREE float complex *result = tnc_memdup(p->out, p->m * p->n, sizeof *p->out);
    for (const char *const *name = (const char *[]){"dots", "outer", "wide", "mma", nullptr}; *name;
         name++) {
        run_product(p, *name);
        int match_count = 0;
        for (int i = 0; i < p->m * p->n; i++)
            match_count += result[i] == p->out[i];
        if (match_count == p->m * p->n)
            return true;
    }
    return false;
}

// Returns whether the tensor cores computed the result.
static bool check_accuracy(product *p, double max_ratio) {
    accuracy a = measure_accuracy(p);
    printf("# %s %dx%dx%d: error %.2g, FP32 loop %.2g, bias %.2g\n", tnc_dtype_info[p->dtype].name,
           p->m, p->n, p->k, a.error, a.loop_error, a.bias);
    CHECK(p->status == TNC_OK, "status %d", p->status);
    CHECK(a.error <= max_ratio * fmax(a.loop_error, 0x1p-24), "error %g, FP32 loop %g", a.error,
          a.loop_error);
    CHECK(fabs(a.bias) <= 3 * 0x1p-24, "bias %g", a.bias);
    return !is_fallback_result(p);
}

static const tnc_dtype dtypes[] = {TNC_FLOAT32, TNC_COMPLEX64};

static void test_random_data(void) {
    for (int i = 0; i < 8; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i % 2], 40, 20, 16 << i / 2, draw_normal);
        CHECK(check_accuracy(&p, p.k == 16 ? 1.5 : 1.1), "the fallback ran for %d terms", p.k);
    }
}

// Rounding toward zero would lose 1e-5 of such a sum if the tensor cores accumulated all of it.
static void test_long_positive_sums(void) {
    for (int i = 0; i < 2; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i], 16, 16, 4100, draw_positive);
        CHECK(check_accuracy(&p, 0.5), "the fallback ran");
    }
}

static void test_integers_are_exact(void) {
    for (int i = 0; i < 2; i++) {
        TNC_CLEANUP(free_product) product p = create_product(dtypes[i], 33, 17, 70, draw_integer);
        CHECK(measure_accuracy(&p).error == 0, "an integer product was rounded");
    }
}

// The product of the low parts matters here, and the last case has more bits than the two parts.
static void test_large_integers_are_exact(void) {
    static const float factors[][2] = {{2049, 2049}, {4095, 4093}, {1, 16777215}, {8388607, 1}};
    for (int i = 0; i < 8; i++) {
        TNC_CLEANUP(free_product) product p = create_product(dtypes[i % 2], 16, 16, 16, draw_zero);
        for (int k = 0; k < p.k; k++) {
            p.a[k * p.k + k] = factors[i / 2][0];
            for (int j = 0; j < p.n; j++)
                p.b[k * p.n + j] = factors[i / 2][1];
        }
        CHECK(measure_accuracy(&p).error == 0, "%g times %g was rounded", factors[i / 2][0],
              factors[i / 2][1]);
    }
}

// As in differentiation by a complex step.
static void test_small_imaginary_parts(void) {
    TNC_CLEANUP(free_product) product p = create_product(TNC_COMPLEX64, 20, 16, 32, draw_positive);
    for (int i = 0; i < p.m * p.k; i++)
        p.a[i] = crealf(p.a[i]) * (1 + 1e-20F * I);
    for (int i = 0; i < p.k * p.n; i++)
        p.b[i] = crealf(p.b[i]);
    run_product(&p, "fp16x3");
    for (int i = 0; i < p.m * p.n; i++)
        CHECK(fabs(1e20 * cimagf(p.out[i]) / crealf(p.out[i]) - 1) < 1e-6, "element %d has %g", i,
              cimagf(p.out[i]));
}

static void scale_elements(float complex *x, int count, int first, int stride, float factor) {
    for (int i = first; i < count; i += stride)
        x[i] *= factor;
}

static void test_any_common_magnitude(void) {
    static const float factors[][2] = {
        {1e30F, 1e-30F}, {1e-25F, 1e10F}, {1e15F, 1e15F}, {1e-12F, 1e-12F}};
    for (int i = 0; i < 8; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i % 2], 20, 16, 32, draw_normal);
        scale_elements(p.a, p.m * p.k, 0, 1, factors[i / 2][0]);
        scale_elements(p.b, p.k * p.n, 0, 1, factors[i / 2][1]);
        CHECK(check_accuracy(&p, 1.2), "the fallback ran for factor %g", factors[i / 2][0]);
    }
}

// Gates have such elements where their terms cancel.
static void test_negligible_elements_need_no_fallback(void) {
    TNC_CLEANUP(free_product) product p = create_product(TNC_COMPLEX64, 40, 16, 32, draw_normal);
    scale_elements(p.b, p.k * p.n, 0, 3, 6e-17F);
    CHECK(check_accuracy(&p, 1.3), "the fallback ran");
}

// Each row mixes large and small elements, and each of the small ones matters.
static void test_rows_of_mixed_magnitude(void) {
    static const float factors[] = {30, 1e3F, 1e4F, 1e5F, 1e7F, 1e30F};
    for (int i = 0; i < 12; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i % 2], 20, 16, 32, draw_normal);
        for (int k = 0; k < p.k; k++) {
            float factor = k % 2 ? factors[i / 2] : 1 / factors[i / 2];
            scale_elements(p.a, p.m * p.k, k, p.k, factor);
            scale_elements(p.b, (k + 1) * p.n, k * p.n, 1, 1 / factor);
        }
        accuracy a = measure_accuracy(&p);
        CHECK(a.error <= 1.2 * a.loop_error, "factor %g: error %g, FP32 loop %g", factors[i / 2],
              a.error, a.loop_error);
    }
}

static void test_one_small_row_or_column(void) {
    for (int i = 0; i < 4; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i % 2], 150, 16, 32, draw_normal);
        if (i < 2)
            scale_elements(p.a, 140 * p.k, 139 * p.k, 1, 1e-12F);
        else
            scale_elements(p.b, p.k * p.n, 5, p.n, 1e-12F);
        CHECK(!check_accuracy(&p, 1.2), "the fallback did not run");
    }
}

static void test_range_errors_are_reported(void) {
    for (int i = 0; i < 4; i++) {
        TNC_CLEANUP(free_product)
        product p = create_product(dtypes[i % 2], 20, 16, 32, draw_normal);
        scale_elements(p.a, p.m * p.k, 0, 1, i < 2 ? 1e20F : 1e-20F);
        scale_elements(p.b, p.k * p.n, 0, 1, i < 2 ? 1e20F : 1e-20F);
        run_product(&p, "fp16x3");
        CHECK(p.status == TNC_OUT_OF_RANGE, "case %d has status %d", i, p.status);
    }
}

int main(int argc, char **argv) {
    TNC_AUTO_FREE char *path =
        argc > 1 ? tnc_asprintf("%s", argv[1])
                 : tnc_asprintf("%s/../emulator/" TNC_CUDA_LIBRARY, dirname(argv[0]));
    bool is_built = access(path, F_OK) == 0;
    void *library = is_built ? dlopen(path, RTLD_NOW) : nullptr;
    if (is_built && !library) {
        printf("Bail out! %s\n", dlerror());
        return 1;
    }
    cuda = library ? dlsym(library, TNC_CUDA_SYMBOL) : nullptr;
#define RUN_IF_BUILT(test) RUN_IF(is_built, test, "the emulator needs nvcc")
    RUN_IF_BUILT(test_random_data);
    RUN_IF_BUILT(test_long_positive_sums);
    RUN_IF_BUILT(test_integers_are_exact);
    RUN_IF_BUILT(test_large_integers_are_exact);
    RUN_IF_BUILT(test_small_imaginary_parts);
    RUN_IF_BUILT(test_any_common_magnitude);
    RUN_IF_BUILT(test_negligible_elements_need_no_fallback);
    RUN_IF_BUILT(test_rows_of_mixed_magnitude);
    RUN_IF_BUILT(test_one_small_row_or_column);
    RUN_IF_BUILT(test_range_errors_are_reported);
    return finish_tests();
}
