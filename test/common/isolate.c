/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * isolate [--link] CMD...: runs CMD, as the same user, in a network namespace
 * that has only a loopback interface. ucx_perftest and mpirun listen on every
 * address and cannot be told not to. --link adds a pair of interfaces that lead
 * only to each other, for programs that shun loopback.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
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

/* The address may be NULL */
static void bring_up(const char *name, const char *address)
{
    struct sockaddr_in inet = {.sin_family = AF_INET};
    int fd                  = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq request    = {.ifr_flags = IFF_UP};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    if ((fd < 0) || (ioctl(fd, SIOCSIFFLAGS, &request) != 0)) {
        fail(name);
    }

    if (address != NULL) {
        inet_pton(AF_INET, address, &inet.sin_addr);
        memcpy(&request.ifr_addr, &inet, sizeof(inet));
        if (ioctl(fd, SIOCSIFADDR, &request) != 0) {
            fail(address);
        }
    }

    close(fd);
}

/* The kernel names the two ends, and has made them when send() returns */
static void add_link(void)
{
    const struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr info, kind;
        char name[8];
    } request = {.header = {sizeof(request), RTM_NEWLINK,
                            NLM_F_REQUEST | NLM_F_CREATE, 0, 0},
                 .info   = {RTA_LENGTH(RTA_LENGTH(sizeof(request.name))),
                            IFLA_LINKINFO},
                 .kind   = {RTA_LENGTH(sizeof(request.name)), IFLA_INFO_KIND},
                 .name   = "veth"};
    int fd    = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);

    if ((fd < 0) || (send(fd, &request, sizeof(request), 0) < 0)) {
        fail("cannot add a link");
    }

    close(fd);
    bring_up("veth1", NULL);
    bring_up("veth0", "192.0.2.1");
}

int main(int argc, char **argv)
{
    int has_link = (argc > 1) && (strcmp(argv[1], "--link") == 0);

    argv += has_link;
    if (argc < (2 + has_link)) {
        fprintf(stderr, "Usage: isolate [--link] CMD...\n");
        return EXIT_FAILURE;
    }

    enter_user_namespace();
    if (unshare(CLONE_NEWNET) != 0) {
        fail("cannot make a network namespace");
    }

    bring_up("lo", NULL);
    if (has_link) {
        add_link();
    }
    execvp(argv[1], argv + 1);
    fail(argv[1]);
}
