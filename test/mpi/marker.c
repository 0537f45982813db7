/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two ranks pass a text that only they know, by messages and through a window,
 * and add to one counter. Rank 0 prints a line if all arrived.
 */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARKER "ccbuf-plaintext-"
#define LENGTH (1 << 20)
#define ADDS   200L


static void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "marker: %s went wrong\n", what);
        exit(EXIT_FAILURE);
    }
}

static void pass_messages(int peer, const char *text, char *received)
{
    int length;

    for (length = 64; length <= LENGTH; length *= 4) {
        memset(received, 0, length);
        MPI_Sendrecv(text, length, MPI_CHAR, peer, 0, received, length,
                     MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(memcmp(text, received, length) == 0, "a message");
    }
}

static void pass_through_window(int peer, const char *text, char *received)
{
    char *memory   = calloc(1, LENGTH + sizeof(long));
    const long one = 1;
    long sum;
    MPI_Win window;
    int i;

    require(memory != NULL, "an allocation");
    memset(received, 0, LENGTH);
    MPI_Win_create(memory, LENGTH + sizeof(long), 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(text, LENGTH, MPI_CHAR, peer, 0, LENGTH, MPI_CHAR, window);
    for (i = 0; i < ADDS; ++i) {
        MPI_Accumulate(&one, 1, MPI_LONG, 0, LENGTH, 1, MPI_LONG, MPI_SUM,
                       window);
    }

    MPI_Win_fence(0, window);
    MPI_Get(received, LENGTH, MPI_CHAR, peer, 0, LENGTH, MPI_CHAR, window);
    MPI_Get(&sum, 1, MPI_LONG, 0, LENGTH, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
    require(memcmp(text, received, LENGTH) == 0, "a put or a get");
    require(sum == (2 * ADDS), "an accumulate");
    MPI_Win_free(&window);
    free(memory);
}

int main(int argc, char **argv)
{
    char *text = malloc(2UL * LENGTH);
    int rank, i;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    require(text != NULL, "an allocation");
    for (i = 0; i < LENGTH; ++i) {
        text[i] = MARKER[i % strlen(MARKER)];
    }

    pass_messages(1 - rank, text, text + LENGTH);
    pass_through_window(1 - rank, text, text + LENGTH);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("checked %d bytes between 2 ranks\n", 6 * LENGTH);
    }

    free(text);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
