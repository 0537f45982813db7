/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "plan.h"

#include "findings.h"
#include "model.h"
#include "output.h"

#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* The standard streams, and the pipes and event set of UCX itself */
#define INFO_PLAN_OTHER_DESCRIPTORS 8

/* A doorbell page is this much of BAR 0. The firmware and the kernel take some
 * too, so the plan warns of a job that leaves them less than an eighth. */
#define INFO_PLAN_DOORBELL_PAGE  4096.0
#define INFO_PLAN_DOORBELL_SHARE (7.0 / 8)


typedef struct {
    double max_qps;
    double doorbell_pages; /* 0 if no device has a BAR that tells */
    unsigned ports;
} info_plan_devices_t;


static uint64_t info_plan_round(double value)
{
    return (value < (double)INT64_MAX) ? (uint64_t)(value + 0.5) : INT64_MAX;
}

static void
info_plan_add(info_needs_t *sum, const info_needs_t *needs, double times)
{
    sum->ifaces += times * needs->ifaces;
    sum->queue_pairs += times * needs->queue_pairs;
    sum->descriptors += times * needs->descriptors;
    sum->shared_idle += times * needs->shared_idle;
    sum->shared_loaded += times * needs->shared_loaded;
    sum->private_idle += times * needs->private_idle;
    sum->private_loaded += times * needs->private_loaded;
}

static double
info_plan_doorbell_pages(const info_plan_t *plan, const info_needs_t *worker)
{
    return plan->per_node *
           info_model_doorbell_pages(worker->ifaces * plan->workers);
}

static void info_plan_show(const info_plan_t *plan, const char *name,
                           const info_needs_t *worker)
{
    info_needs_t node = {0};

    info_plan_add(&node, worker, (double)plan->per_node * plan->workers);
    info_output_object(NULL, name);
    info_output_number("queue_pairs", info_plan_round(node.queue_pairs));
    if (strcmp(name, UCT_CCBUF_SRD_NAME) != 0) {
        info_output_number("doorbell_pages",
                           info_plan_round(
                                   info_plan_doorbell_pages(plan, worker)));
    }

    info_output_number("descriptors_a_rank",
                       info_plan_round(worker->descriptors * plan->workers));
    info_output_size("shared_idle", info_plan_round(node.shared_idle));
    info_output_size("shared_under_load", info_plan_round(node.shared_loaded));
    info_output_size("private_idle", info_plan_round(node.private_idle));
    info_output_size("private_under_load",
                     info_plan_round(node.private_loaded));
    info_output_close();
}

static double info_plan_bar_pages(const uct_ccbuf_device_t *device)
{
    char path[PATH_MAX];
    struct stat bar;

    snprintf(path, sizeof(path), "%s/device/resource0",
             device->context->device->ibdev_path);
    return (device->is_mlx5 && (stat(path, &bar) == 0)) ?
                   ((double)bar.st_size / INFO_PLAN_DOORBELL_PAGE) :
                   0;
}

/* Ranks may be spread over the devices, so all of them count */
static void info_plan_count_device(const char *name, int is_bounce, void *arg)
{
    info_plan_devices_t *devices = arg;
    uct_ccbuf_device_t *device;

    if (uct_ccbuf_device_open(name, UCS_LOG_LEVEL_WARN, &device) == UCS_OK) {
        devices->max_qps += device->attr.max_qp;
        devices->doorbell_pages += info_plan_bar_pages(device);
        devices->ports += device->attr.phys_port_cnt;
        uct_ccbuf_device_put(device);
    }
}

/* A limit that only the peers' links exceed slows the job down, since idle ones
 * are closed */
static const char *info_plan_advice(int is_fatal, int is_rc)
{
    return !is_rc   ? "" :
           is_fatal ? ", or use " UCT_CCBUF_UD_NAME :
                      " or use " UCT_CCBUF_UD_NAME
                      ", or else links are closed and made again";
}

/* least is what the same needs with one peer at a time */
static void info_plan_check_rank(const info_site_t *site,
                                 const info_needs_t *rank,
                                 const info_needs_t *least, int is_rc)
{
    double descriptors     = rank->descriptors + INFO_PLAN_OTHER_DESCRIPTORS;
    double max_descriptors = info_site_rlimit(RLIMIT_NOFILE);
    double max_shared      = uct_ccbuf_config_max_shared(&site->md);
    int is_fatal = (least->descriptors + INFO_PLAN_OTHER_DESCRIPTORS) >
                   max_descriptors;

    if (descriptors > max_descriptors) {
        info_findings_add(is_fatal,
                          "a rank needs %.0f descriptors beside its program's, "
                          "and may open %.0f; raise 'ulimit -n'%s",
                          descriptors, max_descriptors,
                          info_plan_advice(is_fatal, is_rc));
    }

    /* Pools that cannot grow only slow a job down too */
    is_fatal = least->shared_idle > max_shared;
    if (rank->shared_loaded > max_shared) {
        info_findings_add(
                is_fatal,
                "a rank needs %.0f MiB of shared memory, %.0f under load, and "
                "may hold %.0f; raise UCX_CCBUF_MAX_SHARED%s",
                rank->shared_idle / UCS_MBYTE, rank->shared_loaded / UCS_MBYTE,
                max_shared / UCS_MBYTE,
                info_plan_advice(is_fatal,
                                 is_rc && (rank->shared_idle > max_shared)));
    }
}

static void
info_plan_check_doorbells(const info_plan_devices_t *devices, double pages)
{
    if ((devices->doorbell_pages > 0) &&
        (pages > (INFO_PLAN_DOORBELL_SHARE * devices->doorbell_pages))) {
        info_findings_add(pages > devices->doorbell_pages,
                          "the node needs %.0f doorbell pages, and its devices "
                          "have %.0f, less what the firmware and the kernel "
                          "take; " UCT_CCBUF_DOORBELL_REMEDY,
                          pages, devices->doorbell_pages);
    }
}

static void info_plan_check_node(const info_site_t *site,
                                 const info_plan_devices_t *devices,
                                 const info_needs_t *node,
                                 const info_needs_t *least, int is_rc)
{
    double memory = (double)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    double idle   = node->shared_idle + node->private_idle;
    int is_fatal;

    if (idle > memory) {
        info_error("the node needs %.0f MiB of memory, and has %.0f; run fewer "
                   "ranks on it%s",
                   idle / UCS_MBYTE, memory / UCS_MBYTE,
                   info_plan_advice(1, is_rc));
    }

    if ((devices->ports > 1) && ((strcmp(site->net_devices, "all") == 0) ||
                                 (strpbrk(site->net_devices, ",^") != NULL))) {
        info_warn("the plan is for one port a rank, and this node has %u; a "
                  "worker opens ifaces on each that UCX_NET_DEVICES allows, "
                  "and UCP connects through up to two",
                  devices->ports);
    }

    is_fatal = least->queue_pairs > devices->max_qps;
    if (devices->max_qps == 0) {
        info_warn("no RDMA device opens here, so the queue pairs were not "
                  "checked against a limit");
    } else if (node->queue_pairs > devices->max_qps) {
        info_findings_add(is_fatal,
                          "the node needs %.0f queue pairs, and its devices "
                          "have %.0f; run fewer ranks on it%s",
                          node->queue_pairs, devices->max_qps,
                          info_plan_advice(is_fatal, is_rc));
    }
}

static void info_plan_check(const info_site_t *site, const info_plan_t *plan,
                            const info_needs_t *worker, int is_rc)
{
    info_needs_t rank = {0}, node = {0}, least_rank = {0}, least_node = {0};
    info_needs_t least          = *worker;
    info_plan_devices_t devices = {0};

    if (is_rc && (info_model_rc(site, plan->peers > 0, &least) == UCS_OK) &&
        (plan->peers > site->rc.max_connections)) {
        info_warn("a rank has %lu peers, and may have %u links; raise "
                  "UCX_RC_CCBUF_MAX_CONNECTIONS%s",
                  plan->peers, site->rc.max_connections,
                  info_plan_advice(0, 1));
    }

    info_plan_add(&rank, worker, plan->workers);
    info_plan_add(&node, &rank, plan->per_node);
    info_plan_add(&least_rank, &least, plan->workers);
    info_plan_add(&least_node, &least_rank, plan->per_node);
    info_plan_check_rank(site, &rank, &least_rank, is_rc);
    uct_ccbuf_device_for_each(info_plan_count_device, &devices);
    info_plan_check_node(site, &devices, &node, &least_node, is_rc);
    info_plan_check_doorbells(&devices, info_plan_doorbell_pages(plan, worker));
}

static void
info_plan_find_lack_of_ud(const char *name, int is_bounce, void *arg)
{
    uct_ccbuf_device_t *device;

    if (uct_ccbuf_device_open(name, UCS_LOG_LEVEL_DEBUG, &device) == UCS_OK) {
        *(int *)arg |= !device->has_ud;
        uct_ccbuf_device_put(device);
    }
}

static int info_plan_lacks_ud(void)
{
    int lacks_ud = 0;

    uct_ccbuf_device_for_each(info_plan_find_lack_of_ud, &lacks_ud);
    return lacks_ud;
}

static void info_plan_show_job(const info_plan_t *plan, const char *transport)
{
    info_output_object("job", NULL);
    info_output_number("ranks", plan->ranks);
    info_output_number("ranks_a_node", plan->per_node);
    info_output_number("peers_a_rank", plan->peers);
    info_output_number("workers_a_rank", plan->workers);
    info_output_string("transport", "%s", transport);
    info_output_close();
}

static void info_plan_run_srd(const info_site_t *site, const info_plan_t *plan)
{
    info_needs_t srd;

    if (info_model_srd(site, plan->peers, &srd) == UCS_OK) {
        srd.descriptors += info_model_socket_descriptors(site);
        info_plan_show_job(plan, UCT_CCBUF_SRD_NAME);
        info_output_list("node");
        info_plan_show(plan, UCT_CCBUF_SRD_NAME, &srd);
        info_output_close();
        info_plan_check(site, plan, &srd, 0);
    }
}

/* A UCX_TLS that allows neither transport is taken to be unset for the job */
static void
info_plan_run_rc_ud(const info_site_t *site, const info_plan_t *plan)
{
    unsigned names = (site->role.in_use != 0) ? site->role.in_use :
                                                site->role.tls.chosen;
    int has_rc     = (names & UCT_CCBUF_NAMES_RC) || (names == 0);
    int has_ud     = ((names & UCT_CCBUF_NAMES_UD) || (names == 0)) &&
                 !info_plan_lacks_ud();
    int is_rc = has_rc &&
                (!has_ud || (plan->ranks <= site->rc.super.super.max_num_eps));
    double sockets = info_model_socket_descriptors(site);
    info_needs_t rc, ud, unused, job;

    if ((info_model_rc(site, plan->peers, &rc) != UCS_OK) ||
        (info_model_ud(site, plan->peers, &ud) != UCS_OK) ||
        ((is_rc ? info_model_ud : info_model_rc)(site, 0, &unused) != UCS_OK)) {
        return;
    }

    rc.descriptors += sockets;
    ud.descriptors += sockets;
    info_plan_show_job(plan, is_rc ? UCT_CCBUF_RC_NAME : UCT_CCBUF_UD_NAME);
    info_output_list("node");
    info_plan_show(plan, UCT_CCBUF_RC_NAME, &rc);
    info_plan_show(plan, UCT_CCBUF_UD_NAME, &ud);

    /* UCP opens an iface of the transport that it passes over, too */
    job = is_rc ? rc : ud;
    if (has_rc && has_ud) {
        unused.shared_loaded  = unused.shared_idle;
        unused.private_loaded = unused.private_idle;
        info_plan_add(&job, &unused, 1);
        info_plan_show(plan, UCT_CCBUF_RC_NAME "," UCT_CCBUF_UD_NAME, &job);
    }

    info_output_close();
    info_plan_check(site, plan, &job, is_rc);
}

void info_plan_run(const info_site_t *site, const info_plan_t *plan)
{
    if (info_site_is_efa(site) ||
        (site->role.tls.named == UCT_CCBUF_NAMES_SRD)) {
        info_plan_run_srd(site, plan);
    } else {
        info_plan_run_rc_ud(site, plan);
    }
}
