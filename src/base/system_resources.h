// The clock, and the cores and memory that the process may use.
#pragma once

double tnc_get_monotonic_seconds(void);

// The bytes that the rlimits still allow to be mapped. Infinite if there is no limit.
double tnc_get_available_address_space(void);

// The tightest limits of the process's cgroup and its ancestors, or INFINITY. The quota is in
// cores. /proc and /sys are read under the directory `root`, which is "" except in tests.
double tnc_get_cgroup_available_bytes(const char *root);
double tnc_get_cgroup_cpu_quota(const char *root);

// The minimum of the bytes that are free in the machine, in the cgroup and under the rlimits.
double tnc_get_available_memory(void);

// For a `requested_count` of 0: OMP_NUM_THREADS if it is set, and otherwise the cores that the
// affinity mask and the cgroup's quota allow. Any count is limited to the stacks that the rlimits
// allow.
int tnc_resolve_thread_count(int requested_count);
