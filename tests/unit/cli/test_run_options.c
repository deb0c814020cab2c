#include "../unit.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "parse.h"

static void assert_list(const StringList *list, const char *expected) {
    AUTO_BUFFER Buffer joined = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&joined, "%s%s", i ? "|" : "", list->items[i]);
    assert_string_equal(buffer_text(&joined), expected);
}

TEST(defaults_never_stop_a_slow_job) {
    const AgentConfig *config = parsed("train.py");
    assert_int_equal(config->job.stall_after, DURATION_AUTO);
    assert_int_equal(config->job.hang_timeout, 0);
    assert_int_equal(config->job.startup_timeout, 0);
    assert_int_equal(config->job.stop_signal, SIGTERM);
    assert_int_equal(config->job.grace, 5 * SECOND);
    assert_int_equal(config->job.shutdown_timeout, 30 * SECOND);
    assert_int_equal(config->job.node_timeout, 30 * SECOND);
    assert_true(job_handles_signal(&config->job, SIGHUP) && !job_handles_signal(&config->job, SIGUSR1));
    assert_true(config->launch.hooks && config->cluster.agent_store && !config->launch.seeded);
}

TEST(every_spelling_means_the_same) {
    const char *lines[] = {"--nproc-per-node 8 x",  "--nproc_per_node=8 x",
                           "--nproc 8 x",           "--np=8 x",
                           "--nproc_per-node 8 x",  "PET_NPROC_PER_NODE=8 x",
                           "--nproc 2 --nproc 8 x", "PET_NPROC_PER_NODE=junk --nproc 8 x"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_int_equal(parsed(lines[i])->launch.workers, 8);
    const char *letters[] = {"-m -t 3 x", "-mt3 x", "-mt 3 x", "-m -t=3 x", "PET_MODULE=1 PET_TEE=3 x"};
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        const AgentConfig *config = parsed(letters[i]);
        assert_int_equal(config->launch.kind, PROGRAM_MODULE);
        assert_int_equal(config->output.tee.all, 3);
    }
}

TEST(a_prefix_goes_to_torchruns_options_first) {
    assert_int_equal(parsed("--re 2 x")->output.redirects.all, 2);
    assert_int_equal(parsed("--no- x")->launch.kind, PROGRAM_EXECUTABLE);
    assert_int_equal(parsed("--hang 2m x")->job.hang_timeout, 2 * MINUTE);
    assert_refused("--rdzv 1 x", "could be any of --rdzv-backend, --rdzv-endpoint");
    assert_refused("--dead a=1 x", "could be any of --deadline, --deadlines");
}

TEST(options_end_at_the_script) {
    assert_list(&parsed("--nproc 2 x --nproc 3 --help --no")->launch.arguments, "x|--nproc|3|--help|--no");
    assert_list(&parsed("x -- a -- b")->launch.arguments, "x|a|--|b");
    assert_list(&parsed("-- -x -- a")->launch.arguments, "-x|--|a");
}

TEST(variables_may_be_empty_or_off) {
    assert_int_equal(parsed("PET_MAX_RESTARTS= x")->job.max_restarts, 0);
    assert_true(parsed("HEELER_NO_HOOKS=0 x")->launch.hooks);
    assert_false(parsed("HEELER_NO_HOOKS=true x")->launch.hooks);
    assert_null(parsed("PET_NUMA_BINDING=node PET_LOGS_SPECS=other x")->launch.numa_binding);
    assert_int_equal(parsed("HEELER_HANG_TIMEOUT=auto x")->job.hang_timeout, DURATION_AUTO);
    assert_int_equal(parsed("HEELER_HANG_TIMEOUT=auto --hang-timeout -1 x")->job.hang_timeout, 0);
    assert_int_equal(parsed("TORCH_ELASTIC_SHUTDOWN_TIMEOUT=7 x")->job.shutdown_timeout, 7 * SECOND);
    assert_int_equal(
        parsed("TORCH_ELASTIC_SHUTDOWN_TIMEOUT=7 PET_SHUTDOWN_TIMEOUT=0 x")->job.shutdown_timeout, 0);
}

TEST(lists_are_read_whole) {
    const AgentConfig *config =
        parsed("-r 2:1,0:3 --local-ranks-filter 0,2 --duplicate-stdout-filters a,,b,c "
               "--no-restart-on 2,124 --no-restart-on 9 --signals-to-handle SIGUSR1 x");
    assert_int_equal(config->output.redirects.count, 3);
    assert_memory_equal(config->output.redirects.by_rank, ((int[]){3, 0, 1}), 3 * sizeof(int));
    assert_memory_equal(config->output.console_ranks, ((int[]){0, 2}), 2 * sizeof(int));
    assert_list(&config->output.stdout_filters, "a,b|c");
    const bool *codes = config->job.no_restart_on;
    assert_true(codes[2] && codes[124] && codes[9] && !codes[1]);
    assert_int_equal(config->job.handled_signals, 1 << (SIGUSR1 - 1));
}

TEST(preloading_implies_a_warm_start) {
    assert_false(parsed("x")->warm);
    assert_true(parsed("HEELER_WARM=1 x")->warm);
    const AgentConfig *config = parsed("--preload torch._dynamo,h5py --preload mine x");
    assert_true(config->warm);
    assert_list(&config->preload, "torch._dynamo|h5py|mine");
    const char *names[] = {"a-b", "a..b", ".a", "a.", "a.1b", "a,,b", "a/b.py"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *line = xformat("--preload %s x", names[i]);
        assert_refused(line, "the names of modules");
    }
}

TEST(metrics_stay_on_loopback_unless_a_host_is_named) {
    assert_null(parsed("x")->metrics_host);
    assert_string_equal(parsed("--metrics 9400 x")->metrics_host, "127.0.0.1");
    const AgentConfig *config = parsed("--metrics [::]:9400 x");
    assert_string_equal(config->metrics_host, "::");
    assert_int_equal(config->metrics_port, 9400);
    assert_refused("--metrics [::1] x", "expected a port");
}

TEST(deadlines_reach_workers_as_variables) {
    const AgentConfig *config =
        parsed("HEELER_DEADLINE=old=1 --deadline load=10 --deadline save=2m,load=5 x");
    assert_list(&config->launch.variables, "HEELER_DEADLINE=load=10,save=2m,load=5");
    assert_list(&config->deadline_names, "load|save");
    config = parsed("--deadline load=10 --deadlines OFF x");
    assert_string_equal(environment_get(&config->launch.variables, "HEELER_DEADLINES"), "off");
    assert_list(&config->deadline_names, "");
}

TEST(a_token_is_read_as_people_save_it) {
    const char *forms[] = {"s3 cret", "s3 cret\n", "s3 cret\r\n", "\xef\xbb\xbfs3 cret\r\n\r\n"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO_FREE char *line =
            xformat("HEELER_TOKEN=other --token-file %s x", temporary_file(forms[i], strlen(forms[i])));
        assert_string_equal(parsed(line)->cluster.token, "s3 cret");
    }
    assert_string_equal(parsed("HEELER_TOKEN=secret\n x")->cluster.token, "secret");
    AUTO_FREE char *empty = xformat("--token-file %s x", temporary_file("\n", 1));
    assert_refused(empty, "the token is empty");
    AUTO_FREE char *binary = xformat("--token-file %s x", temporary_file("a\0b", 3));
    assert_refused(binary, "not UTF-8 text");
    assert_refused("HEELER_TOKEN= x", "HEELER_TOKEN is empty");
}

TEST(several_endpoints_have_one_port) {
    const char *lines[] = {"--nnodes 2 --rdzv-backend c10d --rdzv-endpoint a,b,[::1]:7 x",
                           "--nnodes 2 --rdzv-backend c10d --rdzv-endpoint a:7,b:7,::1 x"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const AgentConfig *config = parsed(lines[i]);
        assert_string_equal(config->cluster.host, "a");
        assert_string_equal(config->cluster.other_hosts, "b,::1");
        assert_true(config->cluster.port == 7 && config->job.has_other_endpoints);
    }
    assert_false(parsed("--nnodes 2 --rdzv-backend c10d --rdzv-endpoint a,b --rdzv-endpoint a x")
                     ->job.has_other_endpoints);
    assert_refused("--rdzv-endpoint a:1,b:2 x", "the same port");
    assert_refused("--rdzv-endpoint a,,b x", "each side of every comma");
    assert_refused("--rdzv-endpoint a,b, x", "each side of every comma");
    assert_refused("--rdzv-endpoint a,b,:7 x", "each side of every comma");
    assert_refused("--rdzv-endpoint a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q x", "at most 16");
    assert_refused("--nnodes 2 --rdzv-endpoint a,b x", "need --rdzv-backend c10d");
}

TEST(a_mistake_is_named) {
    const char *cases[][2] = {
        {"", "name a script"},
        {"--nproc-per-nod3 2 x", "Did you mean --nproc-per-node?"},
        {"--nprocs 2 x", "Did you mean --nproc-per-node?"},
        {"--nodes 2 x", "Did you mean --nnodes?"},
        {"--hnag-timeout 2 x", "Did you mean --hang-timeout?"},
        {"--restarts 2 x", "Did you mean --max-restarts?"},
        {"-nproc 2 x", "Did you mean --nproc-per-node?"},
        {"-max-restarts 2 x", "Did you mean --max-restarts?"},
        {"-role a x", "Did you mean --role?"},
        {"--lr 0.1 x", "the script's own go after its name"},
        {"--=1 x", "is not an option"},
        {"--role", "--role needs a value"},
        {"--role --tee 3 x", "--role needs a value"},
        {"--standalone=1 x", "--standalone takes no value"},
        {"--nproc 0 x", "--nproc-per-node '0': expected auto"},
        {"--nproc 99999999999999999999 x", "from 1 to 4096"},
        {"PET_MAX_RESTARTS=-1 x", "PET_MAX_RESTARTS='-1' (the variable of --max-restarts)"},
        {"PET_STANDALONE=maybe x", "expected 1 or 0"},
        {"--grace soon x", "--grace 'soon': expected a duration"},
        {"--startup-timeout auto x", "expected a duration"},
        {"--tee 4 x", "3 (both)"},
        {"--tee 0:1, x", "3 (both)"},
        {"--local-ranks-filter 0-2 x", "as in 0,1,2"},
        {"--no-restart-on 256 x", "from 1 to 255"},
        {"--signals-to-handle SIGTERM,SIGNOPE x", "'SIGNOPE' is not a signal"},
        {"--signals-to-handle SIGKILL x", "SIGKILL cannot be passed on"},
        {"--numa-binding all x", "node, socket, exclusive, core-complex"},
        {"--seed -1 x", "--seed '-1'"},
        {"--deadline load x", "--deadline 'load'"},
        {"--deadlines /nonexistent x", "No such file"},
        {"--token-file /nonexistent x", "No such file"},
        {"--token-file /dev/zero x", "4096 bytes at most"},
        {"-m --no-python x", "cannot go with --no-python"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(what_heeler_lacks_names_what_to_use) {
    assert_refused("--logs-specs mine x", "use --log-dir");
    assert_refused("--event-log-handler console x", "--on-incident");
    assert_refused("--rdzv-backend etcd-v2 x", "use c10d");
    assert_refused("--rdzv-conf store_type=file x", "--rdzv-endpoint");
    assert_refused("--nproc xpu x", "give their number");
    assert_refused("TORCHELASTIC_ENABLE_FILE_TIMER=1 x", "heeler.section()");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_never_stop_a_slow_job),
        cmocka_unit_test(every_spelling_means_the_same),
        cmocka_unit_test(a_prefix_goes_to_torchruns_options_first),
        cmocka_unit_test(options_end_at_the_script),
        cmocka_unit_test(variables_may_be_empty_or_off),
        cmocka_unit_test(lists_are_read_whole),
        cmocka_unit_test(metrics_stay_on_loopback_unless_a_host_is_named),
        cmocka_unit_test(preloading_implies_a_warm_start),
        cmocka_unit_test(deadlines_reach_workers_as_variables),
        cmocka_unit_test(a_token_is_read_as_people_save_it),
        cmocka_unit_test(several_endpoints_have_one_port),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(what_heeler_lacks_names_what_to_use),
    };
    return cmocka_run_group_tests(tests, NULL, parse_teardown);
}
