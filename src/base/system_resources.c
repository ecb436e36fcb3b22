#include "base/system_resources.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

double tnc_get_monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The number in `column` after `key`, which starts a line of directory/name. NAN if there is none.
static double read_number(const char *directory, const char *name, const char *key, int column) {
    char path[PATH_MAX + 64], line[256];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NAN;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    double number = NAN;
    for (char *start = line + strlen(key), *end; is_found && column-- >= 0; start = end) {
        number = strtod(start, &end);
        number = end == start ? NAN : number;
    }
    return number;
}

// The limit that one cgroup's directory sets, or NAN, which fmin ignores.
typedef double cgroup_limit_reader(const char *directory, bool is_version_1);

// The page cache is reclaimable, whether it is active or not.
static double read_available_bytes(const char *directory, bool is_version_1) {
    double limit = is_version_1 ? read_number(directory, "memory.limit_in_bytes", "", 0)
                                : fmin(read_number(directory, "memory.max", "", 0),
                                       read_number(directory, "memory.high", "", 0));
    if (!(limit < 0x1p62))
        return NAN;
    double used =
        read_number(directory, is_version_1 ? "memory.usage_in_bytes" : "memory.current", "", 0) -
        read_number(directory, "memory.stat",
                    is_version_1 ? "total_inactive_file " : "inactive_file ", 0) -
        read_number(directory, "memory.stat", is_version_1 ? "total_active_file " : "active_file ",
                    0);
    return limit - fmax(used, 0);
}

static double read_cpu_quota(const char *directory, bool is_version_1) {
    double quota = read_number(directory, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "", 0);
    return quota > 0
               ? quota / read_number(directory, is_version_1 ? "cpu.cfs_period_us" : "cpu.max", "",
                                     !is_version_1)
               : NAN;
}

// Any ancestor may have the limit: Slurm sets it on the job, above the task's own group.
static double find_cgroup_limit(const char *root, const char *controller,
                                cgroup_limit_reader *read_limit) {
    char line[PATH_MAX / 2], directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s/proc/self/cgroup", root);
    FILE *file = fopen(directory, "re");
    double limit = INFINITY;
    if (!file)
        return limit;
    while (
        fgets(line, sizeof line, file)) { // ID:CONTROLLERS:PATH, with no controllers in version 2
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        bool is_version_1 = path && *controllers, is_relevant = path && !is_version_1;
        while (controllers)
            is_relevant |= strcmp(strsep(&controllers, ","), controller) == 0 && path;
        if (!is_relevant)
            continue;
        int root_length = snprintf(directory, sizeof directory / 2, "%s/sys/fs/cgroup/%s", root,
                                   is_version_1 ? controller : ".");
        if (strcmp(path, "/\n") != 0)
            strncat(directory, path, strcspn(path, "\n"));
        for (; (int)strlen(directory) >= root_length; *strrchr(directory, '/') = '\0')
            limit = fmin(limit, read_limit(directory, is_version_1));
    }
    fclose(file);
    return limit;
}

double tnc_get_cgroup_available_bytes(const char *root) {
    return find_cgroup_limit(root, "memory", read_available_bytes);
}

double tnc_get_cgroup_cpu_quota(const char *root) {
    return find_cgroup_limit(root, "cpu", read_cpu_quota);
}

static double get_rlimit_available_bytes(int resource, const char *usage_key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur -
           1024 * fmax(0, read_number("/proc/self", "status", usage_key, 0));
}

double tnc_get_available_address_space(void) {
    return fmin(get_rlimit_available_bytes(RLIMIT_AS, "VmSize:"),
                get_rlimit_available_bytes(RLIMIT_DATA, "VmData:"));
}

double tnc_get_available_memory(void) {
    double machine_bytes = 1024 * read_number("/proc", "meminfo", "MemAvailable:", 0);
    return fmax(0, fmin(fmin(machine_bytes, tnc_get_available_address_space()),
                        tnc_get_cgroup_available_bytes("")));
}

static double count_usable_cores(void) {
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
    return fmin((double)count, ceil(tnc_get_cgroup_cpu_quota("")));
}

// Each thread maps a stack of about 8 MiB, and most of the address space must remain for tensors.
int tnc_resolve_thread_count(int requested_count) {
    const char *variable = getenv("OMP_NUM_THREADS");
    long count = requested_count > 0 || !variable ? requested_count : strtol(variable, nullptr, 10);
    return (int)fmax(1, fmin(count > 0 ? fmin((double)count, INT_MAX) : count_usable_cores(),
                             tnc_get_available_address_space() / (64 << 20)));
}
