// Runs the lowering passes, and emits the dataflow graph as ops.
#include "lower/passes.h"

#include <math.h>

typedef struct {
    tnc_dataflow *graph;
    int *slots; // for each view
    TNC_LIST(tnc_op_group) groups;
    TNC_LIST(tnc_tile_loop) tile_loops;
    TNC_LIST(tnc_axis) axes;
    TNC_LIST(int) axis_loops;
} writer;

// Within these bounds, no size, offset or count of a program overflows.
static tnc_status check_bounds(const tnc_network *network, const tnc_path *path,
                               const tnc_schedule *schedule, tnc_error *error) {
    double slice_count = 1, work = tnc_network_count_elements(network, network->output);
    for (int k = 0; k < schedule->loop_count; k++)
        slice_count *= ceil((double)network->labels[schedule->loops[k].label].extent /
                            (double)schedule->loops[k].sliced_extent);
    if (slice_count > 0x1p62)
        return TNC_INPUT_ERROR(error, "slice count 2^%.0f exceeds the maximum of 2^62",
                               log2(slice_count));
    TNC_AUTO_FREE int *labels = TNC_NEW(int, network->label_count);
    for (int t = 0; t < network->tensor_count; t++)
        work += tnc_network_count_elements(network, network->tensors[t].modes);
    for (int s = 0; s < path->step_count; s++)
        work += tnc_schedule_count_elements(
            schedule, tnc_schedule_get_step_modes(schedule, path->steps[s], labels));
    if (work > 0x1p56)
        return TNC_INPUT_ERROR(error,
                               "one slice needs 2^%.0f operations or elements, which exceeds the "
                               "maximum of 2^56; set a memory limit to slice the plan",
                               log2(work));
    return TNC_OK;
}

// Slice-dependent views come first, so that a back end updates only a prefix of the base addresses.
static void write_views(writer *w, tnc_program *program) {
    tnc_dataflow *graph = w->graph;
    program->views = TNC_NEW(tnc_view, graph->views.count);
    w->slots = TNC_NEW(int, graph->views.count);
    for (int is_slice_dependent = 1; is_slice_dependent >= 0; is_slice_dependent--) {
        for (size_t v = 0; v < graph->views.count; v++)
            if ((graph->views.items[v].slice_offset_count > 0) == is_slice_dependent) {
                w->slots[v] = program->view_count;
                program->views[program->view_count++] = graph->views.items[v];
            }
        if (is_slice_dependent)
            program->slice_dependent_view_count = program->view_count;
    }
    graph->views.count = 0;
}

static tnc_operand make_operand(const writer *w, const tnc_program *program, const tnc_node *node) {
    int slot = node->view != TNC_NONE ? w->slots[node->view] : program->view_count;
    return (tnc_operand){node->is_local ? TNC_LOCAL : slot, node->offset};
}

static void write_op(writer *w, tnc_program *program, int index, const tnc_node *last) {
    const tnc_node *node = tnc_get_node(w->graph, index);
    tnc_axis axes[TNC_MAX_AXES];
    int labels[TNC_MAX_AXES];
    tnc_op op = tnc_dataflow_make_op(w->graph, node, axes, labels);
    op.axes = nullptr; // until the program is linked
    for (int i = 0; i < op.axis_count; i++) {
        for (int t = 0; t < last->tile_count; t++)
            if (last->tiles[t].label == labels[i])
                axes[i].tile_loop = t;
        TNC_PUSH(w->axes, axes[i]);
        TNC_PUSH(w->axis_loops, w->graph->label_loops[labels[i]]);
    }
    program->op_steps[program->op_count] = node->step;
    int *values = program->op_values[program->op_count];
    for (int x = 0; x < TNC_OPERAND_COUNT; x++) {
        values[x] = x == TNC_OUT ? index : node->inputs[node->inputs[x] == TNC_NONE ? 0 : x];
        op.operand[x] = make_operand(w, program, tnc_get_node(w->graph, values[x]));
    }
    program->ops[program->op_count++] = op;
}

// A chain's local tensors alternate between two buffers. Returns the total size in bytes.
static size_t assign_local_offsets(const tnc_dataflow *graph, const int *members, size_t count) {
    const tnc_node *last = tnc_get_node(graph, members[count - 1]);
    int64_t buffer_bytes = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        int64_t size = (int64_t)tnc_get_node_size(graph, tnc_get_node(graph, members[i]));
        for (int t = 0; t < last->tile_count; t++)
            size = size / graph->extents[last->tiles[t].label] * last->tiles[t].chunk;
        int64_t bytes = (size * (int64_t)tnc_dtype_size(graph->options->dtype) + 255) / 256 * 256;
        buffer_bytes = bytes > buffer_bytes ? bytes : buffer_bytes;
    }
    for (size_t i = 0; i + 1 < count; i++)
        tnc_get_node(graph, members[i])->offset = (int64_t)(i % 2) * buffer_bytes;
    return (size_t)buffer_bytes * (count > 2 ? 2 : 1);
}

static void write_group(writer *w, tnc_program *program, const int *members, size_t count) {
    const tnc_node *last = tnc_get_node(w->graph, members[count - 1]);
    TNC_PUSH(w->groups,
             (tnc_op_group){.op_count = (int)count,
                            .loop_count = last->tile_count,
                            .local_bytes = assign_local_offsets(w->graph, members, count)});
    for (int t = 0; t < last->tile_count; t++)
        TNC_PUSH(w->tile_loops,
                 (tnc_tile_loop){w->graph->extents[last->tiles[t].label], last->tiles[t].chunk});
    for (size_t i = 0; i < count; i++)
        write_op(w, program, members[i], last);
}

// Emits an op for each result, which fills it with the semiring's zero.
static void write_zero_fill(writer *w, tnc_program *program, int zero, int first_view) {
    for (int r = 0; r < program->result_count; r++) {
        tnc_output_buffer result = program->results[r];
        TNC_PUSH(w->groups, (tnc_op_group){.op_count = 1});
        const int64_t *strides = tnc_get_result_strides(w->graph, r);
        size_t first_axis = w->axes.count;
        for (int m = 0; m < (strides ? result.modes.rank : 1); m++) {
            int64_t extent = strides ? w->graph->network->labels[result.modes.labels[m]].extent
                                     : (int64_t)result.count;
            if (extent > 1) {
                TNC_PUSH(w->axes, (tnc_axis){extent, {0, 0, strides ? strides[m] : 1}, -1});
                TNC_PUSH(w->axis_loops, -1);
            }
        }
        tnc_operand from = make_operand(w, program, tnc_get_node(w->graph, zero));
        program->op_steps[program->op_count] = TNC_NONE;
        program->ops[program->op_count++] =
            (tnc_op){.primitive = TNC_PERMUTE,
                     .dtype = program->dtype,
                     .out_dtype = result.dtype,
                     .semiring = program->semiring,
                     .alpha = {1, 0},
                     .operand = {from, from, {w->slots[first_view + r], 0}},
                     .axis_count = (int)(w->axes.count - first_axis)};
    }
}

void tnc_program_link(tnc_program *program) {
    const tnc_axis *axes = program->axes;
    for (size_t i = 0; i < program->op_count; axes += program->ops[i++].axis_count)
        program->ops[i].axes = axes;
    const tnc_op *ops = program->ops;
    const tnc_tile_loop *loops = program->tile_loops;
    for (tnc_op_group *group = program->groups; group < program->groups + program->group_count;
         group++) {
        group->ops = ops;
        group->loops = loops;
        ops += group->op_count;
        loops += group->loop_count;
    }
}

static void write_ops(tnc_dataflow *graph, tnc_program *program) {
    writer w = {.graph = graph};
    // tnc_program_link does pointer arithmetic on these lists even if they are empty.
    w.axes.items = TNC_NEW(tnc_axis, 0);
    w.tile_loops.items = TNC_NEW(tnc_tile_loop, 0);
    int zero = tnc_dataflow_add_constant(graph, false, (tnc_modes){});
    int first_view = (int)graph->views.count;
    for (int r = 0; r < program->result_count; r++)
        TNC_PUSH(graph->views,
                 (tnc_view){.array = graph->network->source_count + TNC_ARRAY_RESULTS + r});
    write_views(&w, program);
    size_t max_ops = graph->order.count + (size_t)program->result_count;
    program->ops = TNC_NEW(tnc_op, max_ops);
    program->op_values = tnc_alloc(max_ops, sizeof *program->op_values);
    program->op_steps = TNC_NEW(int, max_ops);
    program->value_count = (int)graph->nodes.count;
    program->level_starts = TNC_NEW(size_t, program->loop_count + 1);
    write_zero_fill(&w, program, zero, first_view);
    int level = 0;
    for (size_t i = 0, first = 0; i < graph->order.count; i++) {
        const tnc_node *node = tnc_get_ordered_node(graph, i);
        if (node->is_local)
            continue;
        for (; level <= node->level; level++)
            program->level_starts[level] = w.groups.count;
        write_group(&w, program, graph->order.items + first, i + 1 - first);
        first = i + 1;
    }
    program->groups = w.groups.items;
    program->group_count = w.groups.count;
    program->tile_loops = w.tile_loops.items;
    program->axes = w.axes.items;
    program->axis_loops = w.axis_loops.items;
    program->axis_count = w.axes.count;
    tnc_program_link(program);
    free(w.slots);
}

static double count_data_bytes(const tnc_dataflow *graph) {
    const tnc_network *network = graph->network;
    TNC_AUTO_FREE tnc_modes *modes = tnc_network_get_source_modes(network);
    double elements = graph->output_spec->has_cotangent
                          ? tnc_network_count_elements(network, network->output)
                          : 0;
    for (int s = 0; s < network->source_count; s++)
        elements += tnc_network_count_elements(network, modes[s]);
    for (int i = 0; tnc_needs_traceback(graph->output_spec) && i < graph->output_spec->wrt_count;
         i++)
        elements += tnc_network_count_elements(network, modes[graph->output_spec->wrt[i]]);
    // Inputs that are converted to a wider dtype are stored twice.
    size_t size = tnc_dtype_size(graph->options->dtype);
    size += graph->options->dtype == network->dtype ? 0 : tnc_dtype_size(network->dtype);
    double bytes = elements * (double)size;
    for (size_t r = 0; r < graph->results.count; r++)
        bytes += (double)graph->results.items[r].count *
                 (double)tnc_dtype_size(graph->results.items[r].dtype);
    return bytes;
}

tnc_status tnc_program_lower(tnc_program *program, const tnc_network *network, const tnc_path *path,
                             const tnc_schedule *schedule, const tnc_output_spec *output_spec,
                             const tnc_lowering_options *options, tnc_error *error) {
    *program = (tnc_program){.dtype = options->dtype,
                             .semiring = output_spec->semiring,
                             .column_major = output_spec->column_major,
                             .rescalable = options->rescalable,
                             .slice_count = 1};
    TNC_TRY(check_bounds(network, path, schedule, error));
    TNC_CLEANUP(tnc_dataflow_free) tnc_dataflow graph = {};
    tnc_dataflow_init(&graph, network, schedule, output_spec, options);
    tnc_dataflow_build(&graph, path, schedule);
    if (tnc_dataflow_may_rearrange(&graph) && options->traits->tile_bytes > 0)
        tnc_dataflow_find_chains(&graph);
    tnc_dataflow_assign_layouts(&graph);
    program->arena_bytes = tnc_dataflow_assign_buffers(&graph);
    program->data_bytes = count_data_bytes(&graph);
    program->loops = tnc_memdup(graph.loops.items, graph.loops.count, sizeof(tnc_slice_loop));
    program->loop_count = (int)graph.loops.count;
    for (int k = 0; k < program->loop_count; k++)
        program->slice_count *= program->loops[k].trip_count;
    program->results =
        tnc_memdup(graph.results.items, graph.results.count, sizeof(tnc_output_buffer));
    program->result_count = (int)graph.results.count;
    write_ops(&graph, program);

    return TNC_OK;
}

void tnc_program_free(tnc_program *program) {
    for (int v = 0; v < program->view_count; v++)
        free(program->views[v].slice_offsets);
    TNC_FREE_ALL(program->views, program->loops, program->groups, program->level_starts,
                 program->tile_loops, program->ops, program->op_values, program->op_steps,
                 program->axes, program->axis_loops, program->results);
    *program = (tnc_program){};
}
