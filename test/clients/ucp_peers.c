/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucp_peers.h"

#include "mockgpu/device.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_EXCHANGE 65536

pair_t pair;

static int pair_socket;
static pid_t pair_pids[2]; /* Side 1 starts first, so side 0 knows it */

void pair_fail(const char *format, ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    fprintf(stderr, "side %d: %s\n", pair.rank, message);
    _exit(EXIT_FAILURE);
}

void pair_check_status(const char *what, ucs_status_t status)
{
    if (status != UCS_OK) {
        pair_fail("%s: %s", what, ucs_status_string(status));
    }
}

int pair_run(void (*side)(void))
{
    int sockets[2], status, i;
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0) {
        pair_fail("socketpair: %m");
    }

    setlinebuf(stdout);
    for (pair.rank = 1; pair.rank >= 0; --pair.rank) {
        pair_pids[pair.rank] = fork();
        if (pair_pids[pair.rank] < 0) {
            pair_fail("fork: %m");
        } else if (pair_pids[pair.rank] == 0) {
            /* A side whose peer has died would spin for ever */
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            pair_socket = sockets[pair.rank];
            side();
            exit(EXIT_SUCCESS);
        }
    }

    for (i = 0; i < 2; ++i) {
        pid = wait(&status);
        if (pid < 0) {
            pair_fail("wait: %m");
        }

        if (pair.ends_in_kill && (pid == pair_pids[1]) && WIFSIGNALED(status) &&
            (WTERMSIG(status) == SIGKILL)) {
            continue;
        }

        if (WIFSIGNALED(status)) {
            fprintf(stderr, "side %d died of signal %d\n", pid == pair_pids[1],
                    WTERMSIG(status));
        }

        if (status != 0) {
            return EXIT_FAILURE;
        }
    }

    return EXIT_SUCCESS;
}

void pair_open(const ucp_config_t *config, uint64_t features,
               ucs_thread_mode_t thread_mode)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = features};

    pair_open_with(config, &params, thread_mode);
}

void pair_open_with(const ucp_config_t *config, const ucp_params_t *params,
                    ucs_thread_mode_t thread_mode)
{
    const ucp_worker_params_t worker_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = thread_mode};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    pair_check(ucp_init(params, config, &pair.context));
    pair_check(ucp_worker_create(pair.context, &worker_params, &pair.worker));
    pair_check(ucp_worker_query(pair.worker, &attr));
    if (attr.thread_mode != thread_mode) {
        pair_fail("this UCX was built without support for threads");
    }
}

void pair_close(void)
{
    const mockgpu_counters_t *gpu = &mockgpu_ucx_counters;

    if (!pair.ends_in_kill) {
        pair_barrier();
    }

    printf("side %d: checked=%zu gpu_copies=%zu gpu_bytes=%zu "
           "gpu_longest=%zu\n",
           pair.rank, pair.checked, gpu->copies, gpu->bytes, gpu->longest);
    ucp_worker_destroy(pair.worker);
    ucp_cleanup(pair.context);
}

void pair_progress(void)
{
    if (ucp_worker_progress(pair.worker) == 0) {
        sched_yield();
    }
}

ucs_status_t pair_wait(ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        pair_progress();
    }

    ucp_request_free(request);
    return status;
}

void *pair_exchange(const void *data, size_t length)
{
    void *answer = malloc(MAX_EXCHANGE);

    if ((answer == NULL) || (length > MAX_EXCHANGE) ||
        (send(pair_socket, data, length, 0) < 0)) {
        pair_fail("cannot send %zu bytes to the other side: %m", length);
    }

    while (recv(pair_socket, answer, MAX_EXCHANGE, MSG_DONTWAIT) < 0) {
        if (errno != EAGAIN) {
            pair_fail("recv: %m");
        }

        pair_progress();
    }

    return answer;
}

void pair_barrier(void)
{
    free(pair_exchange("", 1));
}

void pair_sleep(void)
{
    char byte = 0;

    if ((send(pair_socket, &byte, 1, 0) < 0) ||
        (recv(pair_socket, &byte, 1, 0) < 0)) {
        pair_fail("cannot wait for the other side: %m");
    }
}

void pair_kill_other(void)
{
    if (kill(pair_pids[1], SIGKILL) != 0) {
        pair_fail("kill: %m");
    }
}
