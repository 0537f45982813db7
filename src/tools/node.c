/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "node.h"

#include "findings.h"
#include "output.h"
#include "pair.h"
#include "state.h"

#include <limits.h>
#include <unistd.h>

/* Of the messages and the transfers together */
#define INFO_NODE_PROTOCOL 1

#define INFO_NODE_MAX_LANES 64

/* So that no sum of them overflows */
#define INFO_NODE_MAX_COUNT (INT64_MAX / (2 * INFO_NODE_MAX_CARRIERS))

#define INFO_NODE_HELLO \
    "{s:s, s:i, s:o, s:s, s:s, s:b, s:b, s:s, s:b, s:b, s:i, s:o}"
#define INFO_NODE_CARRIER "{s:o, s:s, s:b, s:b, s:I, s:I, s:I, s:I}"


static json_t *info_node_string(const char *text)
{
    return info_output_json_string(text, strlen(text));
}

json_t *info_node_hello(const info_session_t *session, const info_site_t *site,
                        unsigned seconds)
{
    char host[HOST_NAME_MAX + 1] = "";
    info_state_t state           = {0};
    int has_own_handshake        = 0;
    json_t *hello;
    unsigned i;

    gethostname(host, sizeof(host) - 1);
    info_state_read_own(&state);
    for (i = 0; i < state.count; ++i) {
        has_own_handshake |= info_iface_has_nic(&state.ifaces[i]) &&
                             (strstr(state.ifaces[i].features,
                                     "udp_handshake") == NULL);
    }

    hello = json_pack(INFO_NODE_HELLO, "type", "hello", "protocol",
                      INFO_NODE_PROTOCOL, "host", info_node_string(host),
                      "version", PACKAGE_VERSION, "ucx",
                      ucp_get_version_string(), "ccbuf", state.count > 0,
                      "sealed", site->is_sealed, "cipher",
                      uct_ccbuf_cipher_names[site->md.cipher], "key",
                      site->md.key_file[0] != '\0', "udp",
                      (state.count > 0) && !has_own_handshake, "seconds",
                      (int)seconds, "address",
                      session->is_caller ? json_string("") :
                                           info_session_address(session));
    info_state_cleanup(&state);
    return hello;
}

/* Each lane once, though UCP may have several on one device */
static json_t *info_node_lanes(ucp_ep_h ep)
{
    ucp_transport_entry_t lanes[INFO_NODE_MAX_LANES];
    ucp_ep_attr_t attr       = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                                .transports = {.entries     = lanes,
                                               .num_entries = INFO_NODE_MAX_LANES,
                                               .entry_size  = sizeof(*lanes)}};
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    char word[UCT_TL_NAME_MAX + UCT_DEVICE_NAME_MAX + 2];
    json_t *string;
    unsigned i;

    if (ucp_ep_query(ep, &attr) != UCS_OK) {
        return NULL;
    }

    for (i = 0; i < attr.transports.num_entries; ++i) {
        snprintf(word, sizeof(word), "%s/%s ", lanes[i].transport_name,
                 lanes[i].device_name);
        if (strstr(ucs_string_buffer_cstr(&text), word) == NULL) {
            ucs_string_buffer_appendf(&text, "%s", word);
        }
    }

    ucs_string_buffer_rtrim(&text, " ");
    string = info_node_string(ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
    return string;
}

static json_t *info_node_carrier(const info_iface_t *iface)
{
    char name[UCT_TL_NAME_MAX + UCT_DEVICE_NAME_MAX];

    snprintf(name, sizeof(name), "%s/%s", iface->transport, iface->device);
    return json_pack(INFO_NODE_CARRIER, "name", info_node_string(name),
                     "features", iface->features, "nic",
                     info_iface_has_nic(iface), "sealed", iface->is_sealed,
                     "bytes", (json_int_t)info_iface_bytes(iface),
                     "copy_threads", (json_int_t)iface->copy_threads,
                     "retransmissions",
                     (json_int_t)iface->counters[INFO_COUNTER_RETRANSMISSIONS],
                     "rejected",
                     (json_int_t)iface->counters[INFO_COUNTER_REJECTED]);
}

json_t *info_node_report(const info_session_t *session)
{
    json_t *carriers   = json_array();
    info_state_t state = {0};
    unsigned i;

    info_state_read_own(&state);
    for (i = 0; i < state.count; ++i) {
        if (info_iface_bytes(&state.ifaces[i]) > 0) {
            json_array_append_new(carriers,
                                  info_node_carrier(&state.ifaces[i]));
        }
    }

    info_state_cleanup(&state);
    return json_pack("{s:s, s:o, s:o}", "type", "report", "lanes",
                     info_node_lanes(session->ep), "carriers", carriers);
}

/* A message that was not received has its error already */
static int info_node_is_missing(const json_t *message)
{
    if ((message == NULL) && !info_findings_has_error(0)) {
        info_error("there is no memory to describe this node");
    }

    return message == NULL;
}

int info_node_take_hello(info_node_t *node, json_t *hello,
                         const info_control_t *control)
{
    const char *fault = NULL;

    if (info_node_is_missing(hello)) {
        return 0;
    }

    if (json_integer_value(json_object_get(hello, "protocol")) !=
        INFO_NODE_PROTOCOL) {
        fault = "the hello of another version of this test";
    } else if ((json_unpack(
                        hello,
                        "{s:s, s:s, s:s, s:b, s:b, s:s, s:b, s:b, s:I, s:s}",
                        "host", &node->host, "version", &node->version, "ucx",
                        &node->ucx, "ccbuf", &node->has_ccbuf, "sealed",
                        &node->is_sealed, "cipher", &node->cipher, "key",
                        &node->has_key, "udp", &node->needs_udp, "seconds",
                        &node->seconds, "address", &node->address) != 0) ||
               (node->seconds < 0) || (node->seconds > INFO_PAIR_MAX_SECONDS)) {
        fault = "a malformed hello";
    }

    if (fault != NULL) {
        json_decref(hello);
        return info_control_refuse(control, fault);
    }

    node->hello = hello;
    return 1;
}

static int info_node_is_count(json_int_t value)
{
    return (value >= 0) && (value <= INFO_NODE_MAX_COUNT);
}

static int info_node_read_carrier(info_carrier_t *carrier, json_t *json)
{
    return (json_unpack(json, "{s:s, s:s, s:b, s:b, s:I, s:I, s:I, s:I}",
                        "name", &carrier->name, "features", &carrier->features,
                        "nic", &carrier->has_nic, "sealed", &carrier->is_sealed,
                        "bytes", &carrier->bytes, "copy_threads",
                        &carrier->copy_threads, "retransmissions",
                        &carrier->retransmissions, "rejected",
                        &carrier->rejected) == 0) &&
           info_node_is_count(carrier->bytes) &&
           info_node_is_count(carrier->copy_threads) &&
           info_node_is_count(carrier->retransmissions) &&
           info_node_is_count(carrier->rejected);
}

int info_node_take_report(info_node_t *node, json_t *report,
                          const info_control_t *control)
{
    json_t *carriers = NULL;
    int is_valid;
    unsigned i;

    if (info_node_is_missing(report)) {
        return 0;
    }

    is_valid = (json_unpack(report, "{s:s, s:o}", "lanes", &node->lanes,
                            "carriers", &carriers) == 0) &&
               json_is_array(carriers) &&
               (json_array_size(carriers) <= INFO_NODE_MAX_CARRIERS);
    for (i = 0; is_valid && (i < json_array_size(carriers)); ++i) {
        is_valid = info_node_read_carrier(&node->carriers[i],
                                          json_array_get(carriers, i));
    }

    if (!is_valid) {
        json_decref(report);
        return info_control_refuse(control, "a malformed report");
    }

    node->report       = report;
    node->num_carriers = i;
    return 1;
}

static void info_node_show_carrier(const info_carrier_t *carrier)
{
    info_output_object(NULL, carrier->name);
    info_output_string("network", carrier->has_nic ? "nic" : "ip");
    info_output_flag("sealed", carrier->is_sealed);
    info_output_size("carried", carrier->bytes);
    info_output_string("features", "%s", carrier->features);
    info_output_number("copy_threads", carrier->copy_threads);
    info_output_number("retransmissions", carrier->retransmissions);
    info_output_number("rejected", carrier->rejected);
    info_output_close();
}

void info_node_show(const info_node_t *node, const char *key)
{
    unsigned i;

    if (node->hello == NULL) {
        return;
    }

    info_output_object(key, NULL);
    info_output_string("host", "%s", node->host);
    info_output_string("ccbuf", "%s", node->version);
    info_output_string("ucx", "%s", node->ucx);
    info_output_string("mode", !node->has_ccbuf ? "without ccbuf" :
                               node->is_sealed  ? "sealed" :
                                                  "open");
    if (node->has_ccbuf && node->is_sealed) {
        info_output_string("cipher", "%s", node->cipher);
        info_output_flag("job_key", node->has_key);
    }

    if (node->report != NULL) {
        info_output_string("lanes", "%s", node->lanes);
        info_output_list("ifaces");
        for (i = 0; i < node->num_carriers; ++i) {
            info_node_show_carrier(&node->carriers[i]);
        }

        info_output_close();
    }

    info_output_close();
}

void info_node_cleanup(info_node_t *node)
{
    json_decref(node->report);
    json_decref(node->hello);
}
