/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An OpenSHMEM program whose PEs pass a token round a ring. Each waits by
 * reading a plain variable, with no call into the library, so the token moves
 * only if a put needs nothing of its target.
 */

#include <sched.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

#define LAPS 10

static long static_token;

/* Returns the number of hops that the token had made at its last visit */
static long pass_token(long *token)
{
    int pe = shmem_my_pe(), count = shmem_n_pes();
    long hops;

    *token = 0;
    shmem_barrier_all();

    for (hops = pe; hops < ((long)LAPS * count); hops += count) {
        while (*(volatile long *)token != hops) {
            sched_yield();
        }

        shmem_long_p(token, hops + 1, (pe + 1) % count);
        shmem_quiet();
    }

    shmem_barrier_all();
    return *token;
}

int main(void)
{
    long static_hops, heap_hops;
    long *heap_token;

    shmem_init();
    heap_token = shmem_malloc(sizeof(*heap_token));
    if (heap_token == NULL) {
        fprintf(stderr, "shmem_spin: the symmetric heap is full\n");
        shmem_global_exit(EXIT_FAILURE);
        return EXIT_FAILURE;
    }

    static_hops = pass_token(&static_token);
    heap_hops   = pass_token(heap_token);
    if (shmem_my_pe() == 0) {
        printf("%ld hops in static data, %ld on the heap\n", static_hops,
               heap_hops);
    }

    shmem_free(heap_token);
    shmem_finalize();
    return EXIT_SUCCESS;
}
