/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * ucp_cost PAUSE_USEC BATCHES COUNT OPERATION...: does UCP operations on
 * malloc'ed memory between two contexts, one operation at a time, for callgrind
 * to count. An operation is tag8, tag256, put, get or fadd.
 *
 * On this thread only the functions named counted_* are collected; on the
 * others, everything. Both workers are polled in turn, with a pause in which
 * the NIC works. Each batch ends with a dump and a line of output: its name,
 * the empty polls of the initiator and of the target, and its nanoseconds. An
 * operation's last batch, named "idle", only polls, to tell what that costs.
 */

#include "ucp_pair.h"

#include <valgrind/callgrind.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_SIZE      256
#define WARM_UP_COUNT 128
#define TAG           1

typedef struct {
    const char *name;
    void (*start)(size_t size);
    size_t size;
} operation_t;

static const ucp_request_param_t no_param;
static rank_t initiator, target;
static ucs_status_ptr_t requests[2];
static unsigned long pause_usec, initiator_empty, target_empty;
static uint64_t number;

static COUNTED unsigned counted_poll_initiator(void)
{
    return ucp_worker_progress(initiator.worker);
}

static COUNTED unsigned counted_poll_target(void)
{
    return ucp_worker_progress(target.worker);
}

static COUNTED void counted_tag(size_t size)
{
    requests[0] = ucp_tag_recv_nbx(target.worker, target.buffer, size, TAG,
                                   UINT64_MAX, &no_param);
    requests[1] = ucp_tag_send_nbx(initiator.ep, initiator.buffer, size, TAG,
                                   &no_param);
}

static COUNTED void counted_put(size_t size)
{
    requests[0] = ucp_put_nbx(initiator.ep, initiator.buffer, size,
                              initiator.remote, initiator.rkey, &no_param);
    requests[1] = ucp_ep_flush_nbx(initiator.ep, &no_param);
}

static COUNTED void counted_get(size_t size)
{
    requests[0] = ucp_get_nbx(initiator.ep, initiator.buffer, size,
                              initiator.remote, initiator.rkey, &no_param);
}

static COUNTED void counted_fadd(size_t size)
{
    static const uint64_t one        = 1;
    static ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                            UCP_OP_ATTR_FIELD_REPLY_BUFFER,
            .datatype = ucp_dt_make_contig(sizeof(one))};

    param.reply_buffer = initiator.buffer;
    requests[0] = ucp_atomic_op_nbx(initiator.ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                    initiator.remote, initiator.rkey, &param);
}

static COUNTED void counted_end(void)
{
    request_end(requests[0]);
    request_end(requests[1]);
}

static void poll_both(void)
{
    usleep(pause_usec);
    target_empty += counted_poll_target() == 0;
    initiator_empty += counted_poll_initiator() == 0;
}

static void wait_for_requests(void)
{
    do {
        poll_both();
    } while (request_is_running(requests[0]) ||
             request_is_running(requests[1]));

    counted_end();
    requests[0] = requests[1] = NULL;
}

/* Each one carries a new number from one buffer to the other */
static void operate(const operation_t *operation)
{
    int is_fetch = (operation->start == counted_get) ||
                   (operation->start == counted_fadd);
    uint64_t *from = (uint64_t *)(is_fetch ? target : initiator).buffer;
    uint64_t *to   = (uint64_t *)(is_fetch ? initiator : target).buffer;

    if (operation->start == NULL) {
        poll_both();
        return;
    }

    *from = ++number;
    operation->start(operation->size);
    wait_for_requests();
    pair_expect("checking the data", *to == number);
}

static void run_batch(const operation_t *operation, unsigned long count)
{
    int64_t start = clock_nsec(CLOCK_MONOTONIC);

    initiator_empty = target_empty = 0;
    for (; count > 0; --count) {
        operate(operation);
    }

    printf("%s %lu %lu %ld\n", operation->name, initiator_empty, target_empty,
           (long)(clock_nsec(CLOCK_MONOTONIC) - start));

    /* CALLGRIND_DUMP_STATS would dump this thread alone */
    VALGRIND_MONITOR_COMMAND("dump");
}

static const operation_t *find_operation(const char *name)
{
    static const operation_t operations[] = {{"idle", NULL, 0},
                                             {"tag8", counted_tag, 8},
                                             {"tag256", counted_tag, MAX_SIZE},
                                             {"put", counted_put, 8},
                                             {"get", counted_get, 8},
                                             {"fadd", counted_fadd, 8},
                                             {NULL, NULL, 0}};
    const operation_t *operation;

    for (operation = operations; operation->name != NULL; ++operation) {
        if (strcmp(operation->name, name) == 0) {
            return operation;
        }
    }

    pair_fail(name, "an operation is tag8, tag256, put, get or fadd");
}

/* Valgrind translates code when it first runs, which is a pause of its own */
static void
measure(const char *name, unsigned long batches, unsigned long count)
{
    const operation_t *operation = find_operation(name);
    unsigned long i;

    for (i = 0; i < WARM_UP_COUNT; ++i) {
        operate(operation);
    }

    VALGRIND_MONITOR_COMMAND("zero");
    for (i = 0; i < batches; ++i) {
        run_batch(operation, count);
    }
}

int main(int argc, char **argv)
{
    unsigned long batches, count;
    int i;

    if (argc < 5) {
        pair_fail("Usage", "ucp_cost PAUSE_USEC BATCHES COUNT OPERATION...");
    }

    pause_usec = strtoul(argv[1], NULL, 10);
    batches    = strtoul(argv[2], NULL, 10);
    count      = strtoul(argv[3], NULL, 10);
    ucp_pair_open(MAX_SIZE, &initiator, &target);
    prctl(PR_SET_TIMERSLACK, 1000);

    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_TOGGLE_COLLECT;
    for (i = 4; i < argc; ++i) {
        measure(argv[i], batches, count);
        measure("idle", 1, 2 * count);
    }

    CALLGRIND_STOP_INSTRUMENTATION;
    ucp_pair_close(&initiator, &target);
    return EXIT_SUCCESS;
}
