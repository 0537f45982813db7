/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpi_check.h"

#include <stdlib.h>

#define GUARD      64
#define MAX_LENGTH ((1 << 20) + 5)
#define SUM_COUNT  300
#define ROUNDS     20

#define FIELD(_name) offsetof(layout_t, _name)

/* What every rank's window holds */
typedef struct {
    int64_t counter64;
    int64_t swapped64;
    int64_t bits64;
    int32_t counter32;
    int32_t swapped32;
    int64_t sums[SUM_COUNT];
    /* The guards' odd length leaves the data unaligned */
    char before[GUARD + 1];
    char data[MAX_LENGTH + GUARD];
} layout_t;

typedef struct {
    MPI_Win handle;
    layout_t *local;
    int passive; /* Locks in place of fences */
} window_t;

/* Begins an access to the target, after all ranks' local stores */
static void epoch_open(const window_t *window, int target)
{
    if (window->passive) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->handle);
    } else {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle);
    }
}

/* On return, the accesses of all ranks are complete */
static void epoch_close(const window_t *window, int target)
{
    if (window->passive) {
        MPI_Win_unlock(target, window->handle);
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    }
}

static void check_put(const window_t *window, char *buffer, size_t length)
{
    layout_t *local = window->local;

    data_clear(local->before, sizeof(local->before));
    data_clear(local->data, length + GUARD);
    data_fill(buffer, length, job.rank, length);

    epoch_open(window, job.next);
    MPI_Put(buffer, length, MPI_BYTE, job.next, FIELD(data), length, MPI_BYTE,
            window->handle);
    epoch_close(window, job.next);

    data_expect("put", local->data, length, job.previous, length);
    data_expect_clear("before a put", local->before, sizeof(local->before));
    data_expect_clear("after a put", local->data + length, GUARD);
}

static void check_get(const window_t *window, char *buffer, size_t length)
{
    data_fill(window->local->data, length, job.rank, length + 1);
    data_clear(buffer, length + GUARD);

    epoch_open(window, job.next);
    MPI_Get(buffer, length, MPI_BYTE, job.next, FIELD(data), length, MPI_BYTE,
            window->handle);
    epoch_close(window, job.next);

    data_expect("get", buffer, length, job.next, length + 1);
    data_expect_clear("after a get", buffer + length, GUARD);
}

/* All ranks update rank 0 at once, itself included */
static void check_accumulate(const window_t *window)
{
    int64_t bit = INT64_C(1) << (job.rank % 63);
    int64_t limits[SUM_COUNT];
    int64_t all_bits;
    int64_t i;

    window->local->bits64 = 0;
    for (i = 0; i < SUM_COUNT; ++i) {
        window->local->sums[i] = 0;
        limits[i]              = i + job.rank;
    }

    epoch_open(window, 0);
    MPI_Accumulate(limits, SUM_COUNT, MPI_INT64_T, 0, FIELD(sums), SUM_COUNT,
                   MPI_INT64_T, MPI_SUM, window->handle);
    MPI_Accumulate(&bit, 1, MPI_INT64_T, 0, FIELD(bits64), 1, MPI_INT64_T,
                   MPI_BXOR, window->handle);
    epoch_close(window, 0);

    MPI_Reduce(&bit, &all_bits, 1, MPI_INT64_T, MPI_BXOR, 0, MPI_COMM_WORLD);
    if (job.rank != 0) {
        return;
    }

    expect_value("the accumulated bits", window->local->bits64, all_bits);
    for (i = 0; i < SUM_COUNT; ++i) {
        expect_value("an accumulated sum", window->local->sums[i],
                     (i * job.size) + (job.size * (job.size - 1) / 2));
    }
}

static int64_t sum_over_ranks(int64_t value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    return value;
}

/* Contended counters must hand out each ticket exactly once */
static void check_fetch_and_add(const window_t *window)
{
    static const int64_t one64 = 1;
    static const int32_t one32 = 1;
    int64_t total              = (int64_t)ROUNDS * job.size;
    int64_t sum64 = 0, sum32 = 0;
    int64_t tickets64[ROUNDS];
    int32_t tickets32[ROUNDS];
    int i;

    window->local->counter64 = 0;
    window->local->counter32 = 0;

    epoch_open(window, 0);
    for (i = 0; i < ROUNDS; ++i) {
        MPI_Fetch_and_op(&one64, &tickets64[i], MPI_INT64_T, 0,
                         FIELD(counter64), MPI_SUM, window->handle);
        MPI_Fetch_and_op(&one32, &tickets32[i], MPI_INT32_T, 0,
                         FIELD(counter32), MPI_SUM, window->handle);
    }
    epoch_close(window, 0);

    for (i = 0; i < ROUNDS; ++i) {
        sum64 += tickets64[i];
        sum32 += tickets32[i];
    }

    expect_value("the sum of 64-bit tickets", sum_over_ranks(sum64),
                 total * (total - 1) / 2);
    expect_value("the sum of 32-bit tickets", sum_over_ranks(sum32),
                 total * (total - 1) / 2);
    if (job.rank == 0) {
        expect_value("the 64-bit counter", window->local->counter64, total);
        expect_value("the 32-bit counter", window->local->counter32, total);
    }
}

/* Exactly one rank wins, and the others and the target all see which */
static void expect_one_winner(const char *what, int64_t fetched, int64_t stored)
{
    int64_t winner = sum_over_ranks((fetched == -1) ? job.rank : 0);

    expect_value(what, sum_over_ranks(fetched == -1), 1);
    expect_value("the value that a compare-and-swap fetched", fetched,
                 (winner == job.rank) ? -1 : winner);
    if (job.rank == 0) {
        expect_value("the value that a compare-and-swap left", stored, winner);
    }
}

static void check_compare_and_swap(const window_t *window)
{
    int64_t vacant64 = -1, rank64 = job.rank, fetched64;
    int32_t vacant32 = -1, rank32 = job.rank, fetched32;

    window->local->swapped64 = vacant64;
    window->local->swapped32 = vacant32;

    epoch_open(window, 0);
    MPI_Compare_and_swap(&rank64, &vacant64, &fetched64, MPI_INT64_T, 0,
                         FIELD(swapped64), window->handle);
    MPI_Compare_and_swap(&rank32, &vacant32, &fetched32, MPI_INT32_T, 0,
                         FIELD(swapped32), window->handle);
    epoch_close(window, 0);

    expect_one_winner("the number of 64-bit winners", fetched64,
                      window->local->swapped64);
    expect_one_winner("the number of 32-bit winners", fetched32,
                      window->local->swapped32);
}

/* A get and a put lose updates unless the lock and the flush both hold */
static void check_exclusive_lock(const window_t *window)
{
    int64_t value;
    int i;

    window->local->counter64 = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    for (i = 0; i < ROUNDS; ++i) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->handle);
        MPI_Get(&value, 1, MPI_INT64_T, 0, FIELD(counter64), 1, MPI_INT64_T,
                window->handle);
        MPI_Win_flush(0, window->handle);
        ++value;
        MPI_Put(&value, 1, MPI_INT64_T, 0, FIELD(counter64), 1, MPI_INT64_T,
                window->handle);
        MPI_Win_unlock(0, window->handle);
    }

    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank == 0) {
        expect_value("the locked counter", window->local->counter64,
                     (int64_t)ROUNDS * job.size);
    }
}

static void check_window(window_t *window)
{
    static const size_t lengths[] = {1, 8, 100, 4097, 70001, MAX_LENGTH};
    char *buffer                  = data_alloc(MAX_LENGTH + GUARD);
    size_t i;

    for (window->passive = 0; window->passive <= 1; ++window->passive) {
        for (i = 0; i < ARRAY_SIZE(lengths); ++i) {
            check_put(window, buffer, lengths[i]);
            check_get(window, buffer, lengths[i]);
        }

        check_accumulate(window);
        check_fetch_and_add(window);
        check_compare_and_swap(window);
    }

    check_exclusive_lock(window);
    MPI_Win_free(&window->handle);
    free(buffer);
}

void check_created_window(void)
{
    window_t window = {.local = data_alloc(sizeof(layout_t))};

    MPI_Win_create(window.local, sizeof(layout_t), 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window.handle);
    check_window(&window);
    free(window.local);
}

void check_allocated_window(void)
{
    window_t window;

    MPI_Win_allocate(sizeof(layout_t), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                     &window.local, &window.handle);
    check_window(&window);
}
