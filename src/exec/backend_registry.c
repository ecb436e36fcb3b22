// The only file outside kernels/cuda that names CUDA. Its back end is a plug-in, loaded on demand.
#include "exec/backend_registry.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "kernels/cuda/model/offline_backend.h"

static const tnc_backend *load_cuda_plugin(void) {
    void *library = dlopen(TNC_CUDA_LIBRARY, RTLD_NOW);
    return library ? dlsym(library, TNC_CUDA_SYMBOL) : nullptr;
}

tnc_status tnc_load_backend(tnc_device_kind kind, const tnc_backend **backend, int *device_count,
                            tnc_error *error) {
    *backend = kind == TNC_DEVICE_GPU ? load_cuda_plugin() : &tnc_cpu_backend;
    if (!*backend)
        return TNC_INPUT_ERROR(error, "the CUDA back end is not available: %s", dlerror());
    tnc_error cause = {"CUDA reports no device"};
    if ((*backend)->get_device_count(device_count, &cause) != TNC_OK || *device_count == 0)
        return TNC_INPUT_ERROR(error, "no GPU can be used: %s", cause.message);
    return TNC_OK;
}

const tnc_backend *tnc_get_offline_gpu_backend(void) {
    return &tnc_cuda_offline_backend;
}

bool tnc_has_gpu_driver(void) {
    return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

bool tnc_has_gpu_plugin(void) {
    return load_cuda_plugin() != nullptr;
}

const char *tnc_get_visible_gpus(void) {
    return getenv("CUDA_VISIBLE_DEVICES");
}
