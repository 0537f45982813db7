/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "process.h"

#include "dump.h"
#include "mem.h"
#include "fork.h"
#include "vfs.h"
#include "rkey_table.h"

#include <uct/ib/ccbuf/hw/own_thread.h>
#include <uct/ib/ccbuf/link/spares.h>
#include <uct/ib/ccbuf/mem/copy_queue.h>
#include <uct/ib/ccbuf/proto/connect.h>
#include <uct/ib/ccbuf/proto/linger.h>
#include <uct/ib/ccbuf/proto/reclaim.h>

#include <ucs/sys/math.h>

#include <unistd.h>


static struct {
    pthread_mutex_t socket_lock; /* Taken first */
    pthread_mutex_t list_lock;
    ucs_list_link_t ifaces;
    uint64_t num_opened;
    uct_ccbuf_dump_t dump;
    int is_listening;
} uct_ccbuf_process = {
        .socket_lock = PTHREAD_MUTEX_INITIALIZER,
        .list_lock   = PTHREAD_MUTEX_INITIALIZER,
        .ifaces      = UCS_LIST_INITIALIZER(&uct_ccbuf_process.ifaces,
                                            &uct_ccbuf_process.ifaces),

};


static void uct_ccbuf_process_lock(void)
{
    pthread_mutex_lock(&uct_ccbuf_process.list_lock);
}

static void uct_ccbuf_process_unlock(void)
{
    pthread_mutex_unlock(&uct_ccbuf_process.list_lock);
}

static void uct_ccbuf_process_prepare_fork(void)
{
    uct_ccbuf_own_threads_pause();
    uct_ccbuf_process_lock();
}

static void uct_ccbuf_process_stay_parent(void)
{
    uct_ccbuf_process_unlock();
    uct_ccbuf_own_threads_resume();
}

static void uct_ccbuf_process_become_child(void)
{
    uct_ccbuf_iface_t *iface;

    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        uct_ccbuf_fork_disown(iface);
    }

    if (uct_ccbuf_process.is_listening) {
        close(uct_ccbuf_process.dump.handler.fd);
        uct_ccbuf_process.is_listening = 0;
    }

    uct_ccbuf_own_threads_disown();
    uct_ccbuf_thread_disown();
    uct_ccbuf_copy_queue_disown();
    uct_ccbuf_context_disown();
    uct_ccbuf_spares_disown();
    uct_ccbuf_connect_disown();
    ++uct_ccbuf_md_generation;
    uct_ccbuf_mem_disown();
    uct_ccbuf_rkey_table_disown();
    ucs_list_head_init(&uct_ccbuf_process.ifaces);
    pthread_mutex_init(&uct_ccbuf_process.socket_lock, NULL);
    uct_ccbuf_process_unlock();
}

ucs_status_t uct_ccbuf_process_init(void)
{
    int ret = pthread_atfork(uct_ccbuf_process_prepare_fork,
                             uct_ccbuf_process_stay_parent,
                             uct_ccbuf_process_become_child);

    if (ret != 0) {
        ucs_error("ccbuf stays out: pthread_atfork() failed: %s",
                  strerror(ret));
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

/* A program that exits with its workers open must not leave its peers in doubt
 * about what it has received */
static void UCS_F_DTOR uct_ccbuf_process_exit(void)
{
    uct_ccbuf_iface_t *iface;

    uct_ccbuf_process_lock();
    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        if (uct_ccbuf_lock_or_give_up(&iface->super.lock)) {
            uct_ccbuf_linger_acknowledge(iface);
            uct_ccbuf_iface_unlock(iface);
        }
    }

    uct_ccbuf_process_unlock();
}

static void uct_ccbuf_process_describe(ucs_string_buffer_t *text)
{
    uct_ccbuf_iface_t *iface;

    uct_ccbuf_process_lock();
    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        uct_ccbuf_vfs_state(iface, text);
    }

    uct_ccbuf_process_unlock();
}

void uct_ccbuf_process_add(uct_ccbuf_iface_t *iface, int wants_socket)
{
    pthread_mutex_lock(&uct_ccbuf_process.socket_lock);
    uct_ccbuf_process_lock();
    iface->number = uct_ccbuf_process.num_opened++;
    ucs_list_add_tail(&uct_ccbuf_process.ifaces, &iface->in_process);
    uct_ccbuf_process_unlock();

    if (wants_socket && !uct_ccbuf_process.is_listening) {
        uct_ccbuf_process.is_listening = uct_ccbuf_dump_listen(
                &uct_ccbuf_process.dump, uct_ccbuf_process_describe);
    }

    pthread_mutex_unlock(&uct_ccbuf_process.socket_lock);
}

void uct_ccbuf_process_remove(uct_ccbuf_iface_t *iface)
{
    int is_last;

    pthread_mutex_lock(&uct_ccbuf_process.socket_lock);
    uct_ccbuf_process_lock();
    ucs_list_del(&iface->in_process);
    is_last = ucs_list_is_empty(&uct_ccbuf_process.ifaces) &&
              uct_ccbuf_process.is_listening;
    uct_ccbuf_process.is_listening &= !is_last;
    uct_ccbuf_process_unlock();

    if (is_last) {
        uct_ccbuf_dump_close(&uct_ccbuf_process.dump);
    }

    pthread_mutex_unlock(&uct_ccbuf_process.socket_lock);
}

/* It waits for no lock: the caller may be the progress thread, and asks again
 * soon */
void uct_ccbuf_process_reclaim(const uct_ccbuf_iface_t *asker, unsigned count,
                               int takes_busy)
{
    uct_ccbuf_iface_t *iface;

    if (pthread_mutex_trylock(&uct_ccbuf_process.list_lock) != 0) {
        return;
    }

    ucs_list_for_each(iface, &uct_ccbuf_process.ifaces, in_process) {
        if ((count > 0) && (iface != asker) &&
            uct_ccbuf_link_iface_is_scarce(&iface->super) &&
            uct_ccbuf_try_lock(&iface->super.lock)) {
            count -= ucs_min(count, uct_ccbuf_spares_recall(&iface->super));
            count = uct_ccbuf_reclaim_links(iface, count, takes_busy);
            if (!ucs_list_is_empty(&iface->runnable)) {
                uct_ccbuf_alarm_wake_by(&iface->super.alarm, uct_ccbuf_now());
            }

            uct_ccbuf_iface_unlock(iface);
        }
    }

    uct_ccbuf_process_unlock();
}
