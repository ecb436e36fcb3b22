// A device's sustained rates are those of the reference device, scaled by the ratio of their peaks.
#include "kernels/cuda/hardware.h"

// mma.sync reaches about 62% of an H100's peak. Workstation and consumer GPUs take 16 or 32 cycles,
// which no attribute tells apart.
static double get_fp16_mma_cycles(int compute_capability) {
    int major = compute_capability / 10;
    return compute_capability == 80    ? 8
           : major == 9 || major == 10 ? CUDA_REFERENCE_FP16_MMA_CYCLES
                                       : 24;
}

tnc_status cuda_query_hardware(int index, const struct cudaDeviceProp *properties,
                               cuda_hardware *hardware, tnc_device_rates *rates, tnc_error *error) {
    int core_kilohertz, memory_kilohertz, precision_ratio;
    TNC_TRY(TNC_CUDA(cudaDeviceGetAttribute, &core_kilohertz, cudaDevAttrClockRate, index));
    TNC_TRY(TNC_CUDA(cudaDeviceGetAttribute, &memory_kilohertz, cudaDevAttrMemoryClockRate, index));
    TNC_TRY(TNC_CUDA(cudaDeviceGetAttribute, &precision_ratio,
                     cudaDevAttrSingleToDoublePrecisionPerfRatio, index));
    size_t half =
        properties->sharedMemPerMultiprocessor / 2 - properties->reservedSharedMemPerBlock;
    int compute_capability = 10 * properties->major + properties->minor;
    *hardware =
        (cuda_hardware){.multiprocessor_count = properties->multiProcessorCount,
                        .shared_bytes = (uint32_t)(half < properties->sharedMemPerBlockOptin
                                                       ? half
                                                       : properties->sharedMemPerBlockOptin),
                        .has_fast_fp64 = precision_ratio <= 2,
                        .compute_capability = compute_capability,
                        .cycles_per_second = 1e3 * core_kilohertz,
                        .fp16_mma_cycles = get_fp16_mma_cycles(compute_capability)};

    double total_cycles = hardware->multiprocessor_count * hardware->cycles_per_second;
    double speedup = total_cycles / CUDA_REFERENCE_TOTAL_CYCLES;
    *rates = cuda_get_reference_info(1).rates;
    rates->single_flops_per_second *= compute_capability == 80 ? speedup / 2 : speedup;
    // Where FP64 is fast, tensor cores give it the rate of FP32.
    rates->double_flops_per_second =
        rates->single_flops_per_second / (hardware->has_fast_fp64 ? 1 : precision_ratio);
    rates->tensor_flops_per_second *=
        speedup * CUDA_REFERENCE_FP16_MMA_CYCLES / hardware->fp16_mma_cycles;
    if (memory_kilohertz > 0 && properties->memoryBusWidth > 0) // integrated GPUs report 0
        rates->bytes_per_second *=
            2e3 * memory_kilohertz * properties->memoryBusWidth / 8 / CUDA_REFERENCE_PEAK_BYTES;
    hardware->dram_bytes_per_cycle = rates->bytes_per_second / total_cycles;
    return TNC_OK;
}
