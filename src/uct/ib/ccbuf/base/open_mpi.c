/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "open_mpi.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

/* Of mca_base_var_source_t */
#define UCT_CCBUF_MCA_SOURCE_DEFAULT 0
#define UCT_CCBUF_MCA_SOURCE_SET     4


/* Open MPI's variables, through the mca_base_var calls of these names */
typedef struct {
    void *library;
    int (*get_count)(void);
    int (*find_by_name)(const char *name, int *index_p);
    int (*get_value)(int index, const void *storage_p, int *source_p,
                     const char **file_p);
    int (*set_value)(int index, const void *value, size_t size, int source,
                     const char *file);
} uct_ccbuf_mca_t;


typedef struct {
    int index;
    int is_default;
    const char *text;
} uct_ccbuf_mca_variable_t;


static int
uct_ccbuf_mca_find_library(struct dl_phdr_info *info, size_t size, void *arg)
{
    *(const char **)arg = strstr(info->dlpi_name, "/libopen-pal") ?
                                  info->dlpi_name :
                                  NULL;
    return *(const char **)arg != NULL;
}

/* A library such as mpi4py loads Open MPI outside the global scope */
static int uct_ccbuf_mca_open(uct_ccbuf_mca_t *mca)
{
    const char *path = NULL;

    dl_iterate_phdr(uct_ccbuf_mca_find_library, (void *)&path);
    mca->library = (path != NULL) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) :
                                    NULL;
    if (mca->library == NULL) {
        return 0;
    }

    mca->get_count    = dlsym(mca->library, "mca_base_var_get_count");
    mca->find_by_name = dlsym(mca->library, "mca_base_var_find_by_name");
    mca->get_value    = dlsym(mca->library, "mca_base_var_get_value");
    mca->set_value    = dlsym(mca->library, "mca_base_var_set_value");

    /* Before MPI_Init() there is no table to search */
    if ((mca->get_count != NULL) && (mca->find_by_name != NULL) &&
        (mca->get_value != NULL) && (mca->set_value != NULL) &&
        (mca->get_count() > 0)) {
        return 1;
    }

    dlclose(mca->library);
    return 0;
}

static int uct_ccbuf_mca_read(const uct_ccbuf_mca_t *mca, const char *name,
                              uct_ccbuf_mca_variable_t *variable)
{
    const char **storage = NULL;
    int source;

    if ((mca->find_by_name(name, &variable->index) != 0) ||
        (mca->get_value(variable->index, (void *)&storage, &source, NULL) !=
         0) ||
        (storage == NULL)) {
        return 0;
    }

    variable->is_default = source == UCT_CCBUF_MCA_SOURCE_DEFAULT;
    variable->text       = (*storage != NULL) ? *storage : "";
    return 1;
}

/* The text replaces the default, or is added to it if it starts with a comma */
static void uct_ccbuf_mca_change(const uct_ccbuf_mca_t *mca, const char *name,
                                 const char *text)
{
    uct_ccbuf_mca_variable_t variable;
    char value[256];

    if (!uct_ccbuf_mca_read(mca, name, &variable) || !variable.is_default) {
        return;
    }

    snprintf(value, sizeof(value), "%s%s",
             (text[0] == ',') ? variable.text : "", text);
    if (mca->set_value(variable.index, value, strlen(value) + 1,
                       UCT_CCBUF_MCA_SOURCE_SET, NULL) != 0) {
        ucs_warn("Open MPI refuses a change of %s; start it with --mca %s %s",
                 name, name, value);
    }
}

void uct_ccbuf_open_mpi_steer(const uct_ccbuf_role_t *role)
{
    uct_ccbuf_mca_t mca;

    if (!uct_ccbuf_mca_open(&mca)) {
        return;
    }

    /* Should UCX_NET_DEVICES leave us out, a sealed job is to fail in UCX
     * rather than run in the open */
    uct_ccbuf_mca_change(&mca, "opal_common_ucx_tls",
                         role->guards ? "any" :
                                        "," UCT_CCBUF_RC_NAME
                                        "," UCT_CCBUF_UD_NAME
                                        "," UCT_CCBUF_SRD_NAME);
    uct_ccbuf_mca_change(&mca, "opal_common_ucx_devices", "any");
    dlclose(mca.library);
}

void uct_ccbuf_open_mpi_stop(void)
{
    uct_ccbuf_mca_variable_t pml;
    uct_ccbuf_mca_t mca;

    if (!uct_ccbuf_mca_open(&mca)) {
        return;
    }

    /* Either nothing is named, or UCX is one of several that are left */
    if (uct_ccbuf_mca_read(&mca, "pml", &pml) &&
        (strcmp(pml.text, "ucx") != 0) &&
        ((pml.text[0] == '\0') ||
         ((pml.text[0] == '^') == (strstr(pml.text, "ucx") == NULL)))) {
        ucs_error("ccbuf ends this process, since Open MPI would go on over "
                  "TCP, in plaintext; to accept that, set UCX_CCBUF_ENABLE=n");
        ucs_log_flush();
        _exit(EXIT_FAILURE);
    }

    dlclose(mca.library);
}
