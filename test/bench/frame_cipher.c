/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * frame_cipher CIPHER MSEC: the nanoseconds to seal and open 32 bytes, with the
 * module's calls, with each library's own, and with the fastest of those. They
 * take turns every few microseconds.
 */

#include "config.h"

#include "bare_cipher.h"
#include "samples.h"
#include "uct_ifaces.h"

#include <uct/ib/ccbuf/crypto/cipher.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#define FRAME_SIZE 32
#define MAX_WAYS   (1 + BARE_MAX_LIBRARIES)

static uct_ccbuf_aead_t aead;

static int module_seal(const bare_nonce_t *nonce, void *output,
                       const void *input, size_t length, uint8_t *tag)
{
    uct_ccbuf_text_t text = {NULL, 0, input, output, length};

    return uct_ccbuf_aead_seal(&aead, (const void *)nonce, &text, tag);
}

static int
module_open(const bare_nonce_t *nonce, void *data, size_t length, uint8_t *tag)
{
    uct_ccbuf_text_t text = {NULL, 0, data, data, length};

    return uct_ccbuf_aead_open(&aead, (const void *)nonce, &text, tag);
}

static void module_init(const char *name)
{
    static const uint8_t key[UCT_CCBUF_CIPHER_KEY_SIZE] = "it guards nothing";
    uct_ccbuf_cipher_t cipher;

    for (cipher = 0; strcmp(uct_ccbuf_cipher_names[cipher], name) != 0;) {
        pair_expect("finding the cipher", ++cipher < UCT_CCBUF_CIPHER_LAST);
    }

    CHECK(uct_ccbuf_aead_init(&aead, cipher));
    pair_expect("setting the key", uct_ccbuf_aead_set_key(&aead, key));
}

int main(int argc, char **argv)
{
    bare_cipher_t ways[MAX_WAYS] = {{"module", module_seal, module_open}};
    static samples_t samples[MAX_WAYS];
    double fastest = INFINITY, nsec;
    int has_room   = 1;
    unsigned count, i;
    int64_t end;

    if (argc != 3) {
        pair_fail("Usage", "frame_cipher CIPHER MSEC");
    }

    module_init(argv[1]);
    count = 1 + bare_cipher_list(argv[1], &ways[1]);
    end   = clock_nsec(CLOCK_MONOTONIC) + (strtol(argv[2], NULL, 10) * 1000000);
    do {
        for (i = 0; i < count; ++i) {
            has_room = samples_add(&samples[i],
                                   bare_cipher_time(&ways[i], FRAME_SIZE));
        }
    } while (has_room && (clock_nsec(CLOCK_MONOTONIC) < end));

    for (i = 0; i < count; ++i) {
        nsec    = samples_median(&samples[i]);
        fastest = ((i > 0) && (nsec < fastest)) ? nsec : fastest;
        printf("%s %.1f\n", ways[i].library, nsec);
    }

    printf("fastest %.1f\n", fastest);
    uct_ccbuf_aead_cleanup(&aead);
    return EXIT_SUCCESS;
}
