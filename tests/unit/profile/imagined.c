#include "imagined.h"

#include <stdio.h>

#include "../unit.h"
#include "model/codec.h"
#include "node/sampler/fold.h"

static const Phase MEETING = {.stack = "train.py:20:main " C10D ":1:all_reduce", .seconds = 0.0002};

double imagined_chance(int one, int other) {
    uint64_t bits = (uint64_t)one << 32 | (uint32_t)other;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return (double)(bits >> 11) / 0x1p53;
}

static int node_of(Stacks *stacks, const char *stack) {
    int node = 0, used;
    char file[128], line[16], function[64];
    for (; sscanf(stack, " %127[^:]:%15[^:]:%63s%n", file, line, function, &used) == 3; stack += used) {
        AUTO_MODEL Frame *frame = MODEL_NEW(Frame);
        *frame = (Frame){
            .file = text_new(file), .line = {true, strtol(line, NULL, 10)}, .function = text_new(function)};
        node = stacks_add(stacks, node, frame);
    }
    return node;
}

static double length_of_step(const Imagined *job, int step) {
    double longest = 0;
    for (int rank = 0; rank < job->ranks; rank++) {
        Phase phases[MOST_PHASES] = {0};
        job->script(rank, step, phases);
        double length = 0;
        for (size_t i = 0; i < MOST_PHASES; i++)
            length += phases[i].seconds;
        longest = MAX(longest, length);
    }
    return longest + MEETING.seconds;
}

static Phase phase_at(const Imagined *job, int rank, int step, double time) {
    Phase phases[MOST_PHASES] = {0};
    job->script(rank, step, phases);
    for (size_t i = 0; i < MOST_PHASES; i++)
        if ((time -= phases[i].seconds) < 0)
            return phases[i];
    return MEETING;
}

static Recording *record_node(const Imagined *job, int node, int count) {
    int rate = job->rate ? job->rate : 100, moments = (int)((job->seconds > 0 ? job->seconds : 10) * rate);
    AUTO(stacks_release) Stacks stacks = stacks_new();
    AUTO_FREE Track *tracks = xcalloc((size_t)count, sizeof *tracks);
    double began = 0, start = imagined_chance((int)job->seed, node);
    int step = (int)job->seed * 1000;
    double length = length_of_step(job, step);
    for (int moment = 0; moment < moments; moment++) {
        double now = start + (moment + imagined_chance(moment, node + (int)job->seed)) / rate;
        for (; now >= began + length; length = length_of_step(job, ++step))
            began += length;
        for (int i = 0; i < count; i++) {
            tracks[i].rank = node * count + i;
            tracks[i].is_confined = job->confined;
            Phase phase = phase_at(job, tracks[i].rank, step, now - began);
            LIST_ADD(tracks[i].samples, {.moment = moment,
                                         .node = node_of(&stacks, phase.stack),
                                         .signs = phase.signs | (phase.denied > 0 ? SIGN_AWAKE : 0),
                                         .time = (Nanos)(now * (double)SECOND),
                                         .delay = (Nanos)(phase.denied * (double)SECOND / rate),
                                         .steps = step});
        }
    }
    AUTO_MODEL Recording *folded = fold_tracks(tracks, (size_t)count, &stacks, SECOND / rate, moments);
    for (int i = 0; i < count; i++)
        free(tracks[i].samples.items);
    AUTO_BUFFER Buffer text = {0};
    model_encode(&text, folded, LAYOUT_WIRE);
    Recording *recording = MODEL_DECODE(Recording, text.data, text.length, NULL);
    assert_non_null(recording);
    return recording;
}

RecordingList imagined_record(const Imagined *job) {
    RecordingList parts = {0};
    int nodes = MAX(job->nodes, 1);
    for (int node = nodes - 1; node >= 0; node--)
        LIST_ADD(parts, record_node(job, node, job->ranks / nodes));
    return parts;
}

Profile *imagined_profile(const Imagined *job) {
    AUTO(RecordingList_release) RecordingList parts = imagined_record(job);
    return profile_decide(&parts);
}
