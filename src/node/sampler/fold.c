#include "node/sampler/fold.h"

#include "core/profile/moments.h"

#define OWN_WEIGHT 4     /* the user's frames are the last to be folded away */
#define WIDEST_STRIDE 2  /* beyond that the moments would no longer show the course of a step */
#define LONGEST_EDGE 1.5 /* in steps */

_Static_assert(RECORDING_COUNTS_MAX < MOMENT_MISSED, "each count has a name among the moments");

typedef struct {
    Stacks *stacks;
    int *kept; /* for each node of the stacks, its node in the recording */
    Nanos period;
    int stride;
} Folding;

typedef struct {
    size_t first, end;
} Window;

typedef struct {
    StackCountList *list;
    Map indexes;
} Counting;

/* A node weighs as much as it does for the rank that it matters most to. */
static void weigh(const Track *track, const StackTree *tree, double *weights) {
    AUTO_FREE double *shares = xcalloc(tree->nodes.count, sizeof *shares);
    FOR_EACH (sample, track->samples) {
        shares[sample.node] += 1 / (double)track->samples.count;
        shares[sample.supplier] += 1 / (double)track->samples.count;
    }
    for (int node = (int)tree->nodes.count - 1; node > 0; node--) {
        int parent = tree_parent(tree, node);
        shares[parent] += shares[node];
        weights[node] = MAX(weights[node], shares[node] * (tree->nodes.items[node].own ? OWN_WEIGHT : 1));
        weights[parent] = MAX(weights[parent], weights[node]);
    }
}

static int *keep_heaviest(const Track *tracks, size_t count, const StackTree *tree, StackTree *kept) {
    AUTO_FREE double *weights = xcalloc(tree->nodes.count, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weigh(&tracks[i], tree, weights);
    AUTO_FREE bool *wanted = xcalloc(tree->nodes.count, sizeof *wanted);
    double least = 1e-6;
    for (size_t nodes = SIZE_MAX; nodes >= RECORDING_NODES_MAX; least *= 1.2) {
        nodes = 0;
        for (size_t node = 1; node < tree->nodes.count; node++)
            nodes += wanted[node] = weights[node] >= least;
    }
    AUTO(tree_builder_release) TreeBuilder builder = tree_builder_new(RECORDING_NODES_MAX);
    int *indexes = tree_graft(&builder, tree, wanted);
    value_assign(&StackTree_type, kept, &builder.tree);
    return indexes;
}

/* The kernel tells how long a wait for the processor was once it is over. So each is laid on the samples
 * before it in which the thread was ready to run, and what is too short for one is carried on. */
static bool *find_denials(const Track *track, Nanos period) {
    bool *denied = xcalloc(track->samples.count + 1, sizeof *denied);
    Nanos owed = 0;
    for (size_t i = track->samples.count; i-- > 0;) {
        const Sample *sample = &track->samples.items[i];
        int moments = i + 1 < track->samples.count ? sample[1].moment - sample->moment : 1;
        bool is_awake = sample->signs & SIGN_AWAKE;
        bool was_queued = (is_awake || sample->is_repeated) && owed >= period * moments / 2;
        denied[i] = was_queued || sample->signs & SIGN_STOPPED;
        owed -= was_queued ? period * moments : 0;
        owed = (is_awake || was_queued ? owed : MIN(owed, 2 * period)) + sample->delay;
    }
    return denied;
}

/* Parts of steps at the two ends would skew the shares. An end that is longer than a step is news, and stays.
 */
static Window find_whole_steps(const Track *track, MaybeSeconds *step_s) {
    const Sample *samples = track->samples.items;
    Window all = {0, track->samples.count}, whole = {0, 0};
    for (size_t i = 1; i < all.end; i++) {
        if (samples[i].steps != samples[i - 1].steps) {
            whole.first = whole.first ? whole.first : i;
            whole.end = i;
        }
    }
    if (whole.end == whole.first || samples[whole.end].steps <= samples[whole.first].steps)
        return all;
    double step = (double)(samples[whole.end].time - samples[whole.first].time) /
                  (double)(samples[whole.end].steps - samples[whole.first].steps);
    SET_KNOWN(*step_s, step / (double)SECOND);
    Nanos head = samples[whole.first].time - samples[0].time,
          tail = samples[all.end - 1].time - samples[whole.end].time;
    return (double)MAX(head, tail) <= step * LONGEST_EDGE ? whole : all;
}

/* Room is left for one count of each sort at the root, to which the rest then go. */
static size_t index_of(Counting *counting, int node, TimeUse use, bool denied) {
    int key[] = {node, (int)use, denied};
    if (!map_find(&counting->indexes, KEY_OF(key)) &&
        counting->list->count >= RECORDING_COUNTS_MAX - 2 * TIME_USE_COUNT)
        key[0] = 0;
    int *number = map_entry(&counting->indexes, KEY_OF(key));
    if (!*number) {
        LIST_ADD(*counting->list, {.node = key[0], .use = use, .denied = denied});
        *number = (int)counting->list->count;
    }
    return (size_t)*number - 1;
}

static void counting_release(Counting *counting) {
    map_clear(&counting->indexes);
}

static void note_moment(Buffer *moments, int moment, int stride, size_t index) {
    if (moment % stride != 0 || moment / stride >= RECORDING_MOMENTS_MAX)
        return;
    while (moments->length / 2 < (size_t)(moment / stride))
        moments_append(moments, MOMENT_MISSED);
    moments_append(moments, index);
}

static RankRecording *fold_rank(const Track *track, const Folding *folding) {
    RankRecording *rank = MODEL_NEW(RankRecording);
    rank->rank = track->rank;
    rank->confined = track->is_confined;
    rank->transfers = track->page && page_shows_transfers(track->page);
    const char *problem = track->has_ended ? "it has ended" : track->problem.text;
    rank->problem = *problem ? text_new(problem) : NULL;
    Window window = find_whole_steps(track, &rank->step_s);
    AUTO_FREE bool *denied = find_denials(track, folding->period);
    AUTO(counting_release) Counting own = {&rank->counts, {.type = &Int_type}};
    AUTO(counting_release) Counting supplied = {&rank->suppliers, {.type = &Int_type}};
    AUTO_BUFFER Buffer moments = {0};
    for (size_t i = 0; i < track->samples.count; i++) {
        const Sample *sample = &track->samples.items[i];
        Occupation occupation = stacks_occupation(folding->stacks, sample->node);
        size_t index =
            index_of(&own, folding->kept[sample->node], time_use_of(&occupation, sample->signs), denied[i]);
        note_moment(&moments, sample->moment, folding->stride, index);
        rank->transfers |= occupation.transfers;
        if (i < window.first || i >= window.end)
            continue;
        rank->counts.items[index].samples++;
        rank->counts.items[index].queued += (sample->signs & SIGN_QUEUED) != 0;
        rank->running += sample->signs & SIGN_AWAKE && !denied[i];
        if (sample->supplier) {
            index = index_of(&supplied, folding->kept[sample->supplier], USE_DATA, false);
            rank->suppliers.items[index].samples++;
        }
    }
    rank->moments = text_new(moments.data);
    return rank;
}

static void mark_steps(const Track *track, int stride, StepMarkList *marks) {
    for (size_t i = 1; i < track->samples.count; i++) {
        const Sample *sample = &track->samples.items[i];
        int moment = (sample->moment + stride - 1) / stride;
        if (sample->steps != sample[-1].steps && moment < RECORDING_MOMENTS_MAX &&
            (marks->count == 0 || marks->items[marks->count - 1].moment < moment))
            LIST_ADD(*marks, {moment, sample->steps});
    }
}

Recording *fold_tracks(const Track *tracks, size_t count, Stacks *stacks, Nanos period, int moments) {
    Recording *recording = MODEL_NEW(Recording);
    recording->duration_s = nanos_to_seconds(period * moments);
    AUTO_FREE int *kept = keep_heaviest(tracks, count, &stacks->builder.tree, &recording->tree);
    Folding folding = {stacks, kept, period, MIN(1 + moments / RECORDING_MOMENTS_MAX, WIDEST_STRIDE)};
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(recording->ranks, fold_rank(&tracks[i], &folding));
        if (recording->marks.count == 0)
            mark_steps(&tracks[i], folding.stride, &recording->marks);
    }
    return recording;
}
