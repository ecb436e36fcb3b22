// A prepared contraction: a lowered plan with its open devices and its workspace.
//
// The first attempt runs without scaling. After an overflow or an underflow the contraction is
// prepared again with a scale for each tensor, then in double precision, then in extended range.
#pragma once

#include "contract/plan.h"
#include "exec/executor.h"
#include "exec/tensor.h"

typedef struct {
    tnc_dtype dtype;
    bool rescalable;
} tnc_precision;

// How one input reaches the device.
typedef struct {
    const tnc_tensor *tensor;
    bool needs_copy; // in another dtype, layout or scale, on the host
    tnc_array copy;
} tnc_staged_input;

struct tnc_contraction {
    const tnc_plan *plan;
    bool is_empty, measures_steps;
    tnc_tensor *const *mutable_inputs; // the inputs again, if they may be rescaled in place
    int64_t slice_count;               // of `plan`
    tnc_monitor *monitor;
    int input_count, output_count;
    tnc_modes *modes; // of each input, and then of each output
    tnc_staged_input *inputs;
    tnc_tensor **outputs; // that the program may write in place; null except during a call

    // The preparation. It is valid for one precision and one layout of the inputs and outputs.
    bool is_prepared;
    tnc_precision precision;
    int64_t *layout, *next_layout; // dtypes, devices and strides
    size_t layout_length;
    const tnc_plan *active_plan;
    tnc_plan *fallback_plan; // owned: the active plan, if it needs other slices or the CPU
    tnc_program program;
    tnc_executor executor;
    tnc_input_buffer *buffers; // for each input array of the program
    tnc_array constants;
    void **destinations; // for each result of the program
    tnc_array *results;
    int result_capacity; // of both lists

    double *step_seconds;   // for each step, if `measures_steps`
    size_t underflow_count; // of the output elements that tnc_contraction_execute rounded to 0
};

// Prepares nothing yet.
tnc_contraction *tnc_contraction_new(const tnc_plan *plan);
TNC_DEFINE_DESTRUCTOR(tnc_contraction_destroy)
#define TNC_AUTO_CONTRACTION TNC_AUTO_DESTROY(tnc_contraction_destroy)

// Prepares for the layouts of valid tensors, whose data is not read. `outputs` may be null.
tnc_status tnc_contraction_prepare(tnc_contraction *contraction, const tnc_tensor *const *inputs,
                                   tnc_tensor *const *outputs, tnc_error *error);

// Loads valid inputs, which must stay unchanged until the last run, and prepares again if their
// layout or their need for scaling is new.
tnc_status tnc_contraction_bind(tnc_contraction *contraction, const tnc_tensor *const *inputs,
                                tnc_error *error);

// Sums slices [first, end) into the first `output_count` of `contraction->results`, which the
// caller may take. They are not rounded, so they may have a wider dtype and a scale. A partial
// range needs a plan with fixed slices.
tnc_status tnc_contraction_run(tnc_contraction *contraction, int64_t first, int64_t end,
                               tnc_error *error);

// tnc_contraction_execute without validation.
tnc_status tnc_contraction_evaluate(tnc_contraction *contraction, const tnc_tensor *const *inputs,
                                    tnc_tensor **outputs, tnc_error *error);

// What the report shows of one or more runs.
typedef struct {
    double contract_seconds; // the caller's to measure
    double device_seconds;   // NAN on the CPU
    double peak_memory_bytes;
    tnc_dtype dtype;      // in which the arithmetic was done
    double *step_seconds; // or null
    tnc_plan *plan;       // if the precision fallback needed another one; or null
} tnc_measurements;

// Adds the last run to `measurements`, which start zero-initialized.
void tnc_measurements_add(tnc_measurements *measurements, const tnc_contraction *contraction);
void tnc_measurements_free(tnc_measurements *measurements);

// The first tensor that is on a GPU, or null.
const tnc_tensor *tnc_find_gpu_tensor(const tnc_tensor *const *tensors, int count);
