/* SPDX-License-Identifier: BSD-3-Clause */

/* A copy job and its queue, as the unit tests hold them */

#ifndef CCBUF_TEST_COPY_JOB_H
#define CCBUF_TEST_COPY_JOB_H

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/mem/copy_queue.h>
#include <uct/ib/ccbuf/mem/copy_threads.h>
}

#include <memory>
#include <thread>

namespace ccbuf {

struct copy_job : uct_ccbuf_copy_job_t {
    copy_job(void *memory, bytes &chunk, bool is_in) : uct_ccbuf_copy_job_t()
    {
        user       = memory;
        staging    = chunk.data();
        length     = chunk.size();
        is_to_user = is_in;
    }

    void check_in(ucs_region_table_t *table, const ucs_region_t &region)
    {
        regions        = table;
        token          = region.token;
        checked_length = length;
    }

    void await() const
    {
        const double end = now() + 60;

        while (!uct_ccbuf_copy_job_is_done(this)) {
            if (now() > end) {
                std::cerr << "a copy job was never done\n";
                abort();
            }

            std::this_thread::yield();
        }
    }
};

using queue_ptr = std::unique_ptr<uct_ccbuf_copy_queue_t,
                                  void (*)(uct_ccbuf_copy_queue_t *)>;

inline queue_ptr make_queue(unsigned threads)
{
    uct_ccbuf_copy_queue_t *queue;

    require_ok(uct_ccbuf_copy_queue_create(threads, &queue));
    return {queue, uct_ccbuf_copy_queue_destroy};
}

/* Only help starts threads, so this leaves it nothing else to do */
inline void start_threads(uct_ccbuf_copy_queue_t *queue, unsigned count)
{
    bytes from(1), to(1);

    while (uct_ccbuf_copy_threads_count() < count) {
        copy_job job(from.data(), to, false);

        uct_ccbuf_copy_queue_submit(queue, &job);
        uct_ccbuf_copy_queue_help(queue);
        job.await();
    }
}

} // namespace ccbuf

#endif
