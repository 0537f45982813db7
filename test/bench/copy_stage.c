/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * copy_stage open|CIPHER THREADS MSEC BUFFER_KIB [CHUNK_KIB]: the module's copy
 * jobs with no NIC, between a registered buffer and a ring of staging. It runs
 * each direction with no pool and with THREADS threads beside the caller, in
 * turns, and prints the best MSEC of each in GB/s.
 */

#include "config.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <uct/ib/ccbuf/flow/clock.h>
#include <uct/ib/ccbuf/mem/copy_queue.h>
#include <ucs/sys/math.h>

#include <stdio.h>
#include <stdlib.h>

/* As many as one peer may use by default */
#define SLOTS  8
#define ROUNDS 15

typedef struct {
    _Alignas(128) uct_ccbuf_copy_job_t job;
    uint8_t seal[UCT_CCBUF_MAX_CHUNK_SEAL];
} slot_t;

static slot_t slots[SLOTS];
static uct_ccbuf_link_keys_t *keys;
static ucs_region_table_t *regions;
static ucs_region_t region = {.rights = UCS_REGION_ALL};
static char *buffer, *staging;
static size_t chunk_size = 256ul << 10;

static void expect(const char *what, int is_true)
{
    if (!is_true) {
        fprintf(stderr, "copy_stage: %s failed\n", what);
        exit(1);
    }
}

static void usage(void)
{
    fputs("Usage: copy_stage open|CIPHER THREADS MSEC BUFFER_KIB [CHUNK_KIB]\n",
          stderr);
    exit(2);
}

static size_t parse(const char *text, size_t least, size_t most)
{
    char *end;
    size_t value = strtoul(text, &end, 10);

    if ((end == text) || (*end != '\0') || (value < least) || (value > most)) {
        usage();
    }

    return value;
}

static void start(uct_ccbuf_copy_queue_t *queue, size_t number, int is_to_user)
{
    slot_t *slot = &slots[number % SLOTS];

    slot->job = (uct_ccbuf_copy_job_t){
            .user = buffer +
                    ((number % (region.length / chunk_size)) * chunk_size),
            .staging        = staging + ((number % SLOTS) * chunk_size),
            .length         = chunk_size,
            .is_to_user     = is_to_user,
            .regions        = regions,
            .token          = region.token,
            .checked_length = chunk_size};
    uct_ccbuf_channel_seal_chunk(keys, &slot->job, slot->seal);
    if (uct_ccbuf_copy_queue_has_threads(queue)) {
        uct_ccbuf_copy_queue_submit(queue, &slot->job);
    } else {
        uct_ccbuf_copy_queue_run(queue, &slot->job);
    }
}

static void retire(uct_ccbuf_copy_queue_t *queue, size_t number)
{
    const uct_ccbuf_copy_job_t *job = &slots[number % SLOTS].job;

    while (!uct_ccbuf_copy_job_is_done(job)) {
        uct_ccbuf_copy_queue_help(queue);
    }

    expect("a job", (job->result == UCS_REGION_OK) && !job->is_forged);
}

/* In GB/s. What goes to the user is what the last run from it has left. */
static double run(uct_ccbuf_copy_queue_t *queue, int is_to_user, size_t msec)
{
    static size_t number;
    uct_ccbuf_time_t begin = uct_ccbuf_now();
    size_t first           = number;
    size_t i;

    for (i = 0; i < SLOTS; ++i) {
        start(queue, number++, is_to_user);
    }

    while (uct_ccbuf_now() < (begin + (msec * UCT_CCBUF_MSEC))) {
        retire(queue, number);
        start(queue, number++, is_to_user);
    }

    for (i = 0; i < SLOTS; ++i) {
        retire(queue, i);
    }

    return (double)((number - first) * chunk_size) /
           (double)(uct_ccbuf_now() - begin);
}

static void compare(unsigned threads, size_t msec)
{
    static const char *const directions[] = {"from_user", "to_user"};
    uct_ccbuf_copy_queue_t *queues[2];
    double best[2][2] = {{0}};
    unsigned round, in, pooled;
    double rate;

    expect("making the queues",
           (uct_ccbuf_copy_queue_create(0, &queues[0]) == UCS_OK) &&
                   (uct_ccbuf_copy_queue_create(threads, &queues[1]) ==
                    UCS_OK));
    for (round = 0; round < (4 * ROUNDS); ++round) {
        in               = round % 2;
        pooled           = (round / 2) % 2;
        rate             = run(queues[pooled], (int)in, msec);
        best[in][pooled] = ucs_max(best[in][pooled], rate);
    }

    for (in = 0; in < 2; ++in) {
        printf("%s_alone %.2f\n", directions[in], best[in][0]);
        printf("%s_pooled %.2f\n", directions[in], best[in][1]);
        printf("%s_speedup %.2f\n", directions[in], best[in][1] / best[in][0]);
    }

    uct_ccbuf_copy_queue_destroy(queues[0]);
    uct_ccbuf_copy_queue_destroy(queues[1]);
}

int main(int argc, char **argv)
{
    uct_ccbuf_seal_params_t params = {.key_limit = UCT_CCBUF_SEAL_MAX_LIMIT};
    uct_ccbuf_keyring_t *keyring   = NULL;
    size_t threads, msec;

    if ((argc < 5) || (argc > 6)) {
        usage();
    }

    params.is_sealed = strcmp(argv[1], "open") != 0;
    while (params.is_sealed &&
           (strcmp(argv[1], uct_ccbuf_cipher_names[params.cipher]) != 0)) {
        if (++params.cipher == UCT_CCBUF_CIPHER_LAST) {
            usage();
        }
    }

    threads = parse(argv[2], 0, UCT_CCBUF_MAX_COPY_THREADS);
    msec    = parse(argv[3], 1, 10000);
    if (argc == 6) {
        chunk_size = parse(argv[5], 1, UCT_CCBUF_MAX_CHUNK >> 10) << 10;
    }

    region.length = parse(argv[4], chunk_size >> 10, 1ul << 30) << 10;
    buffer        = malloc(region.length);
    expect("allocating",
           (buffer != NULL) && (posix_memalign((void **)&staging, 4096,
                                               SLOTS * chunk_size) == 0));
    memset(buffer, 1, region.length);
    region.address = (uintptr_t)buffer;
    expect("registering", (ucs_region_table_create(&regions) == UCS_OK) &&
                                  (ucs_region_add(regions, &region) == UCS_OK));

    if (params.is_sealed) {
        expect("making the keyring",
               uct_ccbuf_keyring_create(&params, &keyring) == UCS_OK);
        keys = uct_ccbuf_link_keys_create(keyring, UCT_CCBUF_KEYS_OWN);
        expect("making the keys",
               (keys != NULL) && uct_ccbuf_link_keys_start(keys, keyring));
        printf("estimated_frame_ns %.1f\n",
               1e9 * uct_ccbuf_channel_frame_time(params.cipher));
    }

    printf("estimated %.2f\n",
           1e-9 * uct_ccbuf_channel_copy_rate(params.is_sealed, params.cipher));
    compare(threads, msec);

    if (params.is_sealed) {
        uct_ccbuf_link_keys_destroy(keys);
        uct_ccbuf_keyring_destroy(keyring);
    }

    ucs_region_table_destroy(regions);
    free(staging);
    free(buffer);
    return 0;
}
