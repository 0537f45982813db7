/* SPDX-License-Identifier: BSD-3-Clause */

/* What a job that is started from this environment gets, and the sentence that
 * says so */

#ifndef INFO_VERDICT_H_
#define INFO_VERDICT_H_

#include "job.h"

/* For a check that ends before it has tried a job */
void info_verdict_assume_failure(void);


/* After all other checks: writes the job, and gives the verdict */
void info_verdict_give(const info_job_t *job);

#endif
