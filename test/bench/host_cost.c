/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * host_cost TRANSPORT DEVICE COUNT [am|put|fadd|control]: does 8-byte
 * operations, for callgrind to count the instructions in the functions named
 * counted_*. A put or a fetch-add goes to memory that the transport's domain
 * gave or took. "control" is "am" with one system call and one allocation added
 * to each, to show that the count would see them.
 *
 * Each operation is one send and one progress call on each side. The NIC is
 * left to finish in between, outside the count, so no counted call spins and
 * the total repeats. Credits, receive buffers and completions are paid for in
 * whichever of those calls the transport handles them.
 */

#include "uct_ifaces.h"

#include <valgrind/callgrind.h>

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AM_ID         0
#define WARM_UP_COUNT 512
#define OPEN_POLLS    64
#define POLL_USEC     20

/* Without DEVX, rc_mlx5 moves each atomic up to 2 KiB past its address */
#define WORD_SPAN 4096

/* Numbered messages over one pair */
typedef struct {
    pair_t pair;
    uint64_t sent;
    uint64_t received;
    uct_allocated_memory_t word; /* The receiver's */
    uct_mem_h registration;
    uct_rkey_bundle_t key;
    uct_completion_t completion;
    uint64_t fetched;
} stream_t;

typedef void (*step_t)(stream_t *stream);

static COUNTED ucs_status_t counted_send(uct_ep_h ep, uint64_t number)
{
    return uct_ep_am_short(ep, AM_ID, number, NULL, 0);
}

static COUNTED ucs_status_t counted_put(stream_t *stream)
{
    return uct_ep_put_short(stream->pair.sender.ep, &stream->sent,
                            sizeof(stream->sent),
                            (uintptr_t)stream->word.address, stream->key.rkey);
}

static COUNTED ucs_status_t counted_fadd(stream_t *stream)
{
    return uct_ep_atomic64_fetch(stream->pair.sender.ep, UCT_ATOMIC_OP_ADD, 1,
                                 &stream->fetched,
                                 (uintptr_t)stream->word.address,
                                 stream->key.rkey, &stream->completion);
}

static COUNTED void counted_control(void)
{
    void *volatile memory = malloc(1);

    free(memory);
    getppid();
}

static COUNTED void counted_progress(const pair_t *pair)
{
    uct_worker_progress(pair->sender.worker);
    uct_worker_progress(pair->receiver.worker);
}

static ucs_status_t
stream_receive(void *arg, void *data, size_t length, unsigned flags)
{
    stream_t *stream = arg;

    if ((length != sizeof(stream->received)) ||
        (memcmp(data, &stream->received, sizeof(stream->received)) != 0)) {
        pair_fail("receiving", "wrong message");
    }

    ++stream->received;
    return UCS_OK;
}

static void stream_poll(const stream_t *stream)
{
    usleep(POLL_USEC);
    uct_worker_progress(stream->pair.sender.worker);
    uct_worker_progress(stream->pair.receiver.worker);
}

/* Sends one message, uncounted, and waits until it has arrived */
static void stream_deliver(stream_t *stream)
{
    ucs_status_t status;

    while ((status = uct_ep_am_short(stream->pair.sender.ep, AM_ID,
                                     stream->sent, NULL, 0)) ==
           UCS_ERR_NO_RESOURCE) {
        stream_poll(stream);
    }

    pair_check("sending", status);
    ++stream->sent;
    while (stream->received != stream->sent) {
        stream_poll(stream);
    }
}

static void
stream_open(const char *transport, const char *device, stream_t *stream)
{
    int i;

    *stream = (stream_t){0};
    pair_open(transport, device, &stream->pair);
    CHECK(uct_iface_set_am_handler(stream->pair.receiver.iface, AM_ID,
                                   stream_receive, stream, 0));

    /* A transport with a helper thread must see that the owners are polling */
    for (i = 0; i < OPEN_POLLS; ++i) {
        stream_poll(stream);
    }

    /* A congestion window must open before sends can be sure to succeed */
    for (i = 0; i < WARM_UP_COUNT; ++i) {
        stream_deliver(stream);
    }
}

static void stream_share_word(stream_t *stream)
{
    const uct_alloc_method_t methods[] = {UCT_ALLOC_METHOD_MD,
                                          UCT_ALLOC_METHOD_MMAP};
    uct_md_h md                        = stream->pair.domain.md;
    uct_mem_alloc_params_t params      = {.field_mask =
                                                  UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                                                  UCT_MEM_ALLOC_PARAM_FIELD_MDS,
                                          .flags = UCT_MD_MEM_ACCESS_ALL,
                                          .mds   = {&md, 1}};
    char packed[MAX_ADDRESS];
    size_t i;

    CHECK(uct_mem_alloc(WORD_SPAN, methods, 2, &params, &stream->word));
    CHECK(uct_md_mem_reg(md, stream->word.address, WORD_SPAN,
                         UCT_MD_MEM_ACCESS_ALL, &stream->registration));
    CHECK(uct_md_mkey_pack(md, stream->registration, packed));
    CHECK(uct_rkey_unpack(stream->pair.domain.component, packed, &stream->key));
    for (i = 0; i < (WORD_SPAN / sizeof(uint64_t)); ++i) {
        ((uint64_t *)stream->word.address)[i] = stream->received;
    }
}

static void stream_close(stream_t *stream)
{
    if (stream->registration != NULL) {
        CHECK(uct_rkey_release(stream->pair.domain.component, &stream->key));
        CHECK(uct_md_mem_dereg(stream->pair.domain.md, stream->registration));
        CHECK(uct_mem_free(&stream->word));
    }

    pair_close(&stream->pair);
}

static void start_am(stream_t *stream)
{
    CHECK(counted_send(stream->pair.sender.ep, stream->sent++));
}

static void start_control(stream_t *stream)
{
    counted_control();
    start_am(stream);
}

static void start_put(stream_t *stream)
{
    ++stream->sent;
    CHECK(counted_put(stream));
}

static void on_fetched(uct_completion_t *completion)
{
    stream_t *stream = ucs_container_of(completion, stream_t, completion);

    stream->received = stream->fetched + 1;
}

static void start_fadd(stream_t *stream)
{
    ++stream->sent;
    stream->completion = (uct_completion_t){on_fetched, 1, UCS_OK};
    if (counted_fadd(stream) != UCS_INPROGRESS) {
        pair_fail("a fetch-add", "it did not start");
    }
}

/* Without DEVX, rc_mlx5 passes a result on in the order that the NIC wrote it
 */
static int is_big_endian(const stream_t *stream)
{
    return (stream->received != stream->sent) &&
           (strcmp(stream->pair.domain.transport, "rc_mlx5") == 0);
}

static void
run_counted(stream_t *stream, pair_t *probe, step_t start, uint64_t count)
{
    for (; count > 0; --count) {
        start(stream);
        pair_settle(probe);
        counted_progress(&stream->pair);
        if (start == start_put) {
            stream->received = *(volatile uint64_t *)stream->word.address;
        } else if ((start == start_fadd) && is_big_endian(stream)) {
            stream->received = be64toh(stream->received - 1) + 1;
        }

        if (stream->received != stream->sent) {
            pair_fail("receiving",
                      "an operation needed a second progress call");
        }
    }
}

static step_t find_operation(const char *name)
{
    if (strcmp(name, "am") == 0) {
        return start_am;
    }

    if (strcmp(name, "put") == 0) {
        return start_put;
    }

    if (strcmp(name, "control") == 0) {
        return start_control;
    }

    if (strcmp(name, "fadd") != 0) {
        pair_fail(name, "the operation is am, put, fadd or control");
    }

    return start_fadd;
}

int main(int argc, char **argv)
{
    stream_t stream;
    pair_t probe;
    step_t start;

    if ((argc != 4) && (argc != 5)) {
        pair_fail("Usage",
                  "host_cost TRANSPORT DEVICE COUNT [am|put|fadd|control]");
    }

    start = find_operation((argc == 5) ? argv[4] : "am");
    stream_open(argv[1], argv[2], &stream);
    pair_open(argv[1], argv[2], &probe);
    if ((start == start_put) || (start == start_fadd)) {
        stream_share_word(&stream);
    }

    run_counted(&stream, &probe, start, WARM_UP_COUNT);

    CALLGRIND_START_INSTRUMENTATION;
    run_counted(&stream, &probe, start, strtoul(argv[3], NULL, 10));
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;

    pair_close(&probe);
    stream_close(&stream);
    return EXIT_SUCCESS;
}
