/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "transfers.h"

#include "findings.h"

#include <ucs/sys/math.h>

#include <string.h>

/* A round of the bandwidth test has so many messages in flight */
#define INFO_TRANSFERS_IN_FLIGHT 8
#define INFO_TRANSFERS_MESSAGE   UCS_MBYTE
#define INFO_TRANSFERS_BUFFER \
    (INFO_TRANSFERS_IN_FLIGHT * INFO_TRANSFERS_MESSAGE)

/* The first rounds grow pools and windows, and are not timed */
#define INFO_TRANSFERS_WARM_UP 2

/* Seconds between the lines that a long measurement prints */
#define INFO_TRANSFERS_TICK 5

/* The latency is that of the last round trips, up to so many */
#define INFO_TRANSFERS_SAMPLES (1u << 20)


/* What the waiting end tells the caller of its window */
typedef struct {
    uint64_t address;
    uint8_t rkey[4096];
} info_window_t;


/* Short, in one frame, in several, in a chunk and in many; and mostly odd */
static const size_t info_transfers_sizes[] = {1,     8,      1001,   8193,
                                              65539, 300007, 4194309};

static const ucp_request_param_t info_transfers_no_params;


static uint8_t info_transfers_byte(uint64_t seed, size_t offset)
{
    uint64_t value = (offset + (seed << 32)) * 0x9e3779b97f4a7c15ul;

    return ((value ^ (value >> 29)) * 0xbf58476d1ce4e5b9ul) >> 56;
}

static void info_transfers_fill(uint8_t *data, size_t size, uint64_t seed)
{
    size_t i;

    for (i = 0; i < size; ++i) {
        data[i] = info_transfers_byte(seed, i);
    }
}

static int info_transfers_compare(info_transfers_t *transfers, const char *what,
                                  const uint8_t *data, size_t size,
                                  uint64_t seed)
{
    size_t i;

    for (i = 0; i < size; ++i) {
        if (data[i] != info_transfers_byte(seed, i)) {
            info_error("%s of %zu bytes brought wrong data, first at byte %zu; "
                       "run no job here, and send us this report",
                       what, size, i);
            return 0;
        }
    }

    transfers->checked += size;
    return 1;
}

static int info_transfers_pass(info_session_t *session, int is_sender,
                               void *data, size_t size)
{
    return is_sender ?
                   info_session_wait(session,
                                     info_session_send(session, data, size)) :
                   info_session_wait_for(session,
                                         info_session_receive(session, data,
                                                              size),
                                         size);
}

static int info_transfers_signal(info_session_t *session, int is_sender)
{
    static uint64_t word;

    return info_transfers_pass(session, is_sender, &word, sizeof(word));
}

static int info_transfers_flush(info_session_t *session)
{
    return info_session_wait(session,
                             ucp_ep_flush_nbx(session->ep,
                                              &info_transfers_no_params));
}

static int info_transfers_map(info_transfers_t *transfers,
                              info_session_t *session, info_window_t *window)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = transfers->window,
            .length  = INFO_TRANSFERS_BUFFER};
    size_t size;
    void *rkey;

    if (!info_session_check(session, ucp_mem_map(session->context, &params,
                                                 &transfers->memh)) ||
        !info_session_check(session,
                            ucp_rkey_pack(session->context, transfers->memh,
                                          &rkey, &size))) {
        return 0;
    }

    window->address = (uintptr_t)transfers->window;
    memcpy(window->rkey, rkey, ucs_min(size, sizeof(window->rkey)));
    ucp_rkey_buffer_release(rkey);
    return info_session_check(session, (size <= sizeof(window->rkey)) ?
                                               UCS_OK :
                                               UCS_ERR_BUFFER_TOO_SMALL);
}

/* Buffers that UCP may still hold after a failure are static, or never freed */
int info_transfers_open(info_transfers_t *transfers, info_session_t *session)
{
    static info_window_t window;

    transfers->out         = malloc(INFO_TRANSFERS_BUFFER);
    transfers->in          = calloc(1, INFO_TRANSFERS_BUFFER);
    transfers->window      = calloc(1, INFO_TRANSFERS_BUFFER);
    transfers->round_trips = calloc(INFO_TRANSFERS_SAMPLES, sizeof(uint64_t));
    if ((transfers->out == NULL) || (transfers->in == NULL) ||
        (transfers->window == NULL) || (transfers->round_trips == NULL)) {
        info_error("there is no memory for the test's buffers");
        return 0;
    }

    if (!session->is_caller) {
        return info_transfers_map(transfers, session, &window) &&
               info_transfers_pass(session, 1, &window, sizeof(window)) &&
               info_transfers_signal(session, 0);
    }

    if (!info_transfers_pass(session, 0, &window, sizeof(window))) {
        return 0;
    }

    transfers->remote_window = window.address;
    return info_session_check(session,
                              ucp_ep_rkey_unpack(session->ep, window.rkey,
                                                 &transfers->rkey)) &&
           info_transfers_signal(session, 1);
}

static int info_transfers_check_message(info_transfers_t *transfers,
                                        info_session_t *session, int is_sender,
                                        size_t size, uint64_t seed)
{
    if (is_sender) {
        info_transfers_fill(transfers->out, size, seed);
        return info_transfers_pass(session, 1, transfers->out, size);
    }

    return info_transfers_pass(session, 0, transfers->in, size) &&
           info_transfers_compare(transfers, "a message", transfers->in, size,
                                  seed);
}

/* The caller puts, and then gets what the other end has written in its place */
static int info_transfers_check_rma(info_transfers_t *transfers,
                                    info_session_t *session, size_t size,
                                    uint64_t seed)
{
    session->moved += 2 * size;
    if (!session->is_caller) {
        if (!info_transfers_signal(session, 0) ||
            !info_transfers_compare(transfers, "a put", transfers->window, size,
                                    seed)) {
            return 0;
        }

        info_transfers_fill(transfers->window, size, seed + 1);
        return info_transfers_signal(session, 1);
    }

    info_transfers_fill(transfers->out, size, seed);
    return info_session_wait(session,
                             ucp_put_nbx(session->ep, transfers->out, size,
                                         transfers->remote_window,
                                         transfers->rkey,
                                         &info_transfers_no_params)) &&
           info_transfers_flush(session) && info_transfers_signal(session, 1) &&
           info_transfers_signal(session, 0) &&
           info_session_wait(session,
                             ucp_get_nbx(session->ep, transfers->in, size,
                                         transfers->remote_window,
                                         transfers->rkey,
                                         &info_transfers_no_params)) &&
           info_transfers_compare(transfers, "a get", transfers->in, size,
                                  seed + 1);
}

static int
info_transfers_check(info_transfers_t *transfers, info_session_t *session)
{
    uint64_t seed = 2;
    size_t size;
    unsigned i;

    info_session_step(session, "checking messages, puts and gets");
    for (i = 0; i < ucs_static_array_size(info_transfers_sizes); ++i) {
        size = info_transfers_sizes[i];
        if (!info_transfers_check_message(transfers, session,
                                          session->is_caller, size, seed) ||
            !info_transfers_check_message(transfers, session,
                                          !session->is_caller, size,
                                          seed + 1) ||
            !info_transfers_check_rma(transfers, session, size, seed + 2)) {
            return 0;
        }

        seed += 4;
    }

    return 1;
}

/* count long messages, then the sender's word whether more follow, and its echo
 */
static int info_transfers_round(info_transfers_t *transfers,
                                info_session_t *session, int is_sender,
                                unsigned count, uint64_t *more_p)
{
    const size_t size = INFO_TRANSFERS_MESSAGE;
    void *requests[INFO_TRANSFERS_IN_FLIGHT];
    unsigned i;

    for (i = 0; i < count; ++i) {
        requests[i] = is_sender ?
                              info_session_send(session,
                                                transfers->out + (i * size),
                                                size) :
                              info_session_receive(session,
                                                   transfers->in + (i * size),
                                                   size);
    }

    for (i = 0; i < count; ++i) {
        if (!(is_sender ? info_session_wait(session, requests[i]) :
                          info_session_wait_for(session, requests[i], size))) {
            return 0;
        }
    }

    return info_transfers_pass(session, is_sender, more_p, sizeof(*more_p)) &&
           info_transfers_signal(session, !is_sender);
}

/* The sender says when the time is up. Returns how many rounds were timed, or
 * 0, and gives the nanoseconds that they took. */
static uint64_t info_transfers_repeat(info_transfers_t *transfers,
                                      info_session_t *session, int is_sender,
                                      unsigned count, unsigned seconds,
                                      uct_ccbuf_time_t *elapsed_p)
{
    uct_ccbuf_time_t duration = seconds * UCT_CCBUF_SEC;
    uct_ccbuf_time_t grace    = (2ul * session->patience) * UCT_CCBUF_SEC;
    uct_ccbuf_time_t start, last, now;
    unsigned shown = INFO_TRANSFERS_TICK;
    static uint64_t more;
    uint64_t rounds;

    for (rounds = 0; rounds < INFO_TRANSFERS_WARM_UP; ++rounds) {
        if (!info_transfers_round(transfers, session, is_sender, count,
                                  &more)) {
            return 0;
        }
    }

    rounds = 0;
    start = last = uct_ccbuf_now();
    do {
        if ((last - start) > (duration + grace)) {
            info_control_refuse(&session->control,
                                "data for longer than it had said");
            return 0;
        }

        if ((shown < seconds) && ((last - start) > (shown * UCT_CCBUF_SEC))) {
            fprintf(stderr, "ccbuf_info:   %u of %u s\n", shown, seconds);
            shown += INFO_TRANSFERS_TICK;
        }

        more = (last - start) < duration;
        if (!info_transfers_round(transfers, session, is_sender, count,
                                  &more)) {
            return 0;
        }

        now = uct_ccbuf_now();
        transfers->round_trips[rounds++ % INFO_TRANSFERS_SAMPLES] = now - last;
        last                                                      = now;
    } while (more);

    *elapsed_p = ucs_max(last - start, 1ul);
    return rounds;
}

static int info_transfers_order(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static int info_transfers_latency(info_transfers_t *transfers,
                                  info_session_t *session, unsigned seconds)
{
    uct_ccbuf_time_t elapsed;
    uint64_t rounds;

    info_session_step(session, "measuring latency");
    rounds = info_transfers_repeat(transfers, session, session->is_caller, 0,
                                   seconds, &elapsed);
    if (rounds == 0) {
        return 0;
    }

    rounds = ucs_min(rounds, (uint64_t)INFO_TRANSFERS_SAMPLES);
    qsort(transfers->round_trips, rounds, sizeof(uint64_t),
          info_transfers_order);
    transfers->latency    = transfers->round_trips[rounds / 2] / 2;
    transfers->latency_99 = transfers->round_trips[rounds * 99 / 100] / 2;
    return 1;
}

/* The last round is compared, once the clock has stopped */
static int info_transfers_bandwidth(info_transfers_t *transfers,
                                    info_session_t *session, int is_sender,
                                    unsigned seconds)
{
    const uint64_t seed = 1;
    uct_ccbuf_time_t elapsed;
    uint64_t rounds;

    info_session_step(session, is_sender ? "measuring bandwidth to the peer" :
                                           "measuring bandwidth from the peer");
    if (is_sender) {
        info_transfers_fill(transfers->out, INFO_TRANSFERS_BUFFER, seed);
    }

    rounds = info_transfers_repeat(transfers, session, is_sender,
                                   INFO_TRANSFERS_IN_FLIGHT, seconds, &elapsed);
    if ((rounds == 0) ||
        (!is_sender &&
         !info_transfers_compare(transfers, "a stream", transfers->in,
                                 INFO_TRANSFERS_BUFFER, seed))) {
        return 0;
    }

    *(is_sender ? &transfers->send_rate : &transfers->receive_rate) =
            (uint64_t)((double)rounds * INFO_TRANSFERS_BUFFER * UCT_CCBUF_SEC /
                       (double)elapsed);
    return 1;
}

int info_transfers_run(info_transfers_t *transfers, info_session_t *session,
                       unsigned seconds)
{
    return info_transfers_check(transfers, session) &&
           info_transfers_latency(transfers, session, seconds) &&
           info_transfers_bandwidth(transfers, session, session->is_caller,
                                    seconds) &&
           info_transfers_bandwidth(transfers, session, !session->is_caller,
                                    seconds) &&
           info_transfers_flush(session);
}

void info_transfers_close(info_transfers_t *transfers, info_session_t *session)
{
    if (session->is_caller) {
        ucp_rkey_destroy(transfers->rkey);
    } else {
        ucp_mem_unmap(session->context, transfers->memh);
    }

    free(transfers->round_trips);
    free(transfers->window);
    free(transfers->in);
    free(transfers->out);
}
