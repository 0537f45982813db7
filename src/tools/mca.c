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
    /* NOLINTNEXTLINE(cert-env33-c): the command is a constant */
    FILE *stream   = popen(INFO_MCA_COMMAND, "re");
    int is_present = 0, is_forced = 0, has_no_btl = 0, accepts_tcp = 0;
    const char *pml, *btl, *tls;
    char *line  = NULL;
    size_t size = 0;

    while ((stream != NULL) && (getline(&line, &size, stream) > 0)) {
        pml = info_mca_value(line, "pml");
        btl = info_mca_value(line, "btl");
        tls = info_mca_value(line, "pml_ucx_tls");
        is_present |= pml != NULL;
        is_forced |= (pml != NULL) && (strcmp(pml, "ucx\n") == 0);
        has_no_btl |= (btl != NULL) && (strcmp(btl, "self\n") == 0);
        accepts_tcp |= (tls != NULL) && info_mca_accepts_tcp(tls);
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
