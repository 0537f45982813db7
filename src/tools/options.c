/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "options.h"

#include "launch.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>

#define INFO_EXIT_USAGE      2
#define INFO_DEFAULT_TIMEOUT 10
#define INFO_DEFAULT_PORT    13338
#define INFO_DEFAULT_SECONDS 1
#define INFO_DEFAULT_WAIT    600
#define INFO_MAX_TIMEOUT     86400
#define INFO_MAX_RANKS       100000000
#define INFO_MAX_WORKERS     4096
#define INFO_NOT_GIVEN       ULONG_MAX


static const char info_options_help[] =
        "Usage: ccbuf_info [COMMAND] [--json] [--timeout SECONDS]\n"
        "\n"
        "With no command, checks that a job can run on ccbuf here: UCX, the "
        "module, the\n"
        "settings, and a loopback transfer on every port.\n"
        "\n"
        "  --listen [ADDRESS] wait for one test from another node\n"
        "    --wait SECONDS   for so long (default: 600)\n"
        "  --connect HOST     test this node against the one that listens\n"
        "    --seconds N      the length of each measurement (default: 1)\n"
        "    --port N         the TCP port, for both ends (default: 13338)\n"
        "  --launch CLIENT    print the command line for openmpi, srun, "
        "openshmem, ucc,\n"
        "                     mpich, client-server, perftest, nixl, nccl, or "
        "all\n"
        "  --plan RANKS       what a job of that size takes of this node\n"
        "    --per-node N     its ranks on the node (required)\n"
        "    --peers N        the peers of a rank (default: all on other "
        "nodes)\n"
        "    --workers N      the UCP workers of a rank (default: 1)\n"
        "  --python PYTHON    check each UCX in the wheels of that Python or "
        "environment\n"
        "  --make-key FILE    write a new job key, with mode 0600\n"
        "  --dump PID         show the connections and budgets of a running "
        "process\n"
        "  --metrics [PID]    print its counters, or those of all, for "
        "Prometheus\n"
        "  --version          show the version\n"
        "  --help             show this text\n"
        "\n"
        "  --json             write one JSON object\n"
        "  --timeout SECONDS  the wait for each transfer, peer or process "
        "(default: 10)\n"
        "\n"
        "Settings come from the environment and ucx.conf, as for a job. The "
        "exit status\n"
        "is 1 if a job could not run on the NIC or the command failed, and 2 "
        "for bad\nusage.\n";


static const struct option info_options_table[] = {
        {"listen", no_argument, NULL, 'L'},
        {"wait", required_argument, NULL, 'W'},
        {"connect", required_argument, NULL, 'C'},
        {"seconds", required_argument, NULL, 'S'},
        {"port", required_argument, NULL, 'P'},
        {"metrics", no_argument, NULL, 'M'},
        {"launch", required_argument, NULL, 'l'},
        {"plan", required_argument, NULL, 'p'},
        {"per-node", required_argument, NULL, 'n'},
        {"peers", required_argument, NULL, 'e'},
        {"workers", required_argument, NULL, 'w'},
        {"python", required_argument, NULL, 'y'},
        {"make-key", required_argument, NULL, 'k'},
        {"dump", required_argument, NULL, 'd'},
        {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {"json", no_argument, NULL, 'j'},
        {"timeout", required_argument, NULL, 't'},
        {NULL, 0, NULL, 0}};


static UCS_F_NORETURN
        UCS_F_PRINTF(1, 2) void info_options_refuse(const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    fputs("ccbuf_info: ", stderr);
    vfprintf(stderr, format, ap);
    fputs("; see ccbuf_info --help\n", stderr);
    va_end(ap);
    exit(INFO_EXIT_USAGE);
}

static unsigned long
info_options_number(const char *name, unsigned long min, unsigned long max)
{
    char *end;
    unsigned long value = strtoul(optarg, &end, 10);

    if (!isdigit((unsigned char)optarg[0]) || (*end != '\0') || (value < min) ||
        (value > max)) {
        info_options_refuse("--%s takes a number from %lu to %lu, not '%s'",
                            name, min, max, optarg);
    }

    return value;
}

static void
info_options_command(info_options_t *options, info_command_kind_t command)
{
    if (options->command != INFO_COMMAND_CHECK) {
        info_options_refuse("give one command at a time");
    }

    options->command  = command;
    options->argument = optarg;
}

/* getopt takes a value that may be left out only after an equals sign */
static int info_options_take_next_word(char **argv)
{
    optarg = ((argv[optind] != NULL) && (argv[optind][0] != '-')) ?
                     argv[optind++] :
                     NULL;
    return optarg != NULL;
}

static void info_options_take(info_options_t *options, int letter,
                              const char *name, const char *word, char **argv)
{
    switch (letter) {
    case 'L':
        info_options_take_next_word(argv);
        info_options_command(options, INFO_COMMAND_PAIR);
        options->pair.host = optarg;
        break;
    case 'C':
        info_options_command(options, INFO_COMMAND_PAIR);
        options->pair.host      = optarg;
        options->pair.is_caller = 1;
        break;
    case 'W':
        options->pair.wait = info_options_number(name, 1, INFO_MAX_TIMEOUT);
        break;
    case 'S':
        options->pair.seconds = info_options_number(name, 0,
                                                    INFO_PAIR_MAX_SECONDS);
        break;
    case 'P':
        options->pair.port = info_options_number(name, 1, UINT16_MAX);
        break;
    case 'M':
        info_options_command(options, INFO_COMMAND_METRICS);
        if (info_options_take_next_word(argv)) {
            options->pid = info_options_number(name, 1, INT_MAX);
        }
        break;
    case 'l':
        info_options_command(options, INFO_COMMAND_LAUNCH);
        if (!info_launch_knows(optarg)) {
            info_options_refuse("there is no client '%s'", optarg);
        }
        break;
    case 'p':
        info_options_command(options, INFO_COMMAND_PLAN);
        options->plan.ranks = info_options_number(name, 1, INFO_MAX_RANKS);
        break;
    case 'n':
        options->plan.per_node = info_options_number(name, 1, INFO_MAX_RANKS);
        break;
    case 'e':
        options->plan.peers = info_options_number(name, 0, INFO_MAX_RANKS);
        break;
    case 'w':
        options->plan.workers = info_options_number(name, 1, INFO_MAX_WORKERS);
        break;
    case 'y':
        info_options_command(options, INFO_COMMAND_PYTHON);
        break;
    case 'k':
        info_options_command(options, INFO_COMMAND_MAKE_KEY);
        break;
    case 'd':
        info_options_command(options, INFO_COMMAND_DUMP);
        options->pid = info_options_number(name, 1, INT_MAX);
        break;
    case 'v':
        info_options_command(options, INFO_COMMAND_VERSION);
        break;
    case 'j':
        options->is_json = 1;
        break;
    case 't':
        options->timeout = info_options_number(name, 1, INFO_MAX_TIMEOUT);
        break;
    case 'h':
        exit(((fputs(info_options_help, stdout) < 0) || (fflush(stdout) != 0)) ?
                     EXIT_FAILURE :
                     EXIT_SUCCESS);
    case ':':
        info_options_refuse("%s needs a value", word);
    default:
        info_options_refuse("there is no option '%s'", word);
    }
}

static void info_options_complete_plan(info_plan_t *plan)
{
    if (plan->per_node == 0) {
        info_options_refuse("--plan needs --per-node");
    }

    if (plan->per_node > plan->ranks) {
        info_options_refuse("--per-node is more than the job's ranks");
    }

    if (plan->peers == INFO_NOT_GIVEN) {
        plan->peers = plan->ranks - plan->per_node;
    } else if (plan->peers > plan->ranks) {
        info_options_refuse("--peers is more than the job's ranks");
    }

    if (plan->workers == 0) {
        plan->workers = 1;
    }
}

static void info_options_complete_pair(info_options_t *options)
{
    info_pair_options_t *pair = &options->pair;
    int is_pair               = options->command == INFO_COMMAND_PAIR;

    if (((pair->port != 0) && !is_pair) ||
        ((pair->wait != 0) && (!is_pair || pair->is_caller)) ||
        ((pair->seconds != INFO_NOT_GIVEN) && !pair->is_caller)) {
        info_options_refuse("--wait goes with --listen, --seconds with "
                            "--connect, and --port with either");
    }

    pair->port    = (pair->port != 0) ? pair->port : INFO_DEFAULT_PORT;
    pair->wait    = (pair->wait != 0) ? pair->wait : INFO_DEFAULT_WAIT;
    pair->seconds = (pair->seconds != INFO_NOT_GIVEN) ? pair->seconds :
                                                        INFO_DEFAULT_SECONDS;
}

void info_options_parse(int argc, char **argv, info_options_t *options)
{
    const info_plan_t *plan = &options->plan;
    int index               = 0;
    int position, letter;

    *options = (info_options_t){.timeout      = INFO_DEFAULT_TIMEOUT,
                                .plan.peers   = INFO_NOT_GIVEN,
                                .pair.seconds = INFO_NOT_GIVEN};

    for (position = optind;
         (letter = getopt_long(argc, argv, "+:h", info_options_table,
                               &index)) != -1;
         position = optind) {
        info_options_take(options, letter, info_options_table[index].name,
                          argv[position], argv);
    }

    if (optind < argc) {
        info_options_refuse("'%s' is not an option", argv[optind]);
    }

    if ((options->command == INFO_COMMAND_METRICS) && options->is_json) {
        info_options_refuse("--metrics has Prometheus's format, and no --json");
    }

    info_options_complete_pair(options);
    if (options->command == INFO_COMMAND_PLAN) {
        info_options_complete_plan(&options->plan);
    } else if ((plan->per_node != 0) || (plan->workers != 0) ||
               (plan->peers != INFO_NOT_GIVEN)) {
        info_options_refuse("--per-node, --peers and --workers go with --plan");
    }
}
