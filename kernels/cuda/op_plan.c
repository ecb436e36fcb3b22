#include "kernels/cuda/op_plan.h"
#include <stdlib.h>

static void record_operand(cuda_op_plan *plan, int index, const tnc_op *op, int operand) {
    int64_t last_element = 0;
    for (int i = 0; i < op->axis_count; i++)
        last_element += (op->axes[i].extent - 1) * op->axes[i].stride[operand];
    plan->operand[index] = op->operand[operand];
    plan->bytes[index] = (last_element + 1) * cuda_get_element_bytes(op, operand);
}

static tnc_status plan_chain(tnc_device *device, const tnc_op_group *group, cuda_axis_store *store,
                             cuda_op_plan *plan, tnc_error *error) {
    plan->chain = calloc(1, sizeof *plan->chain);
    if (!plan->chain)
        return TNC_NO_HOST_MEMORY;
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    TNC_TRY(cuda_plan_chain(group, device->hardware, &table, plan->chain, error));
    plan->first_axis = cuda_close_axis_table(store, &table);
    record_operand(plan, TNC_A, group->ops, cuda_get_stem_operand(group->ops));
    record_operand(plan, TNC_OUT, &group->ops[group->op_count - 1], TNC_OUT);
    for (const tnc_op *op = group->ops; op < group->ops + group->op_count; op++)
        record_operand(plan, plan->operand_count++, op, TNC_A + TNC_B - cuda_get_stem_operand(op));
    return cuda_load_kernel(device, CUDA_KERNEL_CHAIN, plan->dtype, error);
}

static tnc_status plan_small_op(tnc_device *device, const cuda_loop_nest *nest,
                                cuda_axis_store *store, cuda_op_plan *plan, tnc_error *error) {
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    cuda_plan_direct_kernel(nest, &table, &plan->direct);
    plan->first_axis = cuda_close_axis_table(store, &table);
    TNC_TRY(cuda_load_kernel(device, CUDA_KERNEL_DIRECT, plan->dtype, error));
    return cuda_load_kernel(device, CUDA_KERNEL_BATCH, plan->dtype, error);
}

tnc_status cuda_plan_op(tnc_device *device, const tnc_op_group *group, cuda_axis_store *store,
                        cuda_op_plan *plan, tnc_error *error) {
    plan->dtype = group->ops->dtype;
    plan->operand_count = TNC_OPERAND_COUNT;
    if (plan->dtype == TNC_EXTENDED_RANGE)
        return TNC_RUNTIME_ERROR(error, "the CUDA back end has no extended-range type");
    if (group->op_count > 1)
        return plan_chain(device, group, store, plan, error);
    cuda_loop_nest nest;
    cuda_normalize_op(&nest, group->ops);
    tnc_op normalized = nest.op;
    normalized.axes = nest.axes;
    normalized.axis_count = nest.axis_count;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        if (operand != TNC_B || tnc_op_is_binary(&normalized))
            record_operand(plan, operand, &normalized, operand);
    return cuda_prefers_direct_kernel(device, &nest)
               ? plan_small_op(device, &nest, store, plan, error)
               : cuda_create_autotuner(device, &nest, store, &plan->autotuner, error);
}

void cuda_free_op_plan(cuda_op_plan *plan) {
    free(plan->chain);
    cuda_destroy_autotuner(plan->autotuner);
}

static cuda_pointer make_pointer(tnc_operand operand, const cuda_binding *binding) {
    if (operand.slot < binding->dynamic_slot_count)
        return (cuda_pointer){binding->dynamic_bases + operand.slot, operand.offset};
    return (cuda_pointer){nullptr, (int64_t)binding->bases[operand.slot] + operand.offset};
}

void cuda_bind_op(const tnc_device *device, cuda_op_plan *plan, const cuda_binding *binding) {
    cuda_op_params *op = plan->chain ? &plan->chain->params.endpoints.op : &plan->direct.op;
    op->axes = binding->axes + plan->first_axis;
    op->range_error = &device->workspace->status.range_error;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        if (plan->bytes[operand])
            op->operand[operand] = make_pointer(plan->operand[operand], binding);
    for (int i = TNC_OPERAND_COUNT; plan->chain && i < plan->operand_count; i++)
        plan->chain->params.stages[i - TNC_OPERAND_COUNT].branch =
            make_pointer(plan->operand[i], binding);
}

tnc_status cuda_launch_op(tnc_device *device, cuda_op_plan *plan, const cuda_binding *binding,
                          tnc_error *error) {
    if (plan->chain)
        return cuda_launch_kernel(device, CUDA_KERNEL_CHAIN, plan->dtype, plan->chain->block_count,
                                  plan->chain->shared_bytes, &plan->chain->params, error);
    if (!plan->autotuner)
        return cuda_launch_kernel(device, CUDA_KERNEL_DIRECT, plan->dtype,
                                  cuda_count_direct_blocks(&plan->direct), 0, &plan->direct, error);
    char *addresses[TNC_OPERAND_COUNT] = {};
    for (int i = 0; i < TNC_OPERAND_COUNT; i++)
        if (plan->bytes[i])
            addresses[i] = (char *)binding->bases[plan->operand[i].slot] + plan->operand[i].offset;
    return cuda_launch_tuned_op(device, plan->autotuner, &plan->direct.op, addresses, error);
}

bool cuda_can_capture_op(const cuda_op_plan *plan, int dynamic_slot_count) {
    bool has_dynamic_operand = false;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        has_dynamic_operand |= plan->operand[operand].slot < dynamic_slot_count;
    return !plan->autotuner || cuda_can_capture_tuned_op(plan->autotuner, has_dynamic_operand);
}
