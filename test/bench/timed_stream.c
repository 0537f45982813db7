/* SPDX-License-Identifier: BSD-3-Clause */

#include "timed_stream.h"
#include "uct_ifaces.h"
#include "samples.h"

#include <ucs/sys/math.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_GROWTH 32
#define PASS_NSEC  8000000L /* Shorter than most pauses of a virtual CPU */
#define MARK_STEP  1021 /* A prime, so that marks fall all over a chunk */

typedef struct {
    atomic_ulong arrivals;
    int64_t start, end;
} board_t;

static struct {
    const stream_ops_t *ops;
    board_t *board;
    unsigned long barriers;
    int is_sender;
    int64_t nsec;
    char **sizes;
} stream;

void *stream_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    pair_expect("mapping shared memory", memory != MAP_FAILED);
    return memory;
}

/* A side whose peer has failed would spin for ever */
static void on_receiver_end(int signal, siginfo_t *info, void *context)
{
    if ((info->si_code != CLD_EXITED) || (info->si_status != 0)) {
        _exit(EXIT_FAILURE);
    }
}

int stream_start(int argc, char **argv, const stream_ops_t *ops)
{
    struct sigaction action = {.sa_sigaction = on_receiver_end,
                               .sa_flags     = SA_SIGINFO | SA_NOCLDSTOP |
                                           SA_RESTART};
    pid_t pid;

    if (argc < 4) {
        pair_fail("The last arguments are", STREAM_USAGE);
    }

    stream.ops   = ops;
    stream.board = stream_share(sizeof(*stream.board));
    stream.nsec  = strtol(argv[2], NULL, 10) * 1000000;
    stream.sizes = argv + 3;

    sigaction(SIGCHLD, &action, NULL);
    pid = fork();
    pair_expect("fork", pid >= 0);
    stream.is_sender = pid != 0;
    if (!stream.is_sender) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }

    pin_to_cpu(argv[!stream.is_sender]);
    return stream.is_sender;
}

size_t stream_max_size(void)
{
    size_t max = 1;
    char **size;

    for (size = stream.sizes; *size != NULL; ++size) {
        max = ucs_max(max, strtoul(*size, NULL, 10));
    }

    return max;
}

void stream_barrier(void)
{
    stream.barriers += 2;
    ++stream.board->arrivals;
    while (stream.board->arrivals < stream.barriers) {
        if (stream.ops->poll != NULL) {
            stream.ops->poll();
        }
    }
}

/* Nanoseconds from the sender's start until the receiver has everything */
static int64_t stream_pass(char *buffer, size_t size, uint64_t count)
{
    stream_barrier();
    if (stream.is_sender) {
        stream.board->start = clock_nsec(CLOCK_MONOTONIC);
    }

    stream.ops->move(buffer, size, count);
    if (!stream.is_sender) {
        stream.board->end = clock_nsec(CLOCK_MONOTONIC);
    }

    stream_barrier();
    return stream.board->end - stream.board->start;
}

static char mark(size_t offset)
{
    return (char)(1 + ((offset / MARK_STEP) % 113));
}

static void stream_measure(char *buffer, size_t size)
{
    int64_t wanted    = ucs_min(stream.nsec, PASS_NSEC);
    samples_t samples = {0};
    uint64_t count    = 1;
    int64_t nsec, total;
    size_t i;

    /* Untimed: it connects, registers and fills the caches */
    stream_pass(buffer, size, 1);
    for (i = 0; i < size; i += MARK_STEP) {
        buffer[i] = stream.is_sender ? mark(i) : 0;
    }

    /* A pause can make a pass of too few messages look long, so each one that
     * is short starts the samples again */
    for (total = 0; total < stream.nsec;) {
        nsec = stream_pass(buffer, size, count);
        if (nsec < (wanted / 2)) {
            count = 1 + (count * ucs_min((double)wanted / nsec, MAX_GROWTH));
            total = 0;
            samples.count = 0;
        } else if (samples_add(&samples, (double)size * count / nsec)) {
            total += nsec;
        } else {
            break;
        }
    }

    for (i = 0; i < size; i += MARK_STEP) {
        pair_expect("checking the data", buffer[i] == mark(i));
    }

    if (stream.is_sender) {
        printf("%zu %.6g\n", size, samples_median(&samples));
    }
}

void stream_run(char *buffer)
{
    char **size;

    memset(buffer, -1, stream_max_size());
    for (size = stream.sizes; *size != NULL; ++size) {
        stream_measure(buffer, strtoul(*size, NULL, 10));
    }
}

int stream_finish(void)
{
    int status = 0;

    if (stream.is_sender) {
        pair_expect("the receiver", (wait(&status) > 0) && (status == 0));
    }

    return EXIT_SUCCESS;
}
