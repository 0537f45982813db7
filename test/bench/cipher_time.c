/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * cipher_time CIPHER CPU MSEC SIZE: prints SIZE and the nanoseconds to seal and
 * to open one text of that size, in a loop that does nothing else.
 */

#include "bare_cipher.h"
#include "pair.h"
#include "samples.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_SIZE 8192
#define BATCH    256

int main(int argc, char **argv)
{
    static uint8_t input[MAX_SIZE], text[MAX_SIZE];
    size_t size = (argc == 5) ? strtoul(argv[4], NULL, 10) : 0;
    bare_cipher_t sealer, opener;
    samples_t samples = {0};
    uint8_t tag[BARE_TAG_SIZE];
    int64_t start, end;
    int i;

    if ((size == 0) || (size > MAX_SIZE)) {
        pair_fail("Usage", "cipher_time CIPHER CPU MSEC 1..8192");
    }

    pin_to_cpu(argv[2]);
    bare_cipher_init(&sealer, argv[1]);
    bare_cipher_init(&opener, argv[1]);
    end = clock_nsec(CLOCK_MONOTONIC) + (strtol(argv[3], NULL, 10) * 1000000);
    do {
        start = clock_nsec(CLOCK_MONOTONIC);
        for (i = 0; i < BATCH; ++i) {
            bare_cipher_seal(&sealer, text, input, size, tag);
            bare_cipher_open(&opener, text, size, tag);
        }
    } while (samples_add(&samples,
                         (double)(clock_nsec(CLOCK_MONOTONIC) - start) /
                                 BATCH) &&
             (start < end));

    printf("%zu %.1f\n", size, samples_median(&samples));
    bare_cipher_cleanup(&opener);
    bare_cipher_cleanup(&sealer);
    return EXIT_SUCCESS;
}
