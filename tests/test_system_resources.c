// The limits of cgroups, read from a directory that imitates /proc and /sys, and huge pages.
#include <ftw.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system_resources.h"
#include "tests/check.h"

static char root[] = "/tmp/tnc-cgroup-XXXXXX";

static void write_file(const char *name, const char *text) {
    TNC_AUTO_FREE char *path = tnc_asprintf("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

#define CHECK_LIMITS(bytes, cores)                                                                 \
    CHECK(tnc_get_cgroup_available_bytes(root) == (bytes) &&                                       \
              tnc_get_cgroup_cpu_quota(root) == (cores),                                           \
          "%g bytes, %g cores", tnc_get_cgroup_available_bytes(root),                              \
          tnc_get_cgroup_cpu_quota(root))

static void version_2_limits_of_all_ancestors_apply(void) {
    CHECK_LIMITS(INFINITY, INFINITY);
    write_file("proc/self/cgroup", "0::/job/task\n");
    write_file("sys/fs/cgroup/job/task/memory.max", "max\n");
    write_file("sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
    CHECK_LIMITS(INFINITY, INFINITY);
    write_file("sys/fs/cgroup/job/memory.max", "1000\n");
    write_file("sys/fs/cgroup/job/memory.current", "900\n");
    write_file("sys/fs/cgroup/job/memory.stat", "anon 200\ninactive_file 100\nactive_file 600\n");
    write_file("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
    CHECK_LIMITS(800, 1.5);
    write_file("sys/fs/cgroup/job/memory.high", "500\n");
    CHECK_LIMITS(300, 1.5);
    write_file("proc/self/cgroup", "0::/\n"); // in a container's cgroup namespace
    write_file("sys/fs/cgroup/memory.high", "70\n");
    write_file("sys/fs/cgroup/cpu.max", "300000 100000\n");
    CHECK_LIMITS(70, 3);
}

static void version_1_limits_apply(void) {
    write_file("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
    write_file("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    write_file("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
    write_file("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    CHECK_LIMITS(INFINITY, INFINITY);
    write_file("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
    write_file("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "900\n");
    write_file("sys/fs/cgroup/memory/job/memory.stat",
               "total_inactive_file 100\ntotal_active_file 400\n");
    write_file("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n");
    CHECK_LIMITS(600, 2);
}

static int count_huge_page_mappings(void) {
    int count = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    for (char line[512]; file && fgets(line, sizeof line, file);)
        count += strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " hg");
    CHECK(file && fclose(file) == 0, "cannot read /proc/self/smaps");
    return count;
}

static void the_heap_is_advised_only_on_request(void) {
    int initial_count = count_huge_page_mappings();
    for (int is_enabled = 0; is_enabled < 2; is_enabled++) {
        if (is_enabled)
            tnc_enable_huge_pages_in_heap();
        free(tnc_alloc_pages(TNC_HUGE_PAGE_BYTES / 4)); // raises malloc's mmap threshold
        TNC_AUTO_FREE void *block = tnc_alloc_pages(TNC_HUGE_PAGE_BYTES / 8);
        CHECK(block && (count_huge_page_mappings() > initial_count) == is_enabled, "%d",
              is_enabled);
    }
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

int main(void) {
    if (!mkdtemp(root))
        return perror(root), 1;
    RUN(version_2_limits_of_all_ancestors_apply);
    RUN(version_1_limits_apply);
    RUN_IF(access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0,
           the_heap_is_advised_only_on_request, "no transparent huge pages");
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return finish_tests();
}
