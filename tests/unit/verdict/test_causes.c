#include "../unit.h"

#include "base/alloc.h"
#include "build.h"

#define AT_LOSS "train.py:30 main|loss.item()"
#define LAUNCH_FAILURE "torch.AcceleratorError: CUDA error: unspecified launch failure"

/* As in "disk no": the cause, and whether a restart helps. */
static void assert_cause(const json_t *job, const char *expected) {
    AUTO_MODEL Incident *incident = verdict_on(job);
    MaybeFlag helps = incident->restart_helps;
    AUTO_FREE char *found = xformat("%s %s", text_or(ENUM_WORD_OF(FailureCause, incident->cause), "none"),
                                    !helps.known  ? "maybe"
                                    : helps.value ? "yes"
                                                  : "no");
    assert_string_equal(found, expected);
}

static json_t *job_that_raised(const char *error) {
    json_t *job = job_new("crash", 2, "nccl");
    add_failure(job, "1", AT_LOSS, "'kind': 'exception'");
    json_t *rank = json_array_get(json_object_get(job, "ranks"), 1);
    json_object_set_new(json_array_get(json_object_get(rank, "failures"), 0), "error", json_string(error));
    end(job, "1", "'code': 1");
    return job;
}

static json_t *job_in_collective(const char *trigger) {
    json_t *job = job_new(trigger, 3, "nccl");
    put_at(job, "0-2", AT_LOSS, "");
    enter(job, "0-2", "0", 7, "all_reduce", "'reached': true");
    return job;
}

TEST(an_error_names_its_cause) {
    const char *cases[][2] = {
        {"KeyError: 'label'", "code no"},
        {"FileNotFoundError: [Errno 2] No such file or directory: 'x'", "code no"},
        {"AssertionError: expected an uncorrectable ECC error", "code no"},
        {"OSError: [Errno 28] No space left on device", "disk no"},
        {"OSError: [Errno 122] Disk quota exceeded: 'last.pt'", "disk no"},
        {"RuntimeError: [enforce fail at inline_container.cc:603] . unexpected pos 704 vs 598", "disk no"},
        {"OSError: [Errno 116] Stale file handle", "disk maybe"},
        {"MemoryError", "memory maybe"},
        {"numpy._core._exceptions._ArrayMemoryError: Unable to allocate 7.28 TiB", "memory maybe"},
        {"RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 4 bytes",
         "memory maybe"},
        {"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "memory no"},
        {"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
         "memory no"},
        {"DistBackendError: ncclUnhandledCudaError\nLast error:\nCuda failure 2 'out of memory'",
         "memory no"},
        {"XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9GiB.", "memory no"},
        {"RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)", "memory no"},
        {"RuntimeError: CUDA error: device-side assert triggered", "code no"},
        {"RuntimeError: CUDA error: an illegal memory access was encountered", "code no"},
        {"RuntimeError: CUDA error: invalid device ordinal", "code no"},
        {"DistBackendError: ncclInvalidUsage\nDuplicate GPU detected : rank 1 and rank 0", "code no"},
        {LAUNCH_FAILURE, "unknown maybe"},
        {"RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable", "unknown maybe"},
        {"RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu yes"},
        {"RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", "gpu yes"},
        {"RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized",
         "node yes"},
        {"DistBackendError: NET/IB: Got completion from peer 10.0.0.9<1> with status=12", "network yes"},
        {"requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='x', port=443)", "network yes"},
        {"OSError: [Errno 113] No route to host", "network yes"},
        {"KeyboardInterrupt", "signal yes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *job = job_that_raised(cases[i][0]);
        assert_cause(job, cases[i][1]);
    }
}

TEST(an_end_with_no_error_has_one_too) {
    const char *cases[][3] = {
        {"'signal': 9", "", "signal yes"},
        {"'signal': 9", "'oom_kills': 1", "memory maybe"},
        {"'signal': 15", "'output': ['No space left on device']", "signal yes"},
        {"'signal': 11", "", "code maybe"},
        {"'signal': 11", "'injected': true", "signal yes"},
        {"'signal': 25", "", "disk no"},
        {"'signal': 6", "'complaints': [{'text': 'what():  std::bad_alloc'}]", "memory maybe"},
        {"'code': 137", "", "signal yes"},
        {"'code': 1", "", "unknown maybe"},
        {"'code': 1", "'output': ['cp: error writing x: No space left on device']", "disk no"},
        {"'code': 1", "'output': ['No space left on device', 'a', 'b', 'c']", "unknown maybe"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *job = job_new("crash", 2, "gloo");
        end(job, "1", cases[i][0]);
        set_fields(job, "1", cases[i][1]);
        assert_cause(job, cases[i][2]);
    }
}

TEST(a_loaders_worker_that_is_killed_is_no_bug) {
    json_auto_t *job =
        job_that_raised("RuntimeError: DataLoader worker (pid 13) is killed by signal: Killed. ");
    assert_cause(job, "signal maybe");
    set_fields(job, "1", "'oom_kills': 1");
    assert_cause(job, "memory maybe");
}

TEST(the_driver_tells_a_broken_gpu_from_a_broken_kernel) {
    const char *cases[][3] = {
        {LAUNCH_FAILURE, "'xids': [{'xid': 79}]", "gpu yes"},
        {LAUNCH_FAILURE, "'problem': 'GPU is lost'", "gpu yes"},
        {LAUNCH_FAILURE, "'ecc_errors': 3, 'new_ecc_errors': 1", "gpu yes"},
        {LAUNCH_FAILURE, "'ecc_errors': 3", "unknown maybe"},
        {LAUNCH_FAILURE, "'xids': [{'xid': 94, 'age_s': 9000}], 'ecc_errors': 1, 'new_ecc_errors': 1",
         "unknown maybe"},
        {LAUNCH_FAILURE, "'xids': [{'xid': 13}, {'xid': 31}, {'xid': 43}, {'xid': 45}]", "code no"},
        {"RuntimeError: CUDA error: an illegal memory access", "'xids': [{'xid': 31}, {'xid': 48}]",
         "gpu yes"},
        {"KeyError: 1", "'xids': [{'xid': 94}]", "code no"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *job = job_that_raised(cases[i][0]);
        AUTO_FREE char *fields = xformat("'gpu': '1', 'gpu_health': {'number': 1, %s}", cases[i][1]);
        set_fields(job, "1", fields);
        assert_cause(job, cases[i][2]);
    }
}

TEST(a_gpu_that_has_stopped_explains_a_hang) {
    json_auto_t *job = job_in_collective("hang");
    assert_cause(job, "network yes");
    set_fields(job, "1", "'gpu_health': {'number': 1, 'xids': [{'xid': 79}]}");
    assert_verdict(job, "1 train.py:30 certain");
    assert_cause(job, "gpu yes");
    assert_says(job, "Xid 79 (a fall off the bus)");
    assert_omits(job, "CUDA_LAUNCH_BLOCKING");
    set_fields(job, "1", "'gpu_health': {'number': 1, 'xids': [{'xid': 79}], 'is_guessed': true}");
    assert_verdict(job, "0-2 train.py:30 unsure");
}

TEST(a_kernel_that_never_ends_does_not_cost_a_node_its_place) {
    json_auto_t *job = job_new("hang", 3, "nccl");
    put_at(job, "0-2", AT_LOSS, "");
    enter(job, "0,2", "0", 7, "all_reduce", "'reached': true");
    enter(job, "1", "0", 7, "all_reduce", "'reached': false");
    assert_cause(job, "unknown maybe");
}

TEST(a_standstill_has_a_cause_once_it_is_a_failure) {
    json_auto_t *job = job_new("hang", 3, "gloo");
    put_at(job, "0,2", "train.py:20 main" IN_C10D("all_reduce"), "");
    enter(job, "0,2", "0", 7, "all_reduce", "");
    put_at(job, "1", "data.py:88 read", "'state': 'D', 'waits_for': {'kind': 'file', 'target': '/nfs/a'}");
    assert_cause(job, "disk maybe");
    put_at(job, "1", "data.py:88 read", "'state': 'S'");
    assert_cause(job, "code maybe");
    amend(job, "'trigger': 'stall'");
    assert_cause(job, "none maybe");
    amend(job, "'trigger': 'why', 'stepped': true");
    assert_cause(job, "none maybe");
    json_object_del(job, "stepped");
    assert_cause(job, "code maybe");
}

TEST(a_lost_node_is_the_cause_unless_its_memory_ran_out) {
    json_auto_t *job = job_new("node_lost", 2, "gloo");
    amend(job, "'lost_nodes': [{'first_rank': 1, 'workers': 1}]");
    assert_cause(job, "node yes");
    amend(job, "'lost_nodes': [{'first_rank': 1, 'workers': 1, 'out_of_memory': true}]");
    assert_cause(job, "memory maybe");
}

TEST(nonfinite_parameters_have_a_cause_only_if_they_end_the_attempt) {
    AUTO_MODEL Incident *incident = MODEL_NEW(Incident);
    incident->kind = INCIDENT_NONFINITE;
    verdict_note_action(incident, WAS_STOPPED);
    assert_int_equal(incident->cause, DUE_TO_CODE);
    verdict_note_action(incident, WAS_REPORTED);
    assert_int_equal(incident->cause, DUE_TO_NOTHING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_names_its_cause),
        cmocka_unit_test(an_end_with_no_error_has_one_too),
        cmocka_unit_test(a_loaders_worker_that_is_killed_is_no_bug),
        cmocka_unit_test(the_driver_tells_a_broken_gpu_from_a_broken_kernel),
        cmocka_unit_test(a_gpu_that_has_stopped_explains_a_hang),
        cmocka_unit_test(a_kernel_that_never_ends_does_not_cost_a_node_its_place),
        cmocka_unit_test(a_standstill_has_a_cause_once_it_is_a_failure),
        cmocka_unit_test(a_lost_node_is_the_cause_unless_its_memory_ran_out),
        cmocka_unit_test(nonfinite_parameters_have_a_cause_only_if_they_end_the_attempt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
