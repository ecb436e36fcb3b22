// The CPU back end. It detects overflow and underflow from the floating-point flags, at no cost.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system_resources.h"
#include "kernels/cpu/device.h"
#include "kernels/cpu/elementwise.h"

// A smaller executable is prepared when it is created, and not in the device's plan cache.
constexpr size_t MAX_PREPARED_GROUPS = 128;
// Planning even the tiny ops of so few groups takes negligible time, and speeds up each run.
constexpr size_t MAX_FULLY_PLANNED_GROUPS = 24;

struct tnc_executable {
    const tnc_op_group *groups;
    cpu_group_plan *prepared_groups; // or null
    bool is_repeated, is_parallel, has_large_ops;
    double max_result_bytes;
    cpu_allocator allocator; // of prepared_groups
};

static tnc_status select_isa(const char *name, const cpu_isa **isa, tnc_error *error) {
    *isa = cpu_select_isa(name);
    return *isa ? TNC_OK
                : TNC_RUNTIME_ERROR(error, "TNC_ISA names no instruction set that this machine "
                                           "has; the names are avx512, avx2 and portable");
}

// Fitted to runs on AVX-512 cores. The bandwidth is that of an intermediate which streams past a
// small operand, and so stays in the cache.
static tnc_device_info get_reference_info(int thread_count) {
    thread_count = (int)cpu_max(thread_count, 1);
    return (tnc_device_info){
        .name = "CPU",
        .supports_contract = true,
        .rates = {.single_flops_per_second = 102e9 * thread_count,
                  .double_flops_per_second = 51e9 * thread_count,
                  .bytes_per_second = fmin(36e9 * thread_count, 300e9),
                  .extra_traffic = 1,
                  .first_touch_bytes_per_second = fmin(7e9 * thread_count, 40e9),
                  .launch_seconds = 0.4e-6,
                  .setup_seconds = 3.5e-6,
                  .thread_count = thread_count}};
}

static tnc_status get_device_count(int *count, tnc_error *) {
    *count = 1;
    return TNC_OK;
}

static tnc_status get_device_info(int, int thread_count, tnc_device_info *info, tnc_error *error) {
    const cpu_isa *isa;
    TNC_TRY(select_isa(nullptr, &isa, error));
    *info = get_reference_info(thread_count);
    snprintf(info->name, sizeof info->name, "CPU (%s)", isa->name);
    info->total_bytes = (double)sysconf(_SC_PAGESIZE) * (double)sysconf(_SC_PHYS_PAGES);
    info->free_bytes = tnc_get_available_memory();
    return TNC_OK;
}

static size_t get_workspace_size(int thread_count) {
    return thread_count * sizeof(cpu_workspace);
}

static void close_device(tnc_device *device) {
    if (!device)
        return;
    cpu_plan_cache_free(device->plan_cache, device->context.thread_count);
    free(device->context.workspaces);
    free(device->lapack);
    free(device);
}

TNC_DEFINE_DESTRUCTOR(close_device)

static tnc_status open_device(const tnc_device_options *options, tnc_device **opened,
                              tnc_error *error) {
    TNC_AUTO_DESTROY(close_device) tnc_device *device = TNC_NEW(tnc_device, 1);
    device->options = *options;
    TNC_TRY(select_isa(options->kernel_name, &device->context.isa, error));
    int pool_size = tnc_thread_pool_get_size(options->thread_pool);
    int thread_count = device->context.thread_count =
        options->thread_count > 0 ? (int)cpu_min(options->thread_count, pool_size) : pool_size;
    device->context.workspaces =
        aligned_alloc(TNC_HUGE_PAGE_BYTES, get_workspace_size(thread_count));
    device->plan_cache = cpu_plan_cache_create(thread_count);
    if (!device->context.workspaces || !device->plan_cache)
        return TNC_MEMORY_ERROR(error, "out of memory for the workspace of %d threads",
                                thread_count);
    *opened = TNC_MOVE(device);
    return TNC_OK;
}

static tnc_status allocate(tnc_device *, size_t byte_count, void **memory, tnc_error *error) {
    *memory = tnc_alloc_pages(byte_count);
    return *memory
               ? TNC_OK
               : TNC_MEMORY_ERROR(error, "out of memory: cannot allocate %zu bytes", byte_count);
}

static void release(tnc_device *, void *memory) {
    free(memory);
}

static tnc_status copy_bytes(tnc_device *, void *destination, const void *source, size_t byte_count,
                             tnc_error *) {
    if (byte_count > 0)
        memcpy(destination, source, byte_count);
    return TNC_OK;
}

static double count_operand_bytes(const tnc_op *op, int operand) {
    double bytes = (double)tnc_dtype_size(op->dtype);
    for (int i = 0; i < op->axis_count; i++)
        bytes *= op->axes[i].stride[operand] ? (double)op->axes[i].extent : 1;
    return bytes;
}

// Counts only the ops that are large enough to run in parallel.
static double estimate_parallel_cycles(const tnc_op_group *groups, size_t group_count,
                                       double *max_result_bytes) {
    double cycles = 0;
    for (const tnc_op_group *group = groups; group < groups + group_count; group++)
        for (const tnc_op *op = group->ops; op < group->ops + group->op_count; op++) {
            double term_bytes = tnc_op_count_iterations(op) * (double)tnc_dtype_size(op->dtype);
            if (term_bytes < 256 << 10)
                continue;
            double result_bytes = count_operand_bytes(op, TNC_OUT);
            cycles += term_bytes / 48 + (count_operand_bytes(op, TNC_A) +
                                         count_operand_bytes(op, TNC_B) + result_bytes) /
                                            4;
            if (op->operand[TNC_OUT].slot != TNC_LOCAL)
                *max_result_bytes = fmax(*max_result_bytes, result_bytes);
        }
    return cycles;
}

static void destroy_executable(tnc_device *device, tnc_executable *executable) {
    if (!executable)
        return;
    if (!executable->prepared_groups)
        device->plan_cache->count = 0;
    cpu_allocator_reset(&executable->allocator, nullptr, 0);
    free(executable);
}

static tnc_status report_plan_memory_error(tnc_error *error) {
    return TNC_MEMORY_ERROR(error, "out of memory for the CPU's kernel plans");
}

static tnc_status create_executable(tnc_device *device, const tnc_op_group *groups,
                                    size_t group_count, int dynamic_slot_count,
                                    tnc_executable **created, tnc_error *error) {
    CPU_PRESERVE_RANGE_FLAGS;
    tnc_executable *executable = aligned_alloc(alignof(tnc_executable), sizeof *executable);
    if (!executable)
        return report_plan_memory_error(error);
    *executable = (tnc_executable){.groups = groups, .is_repeated = dynamic_slot_count > 0};
    double cycles = estimate_parallel_cycles(groups, group_count, &executable->max_result_bytes);
    executable->has_large_ops = cycles > 0;
    // Clearing a huge page, or starting a thread, takes as long as a small contraction.
    if ((cycles > 2e6 || executable->is_repeated) && !device->uses_huge_pages) {
        madvise(device->context.workspaces, get_workspace_size(device->context.thread_count),
                MADV_HUGEPAGE);
        device->uses_huge_pages = true;
    }
    executable->is_parallel =
        device->context.thread_count > 1 && cycles > (executable->is_repeated ? 0 : 1e6);
    if (executable->is_parallel) {
        tnc_thread_pool_start(device->options.thread_pool);
    } else if (group_count <= MAX_PREPARED_GROUPS && cycles <= 1e6) {
        cpu_allocator *allocator = &executable->allocator;
        executable->prepared_groups =
            cpu_allocate(allocator, (group_count + 1) * sizeof(cpu_group_plan));
        for (size_t i = 0; i < group_count && !allocator->has_failed; i++)
            executable->prepared_groups[i] = cpu_group_prepare(
                allocator, &device->context, &groups[i], 1,
                group_count <= MAX_FULLY_PLANNED_GROUPS ? CPU_MAX_SCALAR_WORK_IF_REUSED
                                                        : CPU_MAX_SCALAR_WORK);
        if (allocator->has_failed) {
            destroy_executable(device, executable);
            return report_plan_memory_error(error);
        }
    }
    *created = executable;
    return TNC_OK;
}

static void touch_page(void *memory, int64_t page, int) {
    ((volatile char *)memory)[page * TNC_HUGE_PAGE_BYTES] = 0;
}

// Threads that fault on the same page wait for each other, so each maps its own pages beforehand.
// In a very large tensor they rarely meet, and a page that is cleared just before use is cached.
static void prefault_pages(tnc_device *device, const tnc_executable *executable, void *memory,
                           size_t byte_count) {
    int thread_count = device->context.thread_count;
    if (executable->is_parallel &&
        executable->max_result_bytes <= 8.0 * TNC_HUGE_PAGE_BYTES * thread_count)
        tnc_parallel_for(device->options.thread_pool,
                         cpu_ceil_div((int64_t)byte_count, TNC_HUGE_PAGE_BYTES), thread_count,
                         touch_page, memory);
}

static tnc_status run_groups(tnc_device *device, tnc_executable *executable, size_t first,
                             size_t end, void *const *bases, tnc_error *error) {
    CPU_PRESERVE_RANGE_FLAGS;
    cpu_plan_cache *cache = device->plan_cache;
    device->context.thread_pool = executable->is_parallel ? device->options.thread_pool : nullptr;
    for (size_t i = first; i < end && !device->has_range_error; i++) {
        const tnc_op_group *group = &executable->groups[i];
        const cpu_group_plan *prepared =
            executable->prepared_groups
                ? &executable->prepared_groups[i]
                : cpu_plan_cache_lookup(cache, &device->context, group, executable->groups + end,
                                        executable->is_repeated &&
                                            device->options.allow_extra_workspace);
        if (!prepared)
            return report_plan_memory_error(error);
        bool prefetches_next = i + 1 < end && (executable->prepared_groups
                                                   ? executable->has_large_ops
                                                   : prepared + 1 < cache->groups + cache->count);
        cpu_group_run(&device->context, prepared, prefetches_next ? prepared + 1 : nullptr, bases);
        device->has_range_error = cpu_take_range_flags() && group->ops->dtype != TNC_EXTENDED_RANGE;
    }
    return TNC_OK;
}

static tnc_status synchronize(tnc_device *device, tnc_error *) {
    return TNC_MOVE(device->has_range_error) ? TNC_OUT_OF_RANGE : TNC_OK;
}

static tnc_status compute_value_range(tnc_device *, const tnc_op *op, int operand,
                                      void *const *bases, tnc_value_range *range, tnc_error *) {
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op copy = tnc_op_make_in_place_copy(op, operand, axes);
    char *start = (char *)bases[copy.operand[TNC_A].slot] + copy.operand[TNC_A].offset;
    cpu_nest nest;
    nest.op = &copy;
    nest.data[TNC_A] = nest.data[TNC_B] = nest.data[TNC_OUT] = start;
    cpu_axes_from_op(&nest.axes, &copy, nullptr);
    *range = cpu_compute_range(&nest);
    return TNC_OK;
}

static double estimate_op_cost(const tnc_device_rates *, const tnc_op *op) {
    const cpu_isa *isa = cpu_select_isa(nullptr);
    if (!isa || op->dtype == TNC_EXTENDED_RANGE)
        return 0;
    cpu_axes axes;
    cpu_blocking candidates[2];
    cpu_axes_from_op(&axes, op, nullptr);
    return cpu_choose_blocking(candidates, op, &axes, isa->vector_kernels[op->dtype], 1)->cycles;
}

const tnc_backend tnc_cpu_backend = {
    .name = "cpu",
    .uses_host_memory = true,
    .traits = &(const tnc_traits){.supports_contract = true,
                                  .tile_bytes = CPU_LOCAL_BYTES,
                                  .can_reduce_across_tiles = true,
                                  .estimate_op_cost = estimate_op_cost,
                                  .copy_cost = 1.4,
                                  .get_workspace_size = get_workspace_size},
    .kernel_names = (const char *const[]){"avx512", "avx2", "portable", nullptr},
    .kernel_variable = "TNC_ISA",
    .get_reference_info = get_reference_info,
    .solver = &cpu_solver,
    .get_device_count = get_device_count,
    .get_device_info = get_device_info,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .upload = copy_bytes,
    .download = copy_bytes,
    .create_executable = create_executable,
    .destroy_executable = destroy_executable,
    .prefault_pages = prefault_pages,
    .run = run_groups,
    .synchronize = synchronize,
    .compute_value_range = compute_value_range};
