// The reference computes one output element at a time in double precision. For each value it tracks
// the variance of the rounding error of any summation order. The tolerance thus propagates through
// a chain of ops, and is tight enough to detect one missing term in a long sum.
#include "kernels/selftest/reference.h"
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/semiring.h"

tnc_axis_iterator tnc_iterate_operand(const tnc_op *op, int operand) {
    tnc_axis_iterator iterator = {};
    for (int i = 0; i < op->axis_count; i++)
        if (op->axes[i].stride[operand])
            iterator.axes[iterator.count++] = op->axes[i];
    return iterator;
}

bool tnc_axis_iterator_next(tnc_axis_iterator *iterator) {
    for (int i = 0; i < iterator->count; i++) {
        const tnc_axis *axis = &iterator->axes[i];
        int64_t steps = ++iterator->index[i] < axis->extent ? 1 : 1 - axis->extent;
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            iterator->offset[operand] += steps * axis->stride[operand];
        if (steps == 1)
            return true;
        iterator->index[i] = 0;
    }
    return false;
}

tnc_dtype tnc_get_operand_dtype(const tnc_op *op, int operand) {
    return operand == TNC_OUT ? op->out_dtype : op->dtype;
}

tnc_scalar tnc_load_element(tnc_dtype dtype, const char *element) {
    const float *singles = (const float *)element;
    const double *doubles = (const double *)element;
    bool is_complex = tnc_dtype_is_complex(dtype);
    if (tnc_dtype_is_single(dtype))
        return (tnc_scalar){singles[0], is_complex ? singles[1] : 0};
    return (tnc_scalar){doubles[0], is_complex ? doubles[1] : 0};
}

void tnc_store_element(tnc_dtype dtype, char *element, tnc_scalar value) {
    float singles[2] = {(float)value.re, (float)value.im};
    memcpy(element, tnc_dtype_is_single(dtype) ? (void *)singles : &value, tnc_dtype_size(dtype));
}

static inline double compute_norm(tnc_scalar x) {
    return x.re * x.re + x.im * x.im;
}

static inline tnc_scalar multiply(tnc_dtype dtype, tnc_scalar x, tnc_scalar y) {
    if (!tnc_dtype_is_complex(dtype))
        return (tnc_scalar){x.re * y.re, 0};
    return (tnc_scalar){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}

static inline tnc_scalar semiring_multiply(const tnc_op *op, tnc_scalar x, tnc_scalar y) {
    if (op->semiring == TNC_SUM_PRODUCT)
        return multiply(op->dtype, x, y);
    if (op->semiring == TNC_MAX_TIMES)
        return (tnc_scalar){x.re == 0 || y.re == 0 ? 0 : x.re * y.re, 0};
    double zero = op->semiring == TNC_MAX_PLUS ? -INFINITY : INFINITY;
    return (tnc_scalar){x.re == zero || y.re == zero ? zero : x.re + y.re, 0};
}

static inline tnc_scalar semiring_add(const tnc_op *op, tnc_scalar x, tnc_scalar y) {
    if (op->semiring == TNC_SUM_PRODUCT)
        return (tnc_scalar){x.re + y.re, x.im + y.im};
    return (op->semiring == TNC_MIN_PLUS ? y.re < x.re : y.re > x.re) ? y : x;
}

static tnc_scalar apply_unary(const tnc_op *op, tnc_scalar x) {
    bool real = !tnc_dtype_is_complex(op->dtype);
    double complex z = x.re + x.im * I;
    if (op->unary == TNC_NEGATE)
        x = (tnc_scalar){-x.re, -x.im};
    else if (op->unary == TNC_RECIPROCAL)
        x = (tnc_scalar){creal(1 / z), real ? 0 : cimag(1 / z)};
    else if (op->unary == TNC_ABS)
        x = (tnc_scalar){hypot(x.re, x.im), 0};
    else if (op->unary == TNC_SQRT)
        x = real ? (tnc_scalar){sqrt(x.re), 0} : (tnc_scalar){creal(csqrt(z)), cimag(csqrt(z))};
    return (tnc_scalar){x.re, op->conj ? -x.im : x.im};
}

typedef struct {
    tnc_scalar value;
    double variance;
} estimate;

static inline estimate load_estimate(const tnc_test_program *program, tnc_dtype dtype,
                                     int64_t start, int64_t index) {
    int64_t offset = start + index * (int64_t)tnc_dtype_size(dtype);
    return (estimate){tnc_load_element(dtype, program->memory + offset),
                      program->variance[offset / 4]};
}

static double get_rounding_variance(tnc_dtype dtype) {
    return tnc_dtype_is_single(dtype) ? (double)FLT_EPSILON * FLT_EPSILON
                                      : DBL_EPSILON * DBL_EPSILON;
}

static estimate sum_terms(const tnc_test_program *program, const tnc_op *op, const int64_t *start,
                          const int64_t *offsets, tnc_axis_iterator *summed) {
    estimate total = {{0, 0}, 0};
    double squares = 0, count = 0;
    do {
        estimate term =
            load_estimate(program, op->dtype, start[TNC_A], offsets[TNC_A] + summed->offset[TNC_A]);
        if (tnc_op_is_binary(op)) {
            estimate b = load_estimate(program, op->dtype, start[TNC_B],
                                       offsets[TNC_B] + summed->offset[TNC_B]);
            term.variance =
                term.variance * compute_norm(b.value) + b.variance * compute_norm(term.value);
            term.value = semiring_multiply(op, term.value, b.value);
        } else if (op->unary != TNC_IDENTITY || op->conj) {
            term.value = apply_unary(op, term.value);
        }
        total.value = count++ ? semiring_add(op, total.value, term.value) : term.value;
        total.variance += term.variance;
        squares += compute_norm(term.value);
    } while (tnc_axis_iterator_next(summed));
    tnc_dtype precision = op->unary == TNC_IDENTITY ? op->out_dtype : op->dtype;
    total.variance +=
        get_rounding_variance(precision) * (4 + count / 4) * (squares + compute_norm(total.value));
    return total;
}

// `start` gives each operand's first byte.
static void evaluate_op(tnc_test_program *program, const tnc_op *op, const int64_t *start) {
    tnc_axis_iterator kept = tnc_iterate_operand(op, TNC_OUT), summed = {};
    for (int i = 0; i < op->axis_count; i++)
        if (!op->axes[i].stride[TNC_OUT])
            summed.axes[summed.count++] = op->axes[i];
    do {
        estimate result = sum_terms(program, op, start, kept.offset, &summed);
        result.value = multiply(op->dtype, op->alpha, result.value);
        result.variance *= compute_norm(op->alpha);
        if (compute_norm(op->beta) != 0) {
            estimate old =
                load_estimate(program, op->out_dtype, start[TNC_OUT], kept.offset[TNC_OUT]);
            result.value = semiring_add(op, result.value, multiply(op->dtype, op->beta, old.value));
            result.variance +=
                compute_norm(op->beta) *
                (old.variance + 4 * get_rounding_variance(op->out_dtype) * compute_norm(old.value));
        }
        int64_t offset =
            start[TNC_OUT] + kept.offset[TNC_OUT] * (int64_t)tnc_dtype_size(op->out_dtype);
        tnc_store_element(op->out_dtype, program->memory + offset, result.value);
        // The other semirings round once, in any order, so their results are exact.
        bool exact = op->semiring != TNC_SUM_PRODUCT && op->unary == TNC_IDENTITY;
        program->variance[offset / 4] = exact ? 0 : result.variance;
    } while (tnc_axis_iterator_next(&kept));
}

// The reference's local scratch space follows the program's memory.
static int64_t locate_operand(const tnc_test_program *program, tnc_operand operand, int run) {
    if (operand.slot == TNC_LOCAL)
        return program->bytes + operand.offset;
    return operand.offset +
           (operand.slot < TNC_TEST_FIXED_SLOT ? run * program->slot_stride[operand.slot] : 0);
}

static void evaluate_tile(tnc_test_program *program, const tnc_op_group *group,
                          const tnc_op *untiled, int run, const int64_t *tile) {
    tnc_axis axes[TNC_TEST_MAX_AXES];
    tnc_op op = *untiled;
    int64_t start[TNC_OPERAND_COUNT];
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        start[operand] = locate_operand(program, op.operand[operand], run);
    for (int i = 0; i < op.axis_count; i++) {
        axes[i] = op.axes[i];
        if (axes[i].tile_loop < 0)
            continue;
        tnc_tile_loop loop = group->loops[axes[i].tile_loop];
        int64_t first = tile[axes[i].tile_loop] * loop.chunk;
        if (first > 0 && !axes[i].stride[TNC_OUT])
            op.beta = (tnc_scalar){1, 0};
        axes[i].extent = loop.extent - first < loop.chunk ? loop.extent - first : loop.chunk;
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            if (op.operand[operand].slot != TNC_LOCAL)
                start[operand] += first * axes[i].stride[operand] *
                                  (int64_t)tnc_dtype_size(tnc_get_operand_dtype(&op, operand));
    }
    op.axes = axes;
    evaluate_op(program, &op, start);
}

static void evaluate_group(tnc_test_program *program, const tnc_op_group *group, int run) {
    tnc_axis_iterator tiles = {.count = group->loop_count};
    for (int i = 0; i < group->loop_count; i++)
        tiles.axes[i].extent = (group->loops[i].extent - 1) / group->loops[i].chunk + 1;
    do {
        for (int i = 0; i < group->op_count; i++)
            evaluate_tile(program, group, &group->ops[i], run, tiles.index);
    } while (tnc_axis_iterator_next(&tiles));
}

// Appends a description of the program's last op to the message.
static tnc_status describe_program(const tnc_test_program *program, tnc_error *error) {
    const tnc_op *op = &program->ops[program->op_count - 1];
    char axes[TNC_TEST_MAX_AXES * 40] = "";
    for (int i = 0, length = 0; i < op->axis_count; i++)
        length += snprintf(axes + length, 40, " %d(%d,%d,%d)", (int)op->axes[i].extent,
                           (int)op->axes[i].stride[TNC_A], (int)op->axes[i].stride[TNC_B],
                           (int)op->axes[i].stride[TNC_OUT]);
    tnc_error cause = *error;
    return TNC_RUNTIME_ERROR(
        error,
        "%s; last of %d ops: primitive %d, %s to %s, %s, unary %d, conj %d, alpha %g%+gi, beta "
        "%g%+gi, byte offsets %ld %ld %ld, axes as extent(a,b,out):%s",
        cause.message, program->op_count, op->primitive, tnc_dtype_info[op->dtype].name,
        tnc_dtype_info[op->out_dtype].name, tnc_semiring_info[op->semiring].name, op->unary,
        op->conj, op->alpha.re, op->alpha.im, op->beta.re, op->beta.im, op->operand[TNC_A].offset,
        op->operand[TNC_B].offset, op->operand[TNC_OUT].offset, axes);
}

static bool is_close(tnc_scalar actual, tnc_scalar expected, double variance) {
    if (isnan(expected.re) || isnan(expected.im))
        return isnan(actual.re) || isnan(actual.im);
    if (actual.re == expected.re && actual.im == expected.im)
        return true;
    tnc_scalar error = {actual.re - expected.re, actual.im - expected.im};
    return isfinite(expected.re) && isfinite(variance) && compute_norm(error) <= 36 * variance;
}

static tnc_status compare_memory(const tnc_test_program *program, const char *result,
                                 tnc_error *error) {
    tnc_dtype dtype = program->ops[program->op_count - 1].out_dtype;
    int64_t size = (int64_t)tnc_dtype_size(dtype);
    for (int64_t offset = 0; offset < program->bytes; offset += size) {
        if (!memcmp(result + offset, program->memory + offset, size))
            continue;
        tnc_scalar actual = tnc_load_element(dtype, result + offset),
                   expected = tnc_load_element(dtype, program->memory + offset);
        double variance = program->variance[offset / 4];
        bool is_padding = variance == 0 && isnan(expected.re);
        if (is_padding || !is_close(actual, expected, variance))
            return TNC_RUNTIME_ERROR(error, "byte %ld%s holds %.17g%+.17gi, expected %.17g%+.17gi",
                                     offset, is_padding ? ", outside every tensor," : "", actual.re,
                                     actual.im, expected.re, expected.im);
    }
    return TNC_OK;
}

// A test program's memory and executable on the device.
typedef struct {
    const tnc_selftest *test;
    void *memory;
    tnc_executable *executable;
} device_program;

static void free_device_program(device_program *copy) {
    copy->test->backend->destroy_executable(copy->test->device, copy->executable);
    copy->test->backend->release(copy->test->device, copy->memory);
}

static void set_bases(const tnc_test_program *program, const device_program *copy, int run,
                      void **bases) {
    for (int slot = 0; slot <= TNC_TEST_FIXED_SLOT; slot++)
        bases[slot] = (char *)copy->memory + locate_operand(program, (tnc_operand){slot, 0}, run);
}

static tnc_status check_execution(tnc_test_program *program, device_program *copy,
                                  bool expects_range_error, tnc_error *error) {
    const tnc_backend *backend = copy->test->backend;
    tnc_device *device = copy->test->device;
    TNC_TRY(backend->create_executable(device, program->groups, program->group_count,
                                       TNC_TEST_FIXED_SLOT, &copy->executable, error));
    for (int run = 0; run < program->run_count; run++) {
        void *bases[TNC_TEST_FIXED_SLOT + 1];
        set_bases(program, copy, run, bases);
        TNC_TRY(backend->run(device, copy->executable, 0, program->split_group, bases, error));
        TNC_TRY(backend->run(device, copy->executable, program->split_group, program->group_count,
                             bases, error));
    }
    tnc_status status = backend->synchronize(device, error);
    if (status == TNC_OUT_OF_RANGE)
        return expects_range_error
                   ? TNC_OK
                   : TNC_RUNTIME_ERROR(error, "values in range were reported as out of range");
    TNC_TRY(status);
    if (expects_range_error)
        return TNC_RUNTIME_ERROR(error, "an overflow or underflow was not reported");
    TNC_AUTO_FREE char *result = TNC_NEW(char, program->bytes);
    TNC_TRY(backend->download(device, result, copy->memory, program->bytes, error));
    for (int run = 0; run < program->run_count; run++)
        for (int i = 0; i < program->group_count; i++)
            evaluate_group(program, &program->groups[i], run);
    return compare_memory(program, result, error);
}

static tnc_value_range compute_expected_range(const tnc_test_program *program, const tnc_op *op,
                                              int operand) {
    tnc_value_range range = {0, 0};
    tnc_axis_iterator iterator = tnc_iterate_operand(op, operand);
    do {
        int64_t start = op->operand[operand].offset;
        tnc_scalar x = load_estimate(program, tnc_get_operand_dtype(op, operand), start,
                                     iterator.offset[operand])
                           .value;
        for (int component = 0; component < 2; component++) {
            double size = fabs(component ? x.im : x.re);
            if (size == 0 || !isfinite(size))
                continue;
            range.max_magnitude = fmax(range.max_magnitude, size);
            range.min_magnitude = range.min_magnitude == 0 ? size : fmin(range.min_magnitude, size);
        }
    } while (tnc_axis_iterator_next(&iterator));
    return range;
}

static tnc_status check_value_ranges(const tnc_test_program *program, const device_program *copy,
                                     tnc_error *error) {
    void *bases[TNC_TEST_FIXED_SLOT + 1];
    set_bases(program, copy, 0, bases);
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
        tnc_value_range actual, expected = compute_expected_range(program, program->ops, operand);
        TNC_TRY(copy->test->backend->compute_value_range(copy->test->device, program->ops, operand,
                                                         bases, &actual, error));
        if (actual.max_magnitude != expected.max_magnitude ||
            actual.min_magnitude != expected.min_magnitude)
            return TNC_RUNTIME_ERROR(error, "operand %d ranges from %g to %g, expected %g to %g",
                                     operand, actual.min_magnitude, actual.max_magnitude,
                                     expected.min_magnitude, expected.max_magnitude);
    }
    return TNC_OK;
}

tnc_status tnc_test_program_check(tnc_test_program *program, const tnc_selftest *test,
                                  tnc_test_check check, tnc_error *error) {
    TNC_CLEANUP(free_device_program) device_program copy = {.test = test};
    TNC_TRY(test->backend->allocate(test->device, program->bytes, &copy.memory, error));
    TNC_TRY(
        test->backend->upload(test->device, copy.memory, program->memory, program->bytes, error));
    tnc_status status =
        check == TNC_CHECK_VALUE_RANGE
            ? check_value_ranges(program, &copy, error)
            : check_execution(program, &copy, check == TNC_CHECK_RANGE_ERROR, error);
    return status == TNC_OK ? TNC_OK : describe_program(program, error);
}
