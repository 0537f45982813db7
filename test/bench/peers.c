/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * peers TRANSPORT DEVICE COUNT: connects one iface to COUNT ifaces of other
 * processes, and prints what that cost its own process in all: microseconds,
 * descriptors, bytes of shared memory, and private bytes. It then makes
 * IDLE_POLLS progress calls, for callgrind to count.
 *
 * A peer counts as connected once a flush says that it has had a message. The
 * peers sleep until the end, so it is their progress thread that answers.
 *
 * A last argument "endpoints" is for stock RC, whose peer is an endpoint with a
 * queue pair. It connects COUNT of those to a second iface, and only polls.
 */

#include "uct_ifaces.h"

#include <simnic.h>
#include <ucs/sys/math.h>
#include <valgrind/callgrind.h>

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOST_IFACES 100 /* Peers in one process */
#define MAX_HOSTS   100
#define AT_ONCE     32 /* Peers that are being contacted */
#define NAP_USEC    20
#define IDLE_POLLS  4096

typedef struct {
    int64_t usec, descriptors, shared, private;
} usage_t;

/* A process that holds peers */
typedef struct {
    pid_t pid;
    int fd;
} host_t;

typedef struct {
    address_t address;
    uct_ep_h ep;
    int has_sent, has_arrived;
} peer_t;

/* Keys lie outside the heap, in mappings that a fork wipes */
static int64_t secret_bytes(void)
{
    FILE *maps   = fopen("/proc/self/smaps", "re");
    int64_t size = 0, total = 0;
    char line[512];

    pair_expect("reading the mappings", maps != NULL);
    while (fgets(line, sizeof(line), maps) != NULL) {
        if (strncmp(line, "Size:", 5) == 0) {
            size = strtol(line + 5, NULL, 10) * 1024;
        } else if ((strncmp(line, "VmFlags:", 8) == 0) &&
                   (strstr(line, " wf") != NULL)) {
            total += size;
        }
    }

    fclose(maps);
    return total;
}

static usage_t usage_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    usage_t usage         = {.usec    = clock_nsec(CLOCK_MONOTONIC) / 1000,
                             .private = heap.uordblks + heap.hblkhd + secret_bytes()};
    DIR *folder           = opendir("/proc/self/fd");
    simnic_counters_t counters;

    pair_expect("listing descriptors", folder != NULL);
    while (readdir(folder) != NULL) {
        ++usage.descriptors;
    }

    closedir(folder);
    if (simnic_counters_get != NULL) {
        simnic_counters_get(&counters);
        usage.shared = counters.shared_bytes;
    }

    return usage;
}

/* Writes its ifaces' addresses to stdin, a socket, and serves until its end */
static void host_main(const char *transport, const char *device, int count)
{
    static side_t sides[HOST_IFACES];
    domain_t domain;
    address_t address;
    int i;

    domain_open(transport, device, &domain);
    for (i = 0; i < count; ++i) {
        side_open(&domain, &sides[i], &address);
        side_count_messages(&sides[i]);
        pair_expect("sending an address",
                    write(STDIN_FILENO, &address, sizeof(address)) > 0);
    }

    pair_expect("waiting", read(STDIN_FILENO, &address, sizeof(address)) == 0);
    for (i = 0; i < count; ++i) {
        uct_worker_progress(sides[i].worker);
        pair_expect("receiving one message", sides[i].received == 1);
        side_close(&sides[i]);
    }

    domain_close(&domain);
}

/* By exec, so that a host runs at full speed beside a parent under valgrind */
static void host_start(char **argv, int count, host_t *host, peer_t *peers)
{
    char text[16];
    int fds[2], i;

    snprintf(text, sizeof(text), "%d", count);
    pair_expect("socketpair", socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC,
                                         0, fds) == 0);
    host->fd  = fds[0];
    host->pid = fork();
    pair_expect("fork", host->pid >= 0);
    if (host->pid == 0) {
        /* A thousand peers must be cheap, and answer whatever our settings */
        dup2(fds[1], STDIN_FILENO);
        execlp("env", "env", "--unset=SIMNIC_DOORBELL",
               "UCX_UD_CCBUF_RX_BUFFERS=32", "UCX_RC_CCBUF_MAX_CONNECTIONS=1",
               "UCX_CCBUF_TX_QUEUE_LEN=16", "UCX_CCBUF_RX_QUEUE_LEN=16",
               "UCX_RC_CCBUF_ASYNC_INTERVAL=8ms",
               "UCX_UD_CCBUF_ASYNC_INTERVAL=8ms", "UCX_WARN_UNUSED_ENV_VARS=n",
               argv[0], argv[1], argv[2], text, "host", NULL);
        pair_fail("exec", "failed");
    }

    close(fds[1]);
    for (i = 0; i < count; ++i) {
        pair_expect("receiving an address",
                    read(host->fd, &peers[i].address, sizeof(address_t)) > 0);
    }
}

/* The hosts need the cores too */
static void poll_gently(const side_t *side)
{
    if (uct_worker_progress(side->worker) == 0) {
        usleep(NAP_USEC);
    }
}

static void host_stop(const host_t *host, const side_t *side)
{
    int status = -1;

    close(host->fd);
    while (waitpid(host->pid, &status, WNOHANG) == 0) {
        poll_gently(side);
    }

    pair_expect("a host of peers", status == 0);
}

static int is_done(ucs_status_t status)
{
    if ((status == UCS_ERR_NO_RESOURCE) || (status == UCS_INPROGRESS)) {
        return 0;
    }

    pair_check("contacting a peer", status);
    return 1;
}

static void peer_advance(const side_t *side, peer_t *peer)
{
    if (peer->ep == NULL) {
        peer->ep = side_reach(side, &peer->address);
    }

    peer->has_sent = peer->has_sent ||
                     is_done(uct_ep_am_short(peer->ep, COUNTED_AM_ID, 0, NULL,
                                             0));
    peer->has_arrived = peer->has_arrived ||
                        (peer->has_sent &&
                         is_done(uct_ep_flush(peer->ep, 0, NULL)));
}

static void contact_all(const side_t *side, peer_t *peers, int count)
{
    int oldest = 0;
    int i;

    while (oldest < count) {
        for (i = oldest; i < ucs_min(oldest + AT_ONCE, count); ++i) {
            peer_advance(side, &peers[i]);
        }

        while ((oldest < count) && peers[oldest].has_arrived) {
            ++oldest;
        }

        poll_gently(side);
    }
}

static COUNTED void counted_idle(const side_t *side)
{
    int i;

    for (i = 0; i < IDLE_POLLS; ++i) {
        uct_worker_progress(side->worker);
    }
}

static void count_idle(const side_t *side)
{
    /* The first round takes the last completions and acknowledgements */
    counted_idle(side);
    CALLGRIND_START_INSTRUMENTATION;
    counted_idle(side);
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;
}

static uct_ep_h endpoint_open(const side_t *side, address_t *address)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                              .iface      = side->iface};
    uct_ep_h ep;

    CHECK(uct_ep_create(&params, &ep));
    CHECK(uct_iface_get_device_address(side->iface, (void *)address->device));
    CHECK(uct_ep_get_address(ep, (void *)address->target));
    return ep;
}

static void measure_endpoints(char **argv, int count)
{
    static side_t ends[MAX_HOSTS * HOST_IFACES][2];
    address_t addresses[2];
    pair_t pair;
    int i, j;

    pair_open(argv[1], argv[2], &pair);
    for (i = 1; i < count; ++i) {
        ends[i][0] = pair.sender;
        ends[i][1] = pair.receiver;
        for (j = 0; j < 2; ++j) {
            ends[i][j].ep = endpoint_open(&ends[i][j], &addresses[j]);
        }

        side_connect(&ends[i][0], &addresses[1]);
        side_connect(&ends[i][1], &addresses[0]);
    }

    pair_settle(&pair);
    count_idle(&pair.sender);
    for (i = 1; i < count; ++i) {
        uct_ep_destroy(ends[i][0].ep);
        uct_ep_destroy(ends[i][1].ep);
    }

    pair_close(&pair);
}

static void measure(char **argv, int count)
{
    static peer_t peers[MAX_HOSTS * HOST_IFACES];
    host_t hosts[MAX_HOSTS];
    int used = 0;
    usage_t before, after;
    address_t address;
    domain_t domain;
    side_t side;
    int i;

    for (i = 0; i < count; i += HOST_IFACES) {
        host_start(argv, ucs_min(count - i, HOST_IFACES), &hosts[used++],
                   peers + i);
    }

    domain_open(argv[1], argv[2], &domain);
    side_open(&domain, &side, &address);

    before = usage_now();
    contact_all(&side, peers, count);
    after = usage_now();
    printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
           after.usec - before.usec, after.descriptors - before.descriptors,
           after.shared - before.shared, after.private - before.private);

    count_idle(&side);

    /* Peers take their leave one by one, while this side can still answer */
    while (used > 0) {
        host_stop(&hosts[--used], &side);
    }

    for (i = 0; i < count; ++i) {
        uct_ep_destroy(peers[i].ep);
    }

    side_close(&side);
    domain_close(&domain);
}

int main(int argc, char **argv)
{
    long count       = (argc >= 4) ? strtol(argv[3], NULL, 10) : 0;
    int by_endpoints = (argc == 5) && (strcmp(argv[4], "endpoints") == 0);

    if ((argc == 5) && (strcmp(argv[4], "host") == 0) &&
        (count <= HOST_IFACES)) {
        host_main(argv[1], argv[2], count);
        return EXIT_SUCCESS;
    }

    if ((argc != (4 + by_endpoints)) || (count < 1) ||
        (count > ((long)MAX_HOSTS * HOST_IFACES))) {
        pair_fail("Usage", "peers TRANSPORT DEVICE 1..10000 [endpoints]");
    }

    if (by_endpoints) {
        measure_endpoints(argv, count);
    } else {
        measure(argv, count);
    }

    return EXIT_SUCCESS;
}
