/* SPDX-License-Identifier: BSD-3-Clause */

/* Settings that a program gives UCP by itself, which a module is not told of */

#include "ucp_test.h"

namespace ccbuf {

class test_ucp_configured : public test {
protected:
    /* Gives UCP's description of the context, or nothing if no worker starts */
    static std::string start(const char *prefix, const settings &changes)
    {
        ucp_params_t params               = {};
        ucp_worker_params_t worker_params = {};
        ucp_context_h context;
        ucp_config_t *config;
        ucp_worker_h worker;
        char text[4096] = {};

        params.field_mask = UCP_PARAM_FIELD_FEATURES;
        params.features   = UCP_FEATURE_TAG;
        require_ok(ucp_config_read(prefix, nullptr, &config));
        for (const auto &[name, value] : changes) {
            require_ok(ucp_config_modify(config, name.c_str(), value.c_str()));
        }

        require_ok(ucp_init(&params, config, &context));
        ucp_config_release(config);
        if (ucp_worker_create(context, &worker_params, &worker) == UCS_OK) {
            FILE *stream = fmemopen(text, sizeof(text) - 1, "w");

            ucp_context_print_info(context, stream);
            fclose(stream);
            ucp_worker_destroy(worker);
        }

        ucp_cleanup(context);
        return text;
    }

    static bool has(const std::string &text, const std::string &transport)
    {
        return text.find(" " + transport + "/") != std::string::npos;
    }
};

TEST_P(test_ucp_configured, each_context_gets_the_name_that_it_allows)
{
    CCBUF_SKIP_UNLESS(nic::is_bounce(), "needs a bounce device");
    const std::string kind = GetParam().transport.substr(0, 2);

    if (!in_fresh_process(
                {{"UCX_TLS", "self"}, {"FIRST_UCX_TLS", kind + "_v"}})) {
        return;
    }

    EXPECT_TRUE(has(start("FIRST", {}), kind + "_verbs"));
    EXPECT_TRUE(has(start(nullptr, {{"TLS", kind}}), kind + "_mlx5"));
    EXPECT_TRUE(
            has(start("FIRST", {{"TLS", kind + "_ccbuf"}}), kind + "_ccbuf"));
    EXPECT_TRUE(has(start("FIRST", {}), kind + "_verbs"));
}

TEST_P(test_ucp_configured, sealing_that_comes_too_late_for_tcp_is_refused)
{
    CCBUF_NEEDS_OPEN_MODE();
    const char *real = getenv("CCBUF_TEST_DEVICE");
    CCBUF_SKIP_UNLESS(nic::is_simulated() || (real != nullptr),
                      "needs the port's name in CCBUF_TEST_DEVICE");
    const std::string transport = GetParam().transport;
    const std::string port      = nic::is_simulated() ?
                                          std::string(nic::simulated_name()) + ":1" :
                                          real;

    /* UCP leaks the ifaces that it has opened before */
    if (!in_fresh_process({{"ASAN_OPTIONS", "detect_leaks=0"}})) {
        return;
    }

    EXPECT_EQ("", start(nullptr, {{"TLS", transport + ",tcp"},
                                  {"NET_DEVICES", port + ",lo"},
                                  {"CCBUF_SEAL", "on"}}));
    m_log.expect("too late to withdraw");
    m_log.allow("uct_iface_open");
}

CCBUF_INSTANTIATE_ON(test_ucp_configured, transport_variants());

} // namespace ccbuf
