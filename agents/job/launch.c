/* The `launch` message of agents/init/init.h, and the environment of a process job. */
#include <string.h>
#include <unistd.h>

#include "agents/host/interface.h"
#include "agents/init/init.h"
#include "agents/job/job.h"
#include "agents/serve/serve.h"
#include "common/fs.h"
#include "common/mem.h"

static char *gpu_list(void)
{
    struct buf list = { 0 };
    size_t i;
    const json_t *index;
    json_array_foreach(json_object_get(job.order, "gpus"), i, index)
        buf_printf(&list, "%s%d", i ? "," : "", (int)json_integer_value(index));
    return buf_take(&list);
}

/* In a rented container the bootstrap has saved the image's variables. The provider's keys and ours stay out. */
static json_t *image_environment(void)
{
    static const char *const left_out[] = {
        "PUBLIC_KEY", "RUNPOD_API_KEY", "CONTAINER_API_KEY", "PWD", "OLDPWD", NULL
    };
    json_t *env = json_object();
    auto_free char *path = guard_file("environment");
    auto_buf struct buf saved = { 0 };
    struct err absent;
    if (fs_read(path, MIB, &saved, &absent) < 0)
        return env;
    for (size_t at = 0; at < saved.len; at += strlen(saved.data + at) + 1) {
        const char *entry = saved.data + at, *value = strchr(entry, '=');
        auto_free char *name = xstrndup(entry, strcspn(entry, "="));
        if (value && *name && !text_starts(name, "SPATE_") && text_index(left_out, name) < 0)
            json_set_text(env, name, value + 1);
    }
    return env;
}

static json_t *job_environment(bool container)
{
    json_t *env = container ? json_object() : image_environment();
    auto_free char *count = xasprintf("%zu", json_array_size(json_object_get(job.order, "gpus")));
    json_set_text(env, "PYTHONUNBUFFERED", "1");
    json_set_text(env, "SPATE_GPUS", count);
    /* Without these, gloo dials its own loopback, and NCCL may pick the engine's bridge. */
    auto_free char *interface = interface_with(json_get_text(job.order, "private_address"));
    if (interface) {
        json_set_text(env, "GLOO_SOCKET_IFNAME", interface);
        json_set_text(env, "NCCL_SOCKET_IFNAME", interface);
    }
    json_object_update(env, json_object_get(job.order, "env"));
    json_object_update(env, json_object_get(job.order, "secrets"));
    auto_free char *metrics = container ? xstrdup(CONTAINER_METRICS) : xasprintf("%s/metrics.jsonl", job.folder);
    json_set_text(env, "SPATE_METRICS", metrics);
    if (!container) {
        auto_free char *gpus = gpu_list();
        json_set_text(env, "CUDA_VISIBLE_DEVICES", gpus);
        json_set_text(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
    return env;
}

static json_t *left_out_of_checkpoint(void)
{
    auto_strings struct strings paths = { 0 };
    json_t *list = json_array();
    data_inputs_in_checkpoint(&paths);
    for (size_t i = 0; i < paths.count; i++)
        json_array_append_new(list, json_text(paths.items[i]));
    return list;
}

json_t *launch_message(json_t *user)
{
    bool container = order_wants_container(job.order);
    bool cgroup = container && node.engine.memory;
    json_t *launch = json_pack("{ss so ss ss* so sO*}", "op", "launch", "folder",
                               json_text(container ? CONTAINER_WORK : job.work), "run", json_get_text(job.order, "run"),
                               "checkpoint", job.checkpoint, "env", job_environment(container), "user", user);
    const char *setup = json_get_text(job.order, "setup");
    if (setup && setup[0])
        json_set_text(launch, "setup", setup);
    json_object_set_new(launch, "checkpoint_without", left_out_of_checkpoint());
    auto_free char *door = container ? xstrdup(CONTAINER_DOOR) : xasprintf("%s/door", job.folder);
    json_set_text(launch, "door", door);
    json_set_bool(launch, "restored", json_get_text(job.order, "restore"));
    json_set_bool(launch, "container", container);
    json_set_bool(launch, "reclaim", container && geteuid() != 0);
    json_set_bool(launch, "cgroup", cgroup);
    json_set_int(launch, "memory", cgroup ? 0 : job_memory_cap());
    json_set_bool(launch, "gentle", node.protect.wanted);
    json_set_bool(launch, "idle_group", node.protect.idle && !container);
    json_set_int(launch, "reserve_millicpus", container && node.engine.cpuset ? 0 : node.protect.millicpus);
    json_set_int(launch, "sample_ms", activity_sample_period());
    json_set_int(launch, "grace_ms", job_grace());
    return launch;
}

int64_t job_memory_cap(void)
{
    int64_t asked = message_amount(job.order, "memory");
    return asked || !node.protect.memory ? asked : max64(host_memory() - node.protect.memory, 64 * MIB);
}

void launch_scrub_environment(void)
{
    static const char *const kept[] = {
        "PATH=",       "HOME=",        "USER=",    "LOGNAME=",         "SHELL=",     "LANG=",
        "LC_",         "TZ=",          "TMPDIR=",  "LD_LIBRARY_PATH=", "CUDA_HOME=", "XDG_RUNTIME_DIR=",
        "http_proxy=", "https_proxy=", "no_proxy="
    };
    size_t count = 0;
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < COUNT(kept); i++)
            if (strncasecmp(*entry, kept[i], strlen(kept[i])) == 0)
                environ[count++] = *entry;
    environ[count] = NULL;
}
