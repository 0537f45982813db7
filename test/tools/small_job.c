/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * small_job RANKS [IDLE_WORKERS]: a UCP job in which each rank gets a message
 * from every other. Each then prints its pid and what it holds: queue pairs,
 * descriptors, bytes of shared memory and doorbell pages. The job stays up
 * until the end of stdin.
 */

#include <simnic.h>
#include <ucp/api/ucp.h>

#include <dirent.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_RANKS    16
#define MAX_WORKERS  4
#define MAX_ADDRESS  1024
#define NAP_USEC     200
#define NAP_MSEC     10
#define LIFE_SECONDS 120

/* In memory that the ranks share */
static struct {
    unsigned arrivals;
    char addresses[MAX_RANKS][MAX_ADDRESS];
} *job;

static const ucp_request_param_t no_params;
static unsigned num_ranks, num_idle;
static ucp_worker_h worker;

static void expect(const char *what, int is_fine)
{
    if (!is_fine) {
        fprintf(stderr, "small_job: %s failed\n", what);
        exit(EXIT_FAILURE);
    }
}

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        usleep(NAP_USEC);
    }
}

static void barrier(void)
{
    unsigned before = __atomic_fetch_add(&job->arrivals, 1, __ATOMIC_SEQ_CST);

    while ((__atomic_load_n(&job->arrivals, __ATOMIC_SEQ_CST) / num_ranks) ==
           (before / num_ranks)) {
        progress();
    }
}

static void complete(const char *what, ucs_status_ptr_t request)
{
    expect(what, !UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            progress();
        }

        expect(what, ucp_request_check_status(request) == UCS_OK);
        ucp_request_free(request);
    }
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count   = 0;

    expect("listing descriptors", folder != NULL);
    while (readdir(folder) != NULL) {
        ++count;
    }

    closedir(folder);
    return count;
}

static ucp_context_h start(unsigned rank)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_TAG};
    ucp_worker_params_t worker_params = {0};
    ucp_address_t *address;
    ucp_context_h context;
    size_t length;

    expect("starting UCP",
           (ucp_init(&params, NULL, &context) == UCS_OK) &&
                   (ucp_worker_create(context, &worker_params, &worker) ==
                    UCS_OK) &&
                   (ucp_worker_get_address(worker, &address, &length) ==
                    UCS_OK) &&
                   (length <= MAX_ADDRESS));
    memcpy(job->addresses[rank], address, length);
    ucp_worker_release_address(worker, address);
    return context;
}

static void exchange(unsigned rank)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    unsigned step, value;
    ucp_ep_h ep;

    for (step = 1; step < num_ranks; ++step) {
        params.address = (void *)job->addresses[(rank + step) % num_ranks];
        expect("connecting", ucp_ep_create(worker, &params, &ep) == UCS_OK);
        complete("sending",
                 ucp_tag_send_nbx(ep, &rank, sizeof(rank), step, &no_params));
        complete("receiving", ucp_tag_recv_nbx(worker, &value, sizeof(value),
                                               step, UINT64_MAX, &no_params));
        expect("checking a message", ((value + step) % num_ranks) == rank);
    }

    complete("flushing", ucp_worker_flush_nbx(worker, &no_params));
}

static void run_rank(unsigned rank)
{
    struct pollfd input   = {.fd = STDIN_FILENO, .events = POLLIN};
    int descriptors       = count_descriptors();
    ucp_context_h context = start(rank);
    simnic_counters_t counters;
    const ucp_worker_params_t params = {0};
    ucp_worker_h idle[MAX_WORKERS];
    simnic_objects_t objects;
    unsigned count;

    for (count = 0; count < num_idle; ++count) {
        expect("starting a worker",
               ucp_worker_create(context, &params, &idle[count]) == UCS_OK);
    }

    barrier();
    exchange(rank);
    barrier();

    expect("finding the simulated NIC",
           (simnic_counters_get != NULL) && (simnic_objects_get != NULL));
    simnic_counters_get(&counters);
    simnic_objects_get(&objects);
    printf("%d %" PRIu64 " %d %" PRIu64 " %" PRIu64 "\n", (int)getpid(),
           objects.qps, count_descriptors() - descriptors,
           counters.shared_bytes, objects.doorbell_pages);
    fflush(stdout);

    while (poll(&input, 1, NAP_MSEC) <= 0) {
        ucp_worker_progress(worker);
    }

    barrier();
    while (count > 0) {
        ucp_worker_destroy(idle[--count]);
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

int main(int argc, char **argv)
{
    int failures = 0, status;
    unsigned rank;
    pid_t pid;

    num_ranks = (argc >= 2) ? strtoul(argv[1], NULL, 10) : 0;
    num_idle  = (argc >= 3) ? strtoul(argv[2], NULL, 10) : 0;
    expect("reading IDLE_WORKERS", num_idle <= MAX_WORKERS);
    expect("reading RANKS", (num_ranks >= 2) && (num_ranks <= MAX_RANKS));
    job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect("mmap", job != MAP_FAILED);

    for (rank = 0; rank < num_ranks; ++rank) {
        pid = fork();
        expect("fork", pid >= 0);
        if (pid == 0) {
            /* A rank whose peer has died would wait for ever */
            alarm(LIFE_SECONDS);
            run_rank(rank);
            return EXIT_SUCCESS;
        }
    }

    while (wait(&status) > 0) {
        failures += status != 0;
    }

    return (failures == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
