/* SPDX-License-Identifier: BSD-3-Clause */

/* What one iface takes: the model of docs/scaling.md, at the settings in force
 */

#ifndef INFO_MODEL_H_
#define INFO_MODEL_H_

#include "site.h"

/* Memory is in bytes. Doubles, since no job size can overflow them. */
typedef struct {
    double ifaces;
    double queue_pairs;
    double descriptors;
    double shared_idle, shared_loaded;
    double private_idle, private_loaded;
} info_needs_t;


/* A setting that is out of range is an error */
ucs_status_t
info_model_rc(const info_site_t *site, double peers, info_needs_t *needs);

ucs_status_t
info_model_ud(const info_site_t *site, double peers, info_needs_t *needs);

ucs_status_t
info_model_srd(const info_site_t *site, double peers, info_needs_t *needs);

/* Of a worker's ifaces on network interfaces, whatever its transports */
double info_model_socket_descriptors(const info_site_t *site);

/* Of a process with this many ifaces on one device */
double info_model_doorbell_pages(double ifaces);

#endif
