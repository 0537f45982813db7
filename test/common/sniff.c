/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * sniff MARKER CMD...: runs CMD, and then prints how many packets on any
 * interface of this network namespace held MARKER. It needs to be root there.
 */

#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MS 20


int main(int argc, char **argv)
{
    static char packet[1 << 17];
    struct pollfd wire = {socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC,
                                 htons(ETH_P_ALL)),
                          POLLIN, 0};
    struct tpacket_stats stats;
    socklen_t size = sizeof(stats);
    int room = 1 << 24, status = 0;
    unsigned hits = 0;
    ssize_t length;
    pid_t pid;

    if (argc < 3) {
        errx(EXIT_FAILURE, "usage: sniff MARKER CMD...");
    }

    if ((wire.fd < 0) || (setsockopt(wire.fd, SOL_SOCKET, SO_RCVBUF, &room,
                                     sizeof(room)) != 0)) {
        err(EXIT_FAILURE, "cannot listen");
    }

    pid = fork();
    if (pid < 0) {
        err(EXIT_FAILURE, "cannot fork");
    }

    if (pid == 0) {
        execvp(argv[2], argv + 2);
        err(EXIT_FAILURE, "%s", argv[2]);
    }

    while ((poll(&wire, 1, POLL_MS) > 0) ||
           (waitpid(pid, &status, WNOHANG) == 0)) {
        length = recv(wire.fd, packet, sizeof(packet), MSG_DONTWAIT);
        hits += (length > 0) &&
                (memmem(packet, length, argv[1], strlen(argv[1])) != NULL);
    }

    if (getsockopt(wire.fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size) !=
        0) {
        err(EXIT_FAILURE, "cannot count the packets");
    }

    printf("sniff: %u of %u packets held the marker, and %u went unseen\n",
           hits, stats.tp_packets, stats.tp_drops);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
