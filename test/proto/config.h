/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sources of this program find this file before the build's own. It turns
 * assertions on in every flavour, and hands time and waiting to the fabric.
 */

#include <../../config.h>

#undef NDEBUG

#ifndef __cplusplus
#define clock_gettime fabric_clock_gettime
#define sched_yield   fabric_sched_yield
#define usleep        fabric_usleep
#endif
