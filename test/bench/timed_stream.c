/* SPDX-License-Identifier: BSD-3-Clause */

#include "timed_stream.h"
#include "samples.h"
#include "threads.h"
#include "uct_ifaces.h"
#include "work_clock.h"

#include <simnic.h>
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

#define MAX_GROWTH      32
#define MIN_PASSES      3
#define PASS_NSEC       8000000L /* Shorter than most pauses of a virtual CPU */
#define SHORT_PASS_NSEC 1000000L /* And one more for each byte of a message */
#define SLEEP_USEC      500
#define LONG_SIZE       (16ul << 20) /* One such message is a whole pass */
#define MARK_STEP       1021 /* A prime, so that marks fall all over a chunk */

enum {
    WALL,
    REQUESTS,
    SENDER,
    RECEIVER,
    HELPERS,
    FIGURES
};

/* One side's account of a pass */
typedef struct {
    int64_t start, end;
    work_time_t work;
    uint64_t requests;
} account_t;

typedef struct {
    atomic_ulong arrivals;
    account_t sender, receiver;
} board_t;

typedef struct {
    stream_way_t side;
    uint64_t count; /* Of messages in a pass */
    samples_t samples[FIGURES];
} way_t;

static struct {
    way_t ways[STREAM_MAX_WAYS];
    unsigned num_ways;
    const stream_way_t *side; /* Of the chosen way */
    board_t *board;
    unsigned long barriers;
    int is_sender;
    const char *nic_cpu;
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

int stream_start(int argc, char **argv)
{
    struct sigaction action = {.sa_sigaction = on_receiver_end,
                               .sa_flags     = SA_SIGINFO | SA_NOCLDSTOP |
                                           SA_RESTART};
    pid_t pid;

    if (argc < 5) {
        pair_fail("The last arguments are", STREAM_USAGE);
    }

    stream.nic_cpu = (strcmp(argv[2], "-") != 0) ? argv[2] : NULL;
    stream.board   = stream_share(sizeof(*stream.board));
    stream.nsec    = strtol(argv[3], NULL, 10) * 1000000;
    stream.sizes   = argv + 4;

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

void stream_add(const stream_way_t *way)
{
    pair_expect("adding a way", stream.num_ways < STREAM_MAX_WAYS);
    stream.ways[stream.num_ways++].side = *way;
}

void stream_choose(unsigned way)
{
    stream.side = &stream.ways[way].side;
    stream.side->choose(stream.side->arg);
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

void stream_poll(void)
{
    if ((stream.side->poll != NULL) && (stream.side->poll() != 0)) {
        work_clock_busy();
    } else if (stream.nic_cpu != NULL) {
        work_clock_idle();
    }
}

static void stream_meet(int is_asleep)
{
    stream.barriers += 2;
    ++stream.board->arrivals;
    while (stream.board->arrivals < stream.barriers) {
        if (is_asleep) {
            usleep(SLEEP_USEC);
        } else {
            stream_poll();
        }
    }
}

void stream_barrier(void)
{
    stream_meet(0);
}

static uint64_t work_requests(void)
{
    simnic_counters_t counters = {0};

    if (simnic_counters_get != NULL) {
        simnic_counters_get(&counters);
    }

    return counters.work_requests;
}

/* Returns the nanoseconds from the first start to the last end */
static int64_t stream_pass(char *buffer, size_t size, uint64_t count)
{
    account_t account = {.start = INT64_MAX, .requests = work_requests()};
    board_t *board    = stream.board;

    work_clock_start();
    stream_meet(stream.side->is_asleep);
    if (stream.side->move != NULL) {
        account.start = clock_nsec(CLOCK_MONOTONIC);
        stream.side->move(buffer, size, count);
        account.end = clock_nsec(CLOCK_MONOTONIC);
    }

    stream_meet(stream.side->is_asleep);
    account.work     = work_clock_stop();
    account.requests = work_requests() - account.requests;

    *(stream.is_sender ? &board->sender : &board->receiver) = account;
    stream_meet(stream.side->is_asleep);
    return ucs_max(board->sender.end, board->receiver.end) -
           ucs_min(board->sender.start, board->receiver.start);
}

static char mark(size_t offset)
{
    return (char)(1 + ((offset / MARK_STEP) % 113));
}

/* Returns whether the way's passes were too short, and now have more messages
 */
static int stream_lengthen(way_t *way, size_t size, int64_t nsec)
{
    int64_t wanted = ucs_min(stream.nsec / (2 * MIN_PASSES),
                             ucs_min(SHORT_PASS_NSEC + (int64_t)size,
                                     PASS_NSEC));

    if (nsec >= (wanted / 2)) {
        return 0;
    }

    way->count = 1 + (way->count * ucs_min((double)wanted / nsec, MAX_GROWTH));
    return 1;
}

/* Checks one message, and finds how many make a pass */
static void stream_prepare(way_t *way, char *buffer, size_t size)
{
    size_t i;

    for (i = 0; i < size; i += MARK_STEP) {
        buffer[i] = stream.is_sender ? mark(i) : 0;
    }

    stream_pass(buffer, size, 1);
    for (i = 0; i < size; i += MARK_STEP) {
        pair_expect("checking the data", buffer[i] == mark(i));
    }

    for (i = 0; i < FIGURES; ++i) {
        way->samples[i].count = 0;
    }

    way->count = 1;
    while ((size < LONG_SIZE) &&
           stream_lengthen(way, size, stream_pass(buffer, size, way->count))) {
    }
}

static int64_t stream_sample(way_t *way, char *buffer, size_t size)
{
    const account_t *sender   = &stream.board->sender;
    const account_t *receiver = &stream.board->receiver;
    double bytes              = (double)size * way->count;
    int64_t nsec, sent, received;

    /* This way has lain idle, and its state has left the caches */
    if ((stream.num_ways > 1) && (size < LONG_SIZE)) {
        stream_pass(buffer, size, 1 + (way->count / 4));
    }

    nsec     = stream_pass(buffer, size, way->count);
    sent     = sender->work.own + sender->work.others;
    received = receiver->work.own + receiver->work.others;
    samples_add(&way->samples[WALL], bytes / nsec);
    samples_add(&way->samples[REQUESTS],
                (double)(sender->requests + receiver->requests) / way->count);
    samples_add(&way->samples[SENDER], bytes / sent);
    samples_add(&way->samples[RECEIVER], bytes / received);
    samples_add(&way->samples[HELPERS],
                100.0 * (sender->work.others + receiver->work.others) /
                        (sent + received));

    /* A pause, or a pool that grew, may have made too few look like enough */
    stream_lengthen(way, size, nsec);
    return nsec;
}

/* The machine's speed changes by the second. So another way's rate is the
 * first's, times the median ratio between passes of the same turn. */
static double stream_figure(const way_t *way, int figure)
{
    const samples_t *first = &stream.ways[0].samples[figure];
    static samples_t copy, ratios;
    size_t i;

    copy = way->samples[figure];
    if ((figure == REQUESTS) || (figure == HELPERS)) {
        return samples_median(&copy);
    }

    ratios.count = 0;
    for (i = 0; i < first->count; ++i) {
        samples_add(&ratios, copy.values[i] / first->values[i]);
    }

    copy = *first;
    return samples_median(&copy) * samples_median(&ratios);
}

static void stream_print(const way_t *way, size_t size)
{
    static const char *keys[] = {"wall", "requests", "sender", "receiver",
                                 "helpers"};
    int i;

    for (i = 0; i < ((stream.nic_cpu != NULL) ? FIGURES : SENDER); ++i) {
        printf("%s.%zu.%s %.6g\n", way->side.name, size, keys[i],
               stream_figure(way, i));
    }
}

static void stream_measure(char *buffer, size_t size)
{
    int64_t left = stream.nsec * stream.num_ways;
    unsigned passes, i;

    for (i = 0; i < stream.num_ways; ++i) {
        stream_choose(i);
        stream_prepare(&stream.ways[i], buffer, size);
    }

    for (passes = 0;
         (passes < MIN_PASSES) || ((left > 0) && (passes < MAX_SAMPLES));
         ++passes) {
        for (i = 0; i < stream.num_ways; ++i) {
            stream_choose(i);
            left -= stream_sample(&stream.ways[i], buffer, size);
        }
    }

    for (i = 0; (i < stream.num_ways) && stream.is_sender; ++i) {
        stream_print(&stream.ways[i], size);
    }
}

void stream_run(char *buffer)
{
    char **size;

    if (stream.nic_cpu != NULL) {
        threads_pin(THREAD_SIMULATOR, stream.nic_cpu);
    }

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
