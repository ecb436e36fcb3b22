#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/system_resources.h"
#include "cli/command.h"
#include "exec/backend_registry.h"
#include "kernels/selftest/solver_cases.h"

static bool is_selected(const cli_settings *settings, const char *name) {
    for (int i = 0; i < settings->operand_count; i++)
        if (strstr(name, settings->operands[i]))
            return true;
    return settings->operand_count == 0;
}

// The solver does not depend on the kernel selection, so its cases run only on the default device.
static tnc_status run_cases(const cli_settings *settings, const tnc_selftest *test, bool is_default,
                            const char *title, tnc_error *error) {
    int passed_count = 0;
    for (size_t i = 0; i < tnc_selftest_count_cases(); i++)
        if (is_selected(settings, tnc_selftest_get_name(i))) {
            TNC_TRY_WITH_PREFIX(tnc_selftest_run(test, i, error), error, "%s fails the case '%s'",
                                title, tnc_selftest_get_name(i));
            passed_count++;
        }
    for (tnc_svd_algorithm algorithm = TNC_SVD_AUTO;
         is_default && tnc_svd_algorithm_names[algorithm]; algorithm++) {
        TNC_AUTO_FREE char *name =
            tnc_asprintf("split by %s", algorithm ? tnc_svd_algorithm_names[algorithm] : "QR");
        if (is_selected(settings, name) &&
            (!algorithm || test->backend->solver->algorithm_mask >> algorithm & 1)) {
            TNC_TRY_WITH_PREFIX(tnc_selftest_run_solver(test, algorithm, error), error,
                                "%s fails the case '%s'", title, name);
            passed_count++;
        }
    }
    if (passed_count == 0)
        return is_default
                   ? TNC_INPUT_ERROR(error, "no case has '%s' in its name", settings->operands[0])
                   : TNC_OK;
    printf("%s: %d case%s passed\n", title, passed_count, passed_count == 1 ? "" : "s");
    fflush(stdout);
    return TNC_OK;
}

// Tests the device as a user gets it, and then each other kernel, unless the environment selects
// one.
static tnc_status test_device(const cli_settings *settings, const tnc_backend *backend, int index,
                              tnc_error *error) {
    TNC_AUTO_DESTROY(tnc_thread_pool_destroy)
    tnc_thread_pool *pool =
        tnc_thread_pool_create(tnc_resolve_thread_count(settings->context.thread_count));
    const char *user_kernel = getenv(backend->kernel_variable);
    for (int i = 0; backend->kernel_names[i] && (i == 0 || !user_kernel); i++) {
        const char *kernel = i > 0 ? backend->kernel_names[i] : user_kernel;
        char name[32], title[80];
        snprintf(name, sizeof name, backend->uses_host_memory ? "%s" : "%s:%d", backend->name,
                 index);
        snprintf(title, sizeof title, kernel ? "%s (%s)" : "%s", name, kernel);
        // With one multiprocessor, small cases give each block many tiles.
        tnc_device_options options = {.index = index,
                                      .thread_pool = pool,
                                      .kernel_name = kernel,
                                      .max_multiprocessors = i > 0,
                                      .is_under_test = true};
        tnc_selftest test = {backend, nullptr, 1 + i, 1, 0};
        if (backend->open(&options, &test.device, error) != TNC_OK) {
            if (i == 0)
                return tnc_error_prefix(error, "%s", title), TNC_BAD_INPUT;
            printf("%s: skipped: %s\n", title, error->message);
            continue;
        }
        tnc_status status = run_cases(settings, &test, i == 0, title, error);
        if (status == TNC_FAILED && backend->record_selftest)
            backend->record_selftest(test.device, false);
        backend->close(test.device);
        TNC_TRY(status);
    }
    if (!backend->record_selftest || user_kernel || settings->operand_count > 0)
        return TNC_OK;
    tnc_device *device;
    TNC_TRY(backend->open(&(tnc_device_options){.index = index, .is_under_test = true}, &device,
                          error));
    backend->record_selftest(device, true);
    backend->close(device);
    return TNC_OK;
}

static tnc_status run_selftest(tnc_context *, cli_settings *settings, tnc_error *error) {
    const tnc_device_selection *selection = &settings->context.device;
    if (selection->kind != TNC_DEVICE_GPU)
        TNC_TRY(test_device(settings, &tnc_cpu_backend, 0, error));
    if (selection->kind == TNC_DEVICE_CPU)
        return TNC_OK;
    const tnc_backend *backend;
    int device_count;
    tnc_status status = tnc_load_backend(TNC_DEVICE_GPU, &backend, &device_count, error);
    if (status != TNC_OK)
        return selection->kind == TNC_DEVICE_AUTO ? TNC_OK : status;
    for (int i = 0; i == 0 || i < selection->count; i++)
        TNC_TRY(
            test_device(settings, backend, selection->count ? selection->indices[i] : 0, error));
    return TNC_OK;
}

const cli_command cli_selftest = {.name = "selftest",
                                  .operands = "[CASE...]",
                                  .summary = "Check every kernel of a device against a reference",
                                  .example = "tnc selftest --device cuda",
                                  .option_sets = CLI_DEVICE,
                                  .run = run_selftest};
