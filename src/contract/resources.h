// Resolves the device, the thread count and the memory limit that a plan is for.
#pragma once

#include "exec/context.h"
#include "plan/cost_model.h"

typedef struct {
    tnc_device_selection device;
    int thread_count;
    double memory_bytes;   // 0 for the device's free memory
    double reserved_bytes; // of host memory that the caller holds, which count against the limit
    bool is_deterministic; // the workspace size must not depend on the thread count
} tnc_resource_request;

typedef struct {
    tnc_resource_request request;
    const tnc_backend *backend; // of an assumed GPU, it has only the traits and the rates
    int worker_count;           // CPU threads, or GPUs
    double memory_bytes;
    tnc_device_rates rates;
    tnc_cost_model model;
    tnc_cost_model nominal_model; // the same on every machine, for a reproducible search
} tnc_resources;

static inline bool tnc_resources_use_gpu(const tnc_resources *resources) {
    return !resources->backend->uses_host_memory;
}

tnc_resources tnc_resolve_cpu(const tnc_context *context, tnc_dtype dtype,
                              tnc_resource_request request);

// Waits until the GPUs have started. TNC_BAD_INPUT means that one of them does not exist.
tnc_status tnc_resolve_gpus(tnc_context *context, tnc_dtype dtype, tnc_resource_request request,
                            tnc_resources *resources, tnc_error *error);

// The same for 80 GB H100s, without touching a GPU.
tnc_resources tnc_assume_gpus(const tnc_context *context, tnc_dtype dtype,
                              tnc_resource_request request);
