/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpi_check.h"

#include <stdlib.h>

static void check_broadcast(char *buffer, size_t length)
{
    int root;

    for (root = 0; root < job.size; ++root) {
        if (root == job.rank) {
            data_fill(buffer, length, root, length);
        }

        MPI_Bcast(buffer, length, MPI_BYTE, root, MPI_COMM_WORLD);
        data_expect("broadcast", buffer, length, root, length);
    }
}

static void check_gathers(char *send, char *recv, size_t length)
{
    data_fill(send, length, job.rank, 1);
    MPI_Allgather(send, length, MPI_BYTE, recv, length, MPI_BYTE,
                  MPI_COMM_WORLD);
    data_expect_blocks("allgather", recv, length, 1);

    data_fill(send, length, job.rank, 2);
    MPI_Gather(send, length, MPI_BYTE, recv, length, MPI_BYTE, 0,
               MPI_COMM_WORLD);
    if (job.rank == 0) {
        data_expect_blocks("gather", recv, length, 2);
    }
}

static void check_scatters(char *send, char *recv, size_t length)
{
    int root = job.size - 1;
    int rank;

    for (rank = 0; rank < job.size; ++rank) {
        data_fill(send + (rank * length), length, job.rank, rank);
    }

    data_clear(recv, job.size * length);
    MPI_Alltoall(send, length, MPI_BYTE, recv, length, MPI_BYTE,
                 MPI_COMM_WORLD);
    data_expect_blocks("all-to-all", recv, length, job.rank);

    data_clear(recv, length);
    MPI_Scatter(send, length, MPI_BYTE, recv, length, MPI_BYTE, root,
                MPI_COMM_WORLD);
    data_expect("scatter", recv, length, root, job.rank);
}

/* Rank r contributes (r + 1) * (i + 1) at index i */
static void expect_sums(const char *what, int64_t *sums, int count, int ranks)
{
    int64_t i;

    for (i = 0; i < count; ++i) {
        expect_value(what, sums[i], (i + 1) * ranks * (ranks + 1) / 2);
    }

    data_clear(sums, count * sizeof(*sums));
}

static void check_reductions(int64_t *send, int64_t *recv, int count)
{
    MPI_Request request;
    int64_t i;

    for (i = 0; i < count; ++i) {
        send[i] = (job.rank + 1) * (i + 1);
    }

    MPI_Allreduce(send, recv, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect_sums("an allreduce's sum", recv, count, job.size);

    MPI_Iallreduce(send, recv, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD,
                   &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_sums("a nonblocking allreduce's sum", recv, count, job.size);

    MPI_Scan(send, recv, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect_sums("a scan's sum", recv, count, job.rank + 1);

    MPI_Reduce(send, recv, count, MPI_INT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (job.rank == 0) {
        expect_sums("a reduce's sum", recv, count, job.size);
    }
}

void check_collectives(void)
{
    static const size_t lengths[] = {8, 1001, 40003, 1000005};
    void *send, *recv;
    size_t i;

    for (i = 0; i < ARRAY_SIZE(lengths); ++i) {
        send = data_alloc(job.size * lengths[i]);
        recv = data_alloc(job.size * lengths[i]);

        check_broadcast(recv, lengths[i]);
        check_gathers(send, recv, lengths[i]);
        check_scatters(send, recv, lengths[i]);
        check_reductions(send, recv, lengths[i] / sizeof(int64_t));

        free(recv);
        free(send);
    }
}
