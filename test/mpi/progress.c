/* SPDX-License-Identifier: BSD-3-Clause */

/* What a job needs of its transport's progress, and of many peers at once */

#include "mpi_check.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ASLEEP_FILE  "mpi_check.asleep"
#define DONE_FILE    "mpi_check.done"
#define NAP_USEC     1000
#define DATA_LENGTH  100003
#define BLOCK_LENGTH 5003 /* More than one datagram */
#define UPDATES      300

#define FIELD(_name) offsetof(sleeper_t, _name)

typedef struct {
    int64_t counter;
    char incoming[DATA_LENGTH];
    char outgoing[DATA_LENGTH];
} sleeper_t;

static void file_signal(const char *name)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (fd < 0) {
        job_fail("cannot create %s: %m", name);
    }

    close(fd);
}

/* Sleeps, with no MPI call, until it can remove the file */
static void file_wait(const char *name)
{
    while (unlink(name) != 0) {
        usleep(NAP_USEC);
    }
}

static void access_sleeper(MPI_Win window, int target)
{
    static const int64_t addend = 5;
    sleeper_t *mine             = data_alloc(sizeof(*mine));

    data_fill(mine->outgoing, DATA_LENGTH, job.rank, 1);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(mine->outgoing, DATA_LENGTH, MPI_BYTE, target, FIELD(incoming),
            DATA_LENGTH, MPI_BYTE, window);
    MPI_Get(mine->incoming, DATA_LENGTH, MPI_BYTE, target, FIELD(outgoing),
            DATA_LENGTH, MPI_BYTE, window);
    MPI_Fetch_and_op(&addend, &mine->counter, MPI_INT64_T, target,
                     FIELD(counter), MPI_SUM, window);
    MPI_Win_unlock(target, window);

    data_expect("get from a sleeper", mine->incoming, DATA_LENGTH, target, 2);
    expect_value("the value fetched from a sleeper", mine->counter, 37);
    free(mine);
}

/*
 * The last rank sleeps from before rank 0 locks until after it has unlocked, so
 * a transport that needs the target's MPI calls hangs. Both need one working
 * directory. In a job's first window, Open MPI connects only at that lock.
 */
void check_sleeping_target(void)
{
    sleeper_t *local = data_alloc(sizeof(*local));
    int target       = job.size - 1;
    MPI_Win window;

    if (target == 0) {
        free(local);
        return;
    }

    local->counter = 37;
    data_fill(local->outgoing, DATA_LENGTH, job.rank, 2);
    MPI_Win_create(local, sizeof(*local), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);

    if (job.rank == 0) {
        file_wait(ASLEEP_FILE);
        access_sleeper(window, target);
        file_signal(DONE_FILE);
    } else if (job.rank == target) {
        file_signal(ASLEEP_FILE);
        file_wait(DONE_FILE);
        data_expect("put to a sleeper", local->incoming, DATA_LENGTH, 0, 1);
        expect_value("the sleeper's counter", local->counter, 42);
    }

    MPI_Win_free(&window);
    free(local);
}

/* Every rank sends to every other before it waits, so their connects cross */
void check_all_to_all(void)
{
    size_t length         = (size_t)job.size * BLOCK_LENGTH;
    char *send            = data_alloc(length);
    char *recv            = data_alloc(length);
    MPI_Request *requests = data_alloc(job.size * sizeof(MPI_Request));
    size_t offset;
    int rank;

    for (rank = 0; rank < job.size; ++rank) {
        offset = (size_t)rank * BLOCK_LENGTH;
        data_fill(send + offset, BLOCK_LENGTH, job.rank, rank);
        MPI_Isend(send + offset, BLOCK_LENGTH, MPI_BYTE, rank, 0,
                  MPI_COMM_WORLD, &requests[rank]);
    }

    for (rank = 0; rank < job.size; ++rank) {
        MPI_Recv(recv + ((size_t)rank * BLOCK_LENGTH), BLOCK_LENGTH, MPI_BYTE,
                 rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    MPI_Waitall(job.size, requests, MPI_STATUSES_IGNORE);
    data_expect_blocks("first contact", recv, BLOCK_LENGTH, job.rank);

    data_clear(recv, length);
    MPI_Alltoall(send, BLOCK_LENGTH, MPI_BYTE, recv, BLOCK_LENGTH, MPI_BYTE,
                 MPI_COMM_WORLD);
    data_expect_blocks("all-to-all", recv, BLOCK_LENGTH, job.rank);

    free(requests);
    free(recv);
    free(send);
}

/* All ranks, the owner too, draw tickets from one word of an allocated window
 */
void check_contended_counter(void)
{
    static const int64_t one = 1;
    int64_t total            = (int64_t)UPDATES * job.size;
    int64_t sum              = 0;
    int64_t *counter, ticket;
    MPI_Win window;
    MPI_Info info;
    int i;

    /* Lets MPI use the network's atomics, in place of a lock, a get and a put
     */
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Win_allocate(sizeof(*counter), sizeof(*counter), info, MPI_COMM_WORLD,
                     &counter, &window);
    MPI_Info_free(&info);
    *counter = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock_all(0, window);
    for (i = 0; i < UPDATES; ++i) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        sum += ticket;
    }
    MPI_Win_unlock_all(window);

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect_value("the sum of the tickets", sum, total * (total - 1) / 2);
    if (job.rank == 0) {
        expect_value("the contended counter", *counter, total);
    } else {
        job.received += UPDATES * sizeof(ticket);
    }

    MPI_Win_free(&window);
}
