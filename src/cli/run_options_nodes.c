/* The options of `heeler run` that say how nodes find each other. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/option_value.h"
#include "cli/run_settings.h"

static int set_nodes(Settings *settings, const char *value, Error *error) {
    Rendezvous *rendezvous = &settings->rendezvous;
    size_t length = strcspn(value, ":");
    AUTO_FREE char *least = xstrndup(value, length);
    const char *most = value[length] ? value + length + 1 : least;
    if (value_integer(least, 1, MAX_NODES, &rendezvous->min_nodes, error) < 0 ||
        value_integer(most, rendezvous->min_nodes, MAX_NODES, &rendezvous->max_nodes, error) < 0)
        return error_set(error, -EINVAL, "expected N or MIN:MAX, from 1 to %d and with MIN no more than MAX",
                         MAX_NODES);
    return 0;
}

static int set_standalone(Settings *settings, UNUSED const char *value, UNUSED Error *error) {
    settings->rendezvous.standalone = true;
    return 0;
}

static int set_node_rank(Settings *settings, const char *value, Error *error) {
    return value_integer(value, 0, MAX_NODES - 1, &settings->rendezvous.node_rank, error);
}

static int read_host(Settings *settings, const char *value, const char **host, Error *error) {
    if (!*value)
        return 0;
    char *name;
    int named_port = NOT_GIVEN;
    if (value_endpoint(value, &name, &named_port, error) < 0)
        return -EINVAL;
    *host = settings_keep(settings, name);
    return named_port == NOT_GIVEN ? 0 : error_set(error, -EINVAL, "expected a host with no port");
}

static int set_master_address(Settings *settings, const char *value, Error *error) {
    return read_host(settings, value, &settings->rendezvous.master_address, error);
}

static int set_master_port(Settings *settings, const char *value, Error *error) {
    return value_integer(value, 0, UINT16_MAX, &settings->rendezvous.master_port, error);
}

static int set_backend(Settings *settings, const char *value, Error *error) {
    settings->rendezvous.dynamic = text_equal(value, "c10d");
    if (settings->rendezvous.dynamic || settings->rendezvous.standalone || text_equal(value, "static"))
        return 0;
    return error_set(
        error, -EINVAL,
        "heeler has the backends static and c10d; use c10d, with one of the job's nodes as --rdzv-endpoint");
}

static int set_endpoint(Settings *settings, const char *value, Error *error) {
    Rendezvous *rendezvous = &settings->rendezvous;
    AUTO(string_list_release) StringList endpoints = {0};
    if (rendezvous->standalone)
        return 0;
    value_split(value, &endpoints);
    if (endpoints.count > 1 + MAX_OTHER_HOSTS)
        return error_set(error, -EINVAL, "expected at most %d hosts; one name may stand for many",
                         1 + MAX_OTHER_HOSTS);
    AUTO_BUFFER Buffer others = {0};
    int named_port = NOT_GIVEN;
    for (size_t i = 0; i < endpoints.count; i++) {
        AUTO_FREE char *host = NULL;
        int port = named_port;
        if (endpoints.count > 1 && (!endpoints.items[i][0] || endpoints.items[i][0] == ':') &&
            !text_starts_with(endpoints.items[i], "::"))
            return error_set(error, -EINVAL, "expected a host on each side of every comma");
        if (value_endpoint(endpoints.items[i], &host, &port, error) < 0)
            return -EINVAL;
        if (named_port != NOT_GIVEN && port != named_port)
            return error_set(error, -EINVAL,
                             "expected the same port for every host, as in node0,node1:29400");
        named_port = port;
        if (i == 0)
            rendezvous->endpoint_host = settings_keep(settings, xstrdup(host));
        else
            buffer_printf(&others, "%s%s", i > 1 ? "," : "", host);
    }
    if (named_port != NOT_GIVEN)
        rendezvous->endpoint_port = named_port;
    settings->config->cluster.other_hosts =
        others.length ? settings_keep(settings, xstrdup(others.data)) : NULL;
    return 0;
}

static int set_run_id(Settings *settings, const char *value, UNUSED Error *error) {
    settings->rendezvous.run_id = *value ? value : NULL;
    return 0;
}

static int read_is_host(const char *value, Leadership *leadership, Error *error) {
    bool is_host = false;
    int result = value_switch(value, &is_host, error);
    *leadership = is_host ? LEADS_ALWAYS : LEADS_NEVER;
    return result;
}

static int read_conf_entry(Settings *settings, const char *key, const char *value, Error *error) {
    Rendezvous *rendezvous = &settings->rendezvous;
    Nanos ignored;
    if (text_equal(key, "timeout"))
        return value_duration(value, &rendezvous->timeout, error);
    if (text_equal(key, "join_timeout"))
        return value_duration(value, &rendezvous->join_timeout, error);
    if (text_equal(key, "last_call_timeout"))
        return value_duration(value, &settings->config->job.last_call, error);
    if (text_equal(key, "is_host"))
        return read_is_host(value, &rendezvous->leadership, error);
    if (text_equal(key, "keep_alive_interval"))
        return value_duration(value, &rendezvous->keep_alive_interval, error);
    if (text_equal(key, "keep_alive_max_attempt"))
        return value_integer(value, 1, UINT16_MAX, &rendezvous->keep_alive_attempts, error);
    if (value_choice(key, "read_timeout, close_timeout, heartbeat_timeout", error) == 0)
        return value_duration(value, &ignored, error);
    if (text_equal(key, "store_type") && strcasecmp(value, "tcp") != 0)
        return error_set(error, -EINVAL,
                         "heeler meets over TCP alone; use a host and port as --rdzv-endpoint");
    /* torchrun lets any other key pass, so a command that has one must still run. */
    if (!text_equal(key, "store_type"))
        say("--rdzv-conf: '%s' is not a key that heeler knows, and has no effect", key);
    return 0;
}

static int set_conf(Settings *settings, const char *value, Error *error) {
    AUTO(string_list_release) StringList entries = {0};
    value_split(value, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        const char *equals = strchr(entry, '=');
        if (!equals || equals == entry || !equals[1])
            return error_set(error, -EINVAL, "expected KEY=VALUE,..., as in join_timeout=900");
        AUTO_FREE char *key = xstrndup(entry, strcspn(entry, " \t="));
        Error cause;
        if (read_conf_entry(settings, key, equals + 1 + strspn(equals + 1, " \t"), &cause) < 0)
            return error_set(error, -EINVAL, "%s: %s", key, cause.text);
    }
    return 0;
}

static int set_local_address(Settings *settings, const char *value, Error *error) {
    return read_host(settings, value, &settings->config->cluster.local_address, error);
}

static int set_node_timeout(Settings *settings, const char *value, Error *error) {
    return value_duration(value, &settings->config->job.node_timeout, error);
}

const Option RUN_NODE_OPTIONS[] = {
    {"nnodes", "N|MIN:MAX", NULL, set_nodes, "Nodes in the job [1, or the scheduler's]", OPTION_TORCHRUN, 0},
    {"standalone", NULL, NULL, set_standalone, "One node, on a free port", OPTION_TORCHRUN, 0},
    {"node-rank", "N", NULL, set_node_rank, "This node's rank (static) [0]", OPTION_TORCHRUN, 0},
    {"master-addr", "HOST", NULL, set_master_address, "Where node 0 is (static) [127.0.0.1]", OPTION_TORCHRUN,
     0},
    {"master-port", "PORT", NULL, set_master_port, "Its port (static) [29500; one node: any]",
     OPTION_TORCHRUN, 0},
    {"rdzv-backend", "static|c10d", "static", set_backend, "With c10d, nodes get ranks as they join",
     OPTION_TORCHRUN, 0},
    {"rdzv-endpoint", "HOST,...[:PORT]", NULL, set_endpoint, "Where nodes meet, then others to ask",
     OPTION_TORCHRUN, 0},
    {"rdzv-id", "ID", NULL, set_run_id, "The job's name, the same on each node", OPTION_TORCHRUN, 0},
    {"rdzv-conf", "KEY=VALUE,...", NULL, set_conf, "join_timeout, last_call_timeout, is_host, ...",
     OPTION_TORCHRUN, 0},
    {"local-addr", "HOST", NULL, set_local_address, "The address at which others reach this node",
     OPTION_TORCHRUN, 0},
    {"node-timeout", "D", NULL, set_node_timeout, "A node silent for this long is lost [30s]", 0, 0},
    {"token-file", "FILE", NULL, token_read_file, "The nodes' shared secret (or HEELER_TOKEN)", 0, 0},
    {0},
};
