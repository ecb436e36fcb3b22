// tnc: tensor network contraction. The C interface, for C23 and C++. See tnc(3).
//
//     network --search--> plan --lower--> contraction --execute(tensors)--> tensors
//
// A zero-initialized options structure, or a null pointer to one, selects the defaults. An object
// must outlive the objects that were created from it. One thread uses a context and its objects at
// a time, and contexts are independent. Each destroy function accepts null.
#ifndef TNC_H
#define TNC_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define TNC_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct tnc_context tnc_context;
typedef struct tnc_tensor tnc_tensor;
typedef struct tnc_network tnc_network;
typedef struct tnc_plan tnc_plan;
typedef struct tnc_contraction tnc_contraction;
typedef struct tnc_network_file tnc_network_file;
typedef struct tnc_communicator tnc_communicator;

// ---- Common types ----

typedef enum [[nodiscard]] {
    TNC_OK = 0,
    TNC_FAILED = 1,       // a runtime error: I/O, the device, or no convergence
    TNC_BAD_INPUT = 2,    // an invalid argument or input file
    TNC_OUT_OF_RANGE = 3, // a value is outside the range of its type
    TNC_OUT_OF_MEMORY = 4,
    TNC_CANCELLED = 5 // tnc_callbacks.is_cancelled returned true
} tnc_status;

// Filled by a call that does not return TNC_OK. The pointer to it may be null.
typedef struct {
    char message[1024];
} tnc_error;

// Checkpoints store the numeric values of the next three enumerations.
typedef enum : int { TNC_FLOAT32, TNC_FLOAT64, TNC_COMPLEX64, TNC_COMPLEX128 } tnc_dtype;
typedef enum : int { TNC_SUM_PRODUCT, TNC_MAX_PLUS, TNC_MIN_PLUS, TNC_MAX_TIMES } tnc_semiring;
typedef enum : int { TNC_IDENTITY, TNC_NEGATE, TNC_RECIPROCAL, TNC_ABS, TNC_SQRT } tnc_unary;

typedef struct {
    double re, im;
} tnc_scalar;

// An option for which 0 is a valid value.
typedef struct {
    bool is_set;
    double value;
} tnc_optional_double;

typedef enum : int {
    TNC_SVD_AUTO,
    TNC_GESVD,  // QR iteration
    TNC_GESVDJ, // Jacobi rotations
    TNC_GESVDP, // polar decomposition
    TNC_GESVDR, // randomized
    TNC_GESDD   // divide and conquer
} tnc_svd_algorithm;

typedef enum : int { TNC_PHASE_SEARCH, TNC_PHASE_CONTRACT } tnc_phase;

typedef struct {
    tnc_phase phase;
    double fraction;       // 0 at the start of the phase, and 1 at its end
    double best_log2_cost; // of the best plan so far, in TNC_PHASE_SEARCH
} tnc_progress;

// Each function may be null, and may be called from any thread. Calls of `log` and of
// `report_progress` do not overlap; `is_cancelled` must be thread-safe.
typedef struct {
    void (*log)(void *user_data, const char *message); // a warning or a notice, with no newline
    void (*report_progress)(void *user_data, const tnc_progress *progress);
    bool (*is_cancelled)(void *user_data); // polled during long calls
    // Receives the path of an output's temporary file before it is created, and null once it is
    // renamed or removed, so that a signal handler can unlink it.
    void (*track_temporary_file)(void *user_data, const char *path);
    void *user_data;
} tnc_callbacks;

// ---- Context: the device, the thread pool, the memory limit and the callbacks ----

enum { TNC_MAX_DEVICES = 64 };

typedef enum : int { TNC_DEVICE_AUTO, TNC_DEVICE_CPU, TNC_DEVICE_GPU } tnc_device_kind;

typedef struct {
    tnc_device_kind kind;         // TNC_DEVICE_AUTO selects the faster device for each plan
    int indices[TNC_MAX_DEVICES]; // of the GPUs that share the slices
    int count;                    // of `indices`; 0 selects GPU 0
} tnc_device_selection;

typedef struct {
    tnc_device_selection device;
    int thread_count;    // 0 for all cores
    double memory_bytes; // the limit on each device: 0 for its free memory, INFINITY for none
    bool allow_tf32;
    bool may_set_blas_threads; // a process-wide setting of OpenBLAS, which speeds up a large SVD
    tnc_callbacks callbacks;
    // If set, tnc_context_create is collective, and divides each node among its ranks.
    tnc_communicator *communicator;
} tnc_context_options;

// With TNC_DEVICE_GPU the GPU starts in the background, and its first use reports a failure.
tnc_status tnc_context_create(const tnc_context_options *options, tnc_context **context,
                              tnc_error *error);
void tnc_context_destroy(tnc_context *context);

// The sustained rates that the cost models assume for a device.
typedef struct {
    double single_flops_per_second, double_flops_per_second; // in real operations
    double tensor_flops_per_second; // of single-precision products on tensor cores; 0 if none
    double bytes_per_second;
    bool overlaps_traffic; // arithmetic and memory traffic proceed concurrently
    // Added for each element of an input or the result, and again in a step with no small operand.
    double extra_traffic;
    double first_touch_bytes_per_second; // of host memory that has not been accessed yet
    double launch_seconds;               // the fixed cost of each execution of a step
    double setup_seconds;                // paid once for each step
    double startup_seconds;              // paid once
    int thread_count;                    // the host threads that achieve these rates
} tnc_device_rates;

typedef struct {
    char name[256];
    double total_bytes, free_bytes;
    bool supports_contract; // has the fused contract and multiply primitives
    tnc_device_rates rates;
} tnc_device_info;

// For TNC_DEVICE_GPU, fails with the cause if no GPU can be used.
tnc_status tnc_get_device_count(tnc_device_kind kind, int *count, tnc_error *error);
tnc_status tnc_get_device_info(tnc_device_kind kind, int index, tnc_device_info *info,
                               tnc_error *error);

// ---- Tensor: a strided buffer in host or GPU memory ----

typedef struct {
    tnc_dtype dtype;
    int rank;
    const int64_t *extents;
    const int64_t *strides; // in elements; null for row-major
    void *data;             // the element whose indices are all 0
    int64_t log2_scale;     // each element stands for its value times 2^log2_scale
    bool is_on_gpu;
    int gpu_index;
} tnc_tensor_descriptor;

// A view of the caller's memory. With null `data` it describes a layout, and cannot be executed on.
tnc_status tnc_tensor_wrap(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                           tnc_tensor **tensor, tnc_error *error);
// Allocates uninitialized memory. `data` must be null, and `strides` must leave no gaps.
tnc_status tnc_tensor_create(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                             tnc_tensor **tensor, tnc_error *error);
void tnc_tensor_destroy(tnc_tensor *tensor);
const tnc_tensor_descriptor *tnc_tensor_get_descriptor(const tnc_tensor *tensor);

// Copies the elements and the scale between any two layouts and devices. The extents must match,
// and the destination's dtype must hold the source's exactly.
tnc_status tnc_tensor_copy(tnc_tensor *destination, const tnc_tensor *source, tnc_error *error);

// ---- Network: labels, extents and modes, with no data ----

// Labels are indices into tnc_network_descriptor.extents. A repeated label selects a diagonal.
typedef struct {
    int rank;
    const int *labels;
    tnc_unary apply; // to each element of an input,
    bool conj;       // followed by conjugation
} tnc_operand_descriptor;

typedef struct {
    tnc_dtype dtype;
    int label_count;
    const int64_t *extents;
    int input_count;
    const tnc_operand_descriptor *inputs;
    // 1, or 2 for tnc_decompose. The two share one label, the bond, whose extent is ignored unless
    // inputs have it.
    int output_count;
    const tnc_operand_descriptor *outputs;
} tnc_network_descriptor;

tnc_status tnc_network_create(const tnc_network_descriptor *descriptor, tnc_network **network,
                              tnc_error *error);
// The extents and the promoted dtype come from `inputs`, whose data is not read.
tnc_status tnc_network_parse_einsum(const char *expression, const tnc_tensor *const *inputs,
                                    int input_count, tnc_network **network, tnc_error *error);
void tnc_network_destroy(tnc_network *network);

// ---- Plan: an immutable contraction tree with its slices and metrics ----

typedef enum : int { TNC_OBJECTIVE_TIME, TNC_OBJECTIVE_FLOPS, TNC_OBJECTIVE_SIZE } tnc_objective;

typedef enum : int {
    TNC_METHOD_AUTO,
    TNC_METHOD_GREEDY,
    TNC_METHOD_PARTITION,
    TNC_METHOD_ELIMINATE,
    TNC_METHOD_ANNEAL,
    TNC_METHOD_EXACT
} tnc_search_method;

typedef struct {
    tnc_semiring semiring;
    const int *gradient_inputs; // distinct indices of the inputs to differentiate by
    int gradient_count;
    bool has_cotangent;        // an input with the result's shape follows the network's inputs
    bool column_major_outputs; // the layout in which outputs are computed

    tnc_objective objective;
    tnc_search_method method;
    double seconds; // the wall-clock search budget
    int64_t effort; // the deterministic search budget, in units of about 1 ms
    uint64_t seed;
    tnc_optional_double max_width; // log2 of the element count of the largest intermediate
    double min_slices;
    // At most one initial plan. It is improved only if there is a budget.
    const char *initial_plan_file;
    const int64_t *initial_path; // in NumPy's linear format: 2 positions for each step
    int initial_step_count;

    bool allow_missing_gpu;   // plan for an 80 GB H100 if TNC_DEVICE_GPU finds no GPU
    bool keep_best_on_cancel; // cancellation ends the search, and is not an error
} tnc_plan_options;

tnc_status tnc_plan_create(tnc_context *context, const tnc_network *network,
                           const tnc_plan_options *options, tnc_plan **plan, tnc_error *error);
void tnc_plan_destroy(tnc_plan *plan);

// tnc(1) defines these under REPORT.
typedef struct {
    tnc_device_kind device;
    int step_count;
    double slice_count, flop_count, log2_cost, largest_tensor, peak_memory_bytes, estimated_seconds;
} tnc_plan_info;

tnc_status tnc_plan_get_info(const tnc_plan *plan, tnc_plan_info *info, tnc_error *error);
// Fills 2 * step_count positions, as for `initial_path`.
tnc_status tnc_plan_get_path(const tnc_plan *plan, int64_t *positions, tnc_error *error);

typedef enum : int { TNC_REPORT_JSON, TNC_REPORT_TEXT, TNC_REPORT_HTML } tnc_report_format;

// The report goes to `stream`, or else to `path`, or else nowhere. In JSON it is a plan file.
typedef struct {
    tnc_report_format format;
    FILE *stream;
    const char *path;
} tnc_report_options;

tnc_status tnc_plan_write_report(const tnc_plan *plan, const tnc_report_options *options,
                                 tnc_error *error);

// ---- Contraction: a plan that is lowered, with its device open and its workspace allocated ----

// Prepares for the dtypes, strides and devices of these tensors, which are not accessed or kept.
// They are as for tnc_contraction_execute, except that `outputs` may be null.
tnc_status tnc_contraction_create(const tnc_plan *plan, const tnc_tensor *const *inputs,
                                  int input_count, tnc_tensor *const *outputs, int output_count,
                                  tnc_contraction **contraction, tnc_error *error);
void tnc_contraction_destroy(tnc_contraction *contraction);

// `outputs` has the result, and then each gradient. A null element is replaced by a new tensor, on
// the GPU of the first input that is on one. Tensors with another layout than the last ones cause a
// new preparation. TNC_OUT_OF_RANGE means that the outputs are valid, but one has a log2_scale.
tnc_status tnc_contraction_execute(tnc_contraction *contraction, const tnc_tensor *const *inputs,
                                   int input_count, tnc_tensor **outputs, int output_count,
                                   tnc_error *error);

// All steps in one call. The context caches the most recently used contractions.
tnc_status tnc_einsum(tnc_context *context, const char *expression, const tnc_tensor *const *inputs,
                      int input_count, tnc_tensor **output, tnc_error *error);

// ---- Decompositions ----

typedef enum : int { TNC_SVD, TNC_QR, TNC_GATE_SPLIT } tnc_decomposition_kind;
typedef enum : int { TNC_GATE_AUTO, TNC_GATE_DIRECT, TNC_GATE_REDUCED } tnc_gate_algorithm;
typedef enum : int { TNC_NORM_NONE, TNC_NORM_L1, TNC_NORM_L2, TNC_NORM_LINF } tnc_norm;

// The factors that absorb the singular values. Bit i stands for factor i.
typedef enum : int {
    TNC_PARTITION_NONE,
    TNC_PARTITION_U,
    TNC_PARTITION_V,
    TNC_PARTITION_UV
} tnc_partition;

// The criterion that keeps the fewest singular values applies. At least one is kept.
typedef struct {
    double abs_cutoff, rel_cutoff;
    tnc_optional_double discarded_weight;
    int64_t max_extent; // 0 for no limit
} tnc_truncation;

typedef struct {
    tnc_decomposition_kind kind;
    tnc_gate_algorithm gate_algorithm;
    tnc_svd_algorithm svd_algorithm;
    tnc_truncation truncation;
    tnc_norm norm;
    tnc_partition partition;
} tnc_decomposition_options;

typedef struct {
    tnc_tensor *factors[2];      // U and V, or Q and R
    tnc_tensor *singular_values; // null for a QR and with a partition
    int64_t full_extent, reduced_extent;
    double discarded_weight;
    tnc_svd_algorithm svd_algorithm; // the algorithms that were used
    tnc_gate_algorithm gate_algorithm;
} tnc_decomposition_result;

// Destroys the tensors that are not null.
void tnc_decomposition_result_free(tnc_decomposition_result *result);

// Contracts a network with two outputs, and factorizes the result. The factors are on the GPU of
// the first input that is on one. TNC_OUT_OF_RANGE is as for tnc_contraction_execute.
tnc_status tnc_decompose(const tnc_network *network, const tnc_tensor *const *inputs,
                         int input_count, const tnc_decomposition_options *options,
                         tnc_decomposition_result *result, tnc_error *error);

// The same from an expression such as "ijk->ix,xjk". These ignore `options->kind`.
tnc_status tnc_tensor_svd(const char *expression, const tnc_tensor *tensor,
                          const tnc_decomposition_options *options,
                          tnc_decomposition_result *result, tnc_error *error);
tnc_status tnc_tensor_qr(const char *expression, const tnc_tensor *tensor,
                         tnc_decomposition_result *result, tnc_error *error);
tnc_status tnc_gate_split(const char *expression, const tnc_tensor *a, const tnc_tensor *b,
                          const tnc_tensor *gate, const tnc_decomposition_options *options,
                          tnc_decomposition_result *result, tnc_error *error);

// ---- Files: what the tnc command does. The path "-" is a standard stream. ----

enum { TNC_ADDEND, TNC_COTANGENT, TNC_AUXILIARY_INPUT_COUNT };

// A tensor path is FILE:DATASET in HDF5, or a JSON file.
typedef struct {
    const char *path;       // of the network file; or else
    const char *expression; // an einsum expression,
    char *const *operands;  // with a tensor path for each term, or none
    int operand_count;
    const char *data, *dtype, *order;                        // override the file's top-level keys
    const char *extents;                                     // additional extents, as "i=2,j=3"
    const char *auxiliary_inputs[TNC_AUXILIARY_INPUT_COUNT]; // paths of result-shaped tensors
    int output_count;   // that the network must have: 1, 2, or 0 for either
    bool needs_complex; // a complex alpha or beta will multiply the result
    bool needs_data;    // the data will be loaded, so a tensor without data is an error,
    bool fill_random;   // unless it gets random values from `seed`,
    bool nonnegative;   // which have random signs unless this is set
    uint64_t seed;
} tnc_input_options;

// Reads the structure, which is all that planning needs. The strings must outlive the file.
tnc_status tnc_network_file_open(tnc_context *context, const tnc_input_options *options,
                                 tnc_network_file **file, tnc_error *error);
void tnc_network_file_close(tnc_network_file *file);
const tnc_network *tnc_network_file_get_network(const tnc_network_file *file);
// The path of each file that holds the network or its data, and null after the last.
const char *tnc_network_file_get_path(const tnc_network_file *file, size_t index);
// Reads the data. The file owns the tensors: the network's inputs, and then the cotangent if any.
tnc_status tnc_network_file_load(tnc_network_file *file, const tnc_tensor *const **inputs,
                                 int *input_count, tnc_error *error);

// Results are HDF5, or JSON for a stream or a path that ends in ".json".
typedef struct {
    const char *path;
    bool scaled; // write each tensor as a mantissa and an exponent
    tnc_report_options report;
} tnc_output_options;

typedef struct {
    bool is_set;
    tnc_scalar value;
} tnc_optional_scalar;

typedef struct {
    tnc_optional_scalar alpha, beta; // the result is alpha * contraction + beta * addend
    bool computes_gradients;
    const char *gradient_names;     // separated by commas; null for all tensors
    int64_t part_index, part_count; // if part_count > 0, write that part for tnc_merge_parts
    const char *checkpoint_path;    // resume from it, and save to it at intervals
    double checkpoint_seconds;      // the interval; 0 adapts it to the run time
    int64_t repeat_count;           // of a GPU run; the report has the minimum device time
    bool allow_long_run;            // one that is estimated at over a year
} tnc_run_options;

// Plans, contracts and writes, on all ranks of the context's communicator. A result that exceeds
// the memory limit is streamed to its HDF5 file. The file and `run` determine the gradients, the
// cotangent and the output layout, so those members of `plan` are ignored. The call consumes the
// file's data.
//
// These three functions return TNC_OUT_OF_RANGE after writing a tensor scaled that was not
// requested so.
tnc_status tnc_contract_file(tnc_network_file *file, const tnc_plan_options *plan,
                             const tnc_run_options *run, const tnc_output_options *output,
                             tnc_error *error);
tnc_status tnc_decompose_file(tnc_network_file *file, const tnc_plan_options *plan,
                              const tnc_decomposition_options *options,
                              const tnc_output_options *output, tnc_error *error);
tnc_status tnc_merge_parts(tnc_context *context, char *const *paths, int path_count,
                           const tnc_output_options *output, tnc_error *error);

typedef enum : int { TNC_BIT_ORDER_UNSET, TNC_Q0_FIRST, TNC_Q0_LAST } tnc_bit_order;
typedef enum : int { TNC_BITS_OF_UNSET, TNC_BITS_OF_QUBITS, TNC_BITS_OF_CLBITS } tnc_bit_kind;

// See tnc-circuit(1).
typedef struct {
    const char *path;                            // of a qsim or OpenQASM 2 file
    const char *bits, *bits_path, *pauli_string; // at most one
    tnc_bit_order bit_order;
    tnc_bit_kind bits_of;
    bool plain; // one tensor for each gate
} tnc_circuit_options;

// Writes the circuit's network file.
tnc_status tnc_convert_circuit(tnc_context *context, const tnc_circuit_options *options,
                               const char *output_path, tnc_error *error);

// Fails if `path` cannot be written, so that a caller learns it before long work.
tnc_status tnc_check_output_path(const char *path, tnc_error *error);

// ---- MPI ----

// Loads the MPI plug-in and initializes MPI; destroy finalizes it. A process may do this once.
tnc_status tnc_communicator_create(tnc_communicator **communicator, tnc_error *error);
void tnc_communicator_destroy(tnc_communicator *communicator);
// These accept null, which stands for a single process.
int tnc_communicator_get_rank(const tnc_communicator *communicator);
int tnc_communicator_get_size(const tnc_communicator *communicator);

// Collective. Returns the status and the message of the lowest rank that has failed. Every
// collective call starts with this, so a rank that fails skips ahead to its last call of it.
tnc_status tnc_communicator_reduce_status(tnc_communicator *communicator, tnc_status status,
                                          tnc_error *error);
tnc_status tnc_communicator_broadcast(tnc_communicator *communicator, int root, void *data,
                                      size_t byte_count, tnc_error *error);

// ---- Support for command lines and bindings ----

// Speeds up the heap, HDF5 and cJSON through process-wide settings. It is optional, and only for a
// program that does not use those libraries itself. Call it before any thread starts.
void tnc_configure_process(void);

// Writes the versions of tnc and of the libraries and back ends that can be loaded.
void tnc_write_version(FILE *stream);

// The names of tnc_dtype, of the orders "row-major" and "column-major", and of tnc_svd_algorithm.
extern const char *const tnc_dtype_names[], *const tnc_order_names[],
                                                *const tnc_svd_algorithm_names[];

// Finds `word` in the null-terminated list. An error names `kind` and suggests a keyword.
tnc_status tnc_parse_keyword(const char *const *keywords, const char *word, const char *kind,
                             int *index, tnc_error *error);
// The keyword of which `word` is probably a misspelling, or null.
const char *tnc_suggest_keyword(const char *const *keywords, const char *word);

// Replaces control characters. Messages quote input files, so apply it before printing one.
void tnc_replace_control_characters(char *text);

// Sets the message, if `error` is not null.
[[gnu::format(printf, 2, 3)]] void tnc_error_set(tnc_error *error, const char *format, ...);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
