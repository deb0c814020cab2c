#include "../unit.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "parse.h"

#define C10D "--rdzv-backend c10d "
#define SRUN \
    "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[3-6] SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 "

static void assert_meets(const char *options, const char *expected) {
    static const char *const ROLES[] = {
        [LEADS_IF_LOCAL] = "may lead", [LEADS_ALWAYS] = "leads", [LEADS_NEVER] = "follows"};
    AUTO_FREE char *line = xformat("%s x", options);
    const AgentConfig *config = parsed(line);
    const ClusterConfig *cluster = &config->cluster;
    AUTO_FREE char *found = xformat("node %d of %d:%d %s at %s %d", config->job.node_rank,
                                    config->job.min_nodes, config->job.max_nodes, ROLES[cluster->leadership],
                                    cluster->host ? cluster->host : "loopback", cluster->port);
    assert_string_equal(found, expected);
    assert_int_equal(cluster->alone, config->job.max_nodes == 1);
}

TEST(one_node_stays_on_loopback_unless_told) {
    assert_meets("--nnodes 1", "node 0 of 1:1 leads at loopback 0");
    assert_meets("--master-addr n0", "node 0 of 1:1 leads at loopback 0");
    assert_meets("--master-port 1234", "node 0 of 1:1 leads at loopback 1234");
    assert_meets("--master-addr n0 --master-port 1234", "node 0 of 1:1 leads at n0 1234");
    assert_meets("--standalone --rdzv-backend etcd --rdzv-endpoint a:b:c --master-port 5",
                 "node 0 of 1:1 leads at loopback 0");
    assert_meets("--rdzv-backend c10d", "node -1 of 1:1 leads at loopback 0");
    assert_meets(C10D "--rdzv-endpoint localhost:0", "node -1 of 1:1 leads at localhost 0");
}

TEST(static_nodes_follow_node_zero) {
    assert_meets("--nnodes 2 --master-addr n0", "node 0 of 2:2 leads at n0 29500");
    assert_meets("--nnodes 2:4 --node-rank 3 --master-addr n0", "node 3 of 4:4 follows at n0 29500");
    assert_meets("--nnodes 2 --master-addr other --rdzv-endpoint n0:7", "node 0 of 2:2 leads at n0 7");
    assert_meets("PET_NNODES=2 PET_NODE_RANK=1 PET_MASTER_ADDR=[::1] PET_MASTER_PORT=7",
                 "node 1 of 2:2 follows at ::1 7");
}

TEST(dynamic_nodes_meet_at_the_endpoint) {
    assert_meets(C10D "--nnodes 2:4 --node-rank 9 --rdzv-endpoint n0", "node -1 of 2:4 may lead at n0 29400");
    assert_meets(C10D "--nnodes 2 --rdzv-endpoint [fe80::1%eth0]:7",
                 "node -1 of 2:2 may lead at fe80::1%eth0 7");
    assert_meets(C10D "--nnodes 2 --rdzv-endpoint fd00::7", "node -1 of 2:2 may lead at fd00::7 29400");
    assert_meets(C10D "--nnodes 2 --rdzv-endpoint ::1:29000", "node -1 of 2:2 may lead at ::1 29000");
    assert_meets(C10D "--nnodes 2 --rdzv-endpoint n0:7 --rdzv-conf is_host=1",
                 "node -1 of 2:2 leads at n0 7");
    assert_meets(C10D "--nnodes 2 --rdzv-endpoint n0:7 --rdzv-conf is_host=No",
                 "node -1 of 2:2 follows at n0 7");
}

TEST(the_scheduler_fills_only_what_is_missing) {
    const AgentConfig *config = parsed(SRUN "x");
    assert_string_equal(config->launch.run_id, "slurm-7.0");
    assert_in_range(config->cluster.port, 20000, 29000);
    assert_meets(SRUN "--master-port 7", "node 2 of 4:4 follows at n3 7");
    assert_meets(SRUN "--nnodes 4 --master-addr n0", "node 2 of 4:4 follows at n0 29500");
    assert_meets(SRUN C10D "--nnodes 2:4 --rdzv-endpoint n0", "node -1 of 2:4 may lead at n0 29400");
    assert_meets(SRUN "--standalone", "node 0 of 1:1 leads at loopback 0");
    assert_meets(SRUN "--nnodes 1", "node 0 of 1:1 leads at loopback 0");
    assert_meets(SRUN C10D "--rdzv-endpoint localhost:0", "node -1 of 1:1 leads at localhost 0");
    assert_refused("PMI_SIZE=2 PMI_RANK=1 MPI_LOCALNRANKS=1 x", "give --master-addr");
}

TEST(the_other_endpoints_are_spread_over_slurms_hosts) {
    const AgentConfig *config = parsed(SRUN C10D "x");
    assert_string_equal(config->cluster.other_hosts, "n4,n5,n6");
    assert_true(config->job.has_no_other_nodes);
    assert_string_equal(parsed(SRUN "SLURM_STEP_NUM_TASKS=64 " C10D "x")->cluster.other_hosts, "n4,n5,n6");
    assert_null(parsed(SRUN "x")->cluster.other_hosts);
    assert_false(parsed(SRUN C10D "--rdzv-endpoint a,b x")->job.has_no_other_nodes);
}

TEST(a_handled_signal_is_not_a_warning_of_the_time_limit) {
    const AgentConfig *config = parsed("SLURM_JOB_ID=7 --signals-to-handle SIGUSR1 x");
    assert_int_equal(config->job.warning_signals, 1 << (SIGUSR2 - 1));
}

TEST(run_ids_are_torchruns) {
    assert_string_equal(parsed("--master-port 7 x")->job.run_id, "none");
    assert_string_equal(parsed("--rdzv-id mine x")->output.run_id, "mine");
    AUTO_FREE char *first = xstrdup(parsed("--standalone --rdzv-id mine x")->job.run_id);
    assert_int_equal(strlen(first), 36);
    assert_string_not_equal(parsed("x")->job.run_id, first);
}

TEST(timeouts_come_from_the_conf) {
    assert_int_equal(parsed("--nnodes 2 x")->job.join_timeout, 900 * SECOND);
    assert_int_equal(parsed(C10D "x")->job.join_timeout, 600 * SECOND);
    assert_int_equal(parsed("--rdzv-conf timeout=3,join_timeout=4 x")->cluster.join_timeout, 3 * SECOND);
    assert_int_equal(parsed(C10D "--rdzv-conf timeout=3,join_timeout=4 x")->job.join_timeout, 4 * SECOND);
    assert_int_equal(parsed("--rdzv-conf last_call_timeout=2,read_timeout=9 x")->job.last_call, 2 * SECOND);
    assert_int_equal(parsed("--rdzv-conf keep_alive_interval=20 x")->job.node_timeout, MINUTE);
    assert_int_equal(parsed("--rdzv-conf keep_alive_interval=1 x")->job.node_timeout, 30 * SECOND);
    assert_int_equal(parsed("--rdzv-conf keep_alive_interval=20 --node-timeout 2 x")->job.node_timeout,
                     2 * SECOND);
}

TEST(a_job_that_could_never_form_is_refused) {
    assert_refused("--nnodes 3:2 x", "MIN no more than MAX");
    assert_refused("--nnodes 0 x", "--nnodes '0'");
    assert_refused("--nnodes 2 --node-rank 2 x", "the last is 1");
    assert_refused("--nnodes 2 --standalone x", "--standalone is for one node");
    assert_refused("--nnodes 2 --master-port 0 x", "could not know");
    assert_refused("--master-addr n0:7 x", "a host with no port");
    assert_refused("--rdzv-endpoint n0:65536 x", "a port from 0 to 65535");
    assert_refused("--rdzv-endpoint :7 x", "expected a host");
    assert_refused("--rdzv-endpoint tcp://n0:7 x", "expected a host");
    assert_refused("--rdzv-conf timeout x", "KEY=VALUE");
    assert_refused("--rdzv-conf timeout=soon x", "timeout: expected a duration");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_node_stays_on_loopback_unless_told),
        cmocka_unit_test(static_nodes_follow_node_zero),
        cmocka_unit_test(dynamic_nodes_meet_at_the_endpoint),
        cmocka_unit_test(the_scheduler_fills_only_what_is_missing),
        cmocka_unit_test(the_other_endpoints_are_spread_over_slurms_hosts),
        cmocka_unit_test(a_handled_signal_is_not_a_warning_of_the_time_limit),
        cmocka_unit_test(run_ids_are_torchruns),
        cmocka_unit_test(timeouts_come_from_the_conf),
        cmocka_unit_test(a_job_that_could_never_form_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, parse_teardown);
}
