// Contracts a network file with libtnc, and prints each element of the result.
//
//     cc contract_file.c $(pkg-config --cflags --libs tnc) -o contract_file
//     ./contract_file net.json [cuda]
#include <stdlib.h>
#include <string.h>

#include <tnc.h>

static tnc_error error;

static void check(tnc_status status) {
    if (status != TNC_OK) {
        fprintf(stderr, "contract_file: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: contract_file NETWORK [cuda]\n", stderr);
        return EXIT_FAILURE;
    }
    bool uses_gpu = argc > 2 && strcmp(argv[2], "cuda") == 0;
    tnc_context_options options = {.device.kind = uses_gpu ? TNC_DEVICE_GPU : TNC_DEVICE_CPU};
    tnc_context *context;
    check(tnc_context_create(&options, &context, &error));

    tnc_input_options input = {.path = argv[1], .dtype = "complex128", .needs_data = true};
    tnc_network_file *file;
    check(tnc_network_file_open(context, &input, &file, &error));
    tnc_plan *plan;
    check(tnc_plan_create(context, tnc_network_file_get_network(file), nullptr, &plan, &error));

    const tnc_tensor *const *inputs;
    int input_count;
    check(tnc_network_file_load(file, &inputs, &input_count, &error));
    tnc_contraction *contraction;
    check(tnc_contraction_create(plan, inputs, input_count, nullptr, 0, &contraction, &error));
    tnc_tensor *result = nullptr;
    check(tnc_contraction_execute(contraction, inputs, input_count, &result, 1, &error));

    const tnc_tensor_descriptor *descriptor = tnc_tensor_get_descriptor(result);
    const double (*elements)[2] = descriptor->data;
    int64_t element_count = 1;
    for (int m = 0; m < descriptor->rank; m++)
        element_count *= descriptor->extents[m];
    for (int64_t i = 0; i < element_count; i++)
        printf("%.17g %.17g\n", elements[i][0], elements[i][1]);

    tnc_tensor_destroy(result);
    tnc_contraction_destroy(contraction);
    tnc_plan_destroy(plan);
    tnc_network_file_close(file);
    tnc_context_destroy(context);
    return EXIT_SUCCESS;
}
