/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Times the steps of a copy job, and the cipher on a short frame. Opening costs
 * what sealing does, so one message is sealed under a key that is thrown away,
 * and then opened again and again.
 */

#include "config.h"

#include "channel.h"

#include <ucs/debug/log_def.h>
#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif
#include <math.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>

#define UCT_CCBUF_COST_TILES  4
#define UCT_CCBUF_COST_FRAME  32
#define UCT_CCBUF_COST_FRAMES 32

/* The best counts, since the thread may lose its core in any one */
#define UCT_CCBUF_COST_ROUNDS 10


typedef struct {
    char staging[UCT_CCBUF_COST_TILES][UCT_CCBUF_MIN_TILE];
    char user[UCT_CCBUF_COST_TILES][UCT_CCBUF_MIN_TILE];
    char scratch[UCT_CCBUF_MIN_TILE];
    char message[UCT_CCBUF_MIN_TILE];
    uint8_t tag[UCT_CCBUF_CIPHER_MAX_TAG];
    uct_ccbuf_aead_t aead;
    int is_sealed;
} uct_ccbuf_cost_bench_t;


/* Times one round, in seconds for each unit */
typedef double (*uct_ccbuf_cost_round_t)(uct_ccbuf_cost_bench_t *bench);


static const uct_ccbuf_nonce_t uct_ccbuf_cost_nonce;


static double uct_ccbuf_cost_seconds_since(const struct timespec *start)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - start->tv_sec) +
           (1e-9 * (double)(now.tv_nsec - start->tv_nsec));
}

static int uct_ccbuf_cost_open(uct_ccbuf_cost_bench_t *bench, size_t length)
{
    uct_ccbuf_text_t text = {NULL, 0, bench->scratch, bench->scratch, length};

    return uct_ccbuf_aead_open(&bench->aead, &uct_ccbuf_cost_nonce, &text,
                               bench->tag);
}

/* As a NIC does, which leaves nothing in this core's caches */
static void uct_ccbuf_cost_deposit(char *staging, const char *tile)
{
#ifdef __x86_64__
    size_t i;

    for (i = 0; i < (UCT_CCBUF_MIN_TILE / sizeof(__m128i)); ++i) {
        _mm_stream_si128((__m128i *)staging + i,
                         _mm_load_si128((const __m128i *)tile + i));
    }

    _mm_mfence();
#else
    memcpy(staging, tile, UCT_CCBUF_MIN_TILE);
#endif
}

static double uct_ccbuf_cost_time_byte(uct_ccbuf_cost_bench_t *bench)
{
    struct timespec start;
    const char *source;
    unsigned i;

    for (i = 0; i < UCT_CCBUF_COST_TILES; ++i) {
        uct_ccbuf_cost_deposit(bench->staging[i], bench->message);
    }

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (i = 0; i < UCT_CCBUF_COST_TILES; ++i) {
        source = bench->staging[i];
        if (bench->is_sealed) {
            ucs_copy_bulk(bench->scratch, source, UCT_CCBUF_MIN_TILE);
            source = bench->scratch;
            if (!uct_ccbuf_cost_open(bench, UCT_CCBUF_MIN_TILE)) {
                return INFINITY;
            }
        }

        ucs_copy_bulk(bench->user[i], source, UCT_CCBUF_MIN_TILE);
    }

    return uct_ccbuf_cost_seconds_since(&start) / sizeof(bench->staging);
}

static double uct_ccbuf_cost_time_frame(uct_ccbuf_cost_bench_t *bench)
{
    struct timespec start;
    unsigned i;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (i = 0; i < UCT_CCBUF_COST_FRAMES; ++i) {
        ucs_copy_from_shared(bench->scratch, bench->message,
                             UCT_CCBUF_COST_FRAME);
        if (!uct_ccbuf_cost_open(bench, UCT_CCBUF_COST_FRAME)) {
            return INFINITY;
        }
    }

    return uct_ccbuf_cost_seconds_since(&start) / UCT_CCBUF_COST_FRAMES;
}

static int uct_ccbuf_cost_seal(uct_ccbuf_cost_bench_t *bench,
                               uct_ccbuf_cipher_t cipher, size_t length)
{
    uct_ccbuf_text_t text = {NULL, 0, bench->message, bench->message, length};
    uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE];

    return (getentropy(key, sizeof(key)) == 0) &&
           (uct_ccbuf_aead_init(&bench->aead, cipher) == UCS_OK) &&
           uct_ccbuf_aead_set_key(&bench->aead, key) &&
           uct_ccbuf_aead_seal(&bench->aead, &uct_ccbuf_cost_nonce, &text,
                               bench->tag);
}

/* Threads that race may each measure, and all get the first one's result. After
 * a failure, which gives 0, the next caller tries again. */
static double uct_ccbuf_cost_measure(double *known_p, int is_sealed,
                                     uct_ccbuf_cipher_t cipher, size_t length,
                                     uct_ccbuf_cost_round_t round)
{
    double best = INFINITY;
    uct_ccbuf_cost_bench_t *bench;
    double known, seconds;
    unsigned i;

    __atomic_load(known_p, &known, __ATOMIC_RELAXED);
    if (known > 0) {
        return known;
    }

    bench = mmap(NULL, sizeof(*bench), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (bench == MAP_FAILED) {
        ucs_diag("mmap() of buffers to time a copy failed: %m");
        return 0;
    }

    bench->is_sealed = is_sealed;
    if (!is_sealed || uct_ccbuf_cost_seal(bench, cipher, length)) {
        for (i = 0; i < UCT_CCBUF_COST_ROUNDS; ++i) {
            seconds = round(bench);
            best    = (seconds > 0) ? ucs_min(best, seconds) : best;
        }
    }

    uct_ccbuf_aead_cleanup(&bench->aead);
    munmap(bench, sizeof(*bench));
    return ((best < INFINITY) &&
            __atomic_compare_exchange(known_p, &known, &best, 0,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) ?
                   best :
                   known;
}

double uct_ccbuf_channel_copy_rate(int is_sealed, uct_ccbuf_cipher_t cipher)
{
    static double known[UCT_CCBUF_CIPHER_LAST + 1];
    double seconds = uct_ccbuf_cost_measure(
            &known[is_sealed ? cipher : UCT_CCBUF_CIPHER_LAST], is_sealed,
            cipher, UCT_CCBUF_MIN_TILE, uct_ccbuf_cost_time_byte);

    return (seconds > 0) ? (1 / seconds) : 0;
}

double uct_ccbuf_channel_frame_time(uct_ccbuf_cipher_t cipher)
{
    static double known[UCT_CCBUF_CIPHER_LAST];

    return uct_ccbuf_cost_measure(&known[cipher], 1, cipher,
                                  UCT_CCBUF_COST_FRAME,
                                  uct_ccbuf_cost_time_frame);
}
