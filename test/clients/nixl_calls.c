/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an inference server does through NIXL, with checked data. Side 0 reads
 * and writes batches of blocks of side 1's memory, and then notifies it.
 */

#include "nixl_agent.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <simnic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LONG_BATCH  4096
#define SHORT_BATCH 128

/* Most are shorter than a cache's 16 to 256 KiB, to keep the test short */
static const size_t lengths[] = {16384, 2048, 100, 4096, 8200, 1, 512, 1000};
#define LARGE_EVERY  128
#define LARGE_LENGTH (262144 + 4096)

static int has_threads;
static ucs_memory_type_t type;
static char **step_names;

static buffer_t *buffer;
static unsigned label;

/* Cuts the buffer's start into blocks, in a scattered order, and returns their
 * total length. The count is a power of two. */
static size_t cut_blocks(agent_block_t *blocks, size_t count)
{
    size_t i, length, total = 0;

    for (i = 0; i < count; ++i) {
        length                     = ((i % LARGE_EVERY) == (LARGE_EVERY - 1)) ?
                                             LARGE_LENGTH :
                                             lengths[i % ARRAY_SIZE(lengths)];
        blocks[(i * 1237) % count] = (agent_block_t){total, length};
        total += length;
    }

    return total;
}

/* The side that the data goes to */
static int receives(agent_op_t op)
{
    return (op == AGENT_READ) == (pair.rank == 0);
}

/* Returns the batch's bytes */
static size_t start_batch(agent_op_t op, size_t count, void (*barrier)(void))
{
    static agent_block_t blocks[LONG_BATCH];
    size_t total = cut_blocks(blocks, count);

    ++label;
    buffer_fill(buffer, receives(op) ? 0 : total, label);
    barrier();
    if (pair.rank == 0) {
        agent_post(op, blocks, count);
    }

    return total;
}

/* A sleeping target makes no call until the whole batch is done */
static void check_batch(agent_op_t op, size_t count, int target_sleeps)
{
    size_t total = start_batch(op, count,
                               target_sleeps ? pair_sleep : agent_barrier);

    if (pair.rank == 0) {
        pair_check_status("a batch", agent_wait());
        agent_release();
        if (op == AGENT_READ) {
            buffer_expect("a batch of reads", buffer, total, label);
        }

        agent_notify(label);
    }

    if (target_sleeps) {
        pair_sleep();
    }

    if (pair.rank == 1) {
        agent_wait_for_notification(label);
        if (op == AGENT_WRITE) {
            buffer_expect("a batch of writes", buffer, total, label);
        }
    }

    agent_barrier();
}

static void step_batch(agent_op_t op)
{
    check_batch(op, LONG_BATCH, 0);
}

static void step_sleep(agent_op_t op)
{
    check_batch(op, LONG_BATCH, 1);
}

/* The next batch has other data, so a block that comes late shows */
static void step_abort(agent_op_t op)
{
    start_batch(op, LONG_BATCH, agent_barrier);
    if (pair.rank == 0) {
        agent_wait_for_start();
        agent_release();
        agent_disconnect(1);
        agent_connect();
    }

    agent_barrier();
    check_batch(op, LONG_BATCH, 0);
}

static void step_kill(agent_op_t op)
{
    ucs_status_t status;

    start_batch(op, LONG_BATCH, agent_barrier);
    if (pair.rank == 1) {
        agent_barrier();
        pair_fail("it was not killed");
    }

    agent_wait_for_start();
    pair_kill_other();
    status = agent_wait();
    if (status == UCS_OK) {
        pair_fail("a batch succeeded, though its target was killed");
    }

    printf("the batch failed: %s\n", ucs_status_string(status));
    agent_release();
}

typedef struct {
    const char *name;
    void (*run)(agent_op_t op);
    agent_op_t op;
} step_t;

static const step_t steps[] = {{"read", step_batch, AGENT_READ},
                               {"write", step_batch, AGENT_WRITE},
                               {"read-asleep", step_sleep, AGENT_READ},
                               {"write-asleep", step_sleep, AGENT_WRITE},
                               {"read-abort", step_abort, AGENT_READ},
                               {"write-abort", step_abort, AGENT_WRITE},
                               {"read-kill", step_kill, AGENT_READ},
                               {"write-kill", step_kill, AGENT_WRITE}};

static void __attribute__((noreturn)) usage(void)
{
    fprintf(stderr,
            "Usage: nixl_calls [-t] host|gpu STEP...\n"
            "  -t    a progress thread and four more workers, as under vLLM\n"
            "  STEP  read or write, alone or with -asleep, -abort or -kill;\n"
            "        a kill comes last\n");
    exit(EXIT_FAILURE);
}

static const step_t *find_step(const char *name)
{
    size_t i;

    for (i = 0; i < ARRAY_SIZE(steps); ++i) {
        if (strcmp(name, steps[i].name) == 0) {
            return &steps[i];
        }
    }

    usage();
}

/* A short batch connects, while a simulated NIC looks for its first bytes */
static void check_first_batch(void)
{
    __typeof__(simnic_watch) *watch     = dlsym(RTLD_DEFAULT, "simnic_watch");
    __typeof__(simnic_watch_hits) *hits = dlsym(RTLD_DEFAULT,
                                                "simnic_watch_hits");
    uint8_t marker[16];
    size_t i;

    for (i = 0; i < sizeof(marker); ++i) {
        marker[i] = buffer_byte(i, label + 1);
    }

    if (watch != NULL) {
        watch(marker, sizeof(marker));
    }

    check_batch(AGENT_READ, SHORT_BATCH, 0);
    if (watch != NULL) {
        printf("side %d: plaintext=%" PRIu64 "\n", pair.rank, hits());
        watch(NULL, 0);
    }
}

static void run_side(void)
{
    static agent_block_t blocks[LONG_BATCH];
    const step_t *step;
    char **name;

    /* The spare bytes show a write beyond the end */
    buffer = agent_open(has_threads, type, cut_blocks(blocks, LONG_BATCH) + 64);
    if (pair.rank == 0) {
        agent_connect();
    }

    check_first_batch();
    for (name = step_names; *name != NULL; ++name) {
        step = find_step(*name);
        step->run(step->op);
    }

    if (pair.rank == 0) {
        agent_disconnect(!pair.ends_in_kill);
    }

    if (!pair.ends_in_kill) {
        agent_barrier();
    }

    agent_close();
}

int main(int argc, char **argv)
{
    char **name;
    int option;

    while ((option = getopt(argc, argv, "t")) != -1) {
        if (option != 't') {
            usage();
        }

        has_threads = 1;
    }

    type = ((argc - optind) >= 2) ? buffer_parse_type(argv[optind]) :
                                    UCS_MEMORY_TYPE_UNKNOWN;
    if (type == UCS_MEMORY_TYPE_UNKNOWN) {
        usage();
    }

    step_names = argv + optind + 1;
    for (name = step_names; *name != NULL; ++name) {
        if (pair.ends_in_kill) {
            usage();
        }

        pair.ends_in_kill = find_step(*name)->run == step_kill;
    }

    return pair_run(run_side);
}
