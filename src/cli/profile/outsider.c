#include "cli/profile/outsider.h"

#include <errno.h>

#include "base/say.h"
#include "cli/outside.h"
#include "cli/outside_pack.h"
#include "core/profile/profile.h"
#include "node/sampler/sampler.h"

static void add_ranks(const Snapshot *snapshot, ProbeRequest *request) {
    FOR_EACH (rank, snapshot->ranks)
        if (rank->processes.count > 0)
            LIST_ADD(request->ranks,
                     {.pid = rank->processes.items[0]->pid, .rank = rank->rank, .page_fd = -1});
    if (request->ranks.count > 0 && (int64_t)request->ranks.count < KNOWN_OR(snapshot->world_size, 0))
        say("only %zu of the job's %lld ranks are on this host, and the others are left out",
            request->ranks.count, (long long)snapshot->world_size.value);
}

Profile *profile_outsider(pid_t pid, Nanos duration, Error *error) {
    AUTO(pack_release) Pack pack = {0};
    if (pack_find(pid, &pack, error) < 0)
        return NULL;
    AUTO_MODEL Snapshot *snapshot = pack_look(&pack);
    AUTO_MODEL ProbeRequest *request = MODEL_NEW(ProbeRequest);
    request->record_for = duration;
    add_ranks(OR_EMPTY(snapshot), request);
    if (request->ranks.count == 0) {
        error_set(error, -ESRCH, "the ranks around pid %d ended or changed before they could be sampled",
                  pid);
        return NULL;
    }
    AUTO(secrets_release) Secrets secrets = {0};
    outside_learn_secrets(pack.pids.items, pack.pids.count, &secrets);
    AUTO_MODEL Recording *recording = sampler_record(request);
    if (!recording) {
        error_set(error, -ETIMEDOUT,
                  "a rank could not be read in time, as happens while it is blocked in the kernel");
        return NULL;
    }
    text_set(&recording->host, snapshot->ranks.items[0]->host);
    secrets_redact(&secrets, &Recording_type, recording);
    return profile_decide(&(RecordingList){.items = &recording, .count = 1});
}
