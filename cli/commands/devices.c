#include "cli/command.h"

static void print_device(const char *name, tnc_device_kind kind, int index) {
    tnc_device_info info;
    tnc_error error;
    if (tnc_get_device_info(kind, index, &info, &error) != TNC_OK) {
        printf("%-8s%s\n", name, error.message);
        return;
    }
    printf("%-8s%s, %.1f of %.1f GiB free\n"
           "        permute, unary, reduce, trace, anti-trace, anti-diagonal, batched GEMM%s\n",
           name, info.name, info.free_bytes / 0x1p30, info.total_bytes / 0x1p30,
           info.supports_contract ? ",\n        contract, multiply" : "");
}

static tnc_status run_devices(tnc_context *, cli_settings *settings, tnc_error *error) {
    if (settings->operand_count)
        return CLI_USAGE_ERROR(error, "'tnc devices' takes no arguments");
    print_device("cpu", TNC_DEVICE_CPU, 0);
    int gpu_count = 0;
    if (tnc_get_device_count(TNC_DEVICE_GPU, &gpu_count, error) != TNC_OK)
        printf("%-8s%s\n", "cuda", error->message);
    for (int index = 0; index < gpu_count; index++) {
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", index);
        print_device(name, TNC_DEVICE_GPU, index);
    }
    return TNC_OK;
}

const cli_command cli_devices = {.name = "devices",
                                 .operands = "",
                                 .summary = "List the devices, their memory and their primitives",
                                 .example = "tnc devices",
                                 .run = run_devices};
