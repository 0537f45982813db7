/* SPDX-License-Identifier: BSD-3-Clause */

/* ccbuf_info: runs one command, and ends its report with what it found */

#include "config.h"

#include "check.h"
#include "dump.h"
#include "findings.h"
#include "keygen.h"
#include "launch.h"
#include "metrics.h"
#include "options.h"
#include "output.h"
#include "python.h"
#include "verdict.h"

static void info_run_with_settings(const info_options_t *options)
{
    info_site_t site;

    if (options->command == INFO_COMMAND_CHECK) {
        info_verdict_assume_failure();
    }

    if (info_site_read(&site) != UCS_OK) {
        return;
    }

    if (options->command == INFO_COMMAND_LAUNCH) {
        info_launch_run(&site, options->argument);
    } else if (options->command == INFO_COMMAND_PLAN) {
        info_plan_run(&site, &options->plan);
    } else {
        info_check_run(&site, options->timeout);
    }

    info_site_cleanup(&site);
}

int main(int argc, char **argv)
{
    info_options_t options;
    int is_ok;

    info_options_parse(argc, argv, &options);
    info_output_start(options.is_json);
    info_findings_start();

    if (options.is_json) {
        info_output_string("version", PACKAGE_VERSION);
    } else if (options.command == INFO_COMMAND_VERSION) {
        puts("ccbuf_info " PACKAGE_VERSION);
    }

    if (options.command == INFO_COMMAND_MAKE_KEY) {
        info_keygen_run(options.argument);
    } else if (options.command == INFO_COMMAND_PYTHON) {
        info_python_run(options.argument, options.timeout);
    } else if (options.command == INFO_COMMAND_DUMP) {
        info_dump_run(options.pid, options.timeout);
    } else if (options.command == INFO_COMMAND_METRICS) {
        info_metrics_run(options.pid, options.timeout);
    } else if (options.command == INFO_COMMAND_PAIR) {
        info_pair_run(&options.pair, options.timeout);
    } else if (options.command != INFO_COMMAND_VERSION) {
        info_run_with_settings(&options);
    }

    /* What the other commands print may be fed to a shell */
    if ((options.command != INFO_COMMAND_CHECK) &&
        (options.command != INFO_COMMAND_PAIR)) {
        info_output_divert();
    }

    is_ok = info_findings_finish();
    if (!info_output_finish()) {
        perror("ccbuf_info: cannot write the report");
        return EXIT_FAILURE;
    }

    return is_ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
