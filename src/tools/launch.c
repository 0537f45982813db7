/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "launch.h"

#include "findings.h"
#include "module.h"
#include "output.h"

#include <unistd.h>

#define INFO_LAUNCH_MAX_SETTINGS 16
#define INFO_LAUNCH_WIDTH        76

/* Open MPI takes UCX unasked. This stops a job whose module is missing. */
#define INFO_LAUNCH_OPEN_MPI "--mca pml ucx"


enum {
    INFO_CLIENT_CM    = UCS_BIT(0), /* It uses UCX's connection manager */
    INFO_CLIENT_GPU   = UCS_BIT(1), /* It gives UCX buffers on the GPU */
    INFO_CLIENT_WHEEL = UCS_BIT(2) /* It brings a UCX of its own */
};


typedef struct {
    const char *name;
    const char *value;
} info_setting_t;


typedef struct {
    const char *name;
    const char *note;
    const char *launcher;
    const char *option; /* What comes before a setting's name */
    const char *equals; /* And after it */
    info_setting_t settings[8];
    const char *arguments[10];
    unsigned flags;
} info_client_t;


typedef struct {
    ucs_string_buffer_t text;
    size_t column;
} info_command_t;


/* clang-format off */
static const info_client_t info_clients[] = {
    {"openmpi", "Open MPI", "mpirun", "-x ", "=",
     {{NULL}},
     {INFO_LAUNCH_OPEN_MPI, "PROGRAM"}, 0},

    {"srun", "Open MPI under Slurm", "env", "", "=",
     {{"OMPI_MCA_pml", "ucx"}},
     {"srun --mpi=pmix --export=ALL PROGRAM"}, 0},

    {"openshmem", "Open MPI's OpenSHMEM", "oshrun", "-x ", "=",
     {{NULL}},
     {INFO_LAUNCH_OPEN_MPI, "PROGRAM"}, 0},

    {"ucc", "Open MPI with UCC's collectives", "mpirun", "-x ", "=",
     {{"UCC_TLS", "ucp,self"}},
     {INFO_LAUNCH_OPEN_MPI, "--mca coll_ucc_enable 1",
      "--mca coll_ucc_priority 100", "PROGRAM"}, 0},

    {"mpich", "MPICH, built with ch4:ucx", "mpiexec", "-genv ", " ",
     {{"MPIR_CVAR_CH4_NETMOD", "ucx"}},
     {"PROGRAM"}, 0},

    {"client-server", "Both sides of UCX's connection manager", "env", "", "=",
     {{NULL}},
     {"PROGRAM"}, INFO_CLIENT_CM},

    {"perftest", "ucx_perftest; the client adds the server's address", "env", "", "=",
     {{NULL}},
     {"ucx_perftest -t tag_bw"}, 0},

    {"nixl", "NIXL, as under vLLM or Dynamo; only NIXL has been run, on host memory", "env", "", "=",
     {{NULL}},
     {"PROGRAM"}, INFO_CLIENT_GPU | INFO_CLIENT_WHEEL},

    {"nccl", "NCCL with its UCX plugin; the plugin has been run, NCCL has not", "env", "", "=",
     {{"NCCL_PLUGIN_P2P", "ucx"}, {"NCCL_NET", "UCX"}, {"NCCL_NET_GDR_LEVEL", "LOC"}},
     {"PROGRAM"}, 0},
};
/* clang-format on */


/* Not sm, whose cma costs zero copy */
const char *info_launch_tls(const info_site_t *site)
{
    return info_site_is_efa(site) ? UCT_CCBUF_SRD_NAME ",posix,sysv,self" :
                                    UCT_CCBUF_RC_NAME "," UCT_CCBUF_UD_NAME
                                                      ",posix,sysv,self";
}

static int info_launch_matches(const info_client_t *client, const char *name)
{
    return (strcmp(name, "all") == 0) || (strcmp(name, client->name) == 0);
}

int info_launch_knows(const char *client)
{
    unsigned i;

    for (i = 0; i < ucs_static_array_size(info_clients); ++i) {
        if (info_launch_matches(&info_clients[i], client)) {
            return 1;
        }
    }

    return 0;
}

/* Text goes on to a new line where it must; JSON keeps to one */
static void info_launch_append(info_command_t *command, const char *words)
{
    size_t length = strlen(words) + 1;

    if (!info_output_is_json() &&
        ((command->column + length) > INFO_LAUNCH_WIDTH)) {
        command->column = strlen("   ");
        ucs_string_buffer_appendf(&command->text, " \\\n   ");
    }

    command->column += length;
    ucs_string_buffer_appendf(&command->text, " %s", words);
}

static void info_launch_quote(ucs_string_buffer_t *text, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyz"
                                "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
    const char *quote = (value[strspn(value, plain)] == '\0') ? "" : "'";

    ucs_string_buffer_appendf(text, "%s", quote);
    for (; *value != '\0'; ++value) {
        ucs_string_buffer_appendf(text, (*value == '\'') ? "'\\%c'" : "%c",
                                  *value);
    }

    ucs_string_buffer_appendf(text, "%s", quote);
}

static void info_launch_compose(const info_client_t *client,
                                const info_setting_t *setting,
                                info_command_t *command)
{
    ucs_string_buffer_t words;
    const char *const *argument;

    ucs_string_buffer_init(&command->text);
    ucs_string_buffer_appendf(&command->text, "%s", client->launcher);
    command->column = strlen(client->launcher);

    for (; setting->name != NULL; ++setting) {
        ucs_string_buffer_init(&words);
        ucs_string_buffer_appendf(&words, "%s%s%s", client->option,
                                  setting->name, client->equals);
        info_launch_quote(&words, setting->value);
        info_launch_append(command, ucs_string_buffer_cstr(&words));
        ucs_string_buffer_cleanup(&words);
    }

    for (argument = client->arguments; *argument != NULL; ++argument) {
        info_launch_append(command, *argument);
    }
}

static void info_launch_show(const info_site_t *site,
                             const info_module_t *module,
                             const info_client_t *client,
                             const info_setting_t *common, int must_name)
{
    info_setting_t settings[INFO_LAUNCH_MAX_SETTINGS] = {0};
    const info_setting_t *setting;
    info_command_t command;
    char tls[128], folder[PATH_MAX + sizeof("/ccbuf")];
    unsigned count = 0;

    if (must_name) {
        snprintf(tls, sizeof(tls), "%s%s", info_launch_tls(site),
                 (client->flags & INFO_CLIENT_GPU) ? ",cuda_copy,cuda_ipc" :
                                                     "");
        settings[count++] = (info_setting_t){"UCX_TLS", tls};
    }

    if (must_name && (client->flags & INFO_CLIENT_CM)) {
        settings[count++] = (info_setting_t){"UCX_CCBUF_CM_DEVICES", "all"};
        settings[count++] = (info_setting_t){"UCX_SOCKADDR_TLS_PRIORITY",
                                             "tcp"};
    }

    for (setting = client->settings; setting->name != NULL; ++setting) {
        settings[count++] = *setting;
    }

    if ((client->flags & INFO_CLIENT_WHEEL) && (module->folder[0] != '\0')) {
        info_module_folder_alone(module, folder, sizeof(folder));
        settings[count++] = (info_setting_t){"UCX_PLUGIN_PATH", folder};
    } else if (module->needs_plugin_path) {
        settings[count++] = (info_setting_t){"UCX_PLUGIN_PATH", module->folder};
    }

    for (setting = common; setting->name != NULL; ++setting) {
        settings[count++] = *setting;
    }

    info_launch_compose(client, settings, &command);
    if (info_output_is_json()) {
        info_output_object(NULL, client->name);
        info_output_string("note", "%s", client->note);
        info_output_object("environment", NULL);
        for (setting = settings; setting->name != NULL; ++setting) {
            info_output_string(setting->name, "%s", setting->value);
        }

        info_output_close();
        info_output_string("command", "%s",
                           ucs_string_buffer_cstr(&command.text));
        info_output_close();
    } else {
        printf("# %s\n%s\n", client->note,
               ucs_string_buffer_cstr(&command.text));
    }

    ucs_string_buffer_cleanup(&command.text);
}

/* Links stay, since a key may be rotated by moving one */
static void info_launch_absolute(const char *path, ucs_string_buffer_t *result)
{
    char folder[PATH_MAX];

    if ((path[0] != '/') && (path[0] != '\0') &&
        (getcwd(folder, sizeof(folder)) != NULL)) {
        ucs_string_buffer_appendf(result, "%s/", folder);
    }

    ucs_string_buffer_appendf(result, "%s", (path[0] != '\0') ? path : "KEY");
}

void info_launch_run(const info_site_t *site, const char *client)
{
    ucs_string_buffer_t key_file = UCS_STRING_BUFFER_INITIALIZER;
    info_setting_t common[INFO_LAUNCH_MAX_SETTINGS] = {0};
    info_setting_t *next                            = common;
    /* A node with no NIC is taken to launch into guests */
    int must_name = (site->md.stand_in == UCS_NO) ||
                    (site->role.has_ordinary && !site->role.has_bounce);
    info_module_t module;
    unsigned i;

    /* The commands name the folder, so they work where this process does not */
    info_module_load(&module);
    if (module.is_out_of_sight) {
        info_findings_drop(0);
    }

    info_site_check_key(site);
    if ((site->md.seal == UCS_CONFIG_ON) ||
        (site->is_sealed && (site->md.key_file[0] != '\0'))) {
        info_launch_absolute(site->md.key_file, &key_file);
        *next++ = (info_setting_t){"UCX_CCBUF_KEY_FILE",
                                   ucs_string_buffer_cstr(&key_file)};
    } else if (site->md.seal == UCS_CONFIG_OFF) {
        *next++ = (info_setting_t){"UCX_CCBUF_SEAL", "off"};
    }

    if (site->is_sealed && (site->md.cipher != UCT_CCBUF_CIPHER_AES256GCM)) {
        *next = (info_setting_t){"UCX_CCBUF_CIPHER",
                                 uct_ccbuf_cipher_names[site->md.cipher]};
    }

    info_output_list("clients");
    for (i = 0; i < ucs_static_array_size(info_clients); ++i) {
        if (info_launch_matches(&info_clients[i], client)) {
            info_launch_show(site, &module, &info_clients[i], common,
                             must_name);
        }
    }

    info_output_close();
    ucs_string_buffer_cleanup(&key_file);
}
