/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpi_check.h"

#include <stdlib.h>

#define GUARD            64 /* Checked bytes on each side of a message */
#define MAX_MISALIGNMENT 7
#define SWEEP_LIMIT      (1ul << 20)
#define BURST_COUNT      300

static size_t buffer_length(void)
{
    return GUARD + MAX_MISALIGNMENT + job.max_length + GUARD;
}

/* Every rank sends to the next at once */
static void
shift(char *send_base, char *recv_base, size_t length, size_t misalignment)
{
    char *send = send_base + misalignment;
    char *recv = recv_base + GUARD + ((misalignment * 3) & MAX_MISALIGNMENT);
    MPI_Status status;
    int count;

    data_fill(send, length, job.rank, length);
    data_clear(recv - GUARD, GUARD + length + GUARD);
    MPI_Sendrecv(send, length, MPI_BYTE, job.next, 0, recv, length + GUARD,
                 MPI_BYTE, job.previous, 0, MPI_COMM_WORLD, &status);

    MPI_Get_count(&status, MPI_BYTE, &count);
    expect_value("the message's length", count, length);
    data_expect("message", recv, length, job.previous, length);
    data_expect_clear("before the message", recv - GUARD, GUARD);
    data_expect_clear("after the message", recv + length, GUARD);
}

/* Protocols and chunks change at powers of two, so try both sides of each */
static void sweep_lengths(char *send, char *recv)
{
    size_t length;

    for (length = 1; length < SWEEP_LIMIT; length *= 2) {
        shift(send, recv, length - 1, 1);
        shift(send, recv, length, 0);
        shift(send, recv, length + 1, MAX_MISALIGNMENT);
        shift(send, recv, length + (length / 2), 4);
    }

    shift(send, recv, SWEEP_LIMIT - 3, 5);
    shift(send, recv, job.max_length, 0);
}

/* Sends blocks with one stride, and receives them with another */
static void shift_strided(int blocks, int block_length)
{
    size_t send_stride = block_length + 3;
    size_t recv_stride = block_length + 11;
    char *send         = data_alloc(blocks * send_stride);
    char *recv         = data_alloc(blocks * recv_stride);
    MPI_Datatype send_type, recv_type;
    int i;

    for (i = 0; i < blocks; ++i) {
        data_fill(send + (i * send_stride), block_length, job.rank, i);
    }

    MPI_Type_vector(blocks, block_length, send_stride, MPI_BYTE, &send_type);
    MPI_Type_vector(blocks, block_length, recv_stride, MPI_BYTE, &recv_type);
    MPI_Type_commit(&send_type);
    MPI_Type_commit(&recv_type);
    MPI_Sendrecv(send, 1, send_type, job.next, 0, recv, 1, recv_type,
                 job.previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&recv_type);
    MPI_Type_free(&send_type);

    for (i = 0; i < blocks; ++i) {
        data_expect("strided block", recv + (i * recv_stride), block_length,
                    job.previous, i);
        data_expect_clear("between strided blocks",
                          recv + (i * recv_stride) + block_length,
                          recv_stride - block_length);
    }

    free(recv);
    free(send);
}

static size_t burst_length(int index)
{
    return (index % 50 == 49) ? 200000 : (1 + ((index * 37) % 3000));
}

/* More messages than a queue holds, all sent before any receive is posted */
static void shift_burst(char *recv)
{
    MPI_Request requests[BURST_COUNT];
    char *send[BURST_COUNT];
    MPI_Status status;
    int i;

    for (i = 0; i < BURST_COUNT; ++i) {
        send[i] = data_alloc(burst_length(i));
        data_fill(send[i], burst_length(i), job.rank, i);
        (i % 7 == 0 ? MPI_Issend : MPI_Isend)(send[i], burst_length(i),
                                              MPI_BYTE, job.next, i,
                                              MPI_COMM_WORLD, &requests[i]);
    }

    MPI_Barrier(MPI_COMM_WORLD);
    for (i = 0; i < BURST_COUNT; ++i) {
        MPI_Recv(recv, job.max_length, MPI_BYTE, job.any_source, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
        expect_value("the order of a burst's message", status.MPI_TAG, i);
        data_expect("burst", recv, burst_length(i), job.previous, i);
    }

    MPI_Waitall(BURST_COUNT, requests, MPI_STATUSES_IGNORE);
    for (i = 0; i < BURST_COUNT; ++i) {
        free(send[i]);
    }
}

void check_point_to_point(void)
{
    char *send = data_alloc(buffer_length());
    char *recv = data_alloc(buffer_length());

    sweep_lengths(send, recv);
    shift_strided(3, 5);
    shift_strided(1000, 13);
    shift_strided(20, 70001);
    shift_burst(recv);

    free(recv);
    free(send);
}

/* A window is the one way for an MPI program to get memory from UCX */
void check_send_from_window(void)
{
    char *plain = data_alloc(buffer_length());
    MPI_Win window;
    char *base;

    MPI_Win_allocate(2 * buffer_length(), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                     &base, &window);
    sweep_lengths(base, plain);
    sweep_lengths(plain, base);
    sweep_lengths(base, base + buffer_length());
    MPI_Win_free(&window);
    free(plain);
}
