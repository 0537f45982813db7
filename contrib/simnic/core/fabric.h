/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fabric: all state of the simulated devices, in one sparse file that every
 * process maps. Whoever initiates an operation carries it out on both sides, so
 * objects name each other by slot number, never by pointer. One lock guards it
 * all.
 */

#ifndef SIMNIC_FABRIC_H_
#define SIMNIC_FABRIC_H_

#include "efa/state.h"
#include "simnic.h"

#include <infiniband/verbs.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#define SIMNIC_FABRIC_VARIABLE "SIMNIC_FABRIC"
#define SIMNIC_MAX_DEVICES     32
#define SIMNIC_MAX_PORTS       2
#define SIMNIC_MAX_GIDS        256
#define SIMNIC_MAX_PKEYS       16
#define SIMNIC_MAX_MTU         4096
#define SIMNIC_SLOT_BITS       14
#define SIMNIC_MAX_SLOTS       (1u << SIMNIC_SLOT_BITS)
#define SIMNIC_MAX_BUFFERS     (1u << 16)
#define SIMNIC_MAX_MRS         (1u << 17)
#define SIMNIC_MAX_AHS         (1u << 17)
#define SIMNIC_BF_SIZE         256 /* one half of a BlueFlame register */
#define SIMNIC_UAR_REGISTERS   2
#define SIMNIC_OOO_DEPTH       16 /* messages that can change places */
#define SIMNIC_VENDOR_ID       0x15b3
#define SIMNIC_PART_ID         0x101b /* ConnectX-6 */
#define SIMNIC_EFA_VENDOR_ID   0x1d0f
#define SIMNIC_EFA_PART_ID     0xefa2
#define SIMNIC_NAME_SIZE       8

/* The sparse file behind a context's descriptor. It starts with the doorbell
 * pages that are polled, and device memory follows. The pages that trap lie
 * beyond its end. */
#define SIMNIC_FILE_RINGS     (1ull << 38) /* three for each slot, of EFAs */
#define SIMNIC_FILE_RING_SIZE (1ull << 21)
#define SIMNIC_FILE_SIZE \
    (SIMNIC_FILE_RINGS + (SIMNIC_FILE_RING_SIZE * 3 * SIMNIC_MAX_SLOTS))

/* The tables, each before those that it refers to. Slot 0 is never used. */
/* clang-format off */
#define SIMNIC_FOREACH_TABLE(_macro) \
    _macro(qp, SIMNIC_MAX_SLOTS) \
    _macro(srq, SIMNIC_MAX_SLOTS) \
    _macro(cq, SIMNIC_MAX_SLOTS) \
    _macro(mr, SIMNIC_MAX_MRS) \
    _macro(dm, SIMNIC_MAX_SLOTS) \
    _macro(ah, SIMNIC_MAX_AHS) \
    _macro(pd, SIMNIC_MAX_SLOTS) \
    _macro(uar, SIMNIC_MAX_SLOTS) \
    _macro(context, SIMNIC_MAX_SLOTS) \
    _macro(buffer, SIMNIC_MAX_BUFFERS) \
    _macro(process, SIMNIC_MAX_SLOTS)
/* clang-format on */

#define SIMNIC_KIND_NAME(_name, _capacity) SIMNIC_KIND_##_name,

typedef enum {
    SIMNIC_FOREACH_TABLE(SIMNIC_KIND_NAME) SIMNIC_NUM_KINDS
} simnic_kind_t;

/* The start of every table entry */
typedef struct {
    uint32_t slot; /* 0 while the entry is free */
    uint32_t generation; /* of the slot, to tell stale references */
    uint32_t process;
    uint32_t context;
    uint32_t users; /* objects that keep this one from being destroyed */
} simnic_object_t;

/* A set of slots */
typedef struct {
    uint64_t words[SIMNIC_MAX_SLOTS / 64];
} simnic_set_t;

typedef struct {
    simnic_kind_t kind;
    uint32_t slot; /* 0 for none */
} simnic_holder_t;

/* A place in some process's memory */
typedef struct {
    uint64_t address; /* in that process */
    uint32_t process;
    uint32_t buffer; /* the heap buffer that holds it, or 0 */
    uint32_t dm; /* the device memory that holds it, or 0 */
    bool stable; /* cannot be unmapped while the device uses it */
    uint64_t pinned; /* bytes that its holder is charged for */
    simnic_holder_t exposed; /* to a hostile host, while this object lives */
} simnic_mem_t;

/* An event descriptor of a context, and the events that one object put on it */
typedef struct {
    uint32_t channel; /* 0 for none */
    uint32_t count;
} simnic_events_t;

typedef struct {
    uint8_t bytes[6];
} simnic_mac_t;

typedef struct {
    union ibv_gid gid;
    enum ibv_gid_type type;
    uint32_t ifindex;
    bool valid;
} simnic_gid_t;

typedef struct {
    bool ethernet;
    bool needs_grh; /* on InfiniBand, as a virtual function may */
    bool down;
    uint16_t lid;
    simnic_mac_t mac;
    enum ibv_mtu mtu;
    uint32_t num_pkeys;
    uint16_t pkeys[SIMNIC_MAX_PKEYS];
    simnic_path_t last_paths[SIMNIC_NUM_PATH_KINDS];
    uint32_t gids_used; /* no entry from this one on is valid */
    simnic_gid_t gids[SIMNIC_MAX_GIDS];
} simnic_port_t;

typedef struct {
    char name[SIMNIC_NAME_SIZE];
    uint64_t guid;
    bool is_efa;
    bool coco;
    bool hardened; /* and so coco as well */
    bool is_plain; /* Whatever the other devices are */
    uint8_t num_ports;
    uint32_t num_qps;
    uint32_t max_uars; /* the pages of its BAR; 0 for all that the table has */
    bool is_smi; /* it is there for subnet management only */
    simnic_counters_t counters;
    simnic_port_t ports[SIMNIC_MAX_PORTS];
    uint16_t efa_qps[SIMNIC_MAX_SLOTS]; /* their slots, by number */
} simnic_device_t;

typedef struct {
    simnic_object_t object;
    pid_t pid;
    pthread_mutex_t alive; /* robust, and held by the worker thread for good */
    uint32_t wakeups; /* the futex that the worker sleeps on */
    uint64_t next_due; /* of the delayed work */
    simnic_set_t delayed_qps;
    uint64_t pinned_bytes;
    uint64_t abandoned;
    simnic_counters_t counters;
} simnic_process_t;

typedef struct {
    simnic_object_t object;
    uint64_t size;
    uint64_t address; /* of the simulator's own mapping, in the owner */
    uint64_t user_address; /* of the program's mapping; 0 once freed */
} simnic_buffer_t;

typedef struct {
    simnic_object_t object; /* its users are all its objects */
    uint32_t device;
    uint32_t first_uar;
    uint32_t num_channels;
    uint32_t async_channel;
    int fd; /* in its process */
    bool detached; /* from its device, by a fatal event */
    uint32_t efa_caps;
} simnic_context_t;

/* The last doorbell on one register, to check the BlueFlame copy behind it */
typedef struct {
    uint8_t wqe[SIMNIC_BF_SIZE];
    uint32_t wqe_size; /* 0 if there is nothing to compare with */
    uint32_t half;
    bool known; /* the next doorbell has a predecessor to alternate with */
    bool reported; /* its copy has had a violation */
    bool same_half; /* it went to the same half as its predecessor */
} simnic_register_t;

typedef struct {
    simnic_object_t object;
    simnic_set_t qps;
    simnic_set_t cqs;
    simnic_register_t registers[SIMNIC_UAR_REGISTERS];
    uint32_t efa_qp; /* an EFA's page is for one queue */
    uint32_t efa_cq;
    uint32_t efa_seen; /* its doorbell, as last polled */
} simnic_uar_t;

typedef struct {
    simnic_object_t object;
    uint32_t efa_ahs[SIMNIC_MAX_DEVICES]; /* its handles to each device */
    uint32_t efa_answered; /* mask of those that have ever answered */
} simnic_pd_t;

typedef struct {
    simnic_object_t object;
    uint32_t pd;
    uint32_t efa_device;
} simnic_ah_t;

typedef struct {
    simnic_object_t object;
    simnic_mem_t mem;
    uint64_t iova;
    uint64_t length;
    uint32_t pd;
    uint32_t access;
    uint32_t key_index;
    uint8_t key_tag;
} simnic_mr_t;

/* An allocation of device memory */
typedef struct {
    simnic_object_t object;
    uint32_t start; /* in its device's window */
    uint32_t length; /* as it was asked for */
} simnic_dm_t;

/* A queue's entries and its doorbell record */
typedef struct {
    simnic_mem_t entries;
    simnic_mem_t record;
    uint32_t count;
    uint32_t stride;
} simnic_ring_t;

typedef enum {
    SIMNIC_CQ_DISARMED,
    SIMNIC_CQ_ARMED_SOLICITED,
    SIMNIC_CQ_ARMED
} simnic_cq_arm_t;

typedef struct {
    simnic_object_t object;
    simnic_ring_t ring;
    uint64_t user_handle;
    uint64_t produced;
    uint64_t last_solicited; /* 'produced' after the last such entry */
    uint32_t consumed; /* as last read from the doorbell record */
    uint32_t uar;
    uint32_t notifications;
    simnic_cq_arm_t arm;
    simnic_events_t comp_events;
    simnic_events_t async_events;
    bool ignore_overrun;
    bool overrun;
    bool efa_wants_gid;
} simnic_cq_t;

/* A receive queue: a queue pair's own, or a shared one */
typedef struct {
    simnic_ring_t ring;
    uint32_t pd;
    uint16_t consumed; /* those in 'taken' included */
    uint16_t head; /* index of the next entry */
    uint16_t num_taken;
    uint16_t taken[SIMNIC_OOO_DEPTH]; /* by messages still on their way */
} simnic_rq_t;

typedef struct {
    simnic_object_t object;
    simnic_rq_t rq;
    uint64_t user_handle;
    uint32_t limit;
    simnic_events_t async_events;
} simnic_srq_t;

/* Progress on a send queue. Cursors count 64-byte blocks, and
 * reported <= retired <= issued <= rung. */
typedef struct {
    uint16_t rung; /* announced by a doorbell */
    uint16_t issued; /* seen by the responder */
    uint16_t retired; /* finished */
    uint16_t reported; /* covered by a completion, so free for reuse */
    uint32_t reads; /* reads and atomics issued but not retired */
    bool has_straggler; /* a write was issued, and is placed when it retires */
    uint16_t straggler; /* its index */
    uint32_t attempts; /* failed ones, of the request at 'issued' */
    uint32_t rnr_naks;
    uint8_t syndrome; /* that request's error, to be reported in its turn */
    uint8_t pieces; /* mask of the parts of that write that are placed */
    uint64_t landed; /* writes placed early, by their blocks past 'issued' */
    uint64_t silent_since; /* when the responder first failed to answer */
    uint64_t cut_since; /* when a response first found the link down */
    uint64_t issue_due;
    uint64_t retire_due;
} simnic_sq_t;

typedef struct {
    simnic_object_t object;
    uint64_t user_handle;
    uint32_t qpn;
    uint32_t user_index;
    uint32_t pd;
    uint32_t uar;
    uint32_t send_cq;
    uint32_t recv_cq;
    uint32_t srq;
    enum ibv_qp_type type;
    struct ibv_qp_attr attr; /* the PSNs advance with the traffic */
    simnic_mac_t dmac;
    bool signal_all;
    bool scatter_receives;
    bool scatter_responses;
    bool established;
    bool is_ooo; /* it has out-of-order data placement */
    simnic_ring_t send_ring;
    simnic_sq_t sq;
    simnic_rq_t rq;
    uint64_t due; /* while it is among its process's delayed_qps */
    simnic_events_t async_events;
    simnic_efa_qp_t efa;
} simnic_qp_t;

#define SIMNIC_TABLE_FIELD(_name, _capacity) \
    simnic_##_name##_t _name[_capacity];

typedef struct {
    uint64_t size; /* of this structure, to catch a mix of builds */
    pthread_mutex_t lock;
    uint32_t num_devices;
    simnic_device_t devices[SIMNIC_MAX_DEVICES];
    simnic_counters_t counters;
    struct {
        uint32_t last_full; /* no slot up to this one is free */
        uint32_t last_used; /* no slot beyond this one was ever used */
    } tables[SIMNIC_NUM_KINDS];
    SIMNIC_FOREACH_TABLE(SIMNIC_TABLE_FIELD)
    struct {
        uint8_t last_tag; /* of the keys that are not from the pool */
        uint32_t num_made;
        uint32_t num_free;
        uint32_t free[SIMNIC_MAX_MRS]; /* a stack of indices */
        uint32_t mr[SIMNIC_MAX_MRS]; /* the slot that last had each index */
    } keys;
} simnic_fabric_t;


/* Formats the path of a file in the fabric's folder, and returns it. */
char *simnic_path(char path[PATH_MAX], const char *format, ...)
        __attribute__((format(printf, 2, 3)));

/* Maps the fabric that the environment names. NULL, with errno, on failure. */
simnic_fabric_t *simnic_fabric_map(void);

void simnic_robust_mutex_init(pthread_mutex_t *mutex);

bool simnic_process_is_alive(const simnic_process_t *process);

/* The index of the device with that name, or -1 */
int simnic_device_by_name(const simnic_fabric_t *fabric, const char *name);

/* Fills the empty folder that the environment names, but for the devices. NULL,
 * with errno, on failure. */
simnic_fabric_t *simnic_fabric_create(void);

/* Shows the devices in the fabric's sysfs. Returns 0 or -1. */
int simnic_fabric_publish(const simnic_fabric_t *fabric);

/* Adds the one device of a fabric that has no topology. */
void simnic_topology_default(simnic_fabric_t *fabric, bool is_efa);

/* Adds the devices that the file describes. Says on stderr why it fails. */
bool simnic_topology_read(simnic_fabric_t *fabric, const char *path);

/* Sets or empties an entry of an Ethernet port's table, if the text is good. */
bool simnic_port_parse_gid(simnic_port_t *port, const char *text);

#endif
