// One table of options drives both the parser and the help.
#include "cli/options.h"

#include <string.h>

#include "cli/option_parsers.h"

// A row with only a name is a heading in the help.
typedef struct {
    const char *name;
    const char *value; // its placeholder: null for a flag, and "[=...]" if it is optional
    unsigned option_set;
    size_t offset;
    cli_parser *parse;
    const char *help;
    const char *const *keywords; // the valid values; without `parse`, the field is their index
} option;

static const char *const objectives[] = {"time", "flops", "size", nullptr};
static const char *const methods[] = {"auto",   "greedy", "partition", "eliminate",
                                      "anneal", "exact",  nullptr};
static const char *const semirings[] = {"sum-product", "max-plus", "min-plus", "max-times",
                                        nullptr};
static const char *const bit_kinds[] = {"qubits", "clbits", nullptr};
static const char *const bit_orders[] = {"q0-first", "q0-last", nullptr};
static const char *const gate_algorithms[] = {"auto", "direct", "reduced", nullptr};
static const char *const norms[] = {"none", "l1", "l2", "linf", nullptr};
static const char *const partitions[] = {"none", "u", "v", "uv", nullptr};

#define FIELD(member) offsetof(cli_settings, member)

// clang-format off
static const option options[] = {
    {.name = "Input"},
    {"-e", "EXPR", CLI_NETWORK, FIELD(input.expression), cli_parse_string,
     .help = "an einsum expression, of FILE:DATASET or JSON operands"},
    {"--data", "FILE", CLI_NETWORK, FIELD(input.data), cli_parse_string,
     .help = "the HDF5 file that holds the tensors"},
    {"--dtype", "TYPE", CLI_NETWORK, FIELD(input.dtype), cli_parse_string,
     "float32, float64, complex64 or complex128", tnc_dtype_names},
    {"--order", "ORDER", CLI_NETWORK, FIELD(input.order), cli_parse_string,
     "row-major or column-major, for HDF5", tnc_order_names},
    {"--extents", "LIST", CLI_NETWORK, FIELD(input.extents), cli_parse_string,
     .help = "extents of modes without data, as in i=2,j=3"},
    {"--random", "SEED", CLI_NETWORK, FIELD(input), cli_parse_random_seed,
     .help = "fill tensors that have no data with random values"},
    {.name = "Circuit"},
    {"--bits", "STRING", CLI_CIRCUIT, FIELD(circuit.bits), cli_parse_string,
     .help = "0, 1 or x (open) for each qubit (all 0)"},
    {"--bits-file", "FILE", CLI_CIRCUIT, FIELD(circuit.bits_path), cli_parse_string,
     .help = "one bit string per line, for a vector of amplitudes"},
    {"--bits-of", "KIND", CLI_CIRCUIT, FIELD(circuit.bits_of), cli_parse_bit_kind,
     "whether the bits are qubits or clbits (classical bits)", bit_kinds},
    {"--bit-order", "ORDER", CLI_CIRCUIT, FIELD(circuit.bit_order), cli_parse_bit_order,
     "q0-first (qsim, Cirq) or q0-last (Qiskit)", bit_orders},
    {"--expect", "PAULIS", CLI_CIRCUIT, FIELD(circuit.pauli_string), cli_parse_string,
     .help = "the expectation of a Pauli string, such as 'Z0 X3'"},
    {"--plain", nullptr, CLI_CIRCUIT, FIELD(circuit.plain), cli_parse_flag,
     .help = "one tensor per gate, without fusion or hyperedges"},
    {.name = "Output"},
    {"-o", "FILE", CLI_OUTPUT, FIELD(output.path), cli_parse_string,
     .help = "write to FILE instead of standard output"},
    {"--scaled", nullptr, CLI_SCALED, FIELD(output.scaled), cli_parse_flag,
     .help = "write each tensor as a mantissa and an exponent"},
    {"--report", "[=FILE]", CLI_SEARCH, FIELD(report), cli_parse_string,
     .help = "show the optimizer report, or write .json, .txt, .html"},
    {.name = "Arithmetic"},
    {"--semiring", "NAME", CLI_SEMIRING, FIELD(plan.semiring), nullptr,
     "sum-product, max-plus, min-plus or max-times", semirings},
    {"--alpha", "A", CLI_RUN, FIELD(run.alpha), cli_parse_complex,
     .help = "multiply the contraction by A (1)"},
    {"--addend", "TENSOR", CLI_RUN, FIELD(input.auxiliary_inputs[TNC_ADDEND]), cli_parse_string,
     .help = "add TENSOR to the result"},
    {"--beta", "B", CLI_RUN, FIELD(run.beta), cli_parse_complex,
     .help = "multiply the addend by B (1)"},
    {"--wrt", "NAMES", CLI_GRADIENT, FIELD(run.gradient_names), cli_parse_string,
     .help = "the tensors to differentiate by, as in A,B (all)"},
    {"--cotangent", "TENSOR", CLI_GRADIENT, FIELD(input.auxiliary_inputs[TNC_COTANGENT]),
     cli_parse_string, .help = "the weights of the result's elements (ones)"},
    {.name = "Decomposition"},
    {"--algo", "NAME", CLI_GATE, FIELD(decomposition.gate_algorithm), nullptr,
     "direct, reduced, or auto for the cheaper (auto)", gate_algorithms},
    {"--max-extent", "N", CLI_SVD, FIELD(decomposition.truncation.max_extent), cli_parse_count,
     .help = "keep at most N singular values"},
    {"--abs-cutoff", "X", CLI_SVD, FIELD(decomposition.truncation.abs_cutoff),
     cli_parse_nonnegative, .help = "keep singular values above X"},
    {"--rel-cutoff", "X", CLI_SVD, FIELD(decomposition.truncation.rel_cutoff),
     cli_parse_nonnegative, .help = "keep singular values above X times the largest"},
    {"--discarded-weight", "X", CLI_SVD, FIELD(decomposition.truncation.discarded_weight),
     cli_parse_fraction, .help = "discard at most this fraction of their squares"},
    {"--normalize", "NORM", CLI_SVD, FIELD(decomposition.norm), nullptr,
     "scale the kept values to an l1, l2 or linf norm of 1", norms},
    {"--partition", "SIDE", CLI_SVD, FIELD(decomposition.partition), nullptr,
     "multiply them into u, v, or as square roots into uv", partitions},
    {"--svd-algo", "NAME", CLI_SVD, FIELD(decomposition.svd_algorithm), nullptr,
     "auto, gesvd, gesvdj, gesvdp, gesvdr or gesdd (auto)", tnc_svd_algorithm_names},
    {.name = "Search"},
    {"--plan", "FILE", CLI_SEARCH, FIELD(plan.initial_plan_file), cli_parse_string,
     .help = "use this plan; with a budget, improve it"},
    {"--objective", "NAME", CLI_SEARCH, FIELD(plan.objective), nullptr,
     "what the search minimizes: time, flops or size (time)", objectives},
    {"--method", "NAME", CLI_SEARCH, FIELD(plan.method), nullptr,
     "auto, greedy, partition, eliminate, anneal or exact", methods},
    {"--time", "SECONDS", CLI_SEARCH, FIELD(plan.seconds), cli_parse_positive,
     .help = "a wall-clock budget"},
    {"--effort", "N", CLI_SEARCH, FIELD(plan.effort), cli_parse_count,
     .help = "a deterministic work budget, for a reproducible plan"},
    {"--seed", "N", CLI_SEARCH, FIELD(plan.seed), cli_parse_seed,
     .help = "the random seed of the search (0)"},
    {"--memory", "SIZE", CLI_SEARCH, FIELD(context.memory_bytes), cli_parse_bytes,
     .help = "limit peak memory: 512MiB, 8G or none (free memory)"},
    {"--max-width", "W", CLI_SEARCH, FIELD(plan.max_width), cli_parse_width,
     .help = "slice until no intermediate exceeds 2^W elements"},
    {"--min-slices", "N", CLI_SEARCH, FIELD(plan.min_slices), cli_parse_large_count,
     .help = "slice into at least N slices"},
    {.name = "Long runs"},
    {"--slices", "K/N", CLI_RUN, FIELD(run), cli_parse_part,
     .help = "run part K (from 0) of N of --plan, for 'tnc merge'"},
    {"--mpi", nullptr, CLI_RUN, FIELD(mpi), cli_parse_flag,
     .help = "distribute the search and the slices over MPI ranks"},
    {"--checkpoint", "FILE", CLI_RUN, FIELD(run.checkpoint_path), cli_parse_string,
     .help = "save progress to FILE, and resume from it"},
    {"--save-every", "S", CLI_RUN, FIELD(run.checkpoint_seconds), cli_parse_positive,
     .help = "seconds between checkpoints (from 0.5 to 60)"},
    {"--force", nullptr, CLI_RUN, FIELD(run.allow_long_run), cli_parse_flag,
     .help = "start a run that is estimated at over a year"},
    {.name = "Device"},
    {"--device", "DEVICE", CLI_DEVICE, FIELD(context.device), cli_parse_device,
     .help = "auto, cpu or cuda[:N,...] (auto)"},
    {"--threads", "N", CLI_DEVICE, FIELD(context.thread_count), cli_parse_thread_count,
     .help = "the number of CPU threads (all cores)"},
    {"--precision", "P", CLI_DEVICE, FIELD(context.allow_tf32), cli_parse_precision,
     .help = "tf32 lets a GPU round single-precision factors (full)"},
    {"--repeat", "N", CLI_RUN, FIELD(run.repeat_count), cli_parse_count,
     .help = "run N times on a GPU; report the minimum device_seconds"},
};
// clang-format on

constexpr size_t OPTION_COUNT = sizeof options / sizeof *options;

static const char *const aliases[][2] = {{"--output", "-o"}, {"--einsum", "-e"}};

static bool has_optional_value(const option *o) {
    return o->value && *o->value == '[';
}

static tnc_status find_option(const cli_command *command, const char *name, const option **match,
                              tnc_error *error) {
    for (size_t a = 0; a < sizeof aliases / sizeof *aliases; a++)
        if (strcmp(name, aliases[a][0]) == 0)
            name = aliases[a][1];
    const char *long_names[OPTION_COUNT + 2] = {"help"};
    int name_count = 1;
    for (const option *o = options; o < options + OPTION_COUNT; o++) {
        bool is_accepted = o->option_set & command->option_sets;
        if (strcmp(o->name, name) == 0) {
            *match = o;
            return is_accepted ? TNC_OK
                               : CLI_USAGE_ERROR(error, "%s is not an option of 'tnc %s'", name,
                                                 command->name);
        }
        if (is_accepted && o->name[1] == '-')
            long_names[name_count++] = o->name + 2;
    }
    if (strcmp(name, "--cutoff") == 0 && command->option_sets & CLI_SVD)
        return CLI_USAGE_ERROR(
            error, "unknown option %s; did you mean --abs-cutoff or --rel-cutoff?", name);
    const char *suggestion = tnc_suggest_keyword(long_names, name + strspn(name, "-"));
    if (suggestion)
        return CLI_USAGE_ERROR(error, "unknown option %s; did you mean --%s?", name, suggestion);
    return CLI_USAGE_ERROR(error, "unknown option %s; see 'tnc %s --help'", name, command->name);
}

static tnc_status store_value(cli_settings *settings, const option *o, const char *value,
                              tnc_error *error) {
    void *field = (char *)settings + o->offset;
    if (o->keywords)
        CLI_TRY(
            tnc_parse_keyword(o->keywords, value, o->name + 2, o->parse ? &(int){} : field, error));
    const char *expected = o->parse ? o->parse(value, field) : nullptr;
    return expected ? CLI_USAGE_ERROR(error, "%s needs %s, not '%s'", o->name, expected, value)
                    : TNC_OK;
}

// Advances `*next` past the option and its value.
static tnc_status parse_option(cli_settings *settings, const cli_command *command, char ***next,
                               bool *is_given, tnc_error *error) {
    const char *argument = *(*next)++, *equals = strchr(argument, '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    const option *o;
    CLI_TRY(find_option(command, name, &o, error));
    if (o->value && is_given[o - options])
        return CLI_USAGE_ERROR(error, "%s is given twice", name);
    is_given[o - options] = true;
    if (!o->value && equals)
        return CLI_USAGE_ERROR(error, "%s takes no value", name);
    if (!equals && (!o->value || has_optional_value(o)))
        return store_value(settings, o, "", error);
    const char *value = equals ? equals + 1 : **next;
    // The expression of one scalar is the empty string.
    bool is_empty = value && !*value && strcmp(o->name, "-e") != 0;
    if (!value || is_empty || (!equals && strncmp(value, "--", 2) == 0))
        return CLI_USAGE_ERROR(error, "%s needs a value", name);
    *next += !equals;
    return store_value(settings, o, value, error);
}

bool cli_is_help_option(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

tnc_status cli_parse_options(cli_settings *settings, const cli_command *command, int count,
                             char **arguments, tnc_error *error) {
    *settings = (cli_settings){.operands = arguments, .output.path = "-"};
    bool options_ended = false, is_given[OPTION_COUNT] = {};
    for (char **next = arguments; next < arguments + count && !settings->help;) {
        // "-:NAME" is a member of the JSON document on standard input.
        if (options_ended || (*next)[0] != '-' || !(*next)[1] || (*next)[1] == ':')
            settings->operands[settings->operand_count++] = *next++;
        else if (strcmp(*next, "--") == 0)
            options_ended = *next++;
        else if (cli_is_help_option(*next))
            settings->help = true;
        else
            CLI_TRY(parse_option(settings, command, &next, is_given, error));
    }
    return TNC_OK;
}

void cli_print_help(const cli_command *command) {
    printf("usage: tnc %s [OPTION...] %s\n%s.\n\n", command->name, command->operands,
           command->summary);
    const char *heading = nullptr;
    for (const option *o = options; o < options + OPTION_COUNT; o++) {
        if (!o->option_set)
            heading = o->name;
        if (!(o->option_set & command->option_sets))
            continue;
        if (heading)
            printf("%s:\n", heading);
        heading = nullptr;
        char synopsis[64];
        snprintf(synopsis, sizeof synopsis, "%s%s%s", o->name, has_optional_value(o) ? "" : " ",
                 o->value ? o->value : "");
        printf("  %-21s%s\n", synopsis, o->help);
    }
    printf("\nexample: %s\n", command->example);
}
