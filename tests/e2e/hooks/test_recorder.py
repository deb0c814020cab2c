"""The sampler against a stand-in for NCCL's flight recorder, declared as in PyTorch's header."""

from hooks.evidence import COUNTERS, crashed_ranks

STAND_IN = r"""
#include <stdexcept>
#include <string>

namespace c10d {
std::string dump_nccl_trace_json(bool includeCollectives, bool) {
    static int calls;
    if (++calls <= 2)
        return std::to_string(*static_cast<volatile int *>(nullptr));
    if (calls <= 4)
        throw std::runtime_error("invalid UTF-8");
    std::string entries = R"("entries":[{"collective_seq_id":8,"pg_id":0,"process_group":["0",""],)"
                          R"("profiling_name":"nccl:all_reduce","retired":false,"state":"started"}],)";
    return "{" + (includeCollectives ? entries : "") + R"("pg_config":{},"pg_status":{"0":{)"
           R"("last_completed_collective":"7","last_enqueued_collective":"8"}}})";
}
}
"""

SCRIPT = """
import ctypes, sys, time
native = sys.modules["_heeler_hooks._native"]
ctypes.CDLL(sys.argv[1])
native.write_groups(b'{"groups":[{"name":"0","ids":{"nccl":0}}]}')
native.connect_recorder(native.NCCL, os.fsencode(sys.argv[1]), None)
native.start_sampler(True)
while counters()["collectives"] != 7:
    time.sleep(0.01)
sys.exit(3)
"""


def test_sampler_outlives_faults_and_exceptions_in_the_recorder(lab):
    library = lab.folder / "recorder.so"
    build = lab.spawn("c++", "-shared", "-fPIC", "-o", library, lab.write("recorder.cpp", STAND_IN)).wait()
    assert build.code == 0, build
    job = lab.run(lab.write("script.py", COUNTERS + SCRIPT), library)
    [rank] = crashed_ranks(job)
    assert (job.code, [failure["kind"] for failure in rank["failures"]]) == (3, ["exit"])
    assert rank["groups"] == [{"name": "0", "started": 8, "finished": 7}]
    assert [(c["operation"], c["finished"]) for c in rank["collectives"]] == [("all_reduce", False)]
