// A plan: a path with its slices, its schedule, its metrics and the resources that it is for.
//
// A plan never changes. Each planning pass derives a new plan from the one before.
#pragma once

#include "base/cleanup.h"
#include "contract/resources.h"
#include "lower/output_spec.h"
#include "plan/metrics.h"
#include "search/search.h"

struct tnc_plan {
    tnc_context *context;
    const tnc_network *network;
    tnc_output_spec output_spec;
    tnc_resources resources;
    tnc_search_options search; // whose limits the path satisfies
    bool has_fixed_slices;     // slice numbers are stored or shared, so no pass may add slices

    tnc_path path;
    tnc_schedule schedule;
    tnc_path_metrics metrics;
    double phase1_flop_count, search_seconds;
    tnc_plan *batched; // if set, runs instead: the same path, sliced on a batch mode for locality
};

TNC_DEFINE_DESTRUCTOR(tnc_plan_destroy)
#define TNC_AUTO_PLAN TNC_AUTO_DESTROY(tnc_plan_destroy)

// The input of planning, which internal callers may adjust.
typedef struct {
    tnc_plan_options options; // its initial plan is ignored
    const tnc_path *initial_path;
    tnc_resource_request resources;
    bool has_fixed_slices; // use `initial_path` as it is, and fail if it exceeds the memory limit
} tnc_plan_request;

tnc_plan_request tnc_make_plan_request(const tnc_context *context, const tnc_plan_options *options);

// Selects the device, searches, and slices for the memory limit and for locality.
tnc_status tnc_plan_build(tnc_context *context, const tnc_network *network,
                          const tnc_plan_request *request, tnc_plan **plan, tnc_error *error);

// A plan like `base`, which may be a modified shallow copy, with a path that it takes over.
tnc_plan *tnc_plan_derive(const tnc_plan *base, tnc_path path);

// The same with the path that a search finds. `start` may be null.
tnc_status tnc_plan_search(const tnc_plan *base, const tnc_search_options *options,
                           const tnc_path *start, tnc_plan **plan, tnc_error *error);

// Keeps the path of `base`, and adds slices until it satisfies `limits`.
tnc_status tnc_plan_add_slices(const tnc_plan *base, tnc_plan_limits limits, tnc_plan **plan,
                               tnc_error *error);

static inline void tnc_plan_replace(tnc_plan **plan, tnc_plan *replacement) {
    tnc_plan_destroy(*plan);
    *plan = replacement;
}

// Saturates at INT64_MAX, which no contraction accepts. An empty network has one slice.
int64_t tnc_plan_count_slices(const tnc_plan *plan);

// Whether a tensor or the output has no elements, so that there is nothing to compute.
bool tnc_network_is_empty(const tnc_network *network);
