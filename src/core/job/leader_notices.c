/* Notices, unasked, what is wrong with a job that makes progress. One profile of its early steps finds a rank
 * that is slow from the start, and is what a slowdown is compared with. */
#include "core/job/leader_state.h"
#include "core/profile/profile.h"

/* A profile covers a few steps, with a few hundred samples of each rank. */
#define PROFILE_STEPS 4
#define SHORTEST_PROFILE (3 * SECOND)
#define LONGEST_PROFILE (1 * MINUTE)
#define HIGHEST_RATE 50
#define LOWEST_RATE 10
/* A slowdown that no line explains is often a neighbour's work, which soon passes. */
#define UNEXPLAINED_PATIENCE (2 * MINUTE)
/* Memory is reported again when the time left has fallen to this part. */
#define MEMORY_REMINDER 0.1
#define MOST_NONFINITE_RANKS 4096

void notices_release(Notices *notices) {
    stragglers_release(&notices->stragglers);
    model_unref(notices->usual);
    model_unref(notices->suspect);
    StragglerList_release(&notices->counted);
    for (size_t look = 0; look < COUNT_OF(notices->due); look++)
        model_unref(notices->due[look]);
    *notices = (Notices){0};
}

void notices_begin_attempt(Leader *leader) {
    notices_release(&leader->notices);
    stragglers_begin_attempt(&leader->notices.stragglers, (size_t)leader->world_size, leader->now);
    if (leader->inquiry.look <= LOOK_NONFINITE)
        inquiry_clear(&leader->inquiry);
}

/* The symptoms that wait for this look, to be added to. */
static Snapshot *make_due(Notices *notices, Look look) {
    if (!notices->due[look]) {
        notices->due[look] = MODEL_NEW(Snapshot);
        notices->due[look]->symptoms = MODEL_NEW(Symptoms);
    }
    return notices->due[look];
}

void notices_mark_told(Notices *notices, Look look) {
    MODEL_REPLACE(notices->due[look], NULL);
    notices->was_nonfinite |= look == LOOK_NONFINITE;
}

static void hear_nonfinite(Notices *notices, const Numbers *ranks) {
    Numbers *known = &make_due(notices, LOOK_NONFINITE)->symptoms->nonfinite;
    if (known->count >= MOST_NONFINITE_RANKS)
        return;
    numbers_add_all(known, ranks);
    numbers_sort(known);
}

void notices_hear_sample(Leader *leader, const Sample *sample) {
    Notices *notices = &leader->notices;
    tempo_note(&notices->tempo, leader->now, leader->pace.steps);
    if (sample->nonfinite.count > 0 && !notices->was_nonfinite)
        hear_nonfinite(notices, &sample->nonfinite);
    Leak *leak = sample->leak;
    if (!leak || notices->due[LOOK_MEMORY] ||
        (notices->memory_left_s > 0 && leak->left_s > MEMORY_REMINDER * notices->memory_left_s))
        return;
    /* With under a minute to go, a reminder helps no one. */
    if (notices->memory_left_s > 0 && leak->left_s < 60)
        return;
    notices->memory_left_s = MAX(leak->left_s, 1);
    make_due(notices, LOOK_MEMORY)->symptoms->leak = model_ref(leak);
}

static bool holds_counted(const Notices *notices, const Holdup *holdup) {
    FOR_EACH (straggler, notices->counted)
        if (numbers_contain(&holdup->steady, straggler->rank))
            return true;
    return false;
}

static bool is_found_by(const Profile *profile, int rank) {
    FOR_EACH (holdup, profile->findings)
        if (numbers_contain(&holdup->steady, rank))
            return true;
    return false;
}

static void weigh_counted(Notices *notices, const Profile *profile) {
    for (size_t i = notices->counted.count; i-- > 0;) {
        int rank = notices->counted.items[i]->rank;
        if (!is_found_by(profile, rank) && stragglers_doubt(&notices->stragglers, rank))
            list_remove(&StragglerList_type, &notices->counted, i, 1);
    }
}

static bool claim_any(Notices *notices, const Holdup *holdup) {
    bool is_new = false;
    FOR_EACH (rank, holdup->ranks)
        is_new |= stragglers_claim(&notices->stragglers, rank);
    return is_new;
}

static void find_stragglers(Notices *notices, Profile *profile) {
    AUTO(HoldupList_release) HoldupList found = {0};
    FOR_EACH (holdup, profile->findings)
        if (holds_counted(notices, holdup))
            LIST_ADD(found, profile_keep_steady(holdup));
    AUTO(HoldupList_release)
    HoldupList steady =
        notices->suspect ? profile_find_stragglers(notices->suspect, profile) : (HoldupList){0};
    FOR_EACH (holdup, steady)
        if (claim_any(notices, holdup))
            LIST_ADD(found, model_ref(holdup));
    bool needs_second = !notices->suspect && profile->findings.count > 0;
    MODEL_REPLACE(notices->suspect, needs_second ? model_ref(profile) : NULL);
    if (found.count + notices->counted.count == 0)
        return;
    Snapshot *due = make_due(notices, LOOK_STRAGGLER);
    list_extend(&HoldupList_type, &due->symptoms->holdups, &found);
    list_extend(&StragglerList_type, &due->stragglers, &notices->counted);
    StragglerList_release(&notices->counted);
}

static void explain_slowdown(Notices *notices, Nanos now, Profile *profile) {
    Tempo *tempo = &notices->tempo;
    Nanos slow_step = tempo_slow_step(tempo);
    /* The profile may have begun before the slow steps did, or have been taken for a straggler. */
    if (!slow_step || !notices->next_profile)
        return;
    const Profile *before = notices->usual_until <= tempo->slow_since + SECOND ? notices->usual : NULL;
    AUTO(HoldupList_release) HoldupList holdups = profile_explain_slowdown(before, profile);
    bool is_explained = holdups.count > 0 && holdups.items[0]->kind != HOLDUP_CPU;
    if (!is_explained && now - tempo->slow_since < UNEXPLAINED_PATIENCE) {
        notices->next_profile =
            MIN(now + (now - tempo->slow_since), tempo->slow_since + UNEXPLAINED_PATIENCE);
        return;
    }
    Symptoms *symptoms = make_due(notices, LOOK_SLOWDOWN)->symptoms;
    value_assign(&HoldupList_type, &symptoms->holdups, &holdups);
    SET_KNOWN(symptoms->usual_step_s, nanos_to_seconds(tempo->usual));
    SET_KNOWN(symptoms->slow_step_s, nanos_to_seconds(slow_step));
    tempo_accept(tempo);
    MODEL_REPLACE(notices->usual, model_ref(profile));
    notices->usual_until = now;
}

static bool lacks_usual(const Notices *notices) {
    return !notices->usual || tempo_has_quickened(&notices->tempo);
}

void notices_take_profile(Leader *leader, Profile *profile) {
    Notices *notices = &leader->notices;
    Tempo *tempo = &notices->tempo;
    weigh_counted(notices, profile);
    find_stragglers(notices, profile);
    /* The lines of an evaluation, or of a hang, say nothing of what a step costs. */
    Nanos step = tempo_slow_step(tempo) ? tempo_slow_step(tempo) : tempo->latest;
    if (!tempo_weigh_look(tempo, profile_has_pause(profile, nanos_to_seconds(step))))
        return;
    if (lacks_usual(notices)) {
        MODEL_REPLACE(notices->usual, model_ref(profile));
        notices->usual_until = leader->now;
        tempo_mark(tempo);
    }
    explain_slowdown(notices, leader->now, profile);
}

static bool wants_profile(Notices *notices, Nanos now) {
    bool makes_steps = notices->tempo.latest && !tempo_is_paused(&notices->tempo);
    if (!tempo_slow_step(&notices->tempo)) {
        notices->next_profile = 0;
    } else if (makes_steps && now >= notices->next_profile) {
        notices->next_profile = now;
        return true;
    }
    return notices->counted.count > 0 || notices->suspect || (makes_steps && lacks_usual(notices));
}

void notices_check(Leader *leader) {
    Notices *notices = &leader->notices;
    const Pace *pace = &leader->pace;
    if (leader->inquiry.look != LOOK_NONE || !pace->stepped || leader->survey.is_open)
        return;
    AUTO(StragglerList_release)
    StragglerList found =
        stragglers_check(&notices->stragglers, leader->now, pace->steps ? pace->steps : pace->events);
    list_extend(&StragglerList_type, &notices->counted, &found);
    if (!wants_profile(notices, leader->now))
        return;
    Nanos duration = MIN(MAX(PROFILE_STEPS * notices->tempo.latest, SHORTEST_PROFILE), LONGEST_PROFILE);
    survey_begin(leader, duration, (int)MAX(HIGHEST_RATE * SHORTEST_PROFILE / duration, LOWEST_RATE));
}

/* A graver look takes the place of one of these, which is then begun again. */
void notices_look(Leader *leader) {
    if (leader->phase != PHASE_RUNNING || leader->inquiry.look != LOOK_NONE || leader->leaving)
        return;
    Look look = LOOK_NONFINITE;
    while (look != LOOK_NONE && !leader->notices.due[look])
        look--;
    if (look == LOOK_NONE)
        return;
    inquiry_begin(leader, look);
    MODEL_REPLACE(leader->inquiry.hearing->job, model_clone(leader->notices.due[look]));
}
