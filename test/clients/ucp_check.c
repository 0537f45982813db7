/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An ordinary UCP program that sends, puts and gets between host or GPU
 * buffers, and checks every byte. Side 0 starts each operation. UCP is not told
 * where a buffer is.
 */

#include "buffer.h"
#include "mockgpu/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LENGTH 1200007
static const size_t lengths[] = {1, 200, 8000, 8300, 70001, 262144, MAX_LENGTH};

static const ucp_request_param_t no_params;

static ucp_err_handling_mode_t err_mode = UCP_ERR_HANDLING_MODE_NONE;
static uint64_t features                = UCP_FEATURE_RMA;
static int prints_lanes;
static size_t copy_length;
static ucs_memory_type_t types[2];
static char **operation_names;

static ucp_ep_h ep;
static buffer_t buffer;
static uint64_t remote_address;
static ucp_rkey_h rkey;

static void check_send(size_t length, unsigned label)
{
    if (pair.rank == 0) {
        buffer_fill(&buffer, length, label);
        pair_complete(ucp_tag_send_nbx(ep, buffer.address, length, label,
                                       &no_params));
    } else {
        buffer_fill(&buffer, 0, 0);
        pair_complete(ucp_tag_recv_nbx(pair.worker, buffer.address,
                                       buffer.length, label, UINT64_MAX,
                                       &no_params));
        buffer_expect("a send", &buffer, length, label);
    }
}

static void check_put(size_t length, unsigned label)
{
    buffer_fill(&buffer, (pair.rank == 0) ? length : 0, label);
    pair_barrier();
    if (pair.rank == 0) {
        pair_complete(ucp_put_nbx(ep, buffer.address, length, remote_address,
                                  rkey, &no_params));
        pair_complete(ucp_ep_flush_nbx(ep, &no_params));
    }

    pair_barrier();
    if (pair.rank == 1) {
        buffer_expect("a put", &buffer, length, label);
    }
}

static void check_get(size_t length, unsigned label)
{
    buffer_fill(&buffer, (pair.rank == 1) ? MAX_LENGTH : 0, label);
    pair_barrier();
    if (pair.rank == 0) {
        pair_complete(ucp_get_nbx(ep, buffer.address, length, remote_address,
                                  rkey, &no_params));
        buffer_expect("a get", &buffer, length, label);
    }
}

/* On the first words of the two buffers. Only an add is posted. */
static ucs_status_t run_atomic(ucp_atomic_op_t opcode)
{
    const ucp_request_param_t params = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                            ((opcode == UCP_ATOMIC_OP_ADD) ?
                                     0 :
                                     UCP_OP_ATTR_FIELD_REPLY_BUFFER),
            .datatype     = ucp_dt_make_contig(sizeof(uint64_t)),
            .reply_buffer = buffer.address};

    return pair_wait(ucp_atomic_op_nbx(ep, opcode, buffer.address, 1,
                                       remote_address, rkey, &params));
}

static void check_atomic(size_t length, unsigned label)
{
    buffer_fill(&buffer, sizeof(uint64_t), (2 * label) + pair.rank);
    pair_barrier();
    if (pair.rank == 0) {
        pair_check(run_atomic(UCP_ATOMIC_OP_SWAP));
    }

    pair_barrier();
    buffer_expect("a swap", &buffer, sizeof(uint64_t),
                  (2 * label) + !pair.rank);
}

/* UCP gives a posted atomic no status, so only its log tells of that one */
static void check_no_atomic(size_t length, unsigned label)
{
    buffer_fill(&buffer, sizeof(uint64_t), (2 * label) + pair.rank);
    pair_barrier();
    if (pair.rank == 0) {
        if ((run_atomic(UCP_ATOMIC_OP_SWAP) == UCS_OK) ||
            (run_atomic(UCP_ATOMIC_OP_CSWAP) == UCS_OK)) {
            pair_fail("an atomic was not refused");
        }

        run_atomic(UCP_ATOMIC_OP_ADD);
        pair_complete(ucp_ep_flush_nbx(ep, &no_params));
    }

    pair_barrier();
    buffer_expect("a refused atomic", &buffer, sizeof(uint64_t),
                  (2 * label) + pair.rank);
}

/* The key stays registered */
static void free_on_gpu(size_t length, unsigned label)
{
    if (pair.rank == 1) {
        mockgpu_free(buffer.address, buffer.length);
    }
}

typedef struct {
    const char *name;
    uint64_t feature;
    void (*check)(size_t length, unsigned label);
} operation_t;

static const operation_t operations[] = {{"send", UCP_FEATURE_TAG, check_send},
                                         {"put", UCP_FEATURE_RMA, check_put},
                                         {"get", UCP_FEATURE_RMA, check_get},
                                         {"atomic", UCP_FEATURE_AMO64,
                                          check_atomic},
                                         {"no-atomic", UCP_FEATURE_AMO64,
                                          check_no_atomic},
                                         {"free", 0, free_on_gpu}};

static void __attribute__((noreturn)) usage(void)
{
    fprintf(stderr,
            "Usage: ucp_check [-c BYTES] [-e] [-l] MEMORY MEMORY OPERATION...\n"
            "  -c BYTES   at most one GPU copy for each BYTES of a long "
            "transfer\n"
            "  -e         peer error mode\n"
            "  -l         print side 0's lanes\n"
            "  MEMORY     host or gpu, on side 0 and on side 1\n"
            "  OPERATION  send, put, get or atomic; no-atomic, which must\n"
            "             be refused; free, of side 1's GPU memory\n");
    exit(EXIT_FAILURE);
}

static const operation_t *find_operation(const char *name)
{
    size_t i;

    for (i = 0; i < ARRAY_SIZE(operations); ++i) {
        if (strcmp(name, operations[i].name) == 0) {
            return &operations[i];
        }
    }

    usage();
}

static void on_error(void *arg, ucp_ep_h failed_ep, ucs_status_t status)
{
    pair_check_status("the endpoint", status);
}

static void connect_sides(void)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask =
                                      UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                              .err_mode       = err_mode,
                              .err_handler.cb = on_error};
    void *address;

    if (err_mode == UCP_ERR_HANDLING_MODE_PEER) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }

    pair_check(ucp_worker_query(pair.worker, &attr));
    address        = pair_exchange(attr.address, attr.address_length);
    params.address = address;
    pair_check(ucp_ep_create(pair.worker, &params, &ep));
    if (prints_lanes && (pair.rank == 0)) {
        ucp_ep_print_info(ep, stdout);
    }

    free(address);
    ucp_worker_release_address(pair.worker, attr.address);
}

static void exchange_keys(void)
{
    void *packed, *answer;
    size_t length;

    answer = pair_exchange(&buffer.address, sizeof(buffer.address));
    memcpy(&remote_address, answer, sizeof(remote_address));
    free(answer);

    pair_check(ucp_rkey_pack(pair.context, buffer.memh, &packed, &length));
    answer = pair_exchange(packed, length);
    pair_check(ucp_ep_rkey_unpack(ep, answer, &rkey));
    free(answer);
    ucp_rkey_buffer_release(packed);
}

static size_t count_copies(void)
{
    return __atomic_load_n(&mockgpu_ucx_counters.copies, __ATOMIC_RELAXED);
}

static void run_operation(const char *name, size_t length, unsigned label)
{
    const operation_t *operation = find_operation(name);
    size_t copies                = count_copies();

    operation->check(length, label);
    pair_barrier();
    copies = count_copies() - copies;
    if ((copy_length > 0) && (length >= copy_length) &&
        (operation->feature != UCP_FEATURE_AMO64) &&
        (copies > (((length - 1) / copy_length) + 1))) {
        pair_fail("a %s of %zu bytes took %zu copies", name, length, copies);
    }
}

static void run_side(void)
{
    unsigned label = 0;
    char **name;
    size_t i;

    pair_open(NULL, features, UCS_THREAD_MODE_SINGLE);
    connect_sides();
    /* The spare bytes show a write beyond the end */
    buffer_create(types[pair.rank], MAX_LENGTH + 64, 0, &buffer);
    exchange_keys();

    for (name = operation_names; *name != NULL; ++name) {
        for (i = 0; i < ARRAY_SIZE(lengths); ++i) {
            run_operation(*name, lengths[i], ++label);
        }
    }

    ucp_rkey_destroy(rkey);
    pair_complete(ucp_ep_close_nbx(ep, &no_params));
    buffer_destroy(&buffer);
    pair_close();
}

int main(int argc, char **argv)
{
    int option, rank;
    char **name;

    while ((option = getopt(argc, argv, "c:el")) != -1) {
        if (option == 'c') {
            copy_length = strtoul(optarg, NULL, 0);
        } else if (option == 'e') {
            err_mode = UCP_ERR_HANDLING_MODE_PEER;
        } else if (option == 'l') {
            prints_lanes = 1;
        } else {
            usage();
        }
    }

    if ((argc - optind) < 3) {
        usage();
    }

    for (rank = 0; rank < 2; ++rank) {
        types[rank] = buffer_parse_type(argv[optind + rank]);
        if (types[rank] == UCS_MEMORY_TYPE_UNKNOWN) {
            usage();
        }
    }

    operation_names = argv + optind + 2;
    for (name = operation_names; *name != NULL; ++name) {
        features |= find_operation(*name)->feature;
    }

    return pair_run(run_side);
}
