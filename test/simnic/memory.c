/* SPDX-License-Identifier: BSD-3-Clause */

/* The confidential guest's heap and refusals, and the ordinary device. */

#include "nic_test.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define NUM_KEYS 100000

#define TEST_NIC(_name, _nic) TEST_ON(_name, _nic, "thread", "")

#define CHECK_FAILS(_call, _errno) \
    CHECK(((_call) == NULL) && (errno == (_errno)))

static uint8_t private_data[4096];


static bool has_bounce_flag(const host_t *host)
{
    struct ibv_device_attr_ex attr;

    CHECK(!ibv_query_device_ex(host->context, NULL, &attr));
    CHECK_EQ(attr.orig_attr.atomic_cap, IBV_ATOMIC_HCA);
    return attr.device_cap_flags_ex & IBV_DEVICE_CC_DMA_BOUNCE;
}

static unsigned count_descriptors(void)
{
    DIR *folder    = opendir("/proc/self/fd");
    unsigned count = 0;

    CHECK(folder != NULL);
    while (readdir(folder) != NULL) {
        ++count;
    }

    closedir(folder);
    return count;
}

TEST_NIC(a_bounce_device_refuses_private_memory, "coco")
{
    struct ibv_srq_init_attr srq = {.attr = {QUEUE_SIZE, 1, 0}};
    struct ibv_qp_init_attr qp   = {.cap     = {1, 1, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    const struct ibv_mr *implicit;
    host_t *host;

    pair();
    host       = a.host;
    qp.send_cq = a.send_cq.cq;
    qp.recv_cq = a.recv_cq.cq;
    CHECK(has_bounce_flag(host));
    CHECK_FAILS(ibv_reg_mr(host->pd, private_data, 1, 0), EOPNOTSUPP);
    CHECK_FAILS(ibv_reg_mr(host->pd, host->data, 1, 0), EOPNOTSUPP);
    CHECK_FAILS(ibv_create_cq(host->context, 1, NULL, NULL, 0), EOPNOTSUPP);
    CHECK_FAILS(ibv_create_qp(host->base_pd, &qp), EOPNOTSUPP);
    CHECK_FAILS(ibv_create_srq(host->base_pd, &srq), EOPNOTSUPP);
    CHECK_FAILS(ibv_create_srq(host->pd, &srq), EOPNOTSUPP);
    CHECK(ibv_resize_cq(a.send_cq.cq, 1000) != 0);

    implicit = ibv_reg_mr(host->pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND);
    CHECK(implicit != NULL);
    CHECK_EQ(execute(&a,
                     REQUEST(RDMA_WRITE, .length = 1, .lkey = implicit->lkey)),
             SYNDROME(LOCAL_PROT));
}

TEST_NIC(the_heap_cannot_be_pinned, "coco")
{
    struct iovec shared = {host_open()->data, 8};
    struct iovec own    = {private_data, 8};
    int pipe_fds[2];

    CHECK((process_vm_readv(getpid(), &own, 1, &shared, 1, 0) < 0) &&
          (errno == EFAULT));
    CHECK((process_vm_writev(getpid(), &own, 1, &shared, 1, 0) < 0) &&
          (errno == EFAULT));
    CHECK_EQ(process_vm_readv(getpid(), &shared, 1, &own, 1, 0), 8);

    CHECK(!pipe(pipe_fds));
    CHECK((vmsplice(pipe_fds[1], &shared, 1, 0) < 0) && (errno == EFAULT));
    CHECK_EQ(write(pipe_fds[1], shared.iov_base, 8), 8);
}

TEST_NIC(heap_memory_is_garbage_and_costs_a_descriptor, "coco")
{
    host_t *host         = host_open();
    uint64_t held        = counters().shared_bytes;
    unsigned descriptors = count_descriptors();
    struct ibv_buf *buf;
    uint8_t *data;

    data = ibv_alloc_buf(host->pd, BUFFER_SIZE, &buf);
    CHECK((data != NULL) && (memchr(data, 0, BUFFER_SIZE) == NULL));
    CHECK(memcmp(data, data + 8, 8) != 0);
    CHECK(simnic_is_shared(data, BUFFER_SIZE) && simnic_is_shared(data + 1, 1));
    CHECK(!simnic_is_shared(data + 1, BUFFER_SIZE));
    CHECK_EQ(counters().shared_bytes, held + BUFFER_SIZE);
    CHECK_EQ(count_descriptors(), descriptors + 1);

    ibv_free_buf(buf);
    CHECK(!simnic_is_shared(data, 1) && (counters().shared_bytes == held));
    CHECK_EQ(count_descriptors(), descriptors);

    data = ibv_alloc_buf(host->base_pd, BUFFER_SIZE, &buf);
    CHECK((data != NULL) && !simnic_is_shared(data, 1));
    CHECK((ibv_export_buf_dmabuf_fd(buf) < 0) && (errno == ENODATA));

    /* The first queue also brings a page of doorbell records */
    end_create(&a, host, (options_t){0});
    descriptors = count_descriptors();
    end_create(&b, host, (options_t){0});
    CHECK_EQ(count_descriptors(), descriptors + 3);
}

TEST_NIC(the_heap_has_a_node, "coco")
{
    struct {
        uint64_t length;
        uint32_t fd, fd_flags;
        uint64_t heap_flags;
    } request                    = {1, 0, O_RDWR | O_CLOEXEC, 0};
    const unsigned long allocate = _IOWR('H', 0, request);
    const host_t *host           = host_open();
    const uint64_t before        = counters().heap_ioctls;
    const int heap = open("/dev/dma_heap/system_cc_shared", O_RDWR);
    const uint8_t *data;

    CHECK((heap >= 0) && (ioctl(heap, allocate, &request) == 0));
    data = mmap(NULL, 4096, PROT_READ, MAP_SHARED, (int)request.fd, 0);
    CHECK((data != MAP_FAILED) && (memchr(data, 0, 4096) == NULL));
    CHECK(ibv_reg_dmabuf_mr(host->pd, 0, 4096, 0, (int)request.fd, 0) != NULL);

    /* The kernel wants the descriptor's field clear, and a length */
    CHECK((ioctl(heap, allocate, &request) < 0) && (errno == EINVAL));
    request.length = request.fd = 0;
    CHECK((ioctl(heap, allocate, &request) < 0) && (errno == EINVAL));
    CHECK_EQ(counters().heap_ioctls, before + 1);
}

TEST_NIC(an_exported_buffer_works_elsewhere_and_outlives_its_owner, "coco")
{
    struct ibv_buf *buf;
    struct ibv_mr *mr;
    unsigned round;
    uint8_t *data;
    int fd;

    pair();
    data = ibv_alloc_buf(a.host->pd, BUFFER_SIZE, &buf);
    CHECK(data != NULL);
    memset(data, 'x', BUFFER_SIZE);
    fd = ibv_export_buf_dmabuf_fd(buf);
    CHECK_FAILS(ibv_reg_dmabuf_mr(b.host->pd, 0, BUFFER_SIZE + 1, 0, fd, 0),
                EINVAL);
    CHECK_FAILS(ibv_reg_dmabuf_mr(b.host->pd, 0, 1, 0, STDERR_FILENO, 0),
                EINVAL);

    /* First the key keeps the memory, and then the descriptor alone */
    for (round = 0; round < 2; ++round) {
        mr = ibv_reg_dmabuf_mr(b.host->pd, 0, BUFFER_SIZE, b.peer.address, fd,
                               ALL_RIGHTS);
        CHECK(mr != NULL);
        if (round == 0) {
            ibv_free_buf(buf);
        }

        memset(a.data, 0, 8);
        a.peer.address = b.peer.address;
        CHECK(!execute(&a, REQUEST(RDMA_READ, .length = 8, .rkey = mr->rkey)));
        CHECK(all_bytes(a.data, 8, 'x') && !ibv_dereg_mr(mr));
    }
}

TEST_NIC(the_last_key_freed_comes_straight_back, "coco plain")
{
    struct ibv_mr *first, *second;
    uint32_t rkey;

    pair();
    first  = ibv_reg_buf_mr(b.host->pd, b.host->buf, b.data, 8, ALL_RIGHTS);
    second = ibv_reg_buf_mr(b.host->pd, b.host->buf, b.data, 8, ALL_RIGHTS);
    CHECK((first != NULL) && (second != NULL));
    rkey = second->rkey;
    CHECK(!ibv_dereg_mr(first) && !ibv_dereg_mr(second));

    CHECK(ibv_reg_buf_mr(b.host->pd, b.host->buf, b.data, 8, ALL_RIGHTS));
    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .inline_text = "x", .rkey = rkey)));
    CHECK_EQ(b.data[0], 'x');
}

TEST_NIC(a_key_has_at_most_32768_pages, "coco")
{
    const size_t most = 32768ul * 4096, whole = most + (1 << 20);
    struct ibv_pd *pd = host_open()->pd;
    struct ibv_buf *buf;
    int fd;

    CHECK(ibv_alloc_buf(pd, whole + 4096, &buf) != NULL);
    fd = ibv_export_buf_dmabuf_fd(buf);
    CHECK(ibv_reg_dmabuf_mr(pd, 0, most, 4096, fd, 0) != NULL);
    CHECK_FAILS(ibv_reg_dmabuf_mr(pd, 0, most + 1, 4096, fd, 0), ENOMEM);
    CHECK(ibv_reg_dmabuf_mr(pd, 0, whole, 8192, fd, 0) != NULL);
    CHECK_FAILS(ibv_reg_dmabuf_mr(pd, 0, whole + 1, 0, fd, 0), ENOMEM);
}

TEST_NIC(a_fabric_holds_100000_keys, "coco")
{
    const struct ibv_mr *mr = NULL;
    unsigned i;

    pair();
    for (i = 0; i < NUM_KEYS; ++i) {
        mr = ibv_reg_buf_mr(b.host->pd, b.host->buf, b.data, 1, ALL_RIGHTS);
        CHECK(mr != NULL);
    }

    CHECK(!execute(&a,
                   REQUEST(RDMA_WRITE, .inline_text = "x", .rkey = mr->rkey)));
    CHECK_EQ(b.data[0], 'x');
}

TEST_NIC(an_ordinary_device_takes_what_can_be_pinned, "plain")
{
    host_t *host = host_open();
    void *page   = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(!has_bounce_flag(host) && !simnic_is_shared(host->data, 1));
    CHECK(ibv_reg_mr(host->pd, page, 1, IBV_ACCESS_REMOTE_READ) != NULL);
    CHECK_FAILS(ibv_reg_mr(host->pd, page, 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    CHECK_FAILS(ibv_reg_mr(host->pd, private_data, 1, IBV_ACCESS_REMOTE_WRITE),
                EINVAL);
    munmap(page, 1);
    CHECK_FAILS(ibv_reg_mr(host->pd, page, 1, 0), EFAULT);
}
