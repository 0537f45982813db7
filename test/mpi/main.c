/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpi_check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_MAX_MIB 4
#define LIMIT_MAX_MIB   1024 /* MPI counts in int */

typedef struct {
    const char *name;
    void (*run)(void);
    const char *description;
} section_t;

static const section_t sections[] = {
        {"all-to-all", check_all_to_all, "all to all, as first contact"},
        {"p2p", check_point_to_point, "point to point"},
        {"collectives", check_collectives, "collectives"},
        {"win-create", check_created_window,
         "put, get and atomics on a malloc'ed window"},
        {"win-allocate", check_allocated_window,
         "put, get and atomics on an allocated window"},
        {"win-send", check_send_from_window,
         "point to point between allocated windows"},
        {"win-sleep", check_sleeping_target, "a window whose owner sleeps"},
        {"counter", check_contended_counter, "a contended counter"},
};

job_t job;

static void __attribute__((noreturn)) usage(const char *bad_argument)
{
    size_t i;

    if (job.rank == 0) {
        fprintf(stderr,
                "mpi_check: bad argument '%s'\n"
                "Usage: mpi_check [-m MIB] [-s] [SECTION...]\n"
                "  -m MIB         the largest message, 1 to %d (%d)\n"
                "  -s             name the source of every receive\n",
                bad_argument, LIMIT_MAX_MIB, DEFAULT_MAX_MIB);
        for (i = 0; i < ARRAY_SIZE(sections); ++i) {
            fprintf(stderr, "  %-14s %s\n", sections[i].name,
                    sections[i].description);
        }
    }

    MPI_Finalize();
    exit(EXIT_FAILURE);
}

static unsigned section_bit(const char *name)
{
    size_t i;

    for (i = 0; i < ARRAY_SIZE(sections); ++i) {
        if (strcmp(name, sections[i].name) == 0) {
            return 1u << i;
        }
    }

    usage(name);
}

/* Returns the selected sections as a bit mask */
static unsigned parse_arguments(int argc, char **argv)
{
    unsigned long max_mib = DEFAULT_MAX_MIB;
    unsigned selected     = 0;
    char *end;
    int i;

    job.any_source = MPI_ANY_SOURCE;
    for (i = 1; i < argc; ++i) {
        if (strcmp(argv[i], "-s") == 0) {
            job.any_source = job.previous;
            continue;
        }

        if ((strcmp(argv[i], "-m") != 0) || (i + 1 == argc)) {
            selected |= section_bit(argv[i]);
            continue;
        }

        max_mib = strtoul(argv[++i], &end, 10);
        if ((*end != '\0') || (max_mib < 1) || (max_mib > LIMIT_MAX_MIB)) {
            usage(argv[i]);
        }
    }

    job.max_length = max_mib << 20;
    return (selected != 0) ? selected : ~0u;
}

int main(int argc, char **argv)
{
    unsigned selected;
    uint64_t total;
    size_t i;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    job.next     = (job.rank + 1) % job.size;
    job.previous = (job.rank + job.size - 1) % job.size;
    selected     = parse_arguments(argc, argv);

    for (i = 0; i < ARRAY_SIZE(sections); ++i) {
        if (!(selected & (1u << i))) {
            continue;
        }

        sections[i].run();
        MPI_Barrier(MPI_COMM_WORLD);
        if (job.rank == 0) {
            printf("correct: %s\n", sections[i].description);
            fflush(stdout);
        }
    }

    MPI_Reduce(&job.received, &total, 1, MPI_UINT64_T, MPI_SUM, 0,
               MPI_COMM_WORLD);
    if (job.rank == 0) {
        printf("checked %" PRIu64 " bytes between %d ranks\n", total, job.size);
    }

    MPI_Finalize();
    return EXIT_SUCCESS;
}
