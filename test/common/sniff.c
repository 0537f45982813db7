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
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MS 20

/* The ring holds all of a job's traffic, however long we get no CPU. A socket's
 * own buffer is capped at a few milliseconds of it. */
#define BLOCK_SIZE (256ul << 10)
#define BLOCKS     256


typedef struct {
    struct pollfd wire;
    char *ring;
    unsigned next_block;
    const char *marker;
    unsigned seen, hits;
} sniffer_t;


static void open_ring(sniffer_t *sniffer)
{
    const struct tpacket_req3 shape = {.tp_block_size     = BLOCK_SIZE,
                                       .tp_block_nr       = BLOCKS,
                                       .tp_frame_size     = BLOCK_SIZE,
                                       .tp_frame_nr       = BLOCKS,
                                       .tp_retire_blk_tov = POLL_MS};
    const int version               = TPACKET_V3;
    int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_ALL));

    if ((fd < 0) ||
        (setsockopt(fd, SOL_PACKET, PACKET_VERSION, &version,
                    sizeof(version)) != 0) ||
        (setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &shape, sizeof(shape)) !=
         0)) {
        err(EXIT_FAILURE, "cannot listen");
    }

    sniffer->wire = (struct pollfd){fd, POLLIN, 0};
    sniffer->ring = mmap(NULL, BLOCKS * BLOCK_SIZE, PROT_READ | PROT_WRITE,
                         MAP_SHARED, fd, 0);
    if (sniffer->ring == MAP_FAILED) {
        err(EXIT_FAILURE, "cannot map the ring");
    }
}

/* Reads the next block, or waits a while for it */
static void read_block(sniffer_t *sniffer)
{
    char *start = sniffer->ring + (sniffer->next_block * BLOCK_SIZE);
    struct tpacket_hdr_v1 *block =
            &((struct tpacket_block_desc *)start)->hdr.bh1;
    const struct tpacket3_hdr *packet;
    unsigned i;

    if (!(__atomic_load_n(&block->block_status, __ATOMIC_ACQUIRE) &
          TP_STATUS_USER)) {
        poll(&sniffer->wire, 1, POLL_MS);
        return;
    }

    start += block->offset_to_first_pkt;
    for (i = 0; i < block->num_pkts; ++i, start += packet->tp_next_offset) {
        packet = (const struct tpacket3_hdr *)start;
        sniffer->hits += memmem(start + packet->tp_mac, packet->tp_snaplen,
                                sniffer->marker,
                                strlen(sniffer->marker)) != NULL;
    }

    sniffer->seen += block->num_pkts;
    sniffer->next_block = (sniffer->next_block + 1) % BLOCKS;
    __atomic_store_n(&block->block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
}

int main(int argc, char **argv)
{
    sniffer_t sniffer = {0};
    struct tpacket_stats_v3 stats;
    socklen_t size = sizeof(stats);
    int status     = 0;
    pid_t pid;

    if (argc < 3) {
        errx(EXIT_FAILURE, "usage: sniff MARKER CMD...");
    }

    sniffer.marker = argv[1];
    open_ring(&sniffer);
    pid = fork();
    if (pid < 0) {
        err(EXIT_FAILURE, "cannot fork");
    }

    if (pid == 0) {
        execvp(argv[2], argv + 2);
        err(EXIT_FAILURE, "%s", argv[2]);
    }

    while (waitpid(pid, &status, WNOHANG) == 0) {
        read_block(&sniffer);
    }

    if (getsockopt(sniffer.wire.fd, SOL_PACKET, PACKET_STATISTICS, &stats,
                   &size) != 0) {
        err(EXIT_FAILURE, "cannot count the packets");
    }

    /* The kernel hands the last block over when its timer runs out */
    while ((sniffer.seen + stats.tp_drops) < stats.tp_packets) {
        read_block(&sniffer);
    }

    printf("sniff: %u of %u packets held the marker, and %u went unseen\n",
           sniffer.hits, stats.tp_packets, stats.tp_drops);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
