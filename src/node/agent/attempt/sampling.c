#include "node/agent/attempt/sampling.h"

#include "node/agent/secrets.h"

static void on_probed(void *context, void *answer, const char *problem) {
    Sampling *sampling = context;
    Recording *recording = problem ? NULL : answer;
    if (recording) {
        text_set(&recording->host, sampling->host);
        FOR_EACH (rank, sampling->ranks->list)
            secrets_learn_from_page(sampling->secrets, rank->page);
        secrets_redact(sampling->secrets, &Recording_type, recording);
    }
    sampling->recorded(sampling->context, sampling->id, recording, problem);
}

void sampling_obey(Sampling *sampling, const RecordOrder *order, size_t room) {
    probe_run_cancel(&sampling->run);
    if (!order->duration)
        return;
    sampling->id = order->id;
    AUTO(ProbeRequest_release)
    ProbeRequest request = {.record_for = order->duration, .record_rate = order->rate};
    FOR_EACH (rank, sampling->ranks->list)
        if (rank_is_running(rank) && !rank->is_launcher)
            probe_request_add(&request, rank);
    probe_run_start(&sampling->run, (ProbeTask){"_record", &Recording_type, room, on_probed, sampling},
                    &request);
}
