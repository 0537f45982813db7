/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * sealed_time CIPHER DEVICE CPU OTHER_CPU MSEC: the host's nanoseconds for a
 * 64-byte message on rc_ccbuf, open and sealed; those of a bare seal and open;
 * and the excess of the second over the other two. That is a small difference
 * of large times, so it is taken within each sample, where the three are a few
 * milliseconds apart. UCX_CCBUF_KEY_FILE names a key.
 */

#include "bare_cipher.h"
#include "burst.h"
#include "samples.h"

#include <stdio.h>

#define SIZE  64
#define BATCH 128

static double cipher_time(bare_cipher_t *sealer, bare_cipher_t *opener)
{
    static uint8_t input[SIZE], text[SIZE];
    int64_t start = clock_nsec(CLOCK_MONOTONIC);
    uint8_t tag[BARE_TAG_SIZE];
    int i;

    for (i = 0; i < BATCH; ++i) {
        bare_cipher_seal(sealer, text, input, SIZE, tag);
        bare_cipher_open(opener, text, SIZE, tag);
    }

    return (double)(clock_nsec(CLOCK_MONOTONIC) - start) / BATCH;
}

static void open_in_mode(const char *seal, const char *device, pair_t *pair)
{
    setenv("UCX_CCBUF_SEAL", seal, 1);
    pair_open("rc_ccbuf", device, pair);
    pair_settle(pair);
}

int main(int argc, char **argv)
{
    static samples_t opens, sealeds, ciphers, excesses;
    pair_t open_pair, sealed_pair, probe;
    double open, sealed, cipher;
    bare_cipher_t sealer, opener;
    int64_t end;

    if (argc != 6) {
        pair_fail("Usage", "sealed_time CIPHER DEVICE CPU OTHER_CPU MSEC");
    }

    pin_to_cpu(argv[4]);
    bare_cipher_init(&sealer, argv[1]);
    bare_cipher_init(&opener, argv[1]);
    setenv("UCX_CCBUF_CIPHER", argv[1], 1);
    open_in_mode("off", argv[2], &open_pair);
    open_in_mode("on", argv[2], &sealed_pair);
    open_in_mode("off", argv[2], &probe);
    pin_to_cpu(argv[3]);

    end = clock_nsec(CLOCK_MONOTONIC) + (strtol(argv[5], NULL, 10) * 1000000);
    do {
        open   = burst_time(&open_pair, &probe, SIZE);
        sealed = burst_time(&sealed_pair, &probe, SIZE);
        cipher = cipher_time(&sealer, &opener);
    } while (samples_add(&opens, open) && samples_add(&sealeds, sealed) &&
             samples_add(&ciphers, cipher) &&
             samples_add(&excesses, sealed - open - cipher) &&
             (clock_nsec(CLOCK_MONOTONIC) < end));

    printf("open %.1f\nsealed %.1f\ncipher %.1f\nexcess %.1f\n",
           samples_median(&opens), samples_median(&sealeds),
           samples_median(&ciphers), samples_median(&excesses));
    pair_close(&probe);
    pair_close(&sealed_pair);
    pair_close(&open_pair);
    bare_cipher_cleanup(&opener);
    bare_cipher_cleanup(&sealer);
    return EXIT_SUCCESS;
}
