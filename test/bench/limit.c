/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * limit open|CIPHER write|read|none SENDER_CPU RECEIVER_CPU MSEC SIZE...: the
 * bandwidth of a bare loop that does on each of two cores what a transfer from
 * malloc to malloc must do at the least. README.md lists its steps. The second
 * argument says whose core makes the simulated NIC's DMA copy: the sender's,
 * the receiver's, or neither, as with a real NIC.
 */

#include "bare_cipher.h"
#include "timed_stream.h"
#include "uct_ifaces.h"

#include <ucs/memory/copy.h>
#include <ucs/sys/math.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK      (64ul << 10)
#define RING_BYTES (8 * CHUNK)
#define MAX_SLOTS  128ul
#define LINE       _Alignas(128)

/* All that passes between the cores */
typedef struct {
    LINE char data[RING_BYTES];
    struct {
        LINE atomic_ulong filled; /* The number of its chunk, from 1 */
        uint8_t tag[BARE_TAG_SIZE];
    } slots[MAX_SLOTS];
    LINE atomic_ulong emptied;
} ring_t;

static LINE char staging[CHUNK], private[CHUNK];
static ring_t *ring;
static bare_cipher_t cipher;
static int is_sender, is_sealed, does_dma;
static uint64_t chunks, emptied;

/* Really copies, even where the compiler could pass the source on */
static const char *copy(char *to, const char *from, size_t length)
{
    ucs_copy_from_shared(to, from, length);
    return to;
}

static void send_chunk(const char *data, size_t length, size_t slot,
                       char *place, size_t slots)
{
    while ((chunks - emptied) > slots) {
        emptied = atomic_load_explicit(&ring->emptied, memory_order_acquire);
    }

    if (is_sealed) {
        bare_cipher_seal(&cipher, private, data, length, ring->slots[slot].tag);
        data = private;
    }

    copy(place, does_dma ? copy(staging, data, length) : data, length);
    atomic_store_explicit(&ring->slots[slot].filled, chunks,
                          memory_order_release);
}

static void
receive_chunk(char *data, size_t length, size_t slot, const char *place)
{
    while (atomic_load_explicit(&ring->slots[slot].filled,
                                memory_order_acquire) != chunks) {
    }

    if (does_dma) {
        place = copy(staging, place, length);
    }

    if (is_sealed) {
        place = copy(private, place, length);
        bare_cipher_open(&cipher, private, length, ring->slots[slot].tag);
    }

    copy(data, place, length);
    atomic_store_explicit(&ring->emptied, chunks, memory_order_release);
}

static void move(char *buffer, size_t size, uint64_t count)
{
    size_t stride = ucs_min(size, CHUNK);
    size_t slots  = ucs_min(RING_BYTES / stride, MAX_SLOTS);
    size_t slot   = 0;
    size_t offset, length;
    char *place;

    for (; count > 0; --count) {
        for (offset = 0; offset < size; offset += length) {
            length = ucs_min(size - offset, CHUNK);
            place  = ring->data + (slot * stride);
            ++chunks;
            if (is_sender) {
                send_chunk(buffer + offset, length, slot, place, slots);
            } else {
                receive_chunk(buffer + offset, length, slot, place);
            }

            slot = ((slot + 1) == slots) ? 0 : (slot + 1);
        }
    }
}

int main(int argc, char **argv)
{
    static const stream_ops_t ops = {move, NULL};
    char *buffer;

    if ((argc < 3) ||
        ((strcmp(argv[2], "write") != 0) && (strcmp(argv[2], "read") != 0) &&
         (strcmp(argv[2], "none") != 0))) {
        pair_fail("Usage", "limit open|CIPHER write|read|none " STREAM_USAGE);
    }

    is_sealed = strcmp(argv[1], "open") != 0;
    if (is_sealed) {
        bare_cipher_init(&cipher, argv[1]);
    }

    ring      = stream_share(sizeof(*ring));
    is_sender = stream_start(argc - 3, argv + 3, &ops);
    does_dma  = strcmp(argv[2], is_sender ? "write" : "read") == 0;
    buffer    = malloc(stream_max_size());
    pair_expect("malloc", buffer != NULL);
    stream_run(buffer);
    free(buffer);
    bare_cipher_cleanup(&cipher);
    return stream_finish();
}
