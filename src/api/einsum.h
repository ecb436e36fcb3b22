#pragma once

// A context's most recently used plans and contractions of tnc_einsum.
typedef struct tnc_einsum_cache tnc_einsum_cache;

void tnc_einsum_cache_free(tnc_einsum_cache *cache);
