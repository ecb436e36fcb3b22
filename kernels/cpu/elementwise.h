// Ops that use the scalar kernels.
#pragma once

#include "kernels/cpu/block_iterator.h"
#include "kernels/cpu/context.h"

// A unary op with no reduction.
void cpu_map(const cpu_context *context, const cpu_nest *nest);

void cpu_contract_scalar(const cpu_context *context, const cpu_nest *nest);

// The value range of operand a.
tnc_value_range cpu_compute_range(const cpu_nest *nest);
