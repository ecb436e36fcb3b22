// The parsed command line.
#pragma once

#include "tnc.h"

typedef struct {
    char **operands; // the arguments that are not options
    int operand_count;
    bool help, mpi;
    const char *report; // "" for --report without a file
    tnc_context_options context;
    tnc_input_options input;
    tnc_plan_options plan;
    tnc_run_options run;
    tnc_decomposition_options decomposition;
    tnc_circuit_options circuit;
    tnc_output_options output;
} cli_settings;
