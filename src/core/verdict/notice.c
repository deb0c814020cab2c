#include "core/verdict/notice.h"

#include "base/duration.h"
#include "base/text.h"

#define MOST_HOLDUPS_TOLD 3

/* One look at a rank that moves shows no line that explains anything. */
static void add_culprits(Finding *finding, Numbers *culprits, const Numbers *ranks) {
    FOR_EACH (rank, *ranks) {
        if (rank < 0 || rank >= finding->scene->size)
            continue;
        numbers_add(culprits, rank);
        finding->stand_in[rank] = scene_empty_stack(finding->scene);
    }
}

static void blame(Finding *finding, Numbers *culprits) {
    numbers_sort(culprits);
    finding_blame(finding, CAUSE_OWN, culprits->count ? CONFIDENCE_LIKELY : CONFIDENCE_UNSURE, culprits);
}

static void tell_holdups(Finding *finding, const HoldupList *holdups) {
    for (size_t i = 0; i < MIN(holdups->count, (size_t)MOST_HOLDUPS_TOLD); i++)
        finding_say(finding, "%s", holdups->items[i]->summary);
}

static void explain_stragglers(Finding *finding, const Symptoms *symptoms, Buffer *summary) {
    const Scene *scene = finding->scene;
    AUTO_NUMBERS Numbers slow = {0};
    FOR_EACH (holdup, symptoms->holdups)
        add_culprits(finding, &slow, &holdup->ranks);
    tell_holdups(finding, &symptoms->holdups);
    FOR_EACH (straggler, scene->snapshot->stragglers) {
        int number = straggler->rank;
        if (number >= scene->size)
            continue;
        numbers_add(&slow, number);
        /* With no profile, one look is a fair sample of where its time goes, unless it found the rank
         * waiting. */
        if (doing_involves_peers(scene->ranks[number].focus.stack->doing))
            finding->stand_in[number] = scene_empty_stack(scene);
        finding_say(finding, "rank %d spends %.0f%% of its time outside collectives, and its peers %.0f%%",
                    number, 100 * straggler->outside, 100 * straggler->typical);
    }
    blame(finding, &slow);
    buffer_printf(summary, "%s %s steadily slower than the others", ranks_text(&slow).text,
                  agree(&slow, "is", "are"));
}

static void explain_slowdown(Finding *finding, const Symptoms *symptoms, Buffer *summary) {
    AUTO_NUMBERS Numbers slow = {0};
    add_culprits(finding, &slow, &OR_EMPTY(LIST_AT(symptoms->holdups, 0))->ranks);
    tell_holdups(finding, &symptoms->holdups);
    blame(finding, &slow);
    buffer_printf(summary, "a step now takes %s, and used to take %s",
                  seconds_text(symptoms->slow_step_s.value).text,
                  seconds_text(symptoms->usual_step_s.value).text);
    finding->advice = slow.count
                          ? "`heeler profile` shows where all of a step goes"
                          : "no line takes more of a step than before, so look at the GPUs' clocks and "
                            "temperatures, the network, and other work on the nodes";
}

static void explain_leak(Finding *finding, const Leak *leak, Buffer *summary) {
    AUTO_NUMBERS Numbers growing = {0};
    add_culprits(finding, &growing, &leak->ranks);
    blame(finding, &growing);
    finding_say(finding, "%s of the %s that the %s allows are in use", size_text(leak->used).text,
                size_text(leak->limit).text, leak->of_host ? "host" : "cgroup");
    buffer_printf(summary, "the memory of %s grows by %s a minute, and will reach the %s's limit in about %s",
                  ranks_text(&growing).text, size_text(MIN(leak->rate, LARGEST_COUNT / 60) * 60).text,
                  leak->of_host ? "host" : "cgroup", seconds_text(leak->left_s).text);
    finding->advice = leak->is_copied
                          ? "forked workers copy the Python objects that they read, so keep the data set in "
                            "arrays and not in lists or dicts, or use fewer workers"
                          : "look for a list or a cache that gains something in each step, such as a loss "
                            "kept without .item()";
}

/* Ranks share their gradients, so the first to see it need not be the one that made it. */
static void explain_nonfinite(Finding *finding, const Symptoms *symptoms, Buffer *summary) {
    AUTO_NUMBERS Numbers seen = {0};
    numbers_add_all(&seen, &symptoms->nonfinite);
    numbers_sort(&seen);
    finding->confidence = CONFIDENCE_CERTAIN;
    buffer_append_text(summary, "the parameters have become NaN or infinite");
    if (seen.count > 0 && seen.count < (size_t)finding->scene->size)
        buffer_printf(summary, ", as seen so far on %s", ranks_text(&seen).text);
    finding->advice =
        "steps from here on are wasted, and so are checkpoints. Go back to an earlier one, and look "
        "at the learning rate and the last batches";
}

void notice_explain(Finding *finding, Buffer *summary) {
    const Snapshot *snapshot = finding->scene->snapshot;
    const Symptoms *symptoms = OR_EMPTY(snapshot->symptoms);
    if (snapshot->trigger == TRIGGER_SLOWDOWN)
        explain_slowdown(finding, symptoms, summary);
    else if (snapshot->trigger == TRIGGER_MEMORY)
        explain_leak(finding, OR_EMPTY(symptoms->leak), summary);
    else if (snapshot->trigger == TRIGGER_NONFINITE)
        explain_nonfinite(finding, symptoms, summary);
    else
        explain_stragglers(finding, symptoms, summary);
}

void notice_place_culprits(Incident *incident, const Snapshot *snapshot) {
    FOR_EACH (culprit, incident->culprits) {
        FOR_EACH (holdup, OR_EMPTY(snapshot->symptoms)->holdups) {
            if (culprit->file || !numbers_contain(&holdup->ranks, culprit->rank))
                continue;
            text_set(&culprit->file, holdup->file);
            culprit->line = holdup->line;
            text_set(&culprit->function, holdup->function);
            text_set(&culprit->source, holdup->source);
        }
    }
}
