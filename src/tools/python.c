/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * This program has a UCX in its global scope, which a second one would damage.
 * So the user's Python does the loading, with python_probe.py.
 */

#include "config.h"

#include "python.h"

#include "findings.h"
#include "module.h"
#include "output.h"

#include <ucs/sys/math.h>

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define INFO_PYTHON_REPORT_FD 3

/* The first minor version of UCX that looks for plugins */
#define INFO_PYTHON_FIRST_MINOR 22

/* With -c, Python would import from the working folder */
#define INFO_PYTHON_START \
    "import sys; sys.path = [p for p in sys.path if p]; exec(sys.argv.pop(1))"


typedef struct {
    int fd;
    int patience; /* In milliseconds */
    int is_late;
} info_python_report_t;


static const char info_python_probe[] =
#include "python_probe.inc"
        ;


static int info_python_is_folder(const char *path)
{
    struct stat status;

    return (stat(path, &status) == 0) && S_ISDIR(status.st_mode);
}

/* The folder that holds our module and none of this UCX's own. Whether this UCX
 * loads it is beside the point. */
static int info_python_find_module(char *folder, size_t size)
{
    unsigned mark = info_findings_mark();
    info_module_t module;

    info_module_load(&module);
    if (module.folder[0] == '\0') {
        return 0;
    }

    info_findings_drop(mark);
    info_module_folder_alone(&module, folder, size);
    return 1;
}

/* The probe writes a newline before each step, which has a time-out of its own
 */
static size_t info_python_read(void *buffer, size_t size, void *arg)
{
    info_python_report_t *report = arg;
    struct pollfd event          = {.fd = report->fd, .events = POLLIN};

    report->is_late = poll(&event, 1, report->patience) == 0;
    return report->is_late ? (size_t)-1 :
                             (size_t)read(report->fd, buffer, size);
}

/* Returns the probe's list, or NULL after an error */
static json_t *
info_python_ask(const char *python, const char *folder, unsigned long timeout)
{
    char seconds[24];
    const char *argv[] = {
            python,  "-c", INFO_PYTHON_START, info_python_probe, folder,
            seconds, NULL};
    posix_spawn_file_actions_t actions;
    info_python_report_t report;
    int ends[2], ret;
    json_t *copies;
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0) {
        info_error("cannot run %s: pipe2() failed: %m", python);
        return NULL;
    }

    snprintf(seconds, sizeof(seconds), "%lu", timeout);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], INFO_PYTHON_REPORT_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    ret = posix_spawnp(&child, python, &actions, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    report.fd       = ends[0];
    report.patience = (int)ucs_min(2000 * timeout, (unsigned long)INT_MAX);
    copies = json_load_callback(info_python_read, &report, JSON_ALLOW_NUL,
                                NULL);
    close(ends[0]);

    if (ret != 0) {
        info_error("cannot run %s: %s; give a Python interpreter, or the "
                   "folder of its environment",
                   python, strerror(ret));
        return NULL;
    }

    if (report.is_late) {
        kill(child, SIGKILL);
    }

    waitpid(child, NULL, 0);
    if ((copies == NULL) && report.is_late) {
        info_error("%s got no further for %lu s; it hangs, or its packages "
                   "need a longer --timeout",
                   python, 2 * timeout);
    } else if (copies == NULL) {
        info_error("%s gave no report; it must be Python 3.8 or later, with "
                   "ctypes",
                   python);
    }

    return copies;
}

/* Empty if there is none */
static const char *info_python_text(const json_t *copy, const char *key)
{
    const char *text = json_string_value(json_object_get(copy, key));

    return (text != NULL) ? text : "";
}

static int info_python_is_too_old(const char *version)
{
    return (strncmp(version, "1.", 2) == 0) &&
           (strtoul(version + 2, NULL, 10) < INFO_PYTHON_FIRST_MINOR);
}

static void info_python_show(const json_t *copy, const char *folder)
{
    const char *library = info_python_text(copy, "library");
    const char *version = info_python_text(copy, "version");
    const char *setting = info_python_text(copy, "setting");
    const char *said    = info_python_text(copy, "said");
    int is_loaded       = json_is_true(json_object_get(copy, "loaded"));

    info_output_object(NULL, library);
    if (version[0] != '\0') {
        info_output_string("version", "%s", version);
    }

    info_output_flag("module_loaded", is_loaded);
    if (setting[0] != '\0') {
        info_output_string("setting", "%s", setting);
        info_output_string("link", "%s", info_python_text(copy, "link"));
        info_error(
                "%s does not look where the module is installed; put this "
                "in the job's environment, or run the link command above: %s",
                library, setting);
    } else if (info_python_is_too_old(version)) {
        info_error("%s is UCX %s, which loads no plugin, so what it sends is "
                   "not sealed; install a package with UCX 1.%d or later",
                   library, version, INFO_PYTHON_FIRST_MINOR);
    } else if (!is_loaded && (said[0] != '\0')) {
        info_error("%s does not run with the module: %s", library, said);
    } else if (!is_loaded) {
        info_error("%s does not load the module from %s; see that UCX_MODULES "
                   "allows 'ccbuf', and that ccbuf_info passes with no command",
                   library, folder);
    }

    info_output_close();
}

void info_python_run(const char *environment, unsigned long timeout)
{
    char python[PATH_MAX], folder[PATH_MAX + sizeof("/ccbuf")];
    json_t *copies;
    size_t i;

    snprintf(python, sizeof(python), "%s%s", environment,
             info_python_is_folder(environment) ? "/bin/python3" : "");
    if (!info_python_find_module(folder, sizeof(folder))) {
        return;
    }

    copies = info_python_ask(python, folder, timeout);
    if (copies == NULL) {
        return;
    }

    info_output_string("python", "%s", python);
    info_output_list("copies");
    for (i = 0; i < json_array_size(copies); ++i) {
        info_python_show(json_array_get(copies, i), folder);
    }

    info_output_close();
    if (json_array_size(copies) == 0) {
        info_warn("no package of %s holds a UCX; ccbuf_info with no command "
                  "checks the system's",
                  python);
    }

    json_decref(copies);
}
