// The harness of the C tests. A test program prints TAP, as Bats does, so tests/run counts both.
#pragma once

#include <stdio.h>

static int checks_failed, tests_run, tests_failed;

// The arguments after the condition are a printf format and its values, printed on failure.
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition) && checks_failed++ < 10) {                                                \
            printf("# %s:%d: %s: ", __FILE__, __LINE__, #condition);                               \
            printf(__VA_ARGS__);                                                                   \
            printf("\n");                                                                          \
        }                                                                                          \
    } while (0)

#define RUN(test) run_test(test, #test)

static inline void run_test(void (*test)(void), const char *name) {
    checks_failed = 0;
    test();
    tests_failed += checks_failed > 0;
    printf("%s %d %s\n", checks_failed ? "not ok" : "ok", ++tests_run, name);
    fflush(stdout);
}

// Counts a skip if the condition is false.
#define RUN_IF(condition, test, reason)                                                            \
    ((condition) ? RUN(test) : (void)printf("ok %d %s # SKIP %s\n", ++tests_run, #test, reason))

// Returns the exit status for main.
static inline int finish_tests(void) {
    printf("1..%d\n", tests_run);
    return tests_failed > 0;
}
