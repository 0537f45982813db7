/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An ordinary OpenSHMEM program that checks puts, gets and atomics, on static
 * data and on the symmetric heap. Each PE works on the next one round a ring,
 * and all contend for PE 0's words.
 */

#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LENGTH 300007
#define INCREMENTS 20

typedef struct {
    uint8_t bytes[MAX_LENGTH + 1];
    long flag;
    long counter, ticket_sum, swapped, winner, winners;
    unsigned long bits;
    int counter32;
} symmetric_t;

static symmetric_t static_data;
static uint8_t local[MAX_LENGTH + 1];

static int pe, pes, next, previous;
static long checked;

static void expect(const char *what, long actual, long expected)
{
    if (actual != expected) {
        fprintf(stderr, "shmem_check: PE %d: %s is %ld, expected %ld\n", pe,
                what, actual, expected);
        shmem_global_exit(EXIT_FAILURE);
        abort();
    }
}

static uint8_t data_byte(size_t offset, size_t length, int owner)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t word      = (offset + ((length + owner) << 32)) * odd;

    return ((word ^ (word >> 32)) * odd) >> 56;
}

static void fill(uint8_t *bytes, size_t length, int owner)
{
    size_t i;

    for (i = 0; i < length; ++i) {
        bytes[i] = data_byte(i, length, owner);
    }
}

static void
expect_bytes(const char *what, const uint8_t *bytes, size_t length, int owner)
{
    size_t i;

    for (i = 0; i < length; ++i) {
        expect(what, bytes[i], data_byte(i, length, owner));
    }

    expect("the byte after the end", bytes[length], 0);
    checked += length;
}

/* Only the fence says that the data is there when the flag is */
static void check_put(symmetric_t *data, size_t length)
{
    memset(data->bytes, 0, sizeof(data->bytes));
    fill(local, length, pe);
    shmem_barrier_all();

    shmem_putmem_nbi(data->bytes, local, length, next);
    shmem_fence();
    shmem_long_p(&data->flag, length, next);
    shmem_long_wait_until(&data->flag, SHMEM_CMP_EQ, length);
    expect_bytes("a byte of a put", data->bytes, length, previous);
    shmem_barrier_all();
}

static void check_get(symmetric_t *data, size_t length)
{
    memset(local, 0, sizeof(local));
    memset(data->bytes, 1, sizeof(data->bytes));
    fill(data->bytes, length, pe);
    shmem_barrier_all();

    shmem_getmem(local, data->bytes, length, next);
    expect_bytes("a byte of a get", local, length, next);
    shmem_barrier_all();
}

static void check_atomics(symmetric_t *data)
{
    const long total = (long)pes * INCREMENTS;
    long tickets     = 0;
    int i;

    for (i = 0; i < INCREMENTS; ++i) {
        tickets += shmem_long_atomic_fetch_inc(&data->counter, 0);
        shmem_int_atomic_add(&data->counter32, 3, 0);
    }

    shmem_long_atomic_add(&data->ticket_sum, tickets, 0);
    shmem_ulong_atomic_or(&data->bits, 1ul << pe, 0);
    if (shmem_long_atomic_compare_swap(&data->winner, 0, pe + 1, 0) == 0) {
        shmem_long_atomic_inc(&data->winners, 0);
    }

    expect("the first swap's result",
           shmem_long_atomic_swap(&data->swapped, pe + 1, next), 0);
    expect("the second swap's result",
           shmem_long_atomic_swap(&data->swapped, -pe - 1, next), pe + 1);
    shmem_barrier_all();

    expect("the swapped word", data->swapped, -previous - 1);
    expect("the counter", shmem_long_atomic_fetch(&data->counter, 0), total);
    if (pe == 0) {
        expect("the tickets' sum", data->ticket_sum, total * (total - 1) / 2);
        expect("the 32-bit counter", data->counter32, 3 * total);
        expect("the PEs' bits", data->bits, (1L << pes) - 1);
        expect("the count of winners", data->winners, 1);
    }
}

static void check(symmetric_t *data)
{
    static const size_t lengths[] = {1, 8, 1001, 8300, 70001, MAX_LENGTH};
    size_t i;

    for (i = 0; i < (sizeof(lengths) / sizeof(lengths[0])); ++i) {
        check_put(data, lengths[i]);
        check_get(data, lengths[i]);
    }

    check_atomics(data);
}

int main(void)
{
    symmetric_t *heap_data;

    shmem_init();
    pe       = shmem_my_pe();
    pes      = shmem_n_pes();
    next     = (pe + 1) % pes;
    previous = (pe + pes - 1) % pes;
    expect("whether a word has a bit for each PE", pes < 63, 1);

    heap_data = shmem_calloc(1, sizeof(*heap_data));
    expect("whether the heap had room", heap_data != NULL, 1);

    check(&static_data);
    check(heap_data);
    shmem_free(heap_data);
    if (pe == 0) {
        printf("checked %ld bytes between %d ranks\n", checked * pes, pes);
    }

    shmem_finalize();
    return EXIT_SUCCESS;
}
