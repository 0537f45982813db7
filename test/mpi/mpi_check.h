/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An ordinary MPI program that checks every byte that it receives. It knows
 * nothing of UCX or ccbuf. A wrong result aborts the job, as does an MPI error
 * through MPI's default handler.
 */

#ifndef MPI_CHECK_H_
#define MPI_CHECK_H_

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

typedef struct {
    int rank;
    int size;
    int next; /* Neighbours on a ring of all ranks */
    int previous;
    int any_source; /* MPI_ANY_SOURCE, or the previous rank instead */
    size_t max_length; /* Of the largest message */
    /* A lower bound on the bytes that this rank had from other ranks */
    uint64_t received;
} job_t;

extern job_t job;

void job_fail(const char *format, ...)
        __attribute__((noreturn, format(printf, 1, 2)));

void expect_value(const char *what, int64_t actual, int64_t expected);

/* Memory from malloc, filled by data_clear */
void *data_alloc(size_t length);

void data_clear(void *buffer, size_t length);

/* Fails if anything was written since data_clear */
void data_expect_clear(const char *what, const void *buffer, size_t length);

/* Writes bytes that depend on their offset, the sender and a label */
void data_fill(void *buffer, size_t length, int sender, size_t label);

/* Fails unless the buffer holds what data_fill wrote, and counts it */
void data_expect(const char *what, const void *buffer, size_t length,
                 int sender, size_t label);

/* The same for one block from each rank, in the order of the ranks */
void data_expect_blocks(const char *what, const char *blocks, size_t length,
                        size_t label);

void check_point_to_point(void);
void check_collectives(void);
void check_created_window(void);
void check_allocated_window(void);
void check_send_from_window(void);
void check_sleeping_target(void);
void check_all_to_all(void);
void check_contended_counter(void);

#endif
