/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether Open MPI is set to fail when the module is missing, as Open MPI
 * itself tells it */

#include "config.h"

#include "check.h"

#include "output.h"

/* It reads the files and the environment as a job does */
#define INFO_MCA_COMMAND "ompi_info --parsable --level 9 --all 2>/dev/null"


/* A line is such as "mca:pml:base:param:pml:value:ucx". Gives the value, or
 * NULL. */
static const char *info_mca_value(const char *line, const char *name)
{
    const char *found;
    char mark[64];

    snprintf(mark, sizeof(mark), ":param:%s:value:", name);
    found = strstr(line, mark);
    return (found != NULL) ? (found + strlen(mark)) : NULL;
}

/* Whether a list in opal_common_ucx_tls, or its synonym, accepts a UCX that has
 * nothing but tcp */
static int info_mca_accepts_tcp(const char *list)
{
    return (strcmp(list, "any\n") == 0) ||
           ((list[0] == '^') == (strstr(list, "tcp") == NULL));
}

void info_check_open_mpi(void)
{
    FILE *stream   = popen(INFO_MCA_COMMAND,
                           "re"); /* NOLINT(cert-env33-c): a constant */
    int is_present = 0, is_forced = 0, has_no_btl = 0, accepts_tcp = 0;
    char *line = NULL;
    const char *value;
    size_t size = 0;

    while ((stream != NULL) && (getline(&line, &size, stream) > 0)) {
        if ((value = info_mca_value(line, "pml")) != NULL) {
            is_present = 1;
            is_forced  = strcmp(value, "ucx\n") == 0;
        } else if ((value = info_mca_value(line, "btl")) != NULL) {
            has_no_btl = strcmp(value, "self\n") == 0;
        } else if ((value = info_mca_value(line, "pml_ucx_tls")) != NULL) {
            accepts_tcp = info_mca_accepts_tcp(value);
        }
    }

    free(line);
    if (stream != NULL) {
        pclose(stream);
    }

    info_output_object("open_mpi", NULL);
    info_output_flag("on_path", is_present);
    info_output_flag("mca_file_in_force",
                     is_forced && has_no_btl && !accepts_tcp);
    info_output_close();
}
