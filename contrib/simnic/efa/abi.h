/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What libefa exchanges with the kernel's driver and with the device. The
 * device's formats are in no installed header, and older kernel headers lack
 * parts of the driver's. All is little-endian.
 */

#ifndef SIMNIC_EFA_ABI_H_
#define SIMNIC_EFA_ABI_H_

#include <stdint.h>

/* The driver's commands */

enum {
    SIMNIC_EFA_CAP_READ        = 0x01,
    SIMNIC_EFA_CAP_RNR_RETRY   = 0x02,
    SIMNIC_EFA_CAP_CQ_EVENTS   = 0x04,
    SIMNIC_EFA_CAP_SOURCE_GID  = 0x08,
    SIMNIC_EFA_CAP_WRITE       = 0x20,
    SIMNIC_EFA_CAP_UNSOLICITED = 0x40
};

enum {
    SIMNIC_EFA_DRIVER_DATA       = 3, /* in query_device and create_ah */
    SIMNIC_EFA_CQ_WITH_EVENTS    = 1,
    SIMNIC_EFA_CQ_WITH_GID       = 2,
    SIMNIC_EFA_CQ_HAS_DOORBELL   = 1,
    SIMNIC_EFA_QP_UNSOLICITED    = 1,
    SIMNIC_EFA_METHOD_QUERY_MR   = 0x1000,
    SIMNIC_EFA_ATTR_QUERY_MR_KEY = 0x1000
};

typedef struct {
    uint32_t mask;
    uint32_t driver_data;
    uint16_t sub_cqs;
    uint16_t max_inline;
    uint32_t max_send_ring;
    uint16_t max_batch;
    uint16_t min_sends;
} simnic_efa_context_resp_t;

typedef struct {
    uint32_t mask;
    uint32_t max_sends;
    uint32_t max_receives;
    uint16_t max_send_sge;
    uint16_t max_recv_sge;
    uint32_t max_rdma;
    uint32_t caps;
} simnic_efa_device_resp_t;

/* Of a protection domain or an address handle */
typedef struct {
    uint32_t mask;
    uint32_t number;
} simnic_efa_number_resp_t;

typedef struct {
    uint32_t mask;
    uint32_t entry_size;
    uint16_t sub_cqs;
    uint8_t flags;
} simnic_efa_cq_req_t;

/* A key is an offset for mmap() on the context's descriptor */
typedef struct {
    uint64_t mask;
    uint64_t ring_key;
    uint64_t ring_size;
    uint32_t number;
    uint32_t doorbell_offset;
    uint64_t doorbell_key;
} simnic_efa_cq_resp_t;

typedef struct {
    uint32_t mask;
    uint32_t recv_ring_size;
    uint32_t send_ring_size;
    uint32_t driver_type;
    uint16_t flags;
} simnic_efa_qp_req_t;

typedef struct {
    uint32_t mask;
    uint32_t recv_doorbell_offset;
    uint32_t send_doorbell_offset;
    uint32_t send_ring_offset;
    uint64_t recv_ring_key;
    uint64_t recv_ring_size;
    uint64_t recv_doorbell_key;
    uint64_t send_doorbell_key;
    uint64_t send_ring_key;
} simnic_efa_qp_resp_t;


/* The device's rings */

typedef enum {
    SIMNIC_EFA_OK               = 0,
    SIMNIC_EFA_FLUSHED          = 1,
    SIMNIC_EFA_UNSUPPORTED      = 3,
    SIMNIC_EFA_BAD_AH           = 4,
    SIMNIC_EFA_BAD_LKEY         = 5,
    SIMNIC_EFA_BAD_LENGTH       = 6,
    SIMNIC_EFA_BAD_RKEY         = 7,
    SIMNIC_EFA_BAD_QPN          = 9,
    SIMNIC_EFA_RNR              = 10,
    SIMNIC_EFA_SHORT_RECEIVE    = 11,
    SIMNIC_EFA_BAD_RECEIVE      = 12,
    SIMNIC_EFA_UNRESPONSIVE     = 13,
    SIMNIC_EFA_UNKNOWN_PEER     = 14,
    SIMNIC_EFA_UNREACHABLE      = 15,
    SIMNIC_EFA_FEATURE_MISMATCH = 18
} simnic_efa_status_t;

typedef enum {
    SIMNIC_EFA_SEND,
    SIMNIC_EFA_READ,
    SIMNIC_EFA_WRITE
} simnic_efa_op_t;

enum {
    /* A send entry's 'what' */
    SIMNIC_EFA_WQE_OP     = 0x0f,
    SIMNIC_EFA_WQE_IMM    = 0x10,
    SIMNIC_EFA_WQE_INLINE = 0x20,
    SIMNIC_EFA_WQE_META   = 0x80,
    /* Its 'how' */
    SIMNIC_EFA_WQE_PHASE = 0x01,
    SIMNIC_EFA_WQE_WHOLE = 0x1c, /* first, last, and to be completed */
    /* A completion's flags */
    SIMNIC_EFA_CQE_PHASE       = 0x01,
    SIMNIC_EFA_CQE_SEND        = 0x02,
    SIMNIC_EFA_CQE_RECV        = 0x04,
    SIMNIC_EFA_CQE_IMM         = 0x08,
    SIMNIC_EFA_CQE_OP_SHIFT    = 4,
    SIMNIC_EFA_CQE_UNSOLICITED = 0x80
};

#define SIMNIC_EFA_LKEY_MASK         0xffffffu
#define SIMNIC_EFA_RECV_LAST         0x80000000u
#define SIMNIC_EFA_NO_AH             0xffff
#define SIMNIC_EFA_CQ_SEQUENCE_SHIFT 29
#define SIMNIC_EFA_CQ_ARM            0x80000000u
#define SIMNIC_EFA_SHORT_WQE         64

typedef struct {
    uint32_t length;
    uint32_t key;
    uint64_t address;
} simnic_efa_range_t;

/* A short entry ends after two ranges. RDMA has its remote range first, and
 * then the local one or inline data. */
typedef struct {
    uint16_t id;
    uint8_t what;
    uint8_t how;
    uint16_t qpn;
    uint16_t count; /* of ranges, or of inline bytes */
    uint32_t imm;
    uint16_t ah;
    uint16_t hints;
    uint32_t qkey;
    uint8_t unused[12];
    simnic_efa_range_t ranges[6];
} simnic_efa_wqe_t;

typedef struct {
    uint64_t address;
    uint16_t id;
    uint16_t length;
    uint32_t key_and_flags;
} simnic_efa_recv_wqe_t;

/* A short entry ends after the immediate */
typedef struct {
    uint16_t id;
    uint8_t status;
    uint8_t flags;
    uint16_t qpn;
    uint16_t length;
    uint16_t ah;
    uint16_t source_qpn;
    uint32_t imm;
    union {
        uint16_t length_high; /* of a write */
        uint8_t source_gid[16]; /* if there is no address handle for it */
    };
} simnic_efa_cqe_t;

#endif
