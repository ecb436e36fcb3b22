// On each rank the calling thread computes one range of slices at a time, and a communication
// thread handles all MPI messages and writes the checkpoints. So requests and cancellation are
// served within milliseconds, however long a slice takes.
//
// Rank 0, the coordinator, assigns ranges that shrink towards the end. Each rank sizes its requests
// by its own speed, and sends its partial sum for each checkpoint and at the end.
#include "distributed/slice_scheduler.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/system_resources.h"
#include "distributed/communicator.h"

typedef enum {
    // To the coordinator. A partial sum follows all but the first.
    REQUEST_WORK,
    PARTIAL_SUM,
    DONE,
    ABORT, // done, and all ranks must stop
    // From the coordinator.
    ASSIGN_WORK, // an empty range if there is no more
    REQUEST_PARTIAL_SUM,
    STOP,
    SHUTDOWN, // the last message
} message_kind;

typedef struct {
    int64_t max_slices;
    int64_t min_slices; // that amortize the fixed cost of a range
} work_request;

typedef struct {
    message_kind kind;
    work_request request;
    tnc_slice_range range;
} message;

typedef struct {
    const tnc_slice_job *job;
    tnc_communicator *communicator;
    int rank, rank_count;
    tnc_monitor *monitor; // the caller's
    double start_time;
    _Atomic bool should_stop;
    _Atomic int64_t unassigned_count; // on the coordinator
    int64_t total_count;              // of the slices that were missing at the start
    int64_t running_count;            // in this rank's current range

    pthread_mutex_t mutex; // of the job's sum and of all members below
    pthread_cond_t condition;
    tnc_status status;
    tnc_error error;
    bool has_intact_sum; // no merge has failed and emptied it
    bool has_started;    // all ranks have a communication thread
    bool has_finished_computing;
    bool is_waiting_for_work;
    work_request request; // zero once it has been sent
    tnc_slice_range assignment;
    tnc_slice_set initially_done;
    tnc_slice_range unassigned;
    double last_message_time;
} scheduler;

static void record_failure(scheduler *s, tnc_status status, const tnc_error *error) {
    if (status != TNC_OK && status != TNC_CANCELLED && s->status == TNC_OK) {
        s->status = status;
        s->error = *error;
    }
    if (status != TNC_OK)
        s->should_stop = true;
}

static tnc_status merge_into_sum(scheduler *s, tnc_partial_sum *term, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    bool was_intact = TNC_MOVE(s->has_intact_sum);
    TNC_TRY(tnc_partial_sum_merge(s->job->sum, term,
                                  s->job->contraction->plan->output_spec.semiring, error));
    s->has_intact_sum = was_intact;
    return TNC_OK;
}

static tnc_slice_range assign_work(scheduler *s, work_request request) {
    if (s->should_stop)
        return (tnc_slice_range){};
    tnc_slice_range range = tnc_slice_set_find_gap(&s->initially_done, s->unassigned);
    int64_t even_size = (s->total_count - 1) / s->rank_count + 1, size = s->unassigned_count;
    if (s->rank_count > 1)
        size = (size - 1) / (2 * s->rank_count) + 1;
    size = size > request.max_slices ? request.max_slices
                                     : MAX(size, MIN(request.min_slices, even_size));
    if (range.end - range.first > size)
        range.end = range.first + size;
    s->unassigned.first = range.end;
    s->unassigned_count -= range.end - range.first;
    return range;
}

// MPI can only be polled, so this backs off with the time since the last message.
static void wait_for_event(scheduler *s) {
    double now = tnc_get_monotonic_seconds();
    double timeout = s->rank_count > 1 ? fmin(4e-3, 1e-4 + (now - s->last_message_time) / 4) : 0.02;
    double seconds, fraction = modf(now + timeout, &seconds);
    pthread_cond_clockwait(&s->condition, &s->mutex, CLOCK_MONOTONIC,
                           &(struct timespec){(time_t)seconds, (long)(fraction * 1e9)});
    if (tnc_is_cancelled(s->monitor))
        s->should_stop = true;
}

static void send_message(scheduler *s, int destination, message m) {
    s->communicator->mpi->send(&m, sizeof m, destination);
    s->last_message_time = tnc_get_monotonic_seconds();
}

// Returns the sender, or -1 if no message is pending.
static int receive_message(scheduler *s, message *m) {
    int source = s->rank_count > 1 ? s->communicator->mpi->probe() : -1;
    if (source >= 0) {
        s->communicator->mpi->receive(m, sizeof *m, source);
        s->last_message_time = tnc_get_monotonic_seconds();
    }
    return source;
}

typedef struct {
    bool is_done, has_pending_sum;
} rank_state;

typedef struct {
    scheduler *scheduler;
    rank_state *ranks;
    int active_count, pending_sum_count; // of the other ranks
    bool has_sent_stop, is_collecting;
    int64_t missing_at_last_save;
    double save_deadline, save_cost; // of the next checkpoint, in seconds
} coordinator;

static void send_to_active_ranks(const coordinator *c, message_kind kind) {
    for (int r = 1; r < c->scheduler->rank_count; r++)
        if (!c->ranks[r].is_done)
            send_message(c->scheduler, r, (message){.kind = kind});
}

static tnc_status receive_and_merge(scheduler *s, int source, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum term = {};
    TNC_TRY(tnc_receive_partial_sum(s->communicator, source, &term, error));
    return merge_into_sum(s, &term, error);
}

static void handle_partial_sum(coordinator *c, int source, message_kind kind) {
    double start_time = tnc_get_monotonic_seconds();
    tnc_error error;
    record_failure(c->scheduler, receive_and_merge(c->scheduler, source, &error), &error);
    c->save_cost += tnc_get_monotonic_seconds() - start_time;
    c->pending_sum_count -= c->ranks[source].has_pending_sum;
    c->ranks[source] = (rank_state){.is_done = kind != PARTIAL_SUM};
    c->active_count -= c->ranks[source].is_done;
    if (kind == ABORT)
        c->scheduler->should_stop = true;
}

// By default an interruption loses a tenth of the elapsed time, and at most a minute, unless saving
// that often would take more than 1% of the time.
static void schedule_next_save(coordinator *c) {
    const scheduler *s = c->scheduler;
    double now = tnc_get_monotonic_seconds(), interval = s->job->save_seconds;
    if (interval == 0)
        interval = fmax(fmin(60, fmax(0.5, (now - s->start_time) / 10)), 100 * c->save_cost);
    c->save_deadline = now + interval;
    c->save_cost = 0;
    c->is_collecting = false;
}

static tnc_status call_save(const tnc_slice_job *job, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    return job->save(job->save_argument, error);
}

static void save_if_advanced(coordinator *c) {
    const tnc_slice_job *job = c->scheduler->job;
    int64_t missing_count = tnc_slice_set_count_missing(&job->sum->done, job->range);
    if (job->save && missing_count < c->missing_at_last_save && c->scheduler->has_intact_sum) {
        double start_time = tnc_get_monotonic_seconds();
        tnc_error error;
        record_failure(c->scheduler, call_save(job, &error), &error);
        c->missing_at_last_save = missing_count;
        c->save_cost += tnc_get_monotonic_seconds() - start_time;
    }
    schedule_next_save(c);
}

static void advance_checkpoint(coordinator *c) {
    scheduler *s = c->scheduler;
    if (s->should_stop && !c->has_sent_stop) {
        send_to_active_ranks(c, STOP);
        c->has_sent_stop = true;
        // A rank that was killed never answers, and the launcher soon kills the others.
        c->save_deadline = tnc_get_monotonic_seconds() + 0.25;
    }
    if (!s->job->save || tnc_get_monotonic_seconds() < c->save_deadline)
        return;
    if (!s->should_stop && !c->is_collecting) {
        send_to_active_ranks(c, REQUEST_PARTIAL_SUM);
        for (int r = 1; r < s->rank_count; r++)
            c->ranks[r].has_pending_sum = !c->ranks[r].is_done;
        c->pending_sum_count = c->active_count;
        c->is_collecting = true;
    }
    if (s->should_stop || c->pending_sum_count == 0)
        save_if_advanced(c);
}

static void run_coordinator(scheduler *s) {
    rank_state ranks[s->rank_count] = {};
    coordinator c = {s, ranks, s->rank_count - 1, .missing_at_last_save = s->total_count};
    schedule_next_save(&c);
    while (c.active_count > 0 || !(s->has_finished_computing || s->should_stop)) {
        wait_for_event(s);
        message m;
        for (int source; (source = receive_message(s, &m)) >= 0;)
            if (m.kind == REQUEST_WORK)
                send_message(s, source, (message){ASSIGN_WORK, .range = assign_work(s, m.request)});
            else
                handle_partial_sum(&c, source, m.kind);
        advance_checkpoint(&c);
    }
    save_if_advanced(&c);
    for (int r = 1; r < s->rank_count; r++)
        send_message(s, r, (message){.kind = SHUTDOWN});
}

static void send_partial_sum(scheduler *s, message_kind kind) {
    send_message(s, 0, (message){.kind = kind});
    tnc_send_partial_sum(s->communicator, 0, s->job->sum);
    tnc_partial_sum_free(s->job->sum);
}

static void run_worker(scheduler *s) {
    for (bool is_done = false;; wait_for_event(s)) {
        for (message m; receive_message(s, &m) >= 0;) {
            if (m.kind == SHUTDOWN)
                return;
            if (m.kind == STOP)
                s->should_stop = true;
            if (m.kind == REQUEST_PARTIAL_SUM && !is_done)
                send_partial_sum(s, PARTIAL_SUM);
            if (m.kind == ASSIGN_WORK) {
                s->assignment = m.range;
                s->is_waiting_for_work = false;
                pthread_cond_broadcast(&s->condition);
            }
        }
        if (!is_done && (s->should_stop || s->has_finished_computing)) {
            send_partial_sum(s, s->should_stop ? ABORT : DONE);
            is_done = true;
        } else if (!is_done && s->request.max_slices > 0) {
            send_message(s, 0, (message){REQUEST_WORK, .request = TNC_MOVE(s->request)});
        }
    }
}

static void *run_communication_thread(void *argument) {
    scheduler *s = argument;
    pthread_mutex_lock(&s->mutex);
    if (s->has_started)
        (s->rank == 0 ? run_coordinator : run_worker)(s);
    pthread_cond_broadcast(&s->condition);
    pthread_mutex_unlock(&s->mutex);
    return nullptr;
}

static tnc_slice_range get_next_range(scheduler *s, work_request request) {
    if (s->rank == 0)
        return assign_work(s, request);
    s->request = request;
    s->is_waiting_for_work = true;
    pthread_cond_broadcast(&s->condition);
    while (s->is_waiting_for_work && !s->should_stop)
        pthread_cond_wait(&s->condition, &s->mutex);
    return s->should_stop ? (tnc_slice_range){} : s->assignment;
}

// A range is short enough that little is lost or waited for, and long enough to amortize clearing
// and adding its sums. All workers of this rank get the same number of slices.
static work_request size_request(const scheduler *s, double slice_seconds, double max_slices) {
    const tnc_contraction *contraction = s->job->contraction;
    double fixed_seconds = 0, worker_count = fmax(1, contraction->executor.worker_count);
    for (int r = 0; r < contraction->program.result_count; r++)
        fixed_seconds += 1e-8 * (double)contraction->program.results[r].count * worker_count;
    double seconds = fmin(5, fmax(0.1, (tnc_get_monotonic_seconds() - s->start_time) / 50));
    if (s->job->save_seconds > 0)
        seconds = fmin(seconds, s->job->save_seconds / 2);
    max_slices =
        fmax(fmin(max_slices, seconds / slice_seconds), 100 * fixed_seconds / slice_seconds);
    double min_slices = fmin(max_slices, 20 * fixed_seconds / slice_seconds);
    return (work_request){
        (int64_t)(worker_count * ceil(fmin(fmax(max_slices, 1), 0x1p60) / worker_count)),
        (int64_t)fmin(fmax(min_slices, worker_count), 0x1p60)};
}

static tnc_status run_range(const tnc_slice_job *job, tnc_slice_range range, tnc_partial_sum *sum,
                            tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    tnc_contraction *contraction = job->contraction;
    TNC_TRY(tnc_contraction_run(contraction, range.first - job->slice_offset,
                                range.end - job->slice_offset, error));
    TNC_PUSH(sum->done, range);
    sum->sums = TNC_NEW(tnc_array, contraction->output_count);
    for (; sum->sum_count < contraction->output_count; sum->sum_count++)
        sum->sums[sum->sum_count] = TNC_MOVE(contraction->results[sum->sum_count]);
    *job->local_slice_count += range.end - range.first;
    return TNC_OK;
}

// Holds the mutex, except while slices run.
static void compute_ranges(scheduler *s) {
    const tnc_path_metrics *metrics = &s->job->contraction->plan->metrics;
    double slice_seconds = metrics->runtime_est * s->rank_count / metrics->num_slices;
    work_request request = size_request(s, fmax(slice_seconds, 1e-9), 1);
    for (tnc_slice_range range; range = get_next_range(s, request), range.end > range.first;) {
        s->running_count = range.end - range.first;
        pthread_mutex_unlock(&s->mutex);
        double start_time = tnc_get_monotonic_seconds(), size = (double)s->running_count;
        TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum term = {};
        tnc_error error;
        tnc_status status = run_range(s->job, range, &term, &error);
        request =
            size_request(s, (tnc_get_monotonic_seconds() - start_time + 1e-9) / size, 8 * size);
        pthread_mutex_lock(&s->mutex);
        if (status == TNC_OK && !s->should_stop)
            status = merge_into_sum(s, &term, &error);
        record_failure(s, status, &error);
    }
}

static void report_progress(void *argument, const tnc_progress *progress) {
    const scheduler *s = argument;
    double remaining =
        (double)s->unassigned_count + (1 - progress->fraction) * (double)s->running_count;
    if (s->rank == 0)
        tnc_report_progress(
            s->monitor,
            (tnc_progress){TNC_PHASE_CONTRACT, 1 - remaining / (double)s->total_count, NAN});
}

static bool should_stop(void *argument) {
    return ((scheduler *)argument)->should_stop;
}

static tnc_status run_scheduler(scheduler *s, tnc_error *error) {
    // The thread waits for the mutex, so no message is sent until every rank is known to have one.
    pthread_mutex_lock(&s->mutex);
    pthread_t thread;
    int failure = pthread_create(&thread, nullptr, run_communication_thread, s);
    tnc_status status = tnc_communicator_reduce_status(
        s->communicator,
        failure ? TNC_RUNTIME_ERROR(error, "cannot start a thread: %s", strerror(failure)) : TNC_OK,
        error);
    s->has_started = status == TNC_OK;
    if (s->has_started)
        compute_ranges(s);
    s->has_finished_computing = true;
    pthread_cond_broadcast(&s->condition);
    pthread_mutex_unlock(&s->mutex);
    if (!failure)
        pthread_join(thread, nullptr);
    TNC_TRY(status);
    if (s->status != TNC_OK)
        tnc_error_set(error, "%s", s->error.message);
    return tnc_communicator_reduce_status(s->communicator, s->status, error);
}

tnc_status tnc_run_slice_job(const tnc_slice_job *job, tnc_error *error) {
    tnc_contraction *contraction = job->contraction;
    tnc_communicator *communicator = contraction->plan->context->options.communicator;
    if (tnc_communicator_get_size(communicator) == 1 && !job->save) {
        // One range suffices, and its sum is reproducible.
        TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum term = {};
        TNC_TRY(run_range(job, job->range, &term, error));
        return tnc_partial_sum_merge(job->sum, &term, contraction->plan->output_spec.semiring,
                                     error);
    }
    const tnc_slice_set *done = &job->sum->done;
    TNC_AUTO_FREE tnc_slice_range *ranges = tnc_memdup(done->items, done->count, sizeof *ranges);
    int64_t missing_count = tnc_slice_set_count_missing(done, job->range);
    scheduler s = {.job = job,
                   .communicator = communicator,
                   .rank = tnc_communicator_get_rank(communicator),
                   .rank_count = tnc_communicator_get_size(communicator),
                   .monitor = contraction->monitor,
                   .start_time = tnc_get_monotonic_seconds(),
                   .should_stop = tnc_is_cancelled(contraction->monitor),
                   .unassigned_count = missing_count,
                   .total_count = missing_count,
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .condition = PTHREAD_COND_INITIALIZER,
                   .has_intact_sum = true,
                   .initially_done = {ranges, done->count, done->count},
                   .unassigned = job->range};
    tnc_monitor monitor = tnc_monitor_create((tnc_callbacks){
        .report_progress = report_progress, .is_cancelled = should_stop, .user_data = &s});
    contraction->monitor = &monitor;
    tnc_status status = run_scheduler(&s, error);
    contraction->monitor = s.monitor;
    return status;
}
