#include "exec/traceback.h"

#include "array/scaled_arithmetic.h"
#include "base/cleanup.h"
#include "kernels/semiring.h"

typedef struct {
    int64_t offset; // in elements from the start of the operand
    double weight;
} mark;

typedef TNC_LIST(mark) mark_list;

// Iterates over the summed axes, or over the output's axes. Returns false after the last index.
static bool advance_indices(const tnc_op *op, bool is_summed, int64_t *indices, int64_t *offsets) {
    for (int i = 0; i < op->axis_count; i++) {
        const tnc_axis *axis = &op->axes[i];
        if ((axis->stride[TNC_OUT] == 0) != is_summed)
            continue;
        int64_t step = ++indices[i] < axis->extent ? 1 : 1 - axis->extent;
        for (int x = 0; x < TNC_OPERAND_COUNT; x++)
            offsets[x] += step * axis->stride[x];
        if (step == 1)
            return true;
        indices[i] = 0;
    }
    return false;
}

// Computes the inputs' offsets of the first term of an output element.
static void find_first_term(const tnc_op *op, int64_t element, int64_t *offsets) {
    for (int64_t stride_bound = INT64_MAX; element > 0;) {
        const tnc_axis *outer = nullptr;
        for (const tnc_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++)
            if (axis->stride[TNC_OUT] < stride_bound &&
                axis->stride[TNC_OUT] > (outer ? outer->stride[TNC_OUT] : 0))
                outer = axis;
        if (!outer)
            return;
        stride_bound = outer->stride[TNC_OUT];
        for (int x = 0; x < TNC_OUT; x++)
            offsets[x] += element / stride_bound * outer->stride[x];
        element %= stride_bound;
    }
}

static char *get_operand_address(const tnc_worker *worker, const tnc_op *op, int operand) {
    return (char *)worker->bases[op->operand[operand].slot] + op->operand[operand].offset;
}

static tnc_extended evaluate_term(const tnc_worker *worker, const tnc_op *op,
                                  const int64_t *offsets) {
    tnc_array a = {.dtype = op->dtype, .values = get_operand_address(worker, op, TNC_A)};
    tnc_array b = {.dtype = op->dtype, .values = get_operand_address(worker, op, TNC_B)};
    tnc_extended x = tnc_array_get_extended(&a, (size_t)offsets[TNC_A]);
    if (!tnc_op_is_binary(op))
        return x;
    tnc_extended y = tnc_array_get_extended(&b, (size_t)offsets[TNC_B]);
    x = tnc_semiring_is_tropical(op->semiring) ? tnc_extended_add(x, y)
                                               : tnc_extended_multiply(x, y);
    return isnan(x.mantissa.re) ? (tnc_extended){{tnc_semiring_zero(op->semiring), 0}, 0} : x;
}

static void trace_mark(const tnc_worker *worker, const tnc_op *op, mark from, mark_list *marks,
                       const int *values) {
    int64_t indices[TNC_MAX_AXES] = {}, offsets[TNC_OPERAND_COUNT] = {};
    find_first_term(op, from.offset, offsets);
    int64_t best_offsets[] = {offsets[TNC_A], offsets[TNC_B]};
    tnc_extended best = evaluate_term(worker, op, offsets);
    while (advance_indices(op, true, indices, offsets)) {
        tnc_extended x = evaluate_term(worker, op, offsets);
        if (op->semiring == TNC_MIN_PLUS ? tnc_extended_is_greater(best, x)
                                         : tnc_extended_is_greater(x, best)) {
            best = x;
            best_offsets[TNC_A] = offsets[TNC_A];
            best_offsets[TNC_B] = offsets[TNC_B];
        }
    }
    for (int x = 0; x <= tnc_op_is_binary(op); x++)
        TNC_PUSH(marks[values[x]], (mark){best_offsets[x], from.weight});
}

// The index of an operand's first element in the program's array.
static size_t get_first_index(const tnc_worker *worker, const tnc_op *op, int operand) {
    int array = worker->program->views[op->operand[operand].slot].array;
    return (size_t)(get_operand_address(worker, op, operand) - worker->arrays[array]) /
           tnc_dtype_size(operand == TNC_OUT ? op->out_dtype : op->dtype);
}

static void add_to_gradient(const tnc_traceback *traceback, const tnc_worker *worker,
                            const tnc_op *op, int operand, const mark_list *marks) {
    int source = worker->program->views[op->operand[operand].slot].array;
    tnc_array *gradient = traceback->gradients[source];
    for (size_t m = 0; gradient && m < marks->count; m++) {
        size_t index = get_first_index(worker, op, operand) + (size_t)marks->items[m].offset;
        tnc_array_set(gradient, index,
                      (tnc_scalar){tnc_array_get(gradient, index).re + marks->items[m].weight, 0});
    }
}

// Traces the marks of the result to the inputs, and empties all lists.
static void propagate_marks(const tnc_traceback *traceback, const tnc_worker *worker,
                            mark_list *marks) {
    const tnc_program *program = &worker->variant->program;
    for (size_t i = program->op_count - 1; i >= program->level_starts[0]; i--) {
        const tnc_op *op = &program->ops[i];
        const int *values = program->op_values[i];
        for (size_t m = 0; m < marks[values[TNC_OUT]].count; m++)
            trace_mark(worker, op, marks[values[TNC_OUT]].items[m], marks, values);
        free(TNC_MOVE(marks[values[TNC_OUT]]).items);
        for (int x = 0; x <= tnc_op_is_binary(op); x++)
            if (op->operand[x].slot != program->view_count) {
                add_to_gradient(traceback, worker, op, x, &marks[values[x]]);
                free(TNC_MOVE(marks[values[x]]).items);
            }
    }
}

void tnc_traceback_slice(const tnc_traceback *traceback, const tnc_worker *worker,
                         const tnc_array *slice_result) {
    constexpr size_t BATCH_SIZE = 4096; // bounds the memory of the marks
    const tnc_program *program = &worker->variant->program;
    const tnc_op *op = &program->ops[program->op_count - 1];
    TNC_AUTO_FREE mark_list *marks = TNC_NEW(mark_list, program->value_count);
    mark_list *result_marks = &marks[program->op_values[program->op_count - 1][TNC_OUT]];
    int64_t indices[TNC_MAX_AXES] = {}, offsets[TNC_OPERAND_COUNT] = {};
    do {
        size_t index = get_first_index(worker, op, TNC_OUT) + (size_t)offsets[TNC_OUT];
        tnc_extended x = tnc_array_get_extended(slice_result, index),
                     best = tnc_array_get_extended(traceback->optimum, index);
        if (traceback->is_traced[index] || x.mantissa.re != best.mantissa.re ||
            x.exponent != best.exponent || best.mantissa.re == tnc_semiring_zero(program->semiring))
            continue;
        traceback->is_traced[index] = true;
        tnc_extended weight = {{1, 0}, 0};
        if (traceback->cotangent)
            weight = tnc_array_get_extended(traceback->cotangent, index);
        TNC_PUSH(*result_marks,
                 (mark){offsets[TNC_OUT], tnc_scalar_ldexp(weight.mantissa, weight.exponent).re});
        if (result_marks->count == BATCH_SIZE)
            propagate_marks(traceback, worker, marks);
    } while (advance_indices(op, false, indices, offsets));
    propagate_marks(traceback, worker, marks);
}
