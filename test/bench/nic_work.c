/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * nic_work TRANSPORT COUNT am|put|get|fadd: prints the simulated NIC's work for
 * each 8-byte operation, in steady state. It runs on two.topology, where each
 * side has a device, and so counters, of its own.
 *
 * One operation ends before the next starts, so nothing can be batched: a
 * message has reached its handler, a put has been flushed, or the result has
 * come back. The remote word is private memory.
 */

#include "uct_ifaces.h"

#include <simnic.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WARM_UP_COUNT 512

static side_t initiator, target;
static uct_rkey_bundle_t key;
static uint64_t word, result;
static uct_completion_t completion;

static void poll_sides(void)
{
    if ((uct_worker_progress(target.worker) +
         uct_worker_progress(initiator.worker)) == 0) {
        sched_yield();
    }
}

static int must_retry(ucs_status_t status)
{
    if (status == UCS_ERR_NO_RESOURCE) {
        poll_sides();
        return 1;
    }

    if (status != UCS_INPROGRESS) {
        pair_check("starting an operation", status);
        completion.count = 0;
    }

    return 0;
}

static void on_completion(uct_completion_t *self)
{
    pair_check("an operation", self->status);
}

static void completion_reset(void)
{
    completion = (uct_completion_t){on_completion, 1, UCS_OK};
}

static void completion_wait(void)
{
    while (completion.count > 0) {
        poll_sides();
    }
}

static void do_am(uint64_t number)
{
    while (must_retry(
            uct_ep_am_short(initiator.ep, COUNTED_AM_ID, number, NULL, 0))) {
    }

    do {
        poll_sides();
    } while (target.received != number);
}

static void do_put(uint64_t number)
{
    while (must_retry(uct_ep_put_short(initiator.ep, &number, sizeof(number),
                                       (uintptr_t)&word, key.rkey))) {
    }

    completion_reset();
    while (must_retry(uct_ep_flush(initiator.ep, 0, &completion))) {
    }

    completion_wait();
    pair_expect("checking a put", word == number);
}

static void unpack(void *dest, const void *data, size_t length)
{
    memcpy(dest, data, length);
}

static void do_get(uint64_t number)
{
    word = number;
    completion_reset();
    while (must_retry(uct_ep_get_bcopy(initiator.ep, unpack, &result,
                                       sizeof(result), (uintptr_t)&word,
                                       key.rkey, &completion))) {
    }

    completion_wait();
    pair_expect("checking a get", result == number);
}

static void do_fadd(uint64_t number)
{
    completion_reset();
    while (must_retry(uct_ep_atomic64_fetch(initiator.ep, UCT_ATOMIC_OP_ADD, 1,
                                            &result, (uintptr_t)&word, key.rkey,
                                            &completion))) {
    }

    completion_wait();
    pair_expect("checking a fetch-add", result == (number - 1));
}

static void counters_read(simnic_counters_t *counters)
{
    pair_expect("reading the simulated NIC's counters",
                (simnic_device_counters_get != NULL) &&
                        !simnic_device_counters_get("mlx5_0", &counters[0]) &&
                        !simnic_device_counters_get("mlx5_1", &counters[1]));
}

static void measure(void (*operate)(uint64_t), uint64_t count)
{
    simnic_counters_t before[2], after[2];
    uint64_t number;

    for (number = 1; number <= WARM_UP_COUNT; ++number) {
        operate(number);
    }

    counters_read(before);
    for (; number <= (WARM_UP_COUNT + count); ++number) {
        operate(number);
    }

    counters_read(after);

#define EACH(_side, _name) \
    ((double)(after[_side]._name - before[_side]._name) / count)
    printf("out %.4f\nback %.4f\n", EACH(0, work_requests),
           EACH(1, work_requests));
    printf("work_requests %.4f\ndoorbells %.4f\ncompletions %.4f\n",
           EACH(0, work_requests) + EACH(1, work_requests),
           EACH(0, doorbells) + EACH(1, doorbells),
           EACH(0, completions) + EACH(1, completions));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*operate)(uint64_t number);
    } operations[] = {{"am", do_am},
                      {"put", do_put},
                      {"get", do_get},
                      {"fadd", do_fadd},
                      {NULL, NULL}};
    uint64_t count = (argc == 4) ? strtoul(argv[2], NULL, 10) : 0;
    address_t addresses[2];
    char packed[MAX_ADDRESS];
    domain_t domains[2];
    uct_mem_h memory;
    int i = 0;

    while ((count > 0) && (operations[i].name != NULL) &&
           (strcmp(operations[i].name, argv[3]) != 0)) {
        ++i;
    }

    if ((count == 0) || (operations[i].name == NULL)) {
        pair_fail("Usage", "nic_work TRANSPORT COUNT am|put|get|fadd");
    }

    domain_open(argv[1], "mlx5_0:1", &domains[0]);
    domain_open(argv[1], "mlx5_1:1", &domains[1]);
    side_open(&domains[0], &initiator, &addresses[0]);
    side_open(&domains[1], &target, &addresses[1]);
    side_connect(&initiator, &addresses[1]);
    side_connect(&target, &addresses[0]);
    side_count_messages(&target);
    CHECK(uct_md_mem_reg(domains[1].md, &word, sizeof(word),
                         UCT_MD_MEM_ACCESS_ALL, &memory));
    CHECK(uct_md_mkey_pack(domains[1].md, memory, packed));
    CHECK(uct_rkey_unpack(domains[0].component, packed, &key));

    measure(operations[i].operate, count);

    CHECK(uct_rkey_release(domains[0].component, &key));
    CHECK(uct_md_mem_dereg(domains[1].md, memory));
    side_close(&initiator);
    side_close(&target);
    domain_close(&domains[0]);
    domain_close(&domains[1]);
    return EXIT_SUCCESS;
}
