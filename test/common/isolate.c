/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * isolate CMD...: runs CMD, as the same user, in a network namespace that has
 * only a loopback interface. ucx_perftest and mpirun listen on every address
 * and cannot be told not to.
 */

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static void __attribute__((noreturn)) fail(const char *what)
{
    fprintf(stderr, "isolate: %s: %s\n", what, strerror(errno));
    exit(EXIT_FAILURE);
}

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);

    if ((fd < 0) || (write(fd, text, strlen(text)) < 0)) {
        fail(path);
    }

    close(fd);
}

static void map_to_itself(const char *path, unsigned id)
{
    char text[32];

    snprintf(text, sizeof(text), "%u %u 1", id, id);
    write_file(path, text);
}

static void enter_user_namespace(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    if (unshare(CLONE_NEWUSER) != 0) {
        fail("cannot make a user namespace");
    }

    write_file("/proc/self/setgroups", "deny");
    map_to_itself("/proc/self/uid_map", uid);
    map_to_itself("/proc/self/gid_map", gid);
}

static void enter_network_namespace(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd;

    if (unshare(CLONE_NEWNET) != 0) {
        fail("cannot make a network namespace");
    }

    fd = socket(AF_INET, SOCK_DGRAM, 0);
    if ((fd < 0) || (ioctl(fd, SIOCSIFFLAGS, &request) != 0)) {
        fail("cannot bring up lo");
    }

    close(fd);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "Usage: isolate CMD...\n");
        return EXIT_FAILURE;
    }

    enter_user_namespace();
    enter_network_namespace();
    execvp(argv[1], argv + 1);
    fail(argv[1]);
}
