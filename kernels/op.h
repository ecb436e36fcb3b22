// The descriptor of a primitive: out = alpha * op(a, b) + beta * out.
//
// An op is a loop nest whose axes each have a stride in every operand. Stride 0 in `out` sums over
// the axis, stride 0 in an input broadcasts it, and a diagonal is the sum of two strides. So a
// unary and a binary loop nest express all nine primitives.
#pragma once

#include "kernels/dtype.h"

enum { TNC_A, TNC_B, TNC_OUT, TNC_OPERAND_COUNT };

// Axes of extent 1 are omitted, and the product of the extents is below 2^63.
enum { TNC_MAX_AXES = 64 };

typedef enum {
    // Every back end has these unary primitives,
    TNC_PERMUTE,
    TNC_UNARY,
    TNC_REDUCE,
    TNC_TRACE,
    TNC_ANTI_TRACE,
    TNC_ANTI_DIAGONAL,
    // and this binary one.
    TNC_BATCHED_GEMM,
    // These binary ones need tnc_traits.supports_contract.
    TNC_CONTRACT,
    TNC_MULTIPLY,
    TNC_PRIMITIVE_COUNT
} tnc_primitive;

typedef struct {
    int64_t extent;                    // at least 1
    int64_t stride[TNC_OPERAND_COUNT]; // in elements, never negative
    int tile_loop;                     // the group's loop that tiles this axis, or -1
} tnc_axis;

// An operand starts `offset` bytes after bases[slot]. For TNC_LOCAL the offset is into the scratch
// memory of the thread or block that runs the tile, and is the same for every tile.
enum { TNC_LOCAL = -1 };
typedef struct {
    int slot;
    int64_t offset;
} tnc_operand;

typedef struct {
    tnc_primitive primitive;
    tnc_dtype dtype;
    tnc_dtype out_dtype;   // dtype; a unary op with no sum may also widen it to double precision
    tnc_semiring semiring; // defines the sum, the product and `+ out`
    tnc_unary unary;       // applied to a, by unary ops with no sum,
    bool conj;             // followed by conjugation
    // beta = 0 never reads `out`, and a factor of 1 is not multiplied. Outside the sum-product
    // semiring, alpha is a power of two and beta is 0 or 1.
    tnc_scalar alpha, beta;
    // `out` overlaps no input, except that a unary op may run in place.
    tnc_operand operand[TNC_OPERAND_COUNT];
    int axis_count;
    const tnc_axis *axes; // in no particular order
} tnc_op;

static inline bool tnc_op_is_binary(const tnc_op *op) {
    return op->primitive >= TNC_BATCHED_GEMM;
}

// Whether a unary op leaves every value unchanged.
static inline bool tnc_op_is_plain_copy(const tnc_op *op) {
    return op->out_dtype == op->dtype && op->unary == TNC_IDENTITY && !op->conj &&
           op->alpha.re == 1 && op->alpha.im == 0 && op->beta.re == 0 && op->beta.im == 0;
}

// For a binary op, this is the multiply-add count.
static inline double tnc_op_count_iterations(const tnc_op *op) {
    double size = 1;
    for (int i = 0; i < op->axis_count; i++)
        size *= (double)op->axes[i].extent;
    return size;
}

// The op that copies one operand of `op` onto itself. `axes` has capacity for TNC_MAX_AXES.
static inline tnc_op tnc_op_make_in_place_copy(const tnc_op *op, int operand, tnc_axis *axes) {
    tnc_op copy = *op;
    copy.primitive = TNC_PERMUTE;
    copy.dtype = copy.out_dtype = operand == TNC_OUT ? op->out_dtype : op->dtype;
    copy.unary = TNC_IDENTITY;
    copy.conj = false;
    copy.alpha.re = 1;
    copy.alpha.im = copy.beta.re = copy.beta.im = 0;
    copy.operand[TNC_A] = copy.operand[TNC_OUT] = op->operand[operand];
    copy.axes = axes;
    copy.axis_count = 0;
    for (int i = 0; i < op->axis_count; i++) {
        int64_t stride = op->axes[i].stride[operand];
        tnc_axis axis = {op->axes[i].extent, {stride, 0, stride}, -1};
        if (stride)
            axes[copy.axis_count++] = axis;
    }
    return copy;
}

// A group is a sequence of fused ops. Its loops tile axes that none of the ops sums, and all ops
// run on one tile before the next, so their intermediates stay in fast memory. Only the last op
// writes outside the local scratch memory. If the traits allow, it may sum the axes of the
// innermost loops, and those tiles then accumulate. An unfused op is a group with no loops.
typedef struct {
    int64_t extent, chunk; // the last chunk may be shorter
} tnc_tile_loop;

typedef struct {
    const tnc_op *ops;
    int op_count;
    const tnc_tile_loop *loops; // outermost first; every op has one axis for each
    int loop_count;
    size_t local_bytes;
} tnc_op_group;
