// Random input values, for benchmarks and tests.
#pragma once

#include "array/array.h"
#include "base/thread_pool.h"
#include "network/network.h"

// `arrays` has an entry for each source. Creates and fills those whose `values` are null. The
// values depend only on `seed`, the network's structure and whether its dtype is complex. Unless
// they are `nonnegative`, they are scaled so that the result's magnitude is near 1.
tnc_status tnc_network_fill_random(const tnc_network *network, tnc_array *const *arrays,
                                   uint64_t seed, bool nonnegative, tnc_thread_pool *pool,
                                   tnc_error *error);
