/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers in other processes, forks, and signals. */

#include "nic_test.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NUM_STOPS 30

static sigjmp_buf after_fault;


static void connect_through(int socket, end_t *end, options_t options)
{
    address_t address;

    end_create(end, host_open(), options);
    address = end_address(end);
    CHECK_EQ(write(socket, &address, sizeof(address)), sizeof(address));
    CHECK_EQ(read(socket, &address, sizeof(address)), sizeof(address));
    end_connect(end, address);
    CHECK_EQ(write(socket, &address, 1), 1);
    CHECK_EQ(read(socket, &address, 1), 1);
}

/* Connects 'a' to a child that keeps the device busy until its parent is gone.
 */
static pid_t start_busy_peer(void)
{
    pid_t parent = getpid();
    int sockets[2];
    pid_t child;

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    child = fork();
    CHECK(child >= 0);
    if (child != 0) {
        connect_through(sockets[0], &a, (options_t){.short_timeout = true});
        return child;
    }

    connect_through(sockets[1], &b, (options_t){.short_timeout = true});
    while ((getppid() == parent) &&
           !execute(&b, REQUEST(RDMA_WRITE, .offset = BUFFER_SIZE / 2,
                                .remote_offset = BUFFER_SIZE / 2,
                                .length        = BUFFER_SIZE / 2))) {
        /* Each turn holds the fabric's lock for a while */
    }

    _exit(0);
}

TEST(a_stopped_peer_is_served_and_a_dead_one_is_not)
{
    pid_t child = start_busy_peer();
    uint64_t round;
    int status;

    for (round = 0; round < NUM_STOPS; ++round) {
        CHECK(!kill(child, SIGSTOP));
        CHECK((waitpid(child, &status, WUNTRACED) == child) &&
              WIFSTOPPED(status));
        CHECK(!execute(&a, REQUEST(ATOMIC_FA, .length = 8, .operand = 1)));
        CHECK_EQ(*(uint64_t *)a.data, round);
        CHECK(!kill(child, SIGCONT));
        usleep(100);
    }

    /* Not waited for: a zombie is dead too */
    CHECK(!kill(child, SIGKILL));
    CHECK_EQ(execute(&a, REQUEST(RDMA_READ, .length = 8)),
             SYNDROME(TRANSPORT_RETRY_EXC));
}

/* The handle of a queue pair that a child makes, and leaves behind */
static int handle_in_child(void)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        CHECK_EQ(ibv_destroy_qp(a.qp), EACCES);
        end_create(&b, host_open(), (options_t){0});
        end_connect(&b, end_address(&b));
        CHECK(!execute(&b, REQUEST(NOP)));
        _exit((int)b.qp->handle);
    }

    CHECK((waitpid(child, &status, 0) == child) && WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(children_leave_the_parent_alone_and_their_slots_are_reused)
{
    int first;

    pair();
    first = handle_in_child();
    CHECK(first > (int)b.qp->handle);
    CHECK_EQ(handle_in_child(), first);
    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .inline_text = "x")));
    CHECK_EQ(b.data[0], 'x');
}

TEST(closing_a_context_destroys_what_is_left_in_it)
{
    pair_with((options_t){.short_timeout = true}, (options_t){0});
    CHECK(!ibv_close_device(b.host->context));
    CHECK_EQ(execute(&a, REQUEST(RDMA_WRITE, .length = 8)),
             SYNDROME(TRANSPORT_RETRY_EXC));
}

static void on_fault(int signo)
{
    siglongjmp(after_fault, 1);
}

TEST_ON(the_program_gets_every_sigbus_but_the_doorbells, "coco", "trap", "")
{
    volatile char *beyond_end = mmap(NULL, 1, PROT_WRITE, MAP_SHARED,
                                     memfd_create("empty", 0), 0);
    struct sigaction action   = {.sa_handler = on_fault};

    pair();
    CHECK(!sigaction(SIGBUS, &action, NULL));
    CHECK(!execute(&a, REQUEST(NOP)));
    if (sigsetjmp(after_fault, 1) == 0) {
        *beyond_end = 1;
        test_fail(__FILE__, __LINE__, "the handler did not run");
    }

    CHECK(!execute(&a, REQUEST(NOP)));
    CHECK(signal(SIGBUS, SIG_DFL) == on_fault);
}
