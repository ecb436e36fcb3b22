// Counts global-memory sectors and shared-memory passes. The accesses between two barriers are
// logged, and grouped into the instructions that warps would issue.
#include "tests/cuda_emulator/emulator.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARP = 32, SECTOR_BYTES = 32, BANKS = 32, MAX_THREADS = 1024, MAX_CALL_SITES = 256 };

typedef struct {
    uintptr_t instruction[3]; // the warp, the call site, and the visit count
    uintptr_t address;
    unsigned lane, bytes;
    bool shared;
} access_record;

bool emulator_is_counting;
emulator_traffic emulator_total_traffic;

static emulator_traffic grid;
static access_record *records;
static uintptr_t *sectors, call_sites[MAX_CALL_SITES];
static size_t record_count, sector_count, call_site_count;
static unsigned visits[MAX_CALL_SITES][MAX_THREADS];

// Reserves one more item. A list doubles whenever its length is a power of two.
static void *grow_list(void *items, size_t count, size_t size) {
    void *grown = count & (count - 1) ? items : realloc(items, (2 * count + 1) * size);
    if (!grown)
        emulator_abort("out of memory for the traffic log");
    return grown;
}

void emulator_record_access(const void *address, unsigned bytes, bool shared) {
    uintptr_t call_site = (uintptr_t)__builtin_return_address(0);
    size_t i = 0;
    while (i < call_site_count && call_sites[i] != call_site)
        i++;
    if (i == MAX_CALL_SITES)
        emulator_abort("more than MAX_CALL_SITES call sites");
    call_sites[i] = call_site;
    call_site_count += i == call_site_count;
    records = grow_list(records, record_count, sizeof *records);
    records[record_count++] =
        (access_record){{threadIdx.x / WARP, call_site, visits[i][threadIdx.x]++},
                        (uintptr_t)address,
                        threadIdx.x % WARP,
                        bytes,
                        shared};
}

static int compare_instructions(const void *x, const void *y) {
    return memcmp(x, y, sizeof records->instruction);
}

static int compare_addresses(const void *x, const void *y) {
    return (*(const uintptr_t *)x > *(const uintptr_t *)y) -
           (*(const uintptr_t *)x < *(const uintptr_t *)y);
}

static void count_sectors(const access_record *lanes, size_t count) {
    size_t first = sector_count;
    for (size_t i = 0; i < count; i++) {
        size_t match = first;
        while (match < sector_count && sectors[match] != lanes[i].address / SECTOR_BYTES)
            match++;
        if (match < sector_count)
            continue;
        sectors = grow_list(sectors, sector_count, sizeof *sectors);
        sectors[sector_count++] = lanes[i].address / SECTOR_BYTES;
    }
    grid.sectors += (double)(sector_count - first);
}

// The lanes that fill the width of shared memory are served together.
static void count_passes(const access_record *lanes, size_t count) {
    unsigned group_size = BANKS * 4 / lanes->bytes, load[WARP][BANKS] = {}, max_load[WARP] = {};
    for (size_t i = 0; i < count; i++) {
        unsigned group = lanes[i].lane / group_size;
        size_t match = 0;
        while (lanes[match].address != lanes[i].address || lanes[match].lane / group_size != group)
            match++;
        if (match == i && ++load[group][lanes[i].address / 4 % BANKS] > max_load[group]) {
            grid.min_passes += !max_load[group]++;
            grid.passes++;
        }
    }
}

void emulator_end_phase(void) {
    if (!record_count)
        return;
    qsort(records, record_count, sizeof *records, compare_instructions);
    for (size_t start = 0, end = 0; start < record_count; start = end) {
        while (end < record_count && !compare_instructions(&records[start], &records[end]))
            end++;
        (records[start].shared ? count_passes : count_sectors)(records + start, end - start);
    }
    memset(visits, 0, call_site_count * sizeof *visits);
    record_count = call_site_count = 0;
}

void emulator_end_grid(const char *name, unsigned blocks) {
    if (sector_count)
        qsort(sectors, sector_count, sizeof *sectors, compare_addresses);
    for (size_t i = 0; i < sector_count; i++)
        grid.distinct_sectors += !i || sectors[i] != sectors[i - 1];
    const char *path = getenv("TNC_EMULATOR_LOG");
    FILE *log = path ? fopen(path, "a") : nullptr;
    if (log) {
        fprintf(log, "%.0f\t%.0f\t%.0f\t%.0f\t%u\t%s\n", grid.sectors, grid.distinct_sectors,
                grid.passes, grid.min_passes, blocks, name);
        fclose(log);
    }
    emulator_total_traffic =
        (emulator_traffic){emulator_total_traffic.sectors + grid.sectors,
                           emulator_total_traffic.distinct_sectors + grid.distinct_sectors,
                           emulator_total_traffic.passes + grid.passes,
                           emulator_total_traffic.min_passes + grid.min_passes};
    grid = (emulator_traffic){};
    sector_count = 0;
}
