/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "pair.h"

#include "findings.h"
#include "module.h"
#include "node.h"
#include "output.h"
#include "transfers.h"

#include <unistd.h>

/* The module is to give up on a handshake first, then the caller, and last the
 * end that knows least. Seconds beyond the time-out. */
#define INFO_PAIR_CALLER_GRACE   1
#define INFO_PAIR_LISTENER_GRACE 3


typedef struct {
    info_session_t session;
    info_transfers_t transfers;
    info_node_t local, remote;
    int is_reachable;
    uint64_t on_nic, over_ip,
            sealed; /* Bytes that ccbuf carried at both ends */
    const char *carrier; /* The name of our iface that carried the most */
} info_pair_t;


/* A port scan, or a health check, is not the test that it waits for */
static json_t *info_pair_await_caller(info_control_t *control,
                                      const info_pair_options_t *options)
{
    uct_ccbuf_time_t deadline = uct_ccbuf_now() +
                                (options->wait * UCT_CCBUF_SEC);
    int listener  = info_control_listen(options->host, options->port);
    unsigned mark = info_findings_mark();
    json_t *hello = NULL;

    if (listener < 0) {
        return NULL;
    }

    fprintf(stderr,
            "ccbuf_info: waiting on port %lu for %lu s; on the other node, run "
            "ccbuf_info --connect with this one's name\n",
            options->port, options->wait);
    while ((hello == NULL) &&
           info_control_accept(control, listener, deadline)) {
        hello = info_control_receive(control, "hello");
        if (hello == NULL) {
            fprintf(stderr, "ccbuf_info: ignored %s, which sent no hello\n",
                    control->peer);
            info_findings_drop(mark);
            info_control_close(control);
        }
    }

    close(listener);
    if ((hello == NULL) && !info_findings_has_error(0)) {
        info_error("nobody came in %lu s; run 'ccbuf_info --connect' on the "
                   "other node sooner, or raise --wait",
                   options->wait);
    }

    return hello;
}

static int info_pair_meet(info_pair_t *pair, const info_pair_options_t *options)
{
    info_control_t *control = &pair->session.control;

    if (!options->is_caller) {
        return info_node_take_hello(&pair->remote,
                                    info_pair_await_caller(control, options),
                                    control) &&
               info_control_send(control, pair->local.hello);
    }

    info_session_step(&pair->session, "calling the peer over TCP");
    return info_control_connect(control, options->host, options->port) &&
           info_control_send(control, pair->local.hello) &&
           info_node_take_hello(&pair->remote,
                                info_control_receive(control, "hello"),
                                control);
}

/* Whether two keys are the same is left to the handshake, so that nothing that
 * is derived from a key crosses TCP */
static int info_pair_agree(const info_pair_t *pair)
{
    const info_node_t *local = &pair->local, *remote = &pair->remote;

    if (!local->has_ccbuf && !remote->has_ccbuf) {
        return 1;
    }

    if (local->has_ccbuf != remote->has_ccbuf) {
        info_error(
                "a job uses ccbuf on %s, and not on %s; run ccbuf_info there "
                "to see why",
                (local->has_ccbuf ? local : remote)->host,
                (local->has_ccbuf ? remote : local)->host);
    } else if (local->is_sealed != remote->is_sealed) {
        info_error("the modes differ: %s is sealed and %s is open; give both "
                   "the same UCX_CCBUF_SEAL",
                   (local->is_sealed ? local : remote)->host,
                   (local->is_sealed ? remote : local)->host);
    } else if (local->is_sealed && (local->has_key != remote->has_key)) {
        info_error("%s has a job key and %s has none; give both the same file "
                   "in UCX_CCBUF_KEY_FILE",
                   (local->has_key ? local : remote)->host,
                   (local->has_key ? remote : local)->host);
    } else if (local->is_sealed &&
               (strcmp(local->cipher, remote->cipher) != 0)) {
        info_error("the ciphers differ: %s has %s and %s has %s; give both the "
                   "same UCX_CCBUF_CIPHER",
                   local->host, local->cipher, remote->host, remote->cipher);
    } else {
        return 1;
    }

    return 0;
}

static int info_pair_connect(info_pair_t *pair)
{
    info_session_t *session   = &pair->session;
    unsigned timeout          = session->control.timeout;
    uct_ccbuf_time_t deadline = uct_ccbuf_now() + (timeout * UCT_CCBUF_SEC);

    info_session_step(session, "connecting through UCP");
    session->patience  = timeout + (session->is_caller ?
                                            INFO_PAIR_CALLER_GRACE :
                                            INFO_PAIR_LISTENER_GRACE);
    pair->is_reachable = info_session_connect(session, pair->remote.address) &&
                         info_transfers_open(&pair->transfers, session);
    session->patience = timeout;

    if (!pair->is_reachable && pair->local.has_ccbuf &&
        !session->control.is_over && (uct_ccbuf_now() >= deadline)) {
        info_error(
                "TCP reaches the peer, but ccbuf's handshake does not: %s",
                (pair->local.needs_udp || pair->remote.needs_udp) ?
                        "it goes by UDP, on any port or those of "
                        "UCX_CCBUF_PORT_RANGE; "
                        "open the firewall to UDP between the nodes, or name "
                        "another interface in UCX_CCBUF_HANDSHAKE_DEVICE" :
                        "it goes through the NIC; check the fabric between "
                        "the two ports, and on RoCE that UDP port 4791 "
                        "passes");
    }

    return pair->is_reachable;
}

static int info_pair_exchange_reports(info_pair_t *pair)
{
    info_session_t *session = &pair->session;
    info_control_t *control = &session->control;

    info_session_step(session, "comparing counters");
    return info_node_take_report(&pair->local, info_node_report(session),
                                 control) &&
           info_control_send(control, pair->local.report) &&
           info_session_wait_for_control(session) &&
           info_node_take_report(&pair->remote,
                                 info_control_receive(control, "report"),
                                 control);
}

static void info_pair_count(info_pair_t *pair, const info_node_t *node)
{
    const info_carrier_t *carrier;
    json_int_t most = 0;
    unsigned i;

    for (i = 0; i < node->num_carriers; ++i) {
        carrier = &node->carriers[i];
        *(carrier->has_nic ? &pair->on_nic : &pair->over_ip) += carrier->bytes;
        pair->sealed += carrier->is_sealed ? carrier->bytes : 0;
        if ((node == &pair->local) && (carrier->bytes > most)) {
            most          = carrier->bytes;
            pair->carrier = carrier->name;
        }
    }
}

/* UCP names its lanes, but not what each has carried. So ccbuf's counters must
 * account for every byte. */
static void info_pair_judge(info_pair_t *pair)
{
    uint64_t moved    = pair->session.moved;
    const char *lanes = pair->local.lanes;

    if (pair->on_nic >= moved) {
        info_findings_conclude("%s and %s work together, %s on %s.",
                               pair->local.host, pair->remote.host,
                               (pair->sealed >= moved) ? "sealed" :
                                                         "in plaintext",
                               (pair->carrier != NULL) ? pair->carrier : lanes);
    } else if ((pair->on_nic + pair->over_ip) >= moved) {
        info_error("the data went over IP (%s), and not through the NIC; run "
                   "ccbuf_info on both nodes, and if both pass, repeat this "
                   "test with UCX_CCBUF_CM_DEVICES=none to learn why the ports "
                   "do not meet",
                   lanes);
    } else if (strstr(lanes, "/memory") != NULL) {
        info_error("both ends are on one node, so the data went through its "
                   "memory (%s); run them on two nodes",
                   lanes);
    } else if (!pair->local.has_ccbuf) {
        info_error("the data went in plaintext on UCX's own transports (%s), "
                   "and not through ccbuf; run ccbuf_info to see why",
                   lanes);
    } else {
        info_error("ccbuf carried only %u%% of the data, and the rest went in "
                   "plaintext on UCX's own transports (%s); unset "
                   "UCX_CCBUF_ALLOW_TCP, and leave them out of UCX_TLS",
                   (unsigned)(100.0 * (double)(pair->on_nic + pair->over_ip) /
                              (double)moved),
                   lanes);
    }
}

static void info_pair_show_figure(const char *name, const char *base_unit,
                                  uint64_t value, const char *unit,
                                  double scale)
{
    char key[64];

    if (value == 0) {
        return;
    }

    if (info_output_is_json()) {
        snprintf(key, sizeof(key), "%s_%s", name, base_unit);
        info_output_number(key, value);
    } else {
        info_output_string(name, "%.*f %s", ((double)value < scale) ? 3 : 2,
                           (double)value / scale, unit);
    }
}

static void info_pair_show(const info_pair_t *pair)
{
    const info_transfers_t *transfers = &pair->transfers;
    uint64_t moved                    = pair->session.moved;

    info_node_show(&pair->local, "local");
    info_node_show(&pair->remote, "remote");

    info_output_object("test", NULL);
    info_output_flag("reachable", pair->is_reachable);
    if (pair->remote.report != NULL) {
        info_output_string("network",
                           (pair->on_nic >= moved)                   ? "nic" :
                           ((pair->on_nic + pair->over_ip) >= moved) ? "ip" :
                                                                       "other");
        info_output_flag("sealed", pair->sealed >= moved);
        info_output_size("data_moved", moved);
    }

    info_output_size("data_checked", transfers->checked);
    info_pair_show_figure("latency", "ns", transfers->latency, "us", 1e3);
    info_pair_show_figure("latency_p99", "ns", transfers->latency_99, "us",
                          1e3);
    info_pair_show_figure("send", "bytes_per_second", transfers->send_rate,
                          "GB/s", 1e9);
    info_pair_show_figure("receive", "bytes_per_second",
                          transfers->receive_rate, "GB/s", 1e9);
    info_output_close();
}

/* Faults of this node show before anybody is kept waiting */
static int
info_pair_start(info_pair_t *pair, const info_pair_options_t *options)
{
    info_session_t *session = &pair->session;
    info_module_t module;
    info_site_t site;
    char timeout[32];
    int is_ready;

    /* The module's own word on a handshake names the path that it tried */
    snprintf(timeout, sizeof(timeout), "%us", session->control.timeout);
    setenv("UCX_CCBUF_CONNECT_TIMEOUT", timeout, 0);

    info_session_step(session, "starting UCP");
    if (info_site_read(&site) != UCS_OK) {
        return 0;
    }

    info_module_load(&module);
    is_ready = (module.component != NULL) && info_session_open(session) &&
               info_node_take_hello(&pair->local,
                                    info_node_hello(session, &site,
                                                    options->seconds),
                                    &session->control);
    info_site_cleanup(&site);
    return is_ready;
}

/* After a failure UCP is left open: closing it would wait for the peer */
void info_pair_run(const info_pair_options_t *options, unsigned timeout)
{
    static info_pair_t pair;
    info_session_t *session = &pair.session;
    unsigned mark;
    int has_ended;

    session->is_caller       = options->is_caller;
    session->control.fd      = -1;
    session->control.timeout = timeout;
    info_findings_conclude("The test of two nodes failed.");

    has_ended = info_pair_start(&pair, options) &&
                info_pair_meet(&pair, options) && info_pair_agree(&pair) &&
                info_pair_connect(&pair) &&
                info_transfers_run(&pair.transfers, session,
                                   options->is_caller ?
                                           options->seconds :
                                           (unsigned)pair.remote.seconds) &&
                info_pair_exchange_reports(&pair) &&
                !info_findings_has_error(0);
    info_control_close(&session->control);

    if (pair.remote.report != NULL) {
        info_pair_count(&pair, &pair.local);
        info_pair_count(&pair, &pair.remote);
    }

    if (has_ended) {
        info_pair_judge(&pair);

        /* The other end may be gone by now */
        mark = info_findings_mark();
        info_transfers_close(&pair.transfers, session);
        info_session_close(session);
        info_findings_excuse(mark);
    }

    info_pair_show(&pair);
    info_node_cleanup(&pair.remote);
    info_node_cleanup(&pair.local);
}
